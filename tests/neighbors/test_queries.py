"""The public functions, with the cost model in charge."""

import math
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from mlkernels import NeighborIndex, knn, pairwise_distances
from mlkernels.neighbors.costs import Method

from ..helpers import BAD_TABLES, DISGUISES, assert_same, assert_same_on_any_threads, extra_megabytes
from ..oracles import neighbors as oracle
from ..strategies import rows_and_queries

METRICS = st.sampled_from(["euclidean", "manhattan", "chebyshev", "cosine", "inner_product"])
ROWS = np.arange(26.0).reshape(13, 2)


@pytest.mark.parametrize(
    ("metric", "p", "expected"),
    [
        ("euclidean", None, math.sqrt(20)),
        ("manhattan", None, 6),
        ("chebyshev", None, 4),
        ("cosine", None, 0.4),
        ("inner_product", None, -3),
        ("minkowski", None, math.sqrt(20)),
        ("minkowski", 3, 72 ** (1 / 3)),
        ("minkowski", 0.5, (2 + math.sqrt(2)) ** 2),
        ("minkowski", math.inf, 4),
    ],
)
def test_distances_worked_by_hand(metric, p, expected):
    assert knn([[3, 4]], [[1, 0]], 1, metric=metric, p=p)[0].item() == pytest.approx(expected, rel=1e-15)
    assert pairwise_distances([[3, 4]], [[1, 0]], metric=metric, p=p).item() == pytest.approx(expected, rel=1e-15)


@given(tables=rows_and_queries(), metric=METRICS)
def test_every_entry_point_equals_brute_force(tables, metric):
    rows, queries = tables
    expected = oracle.knn(rows, queries, 2, metric)
    assert_same(knn(rows, queries, 2, metric=metric), expected)
    assert_same(NeighborIndex(rows, metric=metric).query(queries, 2), expected)
    assert_same(pairwise_distances(queries, rows, metric=metric), oracle.distances(queries, rows, metric))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("shape", [(700, 33), (5, 9000)])
def test_pairwise_distances_agree_with_scipy(metric, shape, rng):
    rows = rng.normal(size=shape)
    found = pairwise_distances(rows, metric=metric)
    np.testing.assert_allclose(found, cdist(rows, rows, metric), rtol=1e-13, atol=1e-14)
    assert_same(found, found.T)
    assert not found.diagonal().any()
    assert_same_on_any_threads(lambda: pairwise_distances(rows[:3], rows, metric=metric))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("shape", [(7, 3000), (301, 40)])
def test_distances_among_wide_rows_have_the_bits_of_the_loop(metric, shape, dtype, rng):
    rows, others = rng.normal(size=shape).astype(dtype), rng.normal(size=shape)
    assert_same(pairwise_distances(rows, metric=metric), oracle.distances(rows, rows, metric))
    assert_same(pairwise_distances(others, rows, metric=metric), oracle.distances(others, rows, metric))


@pytest.mark.parametrize("scale", [1e-120, 1, 1e120])
def test_cosine_ignores_scale(scale):
    rows = np.array([[3, 4], [1, 0], [0, 0]]) * scale
    expected = [[0, 0.4, 1], [0.4, 0, 1], [1, 1, 1]]
    np.testing.assert_allclose(pairwise_distances(rows, metric="cosine"), expected, rtol=1e-15)


def test_batch_size_changes_no_bit(rng):
    rows, queries = ((rng.integers(0, 30, (n, 12)) + 2**20).astype(np.float32) for n in (3000, 5000))
    whole = knn(rows, queries, 5)
    assert_same([found[:50] for found in whole], oracle.knn(rows, queries[:50], 5))
    for n in (1, 7, 300):
        assert_same(knn(rows, queries[:n], 5), [found[:n] for found in whole])


def test_an_engine_that_the_data_defeats_gives_way(rng):
    rows = rng.integers(2, size=(20_000, 1)) * 1e9 + rng.normal(size=(20_000, 40))
    index = NeighborIndex(rows)
    assert_same(index.query(rows[:40], 3), oracle.knn(rows, rows[:40], 3))
    assert Method.SCAN in index._searcher.engines


def test_radius_without_queries_leaves_out_only_the_row_itself():
    distances, indices = NeighborIndex([[0], [0], [1], [5]]).query_radius(None, 1)
    assert [row.tolist() for row in indices] == [[1, 2], [0, 2], [0, 1], []]
    assert [row.tolist() for row in distances] == [[0, 1], [0, 1], [1, 1], []]


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
def test_any_container(disguise, rng, dtype):
    rows = rng.normal(size=(200, 5)).astype(dtype)
    held = disguise(rows.copy())
    assert_same(knn(held, held, 3), oracle.knn(rows, rows, 3))
    assert_same(np.asarray(held, dtype), rows)


