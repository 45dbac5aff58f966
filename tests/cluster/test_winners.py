"""The engines under k-means: assignments as the centres move, and the sums that follow them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from mlkernels._core._table import HAS_BYTE_PRODUCT
from mlkernels.cluster.lloyd import Shard, directions, lloyd
from mlkernels.cluster.moments import Moments
from mlkernels.neighbors._assignment import Assignment
from mlkernels.neighbors._dense_winners import DenseWinners
from mlkernels.neighbors._sparse_winners import SparseWinners
from mlkernels.neighbors._tally import Tally
from mlkernels.neighbors.metrics import METRICS, as_points

from ..oracles import cluster as oracle
from ..strategies import rows_and_queries

ENGINES = {
    "plain": lambda X, metric: DenseWinners(as_points(X, "X", METRICS[metric], None), False, False, None),
    "float32": lambda X, metric: DenseWinners(as_points(X, "X", METRICS[metric], None), True, False, None),
    "bytes": lambda X, metric: DenseWinners(as_points(X, "X", METRICS[metric], None), True, HAS_BYTE_PRODUCT, None),
    "sparse": lambda X, metric: SparseWinners(as_points(csr_array(X), "X", METRICS[metric], None)),
}


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("engine", ENGINES)
@given(tables=rows_and_queries(), seed=st.integers(0, 99))
def test_labels_follow_the_centres(engine, metric, tables, seed):
    X, centres = tables[0], tables[1].astype(np.float64)
    rng, assignment = np.random.default_rng(seed), Assignment(ENGINES[engine](X, metric), True, None)
    for pull in 0, 1e-7, 1e-3, 0.3, 1e-2:
        centres = centres + pull * rng.random((len(centres), 1)) * (
            X[rng.integers(len(X), size=len(centres))] - centres
        )
        aimed = directions(centres, centres) if metric == "cosine" else centres
        assignment.update(aimed)
        costs = oracle.costs(X, aimed, metric)
        if metric == "euclidean" and engine != "sparse":
            np.testing.assert_array_equal(assignment.labels, costs.argmin(axis=1))
        near = {"rtol": 1e-11, "atol": 1e-14 * (metric == "cosine")}
        np.testing.assert_allclose(costs[np.arange(len(X)), assignment.labels], costs.min(axis=1), **near)
        np.testing.assert_allclose(assignment.costs(), costs.min(axis=1), **near)


@given(tables=rows_and_queries(widest=20), seed=st.integers(0, 99))
def test_sums_forget_the_rows_that_left(tables, seed):
    X, centres = tables[0], tables[1][:5].astype(np.float64)
    rng, k = np.random.default_rng(seed), len(centres)
    weights, labels = 10 ** rng.uniform(-8, 8, len(X)) * (rng.random(len(X)) < 0.9), np.zeros(len(X), np.int32)
    tally = Tally(ENGINES["plain"](X, "euclidean"), weights, k, None)
    for share in 1, 0.1, 0.9, 0.01:
        before, labels = labels, np.where(rng.random(len(X)) < share, rng.integers(k, size=len(X)), labels).astype("i4")
        totals, means, _, moved = tally.update(labels, centres)
        assert moved == (len(X) if share == 1 else (before != labels).sum())
        for j in range(k):
            rows, shares = X[labels == j].astype(np.longdouble), weights[labels == j]
            assert totals[j] == pytest.approx(shares.sum(), rel=1e-10, abs=0)
            mean = np.average(rows, 0, shares) if shares.any() else centres[j]
            spread = np.sqrt(np.average((rows - mean) ** 2, 0, shares).sum()) if shares.any() else 0
            assert abs(means[j] - mean).max() <= 1e-10 * spread + 1e-12 * abs(mean).max()


@pytest.mark.parametrize("shape", [(2,), (2, 3), (2, 3, 3), (1, 3, 3)])
def test_moments_merge(rng, shape):
    def moments_of(groups):
        full = np.array([len(rows) * np.cov(rows.T, bias=True) for rows in groups])
        forms = full.trace(0, 1, 2), full.diagonal(0, 1, 2), full, full.sum(axis=0, keepdims=True)
        [scatters] = (form for form in forms if form.shape == shape)
        return Moments(np.full(2, float(groups.shape[1])), groups.mean(axis=1), scatters)

    groups = rng.normal(1e6, 1, (2, 30, 3))
    for merged, whole in zip(
        moments_of(groups[:, :7]).merge(moments_of(groups[:, 7:])), moments_of(groups), strict=True
    ):
        np.testing.assert_allclose(merged, whole, rtol=1e-9, atol=1e-8)


def test_the_loop_runs_on_merged_shards(rng):
    X = rng.normal(size=(500, 4))
    shards = [Shard(ENGINES["float32"](part, "euclidean"), None, 6, None) for part in (X[:3], X[3:])]

    class Both:
        def assign(self, centres):
            return shards[0].assign(centres).merge(shards[1].assign(centres))

    np.testing.assert_allclose(lloyd(Both(), X[:6], 7, 0, False, None)[0], oracle.lloyd(X, X[:6], 7), atol=1e-13)
