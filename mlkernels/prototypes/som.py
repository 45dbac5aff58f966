"""`fit_som`: the starts, and the batch and online algorithms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core._jobs import threads_for, together
from .._core.checks import (
    FLOAT64,
    as_choice,
    as_count,
    as_floats,
    as_number,
    as_random_state,
    as_shaped,
    as_weights,
    mean_one,
)
from .._core.lapack import one_blas_thread
from .._core.machine import require_memory
from .._core.matmul import matmul
from .._core.progress import Watcher, watching
from .._core.sampling import spaced_rows
from .._core.types import ArrayLike, Doubles, Progress, RowsLike, Seed
from ..cluster.kmeans import dense_rows, require_finite_sums
from ..cluster.lloyd import Shard, directions
from ..cluster.moments import Moments
from ..neighbors._tally import Tally
from ..neighbors.metrics import METRICS, Points, as_points
from ..neighbors.winners import winners_for
from ._sweeps import Mapping
from .epochs import run_epochs
from .grid import Grid
from .maps import METRIC_NAMES, SOMModel, winners_of

LEAST_SIGMA = 0.01  # at which a neighbour's weight is already 0
LEAST_WEIGHT = 1e-290  # of a neighbourhood; a quotient of less would be mostly rounding
PCA_ROWS, PCA_VALUES = 2048, 2**21


class Plan:
    """How a map is to be trained, checked."""

    def __init__(
        self,
        shape: Any,
        topology: str = "rectangular",
        toroidal: bool = False,
        metric: str = "euclidean",
        neighborhood: str = "gaussian",
        sigma: Any = None,
        max_iter: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.grid, self.n_epochs, self.n_jobs = Grid(shape, topology, toroidal), as_count(max_iter, "max_iter"), n_jobs
        self.layout = self.grid.shape, topology, bool(toroidal), as_choice(metric, "metric", METRIC_NAMES)
        self.metric = metric
        self.is_bubble = as_choice(neighborhood, "neighborhood", ("gaussian", "bubble")) == "bubble"
        if sigma is None:
            sigma = (max(1, max(self.grid.shape) / 4) * (1 + self.is_bubble), 1 if self.is_bubble else 0.5)
        if np.shape(sigma) not in ((), (2,)):
            raise ValueError(f"sigma must be one number, or the first and the last, not {sigma!r}")
        first, last = (
            max(as_number(each, "sigma", 0, 1e100), LEAST_SIGMA) for each in np.broadcast_to(sigma, 2).tolist()
        )
        self.sigmas = first, last

    def checked(self, X: RowsLike, sample_weight: Any) -> tuple[Points, Doubles | None]:
        points = as_points(X, "X", METRICS[self.metric], self.n_jobs)
        require_memory(8 * 8 * self.grid.size * (points.rows.shape[1] + 3), "the units and their sums")
        weights = mean_one(as_weights(sample_weight, points.rows.shape[0]))
        require_finite_sums(points, weights, points.largest, "X")
        return points, weights

    def start(self, init: str | ArrayLike, points: Points, weights: Doubles | None, random: Any) -> Doubles:
        n_rows, width = points.rows.shape
        if not isinstance(init, str):
            given = as_floats(init, "init")
            flat = given.reshape(-1, given.shape[-1]) if given.shape[:-1] == self.grid.shape else given
            units = np.array(as_shaped(flat, "init", (self.grid.size, width)), FLOAT64)
            require_finite_sums(points, weights, as_points(units, "init", points.metric, 1).largest, "init")
            return units
        if as_choice(init, "init", ("pca", "sample")) == "pca":
            chosen = spaced_rows(n_rows, weights, most_pca_rows(width))
        else:
            chosen = draw_rows(random, n_rows, self.grid.size, weights)
        rows = dense_rows(points.rows, chosen)
        rows = directions(rows, rows) if self.metric == "cosine" else rows
        return principal_plane(rows, None if weights is None else weights[chosen], self.grid) if init == "pca" else rows

    def batch(self, moments_at: Callable[[Doubles], Moments], units: Doubles, watcher: Watcher) -> Doubles:
        """In each epoch, a unit becomes the mean of all rows, weighted by how near their winners are on the grid."""
        for epoch, sigma in enumerate(np.geomspace(*self.sigmas, self.n_epochs).tolist(), 1):
            weights, means, _ = moments_at(units)
            anchor = means[weights.argmax()]
            sums = np.ones((len(means), means.shape[1] + 1))
            np.subtract(means, anchor, out=sums[:, 1:])
            sums *= weights[:, None]
            sums = self.grid.blur(sums, sigma, self.is_bubble, self.n_jobs)
            is_idle, before = sums[:, 0] < LEAST_WEIGHT, units
            units = sums[:, 1:] / sums[:, :1].clip(LEAST_WEIGHT)
            units += anchor
            units[is_idle] = before[is_idle]
            if watcher:
                watcher(epoch / self.n_epochs)
        return units

    def online(
        self,
        points: Points,
        weights: Doubles | None,
        units: Doubles,
        rate: float,
        epochs: range,
        random: Any,
        watcher: Watcher,
    ) -> Doubles:
        rule = Mapping(points, weights, units, self.n_jobs, self.grid, self.is_bubble, self.sigmas)
        rate = as_number(rate, "learning_rate", 0, 1)
        return run_epochs(rule, points.rows.shape[0], epochs, self.n_epochs, rate, random, watcher)

    def model(self, units: Doubles, dtype: Any) -> SOMModel:
        return SOMModel(units.astype(dtype, copy=False), *self.layout)


def moments_of(
    points: Points, weights: Doubles | None, n_units: int, n_jobs: int | None
) -> Callable[[Doubles], Moments]:
    """A function from the units to the moments of the rows that each wins."""
    if points.metric.kind.name != "manhattan":
        shard = Shard(winners_for(points, n_units, 10, n_jobs), weights, n_units, n_jobs)
        return lambda units: shard.assign(units).moments
    tally = Tally(winners_for(points._replace(metric=METRICS["euclidean"]), 0, 0, n_jobs), weights, n_units, n_jobs)
    return lambda units: Moments(
        *tally.update(winners_of(points.rows, units, "manhattan", n_jobs).astype(np.int32), units)[:3]
    )


def draw_rows(random: np.random.RandomState, n_rows: int, count: int, weights: Doubles | None) -> Any:
    """By weight, and all different if there are enough."""
    n_usable, chances = (n_rows, None) if weights is None else (np.count_nonzero(weights), weights / weights.sum())
    return random.choice(n_rows, count, replace=bool(count > n_usable), p=chances)


def most_pca_rows(width: int) -> int:
    """That the principal axes are found from."""
    return min(PCA_ROWS, max(16, PCA_VALUES // width))


def principal_plane(rows: Doubles, weights: Doubles | None, grid: Grid) -> Doubles:
    """The grid, laid along the principal axes, the longest side on the first. They come from subspace iteration."""
    shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
    mean = rows[0] + matmul(shares, rows - rows[0])
    rows -= mean
    scale = max(rows.max(), -rows.min()) or 1
    rows *= np.sqrt(shares)[:, None] / scale
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], 8))
    with one_blas_thread():
        for _ in range(4):
            axes = np.linalg.qr(matmul(rows.T, matmul(rows, axes)))[0]
        _, deviations, rotation = np.linalg.svd(matmul(rows, axes), full_matrices=False)
    spans = scale * deviations[:3, None] * matmul(rotation[:3], axes.T)
    spans *= np.sign(np.take_along_axis(spans, abs(spans).argmax(axis=1)[:, None], axis=1))
    places = grid.places[:, np.argsort(np.negative(grid.sides), kind="stable")[: len(spans)]]
    places = (places - places.mean(axis=0)) / places.std(axis=0).clip(1e-9)
    units: Doubles = mean + matmul(places, spans)
    return units


def fit_som(
    X: RowsLike,
    shape: int | tuple[int, ...] = (10, 10),
    *,
    algorithm: str = "batch",
    max_iter: int = 10,
    sigma: float | tuple[float, float] | None = None,
    learning_rate: float = 0.5,
    topology: str = "rectangular",
    toroidal: bool = False,
    neighborhood: str = "gaussian",
    metric: str = "euclidean",
    init: str | ArrayLike = "pca",
    shuffle: bool = True,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> SOMModel:
    """A self-organising map of the rows of a dense or sparse `X`.

    Parameters
    ----------
    shape, topology, toroidal
        One to three sides; "rectangular" or "hexagonal"; and whether opposite edges meet.
    algorithm, max_iter
        "batch" or "online", and the number of passes over the rows.
    sigma
        The neighbourhood's width in grid steps: one number, or the first and the last, between which it falls
        geometrically. By default from a quarter of the longest side to 0.5, and twice that for a bubble.
    neighborhood
        "gaussian" weights a unit at distance d by exp(-(d / sigma)² / 2). "bubble" weights those within sigma by 1.
    learning_rate, shuffle
        Online only: the first rate, which falls linearly to zero, and whether each pass takes a new order.
    metric
        "euclidean", "manhattan" or "cosine". It picks the winners; units always move towards the rows.
    init
        "pca", "sample", or the starting units.
    """
    plan = Plan(shape, topology, toroidal, metric, neighborhood, sigma, max_iter, n_jobs)
    is_batch = as_choice(algorithm, "algorithm", ("batch", "online")) == "batch"
    rate, random = as_number(learning_rate, "learning_rate", 0, 1), as_random_state(random_state)
    points, weights = plan.checked(X, sample_weight)
    units = plan.start(init, points, weights, random)
    with watching(progress, max_iter, "epoch") as watcher:
        if is_batch:
            moments_at = moments_of(points, weights, len(units), n_jobs)
            threads = threads_for(points.rows.shape[0] * (5 + 0.1 * units.size), n_jobs)
            found = together(threads, lambda: plan.batch(moments_at, units, watcher))
        else:
            found = plan.online(points, weights, units, rate, range(max_iter), random if shuffle else None, watcher)
    return plan.model(found, points.dtype)