@pytest.mark.parametrize(
    "rows",
    [
        *(np.array([[0], [255]], dtype) for dtype in (np.uint8, np.int16, np.float16, np.longdouble)),
        torch.tensor([[0], [255]], dtype=torch.uint8),
        torch.tensor([[0], [255]], dtype=torch.bfloat16),
        torch.tensor([[0.0], [255.0]], requires_grad=True),
    ],
)
def test_narrow_types_do_not_wrap(rows):
    assert knn(rows, None, 1)[0].tolist() == [[255], [255]]


@pytest.mark.parametrize("table", BAD_TABLES.values(), ids=BAD_TABLES)
def test_bad_tables_are_refused_by_name(table):
    with pytest.raises((ValueError, TypeError), match=r"^X "):
        knn(table, ROWS, 1)
    if table is not None:
        with pytest.raises((ValueError, TypeError), match=r"^queries "):
            knn(ROWS, table, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 14}, "14.*13"),
        ({"k": 13, "queries": None}, "13.*12 others"),
        ({"k": 0}, "k must be at least 1"),
        ({"k": 2.5}, "k must be an integer"),
        ({"queries": [[1, 2, 3]]}, "3 features, but 2"),
        ({"metric": "nearest"}, "metric must be one of"),
        ({"metric": "minkowski", "p": 0}, "p must be positive"),
        ({"metric": "minkowski", "p": np.nan}, "p must be positive"),
        ({"metric": "cosine", "p": 3}, "p is for"),
        ({"X": ROWS * 1e200}, "overflow float64"),
        ({"metric": "minkowski", "p": 1000}, "overflow float64"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"n_jobs": 1.5}, "n_jobs"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        knn(**{"X": ROWS, "queries": ROWS, "k": 1} | arguments)


@pytest.mark.parametrize("radius", [-1, np.nan, [1, 2], "1", None])
def test_bad_radius(radius):
    with pytest.raises((ValueError, TypeError), match="radius"):
        NeighborIndex(ROWS).query_radius(ROWS, radius)


def test_results_beyond_memory_are_refused():
    rows = np.zeros((2_000_000, 1), np.float32)
    with pytest.raises(MemoryError):
        knn(rows, rows, 200_000)
    with pytest.raises(MemoryError):
        pairwise_distances(rows)
    with pytest.raises(MemoryError):
        NeighborIndex(rows).query_radius(rows, 1)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_no_distance_matrix_is_formed(metric):
    setup = "X, Q = rng.normal(size=(50_000, 20)), rng.normal(size=(10_000, 20))"
    assert extra_megabytes(setup, f"mlkernels.knn(X, Q, 10, metric={metric!r})") < 40


def test_index_is_smaller_than_the_data():
    setup = "X = rng.standard_normal((250_000, 128), np.float32)"
    assert extra_megabytes(setup, "mlkernels.knn(X, X[:100], 10)") < 1.2 * 250_000 * 128 * 4 / 2**20


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_saved_index_answers_alike(container, rng, tmp_path):
    rows = rng.normal(size=(300, 4))
    index = NeighborIndex(container(rows), metric="minkowski", p=3)
    joblib.dump(index, tmp_path / "index")
    for loaded in (pickle.loads(pickle.dumps(index)), joblib.load(tmp_path / "index", mmap_mode="r")):
        assert_same(loaded.query(rows, 3), index.query(rows, 3))
    assert b"mlkernels." not in pickle.dumps(index)


def test_index_saved_in_format_1_opens():
    index = pickle.loads((Path(__file__).parent / "index_format_1.pickle").read_bytes())
    assert_same(index.query([[1, 0]], 2), (np.array([[1.0, 6.0]]), np.array([[1, 0]])))


@pytest.mark.parametrize("damage", [{"format": 99}, {"X": np.zeros(3)}, {"metric": 7}])
def test_damaged_state_is_refused(damage):
    with pytest.raises(ValueError, match=r"format 99|X must|metric must"):
        NeighborIndex.__new__(NeighborIndex).__setstate__(NeighborIndex(ROWS).__getstate__() | damage)


def test_a_radius_search_can_keep_the_order_of_the_rows(rng):
    rows = rng.permutation(500)[:, None] / 4
    distances, indices = NeighborIndex(rows).query_radius([[0]], 100, sort_results=False)
    assert_same([indices[0], distances[0]], [np.flatnonzero(rows <= 100), rows[rows <= 100]])
