"""On worker processes of a cluster on loopback."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import mlkernels
from mlkernels import dask as ours
from mlkernels.dask import _table

from .helpers import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")

RNG = np.random.default_rng(0)
y = RNG.integers(5, size=3000)
X, WEIGHTS = RNG.standard_normal((3000, 6)) + 9 * np.eye(5, 6)[y], RNG.integers(3, size=3000) * 1.5
ROWS = da.from_array(X, ((2, 0, 998, *[200] * 10), (4, 2)))


def started(n_workers):
    return LocalCluster(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=50
    )


@pytest.fixture(scope="module", autouse=True)
def client():
    with started(3) as cluster, Client(cluster) as connected:
        yield connected


@pytest.mark.parametrize(
    "options", [{}, {"metric": "cosine", "tol": 0}, {"sample_weight": WEIGHTS}], ids=lambda each: "-".join(each)
)
def test_kmeans_from_the_same_start(options):
    start = np.vstack([X[:6], np.full((2, 6), -50)])  # the last two get no rows
    found, expected = (
        module.kmeans(rows, 8, init=start, max_iter=12, **options) for module, rows in ((ours, ROWS), (mlkernels, X))
    )
    np.testing.assert_allclose(found.centers, expected.centers, atol=1e-12)
    assert_same(found.labels, expected.labels)
    assert (found.n_iter, found.inertia) == (expected.n_iter, pytest.approx(expected.inertia, rel=1e-12))


def test_seeding_finds_the_blobs_in_chunks_of_unknown_size():
    kept = X[:, 5] > -1
    labels = ours.kmeans(ROWS[ROWS[:, 5] > -1], 5, random_state=0).labels
    assert len(set(zip(labels, y[kept], strict=True))) == 5
    assert ours.kmeans(da.from_array(np.tile([[0.0], [1]], (9, 1)), 5), 4).inertia == 0
    weights = ours.gaussian_mixture(ROWS, 5, random_state=0).weights
    np.testing.assert_allclose(np.sort(weights), np.sort(np.bincount(y) / 3000), atol=1e-3)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_mixtures_from_the_same_start(kind):
    start = mlkernels.gaussian_mixture(X, 4, covariance_type=kind, init="random", max_iter=1, random_state=0)
    options = {"init": start, "max_iter": 4, "tol": 0, "sample_weight": WEIGHTS}
    found, expected = ours.gaussian_mixture(ROWS, 4, **options), mlkernels.gaussian_mixture(X, 4, **options)
    np.testing.assert_allclose(found.covariances, expected.covariances, atol=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_maps(metric):
    options = {"topology": "hexagonal", "metric": metric, "max_iter": 3}
    np.testing.assert_allclose(
        ours.fit_som(ROWS, (3, 4), **options).centers, mlkernels.fit_som(X, (3, 4), **options).centers, atol=1e-10
    )


@pytest.mark.parametrize("metric", ["euclidean", "inner_product"])
def test_knn_with_ties(metric):
    assert_same(
        ours.knn(ROWS // 3, X[:50] // 3, 9, metric=metric), mlkernels.knn(X // 3, X[:50] // 3, 9, metric=metric)
    )


def test_the_same_forest():
    options = {"random_state": 3, "oob": True, "sample_weight": WEIGHTS}
    found, expected = (
        ours.fit_forest(ROWS, da.from_array(y, 700), 7, **options),
        mlkernels.fit_forest(X, y, 7, **options),
    )
    for name in "nodes", "feature_importances", "oob_prediction":
        assert_same(getattr(found, name), getattr(expected, name))


def test_prediction_is_lazy_and_by_blocks():
    model, rows = mlkernels.fit_boosting(X, np.array(list("abcde"))[y], max_iter=2), ROWS.rechunk({1: -1})
    assert_same(ours.predict(model, rows[rows[:, 0] > 0]).compute(), model.predict(X[X[:, 0] > 0]))
    assert_same(ours.predict(model, ROWS, "predict_proba").compute(), model.predict_proba(X))


def test_bad_input():
    spoilt = da.where(da.equal(ROWS, X[1500, 2]), np.nan, ROWS)
    for call in ours.kmeans, ours.gaussian_mixture, ours.fit_som, lambda rows: ours.knn(rows, X[:1], 1):
        with pytest.raises(ValueError, match="X must be finite, but it contains NaN"):
            call(spoilt)
    with pytest.raises(TypeError, match="Dask array"):
        ours.kmeans(X)
    with pytest.raises(ValueError, match="only 3000 rows"):
        ours.kmeans(ROWS, 3001)


def fits(**options):
    start = ours.kmeans(ROWS, 9, max_iter=5, random_state=0, **options).centers
    return start, ours.gaussian_mixture(ROWS, 5, max_iter=2, random_state=0).means


def test_same_bits_from_disk_after_a_death_and_on_one_worker(client, monkeypatch):
    expected = fits()

    def kill_a_worker(done, total):
        if done == 2:
            holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)

    assert_same(fits(progress=kill_a_worker), expected)
    monkeypatch.setattr(_table, "MEMORY_SHARE", 0)
    with started(1) as cluster, Client(cluster):
        assert_same(fits(), expected)
