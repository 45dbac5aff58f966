"""What every family promises: it can be interrupted, called from several threads, and opened again later."""

import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import mlkernels

from .helpers import assert_same

RNG = np.random.default_rng(0)
ROWS = RNG.standard_normal((200_000, 24), np.float32)
NOISE = RNG.integers(2, size=200_000)
IMAGES = np.broadcast_to(np.float32(1), (64, 512, 200, 200))
TOKENS = np.broadcast_to(ROWS, (8, *ROWS.shape))

# Each would take minutes or hours.
LONG_CALLS = {
    "k-means++": lambda: mlkernels.kmeans(ROWS, 100_000),
    "Lloyd": lambda: mlkernels.kmeans(ROWS, 50_000, init="random", n_init=100),
    "EM": lambda: mlkernels.gaussian_mixture(ROWS, 2000, init="random_from_data", tol=0, reg_covar=1),
    "silhouette": lambda: mlkernels.silhouette(ROWS, NOISE, metric="minkowski", p=1.5),
    "SVC": lambda: mlkernels.fit_svc(ROWS, NOISE),
    "SVC of many classes": lambda: mlkernels.fit_svc(ROWS, np.arange(200_000) % 6),
    "tree": lambda: [mlkernels.fit_tree(ROWS, NOISE, "entropy") for _ in range(100)],
    "forest": lambda: mlkernels.fit_forest(ROWS, NOISE, 1000, max_features=None),
    "boosting": lambda: mlkernels.fit_boosting(ROWS, NOISE, max_iter=10**6),
    "boosting of many classes": lambda: mlkernels.fit_boosting(ROWS, np.arange(200_000) % 6, max_leaf_nodes=None),
    "batch SOM": lambda: mlkernels.fit_som(ROWS, (100, 100), max_iter=1000),
    "online SOM": lambda: mlkernels.fit_som(ROWS, (300, 300), algorithm="online"),
    "LVQ": lambda: mlkernels.fit_lvq(ROWS, NOISE, 200, init="sample", max_iter=10**4),
    "GMLVQ": lambda: mlkernels.fit_lvq(ROWS.reshape(-1, 960), NOISE[:5000], algorithm="gmlvq"),
    "logistic regression": lambda: mlkernels.fit_linear(ROWS, np.arange(200_000) % 5000, tol=0),
    "perceptron": lambda: mlkernels.fit_linear(ROWS, NOISE, "perceptron", max_iter=10**6),
    "convolution": lambda: mlkernels.conv2d_backward(
        IMAGES, IMAGES, np.ones((512, 512, 7, 7), "f"), padding=3, output_mask=(0, 1, 0)
    ),
    "attention": lambda: mlkernels.attention(TOKENS, TOKENS, TOKENS),
}

X, y = ROWS[:1500], ROWS[:1500, 0] * ROWS[:1500, 1] > 0
LAYER = mlkernels.Conv2d(ROWS[:216].reshape(24, 24, 3, 3))
SHORT_CALLS = {
    "k-means": lambda: mlkernels.kmeans(X, 20, random_state=0).centers,
    "EM": lambda: mlkernels.gaussian_mixture(X, 3, max_iter=3, random_state=0).covariances,
    "SVC": lambda: mlkernels.fit_svc(X, y).decision_function(X),
    "forest": lambda: mlkernels.fit_forest(X, y, 6, random_state=0).predict_proba(X),
    "boosting": lambda: mlkernels.fit_boosting(X, y, max_iter=5).predict_proba(X),
    "SOM": lambda: mlkernels.fit_som(X, (5, 5)).centers,
    "LVQ": lambda: mlkernels.fit_lvq(X, y, 3, random_state=0).prototypes,
    "logistic regression": lambda: mlkernels.fit_linear(X, y).coef,
    "convolution": lambda: LAYER(X.reshape(1, 24, 30, 50)),
    "attention": lambda: mlkernels.attention(X, X, X),
}


@pytest.mark.parametrize("name", LONG_CALLS)
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_long_call(name, threads):
    # The timer can fire only if the call has released the GIL.
    threading.Timer(0.4, signal.raise_signal, [signal.SIGINT]).start()
    with threadpool_limits(threads, "openmp"), pytest.raises(KeyboardInterrupt):
        LONG_CALLS[name]()


@pytest.mark.parametrize("name", SHORT_CALLS)
def test_six_python_threads_at_once(name):
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda _: SHORT_CALLS[name](), range(12)))
    assert_same(found, [SHORT_CALLS[name]()] * 12)


def test_models_saved_in_format_1_open():
    """All were fitted to the rows 0, 1, 10 and 11, with the targets 0, 0, 1 and 1."""
    models, rows = pickle.loads((Path(__file__).parent / "models_format_1.pickle").read_bytes()), [[0.5], [10.5]]
    assert models.pop("Conv2d")([[[1, 2, 3]]]).tolist() == [[[121, 132]]]
    assert models.pop("OneClassModel").predict([[0.5], [99]]).tolist() == [1, -1]
    assert sorted(models) == ["ForestModel", "KMeansModel", "MixtureModel", "SVCModel", "SVRModel", "TreeModel"]
    for model in models.values():
        assert model.predict(rows).round().tolist() == [0, 1]


def test_more_models_saved_in_format_1_open():
    """Fitted likewise."""
    models, rows = pickle.loads((Path(__file__).parent / "more_models_format_1.pickle").read_bytes()), [[0.5], [10.5]]
    assert models.pop("PCAModel").transform(rows).tolist() == [[-5], [5]]
    assert models.pop("RejectRule").accepts(rows).tolist() == [False, True]
    assert sorted(models) == ["BoostingModel", "LVQ", "LVQModel", "LinearModel", "SOM", "SOMModel"]
    for model in models.values():
        assert model.predict(rows).tolist() == [0, 1]
