import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mlkernels import NeighborIndex, knn, pairwise_distances

from ..helpers import assert_same, assert_same_on_any_threads
from ..oracles import neighbors as oracle
from ..strategies import rows_and_queries

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "inner_product"]


@st.composite
def thinned(draw):
    keep = draw(st.sampled_from([0.02, 0.3, 1]))
    rng = np.random.default_rng(0)
    return [table * (rng.random(table.shape) < keep) for table in draw(rows_and_queries(widest=40))]


@given(tables=thinned(), metric=st.sampled_from(METRICS), k=st.sampled_from([1, 5, 40]))
def test_sparse_rows_give_the_bits_of_dense_ones(tables, metric, k):
    rows, queries = tables
    index = NeighborIndex(sparse.csr_array(rows), metric=metric)
    expected = oracle.knn(rows, queries, min(k, len(rows)), metric)
    assert_same(index.query(sparse.csr_array(queries), min(k, len(rows))), expected)
    radii = expected[0][:, -1]
    assert_same(index.query_radius(queries, radii), oracle.within(rows, queries, radii, metric))


@given(tables=thinned(), metric=st.sampled_from(METRICS))
def test_pairwise_distances(tables, metric):
    rows, queries = tables
    found = pairwise_distances(sparse.csr_array(queries), sparse.csr_array(rows), metric=metric)
    np.testing.assert_allclose(found, oracle.distances(queries, rows, metric), rtol=1e-13)


@pytest.mark.parametrize("p", [0.5, 3, 4.5])
def test_minkowski(p, rng):
    rows = rng.normal(size=(400, 30)) * (rng.random((400, 30)) < 0.2)
    expected = knn(rows, None, 4, metric="minkowski", p=p)
    assert_same(knn(sparse.csr_array(rows), None, 4, metric="minkowski", p=p), expected)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("n_queries", [1, 60])
def test_many_blocks_on_any_threads(metric, n_queries, rng):
    rows = rng.random((30_000, 40)) * (rng.random((30_000, 40)) < 0.2)
    index = NeighborIndex(sparse.csr_array(rows), metric=metric)
    assert_same_on_any_threads(lambda: index.query(rows[:n_queries], 5))
    assert_same(index.query(rows[:n_queries], 5), oracle.knn(rows, rows[:n_queries], 5, metric))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("dtype", [np.int8, np.float32, bool])
def test_any_format(form, kind, dtype, rng):
    rows = rng.integers(0, 3, (20, 6)).astype(dtype)
    assert_same(knn(kind(rows).asformat(form), None, 3), oracle.knn(rows, None, 3))


def test_unsorted_and_repeated_columns_are_summed_in_a_copy():
    rows = sparse.csr_array(([1.0, 3.0, 3.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert knn(rows, [[0, 0]], 1)[0] == 5
    assert (rows.indices.tolist(), rows.data.tolist()) == ([1, 0, 1], [1, 3, 3])


def test_memory_does_not_grow_with_unused_features():
    rows = sparse.csr_array(([3.0, 4.0, 3.0], [7, 2**40, 7], [0, 1, 2, 3]), shape=(3, 2**41))
    assert_same(knn(rows, None, 1), (np.array([[0.0], [5.0], [0.0]]), np.array([[2], [0], [0]])))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
@pytest.mark.parametrize("wild", [-5, 10**6])
def test_wild_indices_are_refused(form, wild):
    rows = sparse.csr_array(np.eye(4)).asformat(form)
    (rows.col if form == "coo" else rows.indices)[2] = wild
    with pytest.raises(ValueError, match="X is not a valid sparse matrix"):
        knn(rows, None, 1)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1j])
def test_bad_values_are_refused(value):
    with pytest.raises((ValueError, TypeError), match="X must"):
        knn(sparse.csr_array(np.eye(3) + np.diag([value, 0, 0])), None, 1)
