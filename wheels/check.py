"""A quick test of an installed package: every family, thread limits and fork. It needs only NumPy and SciPy.

Any arguments are names to import first, in order. The other libraries among them are kept at work between the families.
"""

import multiprocessing
import os
import pkgutil
import sys

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate
from scipy.spatial.distance import cdist
from scipy.special import softmax
from threadpoolctl import threadpool_limits

for name in sys.argv[1:]:
    pkgutil.resolve_name(name)

import mlkernels  # noqa: E402

RNG = np.random.default_rng(0)
y = RNG.integers(3, size=1500)
X = RNG.standard_normal((1500, 32)) + 12 * np.eye(3, 32)[y]
MEANS = np.array([X[y == label].mean(axis=0) for label in range(3)])


def neighbours():
    assert_array_equal(mlkernels.knn(X, X[:300], 5)[1], cdist(X[:300], X).argsort(axis=1)[:, :5])


def clusters():
    assert_allclose(mlkernels.kmeans(X, 3, init=MEANS + 1).centers, MEANS, atol=1e-12)
    means = mlkernels.gaussian_mixture(X, 3, random_state=0).means
    assert_allclose(means[means.argmax(axis=1).argsort()], MEANS, atol=1e-9)


def maps():
    assert_allclose(mlkernels.fit_som(X, 3, init=MEANS + 1, sigma=0).centers, MEANS, atol=1e-12)
    assert mlkernels.fit_som(X, (5, 5), algorithm="online", max_iter=1).quantization_error(X) < 6


def classifiers():
    for family in "svc", "tree", "forest", "boosting", "lvq", "linear":
        assert_array_equal(getattr(mlkernels, f"fit_{family}")(X[:400], y[:400]).predict(MEANS), [0, 1, 2])


def networks():
    image, filters = X[:400].T.reshape(32, 20, 20), RNG.standard_normal((16, 32, 3, 3))
    expected = [correlate(image, each, "valid")[0] for each in filters]
    assert_allclose(mlkernels.conv2d(image.astype("f"), filters.astype("f")), expected, atol=2e-3)
    assert_allclose(mlkernels.attention(X[:200], X, X), softmax(X[:200] @ X.T / 32**0.5, axis=1) @ X, atol=1e-10)
    assert_allclose(mlkernels.linear(X, MEANS, activation="tanh"), np.tanh(X @ MEANS.T), atol=1e-12)
    assert_allclose(mlkernels.matmul(X.T, X), X.T @ X, atol=1e-8)


def threads():
    from mlkernels._core._jobs import default_threads

    for limit in 1, 3:
        with threadpool_limits(limit, "openmp"):
            assert default_threads() == limit
            neighbours()
    if os.name == "posix":
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply_async(neighbours).get(120)


def others():
    if torch := sys.modules.get("torch"):
        assert torch.ones(10**6).sum() == 10**6
    if cluster := sys.modules.get("sklearn.cluster"):
        assert_allclose(cluster.KMeans(3, init=MEANS).fit(X).cluster_centers_, MEANS, atol=1e-12)


if __name__ == "__main__":
    assert "site-packages" in mlkernels.__file__ or os.path.dirname(__file__) in mlkernels.__file__, mlkernels.__file__
    for check in neighbours, clusters, maps, classifiers, networks, threads, neighbours:
        others()
        check()
    mlkernels.show_config()
