"""Rousseeuw's silhouette: (b - a) / max(a, b), for a row's mean distances to its own cluster and to the next."""

from __future__ import annotations

import numpy as np

from .._core._reductions import row_squares
from .._core.checks import as_classes
from .._core.progress import watching
from .._core.types import ArrayLike, Doubles, Progress, RowsLike
from ..neighbors.metrics import Kind, Metric, Points, as_metric, as_points
from ..neighbors.searcher import Searcher
from ._silhouette import SilhouetteSearch


def silhouette(
    X: RowsLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> float:
    """The mean of `silhouette_samples`: from -1 to 1, and higher for better clusters."""
    return float(silhouette_samples(X, labels, metric=metric, p=p, n_jobs=n_jobs, progress=progress).mean())


def silhouette_samples(
    X: RowsLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """Each row's silhouette, and 0 for a row that is alone in its cluster. Memory is linear in the rows.

    The other arguments are those of `knn`, but for "inner_product", which is no distance.
    """
    points = as_points(X, "X", as_metric(metric, p), n_jobs)
    if points.metric.kind is Kind.inner_product:
        raise ValueError("metric must be a distance, not 'inner_product'")
    n_rows = points.rows.shape[0]
    classes, numbers = as_classes(labels, "labels", n_rows)
    if not 2 <= len(classes) < n_rows:
        raise ValueError(f"labels must name from 2 to {n_rows - 1} clusters for {n_rows} rows, not {len(classes)}")
    order, starts = np.argsort(numbers, kind="stable"), np.append(0, np.bincount(numbers).cumsum())
    points, out = points.take(order), np.empty(n_rows)
    if suits_products(points):
        assert isinstance(points.rows, np.ndarray)
        points = points._replace(metric=Metric(Kind.expanded, 2), squares=row_squares(points.rows, n_jobs))
    with watching(progress, n_rows, "row") as watcher:
        search, threads = Searcher(points, n_jobs).exhaustive(SilhouetteSearch, points, watcher)
        out[order] = search.results(starts, threads)
    return out


def suits_products(points: Points) -> bool:
    """Wide rows, near enough to the origin that few distances will have to be measured again."""
    if not isinstance(points.rows, np.ndarray) or points.metric.kind is not Kind.euclidean or points.rows.shape[1] < 8:
        return False
    sample = points.rows[:: max(1, len(points.rows) // 32)].astype(np.float64)
    return bool(1e-100 < points.largest < 1e100 and (sample**2).mean() < 1000 * sample.var(axis=0).mean())
