import dataclasses
import pickle

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics
from scipy.sparse import csr_array, random_array

from mlkernels import kmeans, silhouette, silhouette_samples

from ..helpers import BAD_TABLES, DISGUISES, assert_same, assert_same_on_any_threads, extra_megabytes, reloaded
from ..oracles import cluster as oracle


def column(*values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def contents(model):
    return dataclasses.astuple(model)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(("rows", "width", "k"), [(40, 2, 3), (9000, 3, 20), (2000, 70, 33)])
def test_steps_are_the_oracles(rng, dtype, metric, container, rows, width, k):
    X, weights = rng.normal(size=(rows, width)).astype(dtype), rng.random(rows)
    model = kmeans(container(X), k, init=X[:k], max_iter=6, tol=0, metric=metric, sample_weight=weights)
    assert model.centers.dtype == dtype
    np.testing.assert_allclose(model.centers, oracle.lloyd(X, X[:k], 6, weights, metric), atol=50 * np.finfo(dtype).eps)
    costs = oracle.costs(X, model.centers, metric)
    np.testing.assert_array_equal(model.labels, costs.argmin(axis=1))
    assert_same(model.predict(X), model.labels)
    assert model.inertia == pytest.approx(costs.min(axis=1) @ weights, rel=1e-12)
    assert model.score(X, weights) == pytest.approx(-model.inertia, rel=1e-12)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(("rows", "width", "k"), [(150, 4, 3), (6000, 2, 40), (3000, 40, 25)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_seed_gives_scikit_learns_model(rng, init, container, rows, width, k, weighted):
    X = container(rng.normal(size=(rows, width)) + 3 * rng.normal(size=(9, width))[rng.integers(9, size=rows)])
    weights = rng.random(rows) if weighted else None
    ours = kmeans(X, k, init=init, n_init=2, random_state=5, sample_weight=weights)
    stock = sklearn.cluster.KMeans(k, init=init, n_init=2, random_state=5).fit(X, sample_weight=weights)
    np.testing.assert_allclose(ours.centers, stock.cluster_centers_, atol=1e-10)
    assert ours.n_iter == stock.n_iter_


@pytest.mark.parametrize("options", [{}, {"init": "random"}, {"metric": "cosine"}, {"init": np.eye(5, 3)}])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_fewer_distinct_rows_than_clusters(rng, options, container):
    model = kmeans(container(np.tile(rng.random((3, 3)), (10, 1))), 5, tol=0, random_state=0, **options)
    assert model.inertia <= (1e-14 if "metric" in options else 0 if container is np.asarray else 1e-29)
    assert model.n_iter < 10


def test_an_empty_cluster_takes_the_furthest_row():
    assert kmeans(column(0, 10), 2, init=column(4, 100), sample_weight=[3, 0.5]).centers.tolist() == [[0], [10]]
    model = kmeans(column(0, 10, 30), 2, init=column(4, 100), sample_weight=[1, 1, 0])
    assert model.centers.tolist() == [[0], [10]]


def test_far_from_the_origin():
    X = column(1024.125, 1023.875, -1024.125, -1023.875, dtype=np.float32)
    assert kmeans(X, 2, random_state=0).inertia == 0.0625


def test_long_float32_sums():
    model = kmeans(np.tile(column(0, 2, dtype=np.float32), (10**7, 1)), 1)
    assert (model.centers.item(), model.inertia) == (1, 2e7)


def test_a_tie_goes_to_the_first_centre():
    assert kmeans(column(2, 0), 2, init=column(2, 0)).predict(np.ones((500, 1))).tolist() == [0] * 500


def test_one_row():
    assert kmeans([[3, 4]], 1).centers.tolist() == [[3, 4]]


@pytest.mark.parametrize("scale", [1e30, 1e-30])
@pytest.mark.parametrize("copies", [1, 5000])
def test_extreme_scales(scale, copies):
    X = np.tile(column(0, 1, 10, 11) * scale, (copies, 1)).astype(np.float32)
    np.testing.assert_allclose(np.sort(kmeans(X, 2, random_state=0).centers, 0), column(0.5, 10.5) * scale, rtol=1e-6)


def test_rows_of_zeros_under_cosine():
    model = kmeans([[0, 0], [2, 0], [5, 0], [0, 3]], 2, init=[[1, 0], [0, 1]], metric="cosine")
    assert (model.centers.tolist(), model.labels.tolist(), model.inertia) == ([[1, 0], [0, 1]], [0, 0, 0, 1], 1)
    model = kmeans([[0, 0], [0, 0], [2, 0], [0, 3]], 2, init=[[1, 1], [-1, -1]], metric="cosine")
    assert (model.inertia, model.n_iter) == (2, 2)


@pytest.mark.parametrize("disguise", DISGUISES)
def test_input_as_people_hold_it(rng, disguise):
    X = rng.normal(size=(700, 30))
    assert_same(contents(kmeans(DISGUISES[disguise](X), 9, random_state=0)), contents(kmeans(X, 9, random_state=0)))


@pytest.mark.parametrize("width", [3, 60])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_same_bits_on_any_threads(rng, width, container):
    X, weights = container(rng.normal(size=(20_000, width))), rng.random(20_000)
    assert_same_on_any_threads(lambda: contents(kmeans(X, 20, max_iter=8, sample_weight=weights, random_state=0)))
    assert_same_on_any_threads(lambda: silhouette_samples(X[:1500], np.arange(1500) % 7))


@pytest.mark.parametrize("table", BAD_TABLES)
def test_bad_tables(table):
    for call in (lambda X: kmeans(X, 1), kmeans(np.eye(2), 1).predict, lambda X: silhouette(X, [0, 0, 1])):
        with pytest.raises((ValueError, TypeError), match="X"):
            call(BAD_TABLES[table])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_clusters", value) for value in (0, 5, 1.5, "2")),
        *(
            ("init", value)
            for value in ("best", np.zeros((3, 4)), np.full((2, 4), np.nan), np.full((2, 4), 1e300), None)
        ),
        *(("sample_weight", value) for value in ([1, 1], [0] * 4, [1, 1, 1, -1], [1, 1, 1, np.nan], "a")),
        *(("random_state", value) for value in (-1, 2**32, 0.5)),
        *(("tol", value) for value in (-1, np.nan, None)),
        ("n_init", 0),
        ("n_init", "many"),
        ("max_iter", 0),
        ("metric", "manhattan"),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        kmeans(np.eye(4), **{"n_clusters": 2, name: value})


def test_progress_counts_steps(rng):
    calls = []
    kmeans(rng.normal(size=(300, 2)), 5, max_iter=3, n_init=2, progress=lambda *call: calls.append(call))
    assert calls == [(step, 6) for step in range(1, 7)]


def test_saved_model(rng, tmp_path):
    X = rng.normal(size=(300, 5))
    model = kmeans(X, 4, metric="cosine", random_state=np.random.default_rng(0))
    for copy in reloaded(model, tmp_path):
        assert_same(copy.predict(X), model.labels)
    vars(model)["centers"] = model.centers[0]
    with pytest.raises(ValueError, match="centers"):
        pickle.loads(pickle.dumps(model))


def test_memory():
    fit = "mlkernels.kmeans(X, 1000, init=X[:1000], max_iter=2)"
    assert extra_megabytes("X = rng.standard_normal((200_000, 32), np.float32)", fit) < 20
    fits = "[mlkernels.kmeans(X, 8, max_iter=2).n_iter for _ in range(200)]"
    assert extra_megabytes("X = rng.standard_normal((5000, 32)); mlkernels.kmeans(X)", fits) < 3
    assert extra_megabytes("X = rng.random((15_000, 2))", "mlkernels.silhouette(X, np.arange(15_000) // 2)") < 10


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("k", [2, 400])
def test_silhouettes_are_scikit_learns(rng, metric, is_sparse, k):
    X, labels = random_array((1100, 12), density=0.3, rng=rng).toarray(), rng.integers(k, size=1100).astype(str)
    expected = sklearn.metrics.silhouette_samples(X, labels, metric=metric)
    found = silhouette_samples(csr_array(X) if is_sparse else X, labels, metric=metric)
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_silhouettes_of_tight_clusters(rng, offset):
    X = rng.normal(size=(3, 20))[np.arange(300) % 3] + rng.normal(0, 1e-7, (300, 20)) + offset
    labels, distances = np.arange(300) % 6, np.sqrt(oracle.costs(X, X))
    expected = sklearn.metrics.silhouette_samples(distances, labels, metric="precomputed")
    np.testing.assert_allclose(silhouette_samples(X, labels), expected, atol=1e-12)


def test_silhouette_by_hand():
    X = column(0, 1, 5, dtype=np.float32) + 2**20
    assert silhouette_samples(X, ["a", "a", "b"]).tolist() == [0.8, 0.75, 0]
    assert silhouette(np.ones((4, 2)), [0, 0, 1, 1]) == 0


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2], [0, 1], [0, 0, np.nan], ["a", "a", None], [[0, 0, 1]]])
def test_bad_labels(labels):
    with pytest.raises((ValueError, TypeError), match="labels"):
        silhouette(np.eye(3), labels)
