"""Every dense engine gives the bits of brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from mlkernels import NeighborIndex, knn
from mlkernels.neighbors.costs import Method

from ..helpers import assert_same, assert_same_on_any_threads
from ..oracles import neighbors as oracle
from ..strategies import rows_and_queries

NORMS, PRODUCTS = ["euclidean", "manhattan", "chebyshev"], ["cosine", "inner_product"]


def metrics_of(method):
    return {Method.KD_TREE: NORMS, Method.SCAN: NORMS + PRODUCTS}.get(method, ["euclidean", *PRODUCTS])


@given(tables=rows_and_queries(), k=st.sampled_from([1, 2, 10, 32, 33, 200]), data=st.data())
def test_nearest_equal_brute_force(method, tables, k, data):
    rows, queries = tables
    metric = data.draw(st.sampled_from(metrics_of(method)))
    if len(rows) <= 300 and data.draw(st.booleans()):
        queries = None
    k = min(k, len(rows) - (queries is None))
    assert_same(knn(rows, queries, k, metric=metric), oracle.knn(rows, queries, k, metric))


@given(tables=rows_and_queries(), share=st.sampled_from([0, 0.01, 0.3, 1]), data=st.data())
def test_radius_includes_its_boundary(method, tables, share, data):
    rows, queries = tables
    metric = data.draw(st.sampled_from(metrics_of(method)))
    radii = np.quantile(oracle.distances(queries, rows, metric), share, axis=1, method="lower")
    found = NeighborIndex(rows, metric=metric).query_radius(queries, radii)
    assert_same(found, oracle.within(rows, queries, radii, metric))


@pytest.mark.parametrize("p", [1.5, 3, 7.25])
def test_minkowski(method, p, rng):
    if method not in (Method.KD_TREE, Method.SCAN):
        pytest.skip("screens are for products")
    rows, queries = rng.normal(size=(2000, 5)), rng.normal(size=(20, 5))
    distances, indices = knn(rows, queries, 7, metric="minkowski", p=p)
    expected = oracle.knn(rows, queries, 7, "minkowski", p)
    np.testing.assert_allclose(distances, expected[0], rtol=1e-14)
    assert_same(indices, expected[1])


@pytest.mark.parametrize(("n_queries", "k"), [(1, 5), (3, 40), (700, 5)])
def test_many_blocks_on_any_threads(method, n_queries, k, rng, dtype):
    rows, queries = (rng.integers(0, 6, (n, 6)).astype(dtype) for n in (40_000, n_queries))
    assert_same_on_any_threads(lambda: knn(rows, queries, k))
    assert_same([found[:20] for found in knn(rows, queries, k)], oracle.knn(rows, queries[:20], k))


@pytest.mark.parametrize("scale", [1e-200, 1e-160, 1e-120, 1e120])
def test_extremes_of_float64(method, scale, rng):
    rows, queries = rng.normal(size=(500, 4)) * scale, rng.normal(size=(9, 4)) * scale
    for metric in set(metrics_of(method)) - {"cosine"}:
        assert_same(knn(rows, queries, 3, metric=metric), oracle.knn(rows, queries, 3, metric))


@pytest.mark.parametrize("scale", [1e-25, 1e5, 1e25])
def test_queries_of_another_scale(method, scale, rng):
    rows, queries = rng.normal(size=(900, 7)), rng.normal(size=(9, 7)) * scale
    for metric in metrics_of(method):
        assert_same(knn(rows, queries, 3, metric=metric), oracle.knn(rows, queries, 3, metric))


def test_extreme_codes_do_not_saturate(method, rng):
    rows = rng.choice([-1.0, 1.0], (400, 600))
    assert_same(knn(rows, rows[:7], 4), oracle.knn(rows, rows[:7], 4))


def test_sparse_queries(method, rng):
    rows, queries = rng.normal(size=(300, 9)), rng.integers(0, 2, (8, 9))
    for metric in metrics_of(method):
        assert_same(knn(rows, csr_array(queries), 3, metric=metric), oracle.knn(rows, queries, 3, metric))


def test_equal_rows_come_in_order(method):
    distances, indices = knn(np.ones((1000, 3)), np.ones((2, 3)), 5)
    assert indices.tolist() == [[0, 1, 2, 3, 4]] * 2
    assert not distances.any()
    assert knn(np.ones((1000, 3)), None, 2)[1][[0, 1, 999]].tolist() == [[1, 2], [0, 2], [0, 1]]


def test_float32_far_from_the_origin(method):
    rows = np.array([[20000], [20001], [20003]], np.float32)
    assert knn(rows, rows[:1], 3)[0].tolist() == [[0, 1, 3]]


def test_data_changed_under_an_index_cannot_crash_it(method, rng):
    rows = rng.normal(size=(500, 4))
    index = NeighborIndex(rows)
    rows[:] = np.nan
    assert index.query(np.zeros((3, 4)), 40)[1].max() < 500
