"""The public face of the family: `knn`, `NeighborIndex` and `pairwise_distances`."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.checks import FLOAT64, as_count, as_floats
from .._core.progress import watching
from .._core.saving import FORMAT_VERSION, check_format, public
from .._core.types import ArrayLike, Doubles, Indices, Progress, RowsLike
from .metrics import Kind, Points, as_metric, as_points
from .searcher import Searcher

INDEX_REUSES = 10_000


def knn(
    X: RowsLike,
    queries: RowsLike | None,
    k: int,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> tuple[Doubles, Indices]:
    """The k rows of `X` nearest to each query: exactly those that float64 brute force finds.

    Parameters
    ----------
    X, queries
        Dense or sparse tables of equal width. With `queries=None`, each row of `X` is a query and
        is left out of its own answer.
    k
        How many neighbours.
    metric
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine" or "inner_product". The last
        one's distance is minus the product, so that the best match still comes first.
    p
        The exponent of "minkowski"; 2 if not given.
    n_jobs
        The most threads to use.
    progress
        A callable given (queries done, queries in all), or True for a tqdm bar.

    Returns
    -------
    distances, indices
        float64 and int64, queries x k, nearest first. Ties go to the lowest index.
    """
    reference = as_points(X, "X", as_metric(metric, p), n_jobs)
    return _nearest(Searcher(reference, n_jobs), queries, k, progress)


@public("mlkernels")
class NeighborIndex:
    """The rows of `X`, prepared once for many searches. The arguments are those of `knn`.

    A float32 or float64 `X` with contiguous rows is not copied, so leave it unchanged while the
    index is in use. Several threads may search at once.
    """

    def __init__(
        self, X: RowsLike, *, metric: str = "euclidean", p: float | None = None, n_jobs: int | None = None
    ) -> None:
        self._searcher = Searcher(as_points(X, "X", as_metric(metric, p), n_jobs), n_jobs, INDEX_REUSES)
        self._searcher.prepare()

    @property
    def shape(self) -> tuple[int, int]:
        """That of `X`."""
        return self._searcher.n_rows, self._searcher.width

    @property
    def metric(self) -> str:
        return self._searcher.reference.metric.kind.name

    def query(self, queries: RowsLike | None, k: int, *, progress: Progress = None) -> tuple[Doubles, Indices]:
        """(distances, indices) of the k nearest rows, as from `knn`."""
        return _nearest(self._searcher, queries, k, progress)

    def query_radius(
        self, queries: RowsLike | None, radius: ArrayLike, *, sort_results: bool = True, progress: Progress = None
    ) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        """(distances, indices) of the rows at distance <= `radius`, which is one number or one per query.

        Each holds one array per query, nearest first, or without `sort_results` in the order of `X`.
        With `queries=None`, each row of `X` is a query and is left out of its own answer.
        """
        points = _as_queries(self._searcher, queries)
        reference = self._searcher.reference
        radii = _as_radii(radius, (points or reference).rows.shape[0], reference.metric.kind)
        with watching(progress, len(radii), "query") as watcher:
            distances, indices, starts = self._searcher.within(points, radii, watcher, not sort_results)
        spans = list(itertools.starmap(slice, itertools.pairwise(starts.tolist())))
        return (
            np.fromiter(map(distances.__getitem__, spans), object, len(spans)),
            np.fromiter(map(indices.__getitem__, spans), object, len(spans)),
        )

    def __repr__(self) -> str:
        return f"<NeighborIndex of {self.shape[0]} x {self.shape[1]}, {self.metric}>"

    # Engines depend on the CPU and are quick to build, so only what the caller gave is saved.
    def __getstate__(self) -> dict[str, Any]:
        rows, metric = self._searcher.reference[:2]
        p = metric.p if metric.kind is Kind.minkowski else None
        return {
            "format": FORMAT_VERSION,
            "X": rows,
            "metric": self.metric,
            "p": p,
            "n_jobs": self._searcher.n_jobs,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state.get("format"), self)
        NeighborIndex.__init__(self, state["X"], metric=state["metric"], p=state["p"], n_jobs=state["n_jobs"])


def pairwise_distances(
    X: RowsLike,
    Y: RowsLike | None = None,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """The float64 distance from each row of `X` to each row of `Y`, or of `X` itself.

    The other arguments are those of `knn`.
    """
    points = as_points(X, "X", as_metric(metric, p), n_jobs)
    others = points if Y is None else as_points(Y, "Y", points.metric, n_jobs, points.rows.shape[1])
    with watching(progress, points.rows.shape[0], "row") as watcher:
        return Searcher(others, n_jobs).all_distances(points, watcher)


def _nearest(searcher: Searcher, queries: RowsLike | None, k: int, progress: Progress) -> tuple[Doubles, Indices]:
    k = as_count(k, "k")
    if k > searcher.n_rows - (queries is None):
        others = f", so each has {searcher.n_rows - 1} others" if queries is None else ""
        raise ValueError(f"k is {k}, but X has only {searcher.n_rows} rows{others}")
    points = _as_queries(searcher, queries)
    with watching(progress, (points or searcher.reference).rows.shape[0], "query") as watcher:
        return searcher.nearest(points, k, watcher)


def _as_queries(searcher: Searcher, queries: RowsLike | None) -> Points | None:
    if queries is None:
        return None
    return as_points(queries, "queries", searcher.reference.metric, searcher.n_jobs, searcher.width)


def _as_radii(radius: ArrayLike, n_queries: int, kind: Kind) -> Doubles:
    radii = as_floats(radius, "radius")
    if radii.shape not in ((), (n_queries,)):
        raise ValueError(f"radius must be one number or {n_queries}, one per query, but its shape is {radii.shape}")
    least = -np.inf if kind is Kind.inner_product else 0
    if not radii.min() >= least:
        raise ValueError(f"radius must be a number of at least {least}, not {radii.min()}")
    return np.full(n_queries, radii, FLOAT64)
