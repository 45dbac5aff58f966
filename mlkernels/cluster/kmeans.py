"""`kmeans`: the starts, the best of several runs, and the model."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .._core._jobs import threads_for, together
from .._core.checks import FLOAT64, as_choice, as_count, as_number, as_random_state, as_shaped, as_weights
from .._core.machine import require_memory
from .._core.progress import watching
from .._core.saving import Model, public
from .._core.types import ArrayLike, Doubles, Floats, Indices, Labels, Progress, Rows, RowsLike, Seed
from ..neighbors._assignment import Assignment
from ..neighbors._tally import Tally
from ..neighbors._winners import Winners
from ..neighbors.metrics import METRICS, Kind, Points, as_points
from ..neighbors.winners import winners_for
from ._seeding import Seeding
from .lloyd import Shard, directions, lloyd
from .moments import Moments

METRIC_NAMES = "euclidean", "cosine"
STARTS = {"k-means++": 1, "random": 10}  # with how many runs each makes by default


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class KMeansModel(Model):
    """What `kmeans` found. `labels` and `inertia` are exactly those of the `centers` as they are stored."""

    centers: Floats
    labels: Labels
    inertia: float
    n_iter: int
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        as_choice(self.metric, "metric", METRIC_NAMES)
        self._keep(centers=as_shaped(self.centers, "centers", (None, None), None))

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> Labels:
        """The nearest centre to each row, and the first of them on a tie."""
        return assign(X, self.centers, self.metric, n_jobs).labels

    def score(self, X: RowsLike, sample_weight: ArrayLike | None = None, *, n_jobs: int | None = None) -> float:
        """Minus the inertia of these rows."""
        assignment = assign(X, self.centers, self.metric, n_jobs)
        return -assignment.total_cost(as_weights(sample_weight, len(assignment.labels)))

    def __repr__(self) -> str:
        k, width = self.centers.shape
        return f"<KMeansModel of {k} x {width}, {self.metric}, inertia {self.inertia:.6g} after {self.n_iter} steps>"


def kmeans(
    X: RowsLike,
    n_clusters: int = 8,
    *,
    init: str | ArrayLike = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    metric: str = "euclidean",
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> KMeansModel:
    """Clusters the rows of a dense or sparse `X` by exact Lloyd steps.

    Parameters
    ----------
    init
        "k-means++" (the greedy kind), "random" rows, or the starting centres.
    n_init
        How many starts to run, keeping the best. "auto" is 10 for "random", and otherwise 1.
    max_iter, tol
        A run ends after `max_iter` steps, when no row moves, or when the centres' squared shifts sum
        to at most `tol` times the mean variance of the features.
    metric
        "euclidean", or "cosine" for unit centres and an inertia that sums cosine distances.
    random_state
        An integer draws the starts that it draws in scikit-learn.
    progress
        A callable given (steps done, most steps), or True for a tqdm bar.
    """
    points = as_points(X, "X", METRICS[as_choice(metric, "metric", METRIC_NAMES)], n_jobs)
    k, max_iter, tol = as_count(n_clusters, "n_clusters"), as_count(max_iter, "max_iter"), as_number(tol, "tol", 0)
    method = as_choice(init, "init", STARTS) if isinstance(init, str) else None
    n_runs = STARTS.get(method or "", 1) if isinstance(n_init, str) and n_init == "auto" else as_count(n_init, "n_init")
    problem = Problem(points, as_weights(sample_weight, points.rows.shape[0]), k, max_iter, n_jobs)
    if method:
        random = as_random_state(random_state)
        starts: Iterable[Doubles] = (problem.draw_start(method, random) for _ in range(n_runs))
    else:
        starts, n_runs = [problem.as_start(init, "init")], 1
    with watching(progress, n_runs * max_iter, "step") as watcher:
        on_step = None if watcher is None else lambda run, step: watcher((run + step / max_iter) / n_runs)
        return problem.best_run(starts, problem.tolerance(tol), on_step)


class Problem:
    """Checked rows, prepared once for all starts and runs."""

    def __init__(self, points: Points, weights: Doubles | None, k: int, max_iter: int, n_jobs: int | None) -> None:
        self.n_rows, self.width = points.rows.shape
        if k > self.n_rows:
            raise ValueError(f"n_clusters is {k}, but X has only {self.n_rows} rows")
        require_memory(6 * 8 * k * self.width, "the centres and their sums")
        self.points, self.weights, self.k, self.max_iter, self.n_jobs = points, weights, k, max_iter, n_jobs
        self.is_cosine = points.metric.kind is Kind.cosine
        require_finite_sums(points, weights, points.largest, "X")
        self.threads = threads_for(self.n_rows * (5 + 0.1 * k * self.width), n_jobs)
        self.winners = winners_for(points, k, min(max_iter + 1, 10), n_jobs)

    def as_start(self, centres: ArrayLike, name: str) -> Doubles:
        start = as_shaped(centres, name, (self.k, self.width)).astype(FLOAT64, copy=False)
        require_finite_sums(self.points, self.weights, as_points(start, name, self.points.metric, 1).largest, name)
        return start

    def draw_start(self, method: str, random: np.random.RandomState) -> Doubles:
        return dense_rows(self.points.rows, self.draw_rows(method, random))

    def draw_rows(self, method: str, random: np.random.RandomState) -> Indices:
        """Takes from the stream exactly what scikit-learn takes."""
        if method == "k-means++":
            first, others = random.random_sample(), random.random_sample((self.k - 1, 2 + int(math.log(self.k))))
            seeding = Seeding(self.winners, self.weights, self.n_jobs)
            return together(self.threads, lambda: seeding.choose(first, others))
        weights = np.ones(self.n_rows) if self.weights is None else self.weights
        if np.count_nonzero(weights) < self.k:
            raise ValueError(
                f"init='random' needs {self.k} rows with weight, but there are {np.count_nonzero(weights)}"
            )
        return random.choice(self.n_rows, self.k, replace=False, p=weights / weights.sum())

    def tolerance(self, tol: float) -> float:
        """`tol` times the mean variance of the features, which takes no account of weights."""
        return tol and float(tol * spread_of(self.winners, self.n_jobs).scatters[0] / (self.n_rows * self.width))

    def best_run(
        self, starts: Iterable[Doubles], tolerance: float, on_step: Callable[[int, int], object] | None = None
    ) -> KMeansModel:
        """`on_step` is given the run and the step."""
        best = None
        for run, start in enumerate(starts):
            on_own_step = None if on_step is None else functools.partial(on_step, run)
            model = together(self.threads, functools.partial(self.run, start, tolerance, on_own_step))
            # The same clusters under other numbers differ in inertia by rounding alone.
            if best is None or (model.inertia < best.inertia and not is_relabelling(model.labels, best.labels, self.k)):
                best = model
        assert best is not None
        return best

    def run(self, start: Doubles, tolerance: float, on_step: Callable[[int], object] | None) -> KMeansModel:
        shard = Shard(self.winners, self.weights, self.k, self.n_jobs)
        start = directions(start, start) if self.is_cosine else start
        centres, n_iter = lloyd(shard, start, self.max_iter, tolerance, self.is_cosine, self.n_jobs, on_step)
        stored = centres.astype(self.points.dtype, copy=False)
        shard.assignment.update(stored.astype(FLOAT64, copy=False))
        inertia = shard.assignment.total_cost(self.weights)
        return KMeansModel(stored, shard.assignment.labels, inertia, n_iter, self.points.metric.kind.name)


def require_finite_sums(points: Points, weights: Doubles | None, largest: float, name: str) -> None:
    if largest < 1e50 or points.metric.kind is Kind.cosine:
        return
    heaviest = 1 if weights is None else max(1, weights.max())
    most = math.sqrt(sys.float_info.max / (1e7 * math.prod(points.rows.shape) * heaviest))
    if largest > most:
        raise ValueError(
            f"{name} holds a value of size {largest:.3g}, but sums of squares overflow float64 beyond {most:.3g}; "
            "scale the data down"
        )


def assign(X: RowsLike, centres: Floats, metric: str, n_jobs: int | None) -> Assignment:
    aimed = as_points(centres, "centers", METRICS[metric], n_jobs).rows
    assert isinstance(aimed, np.ndarray)
    return assign_points(as_points(X, "X", METRICS[metric], n_jobs, aimed.shape[1]), aimed, n_jobs)


def assign_points(points: Points, centres: Floats, n_jobs: int | None) -> Assignment:
    assignment = Assignment(winners_for(points, len(centres), 1, n_jobs), False, n_jobs)
    assignment.update(np.ascontiguousarray(centres, FLOAT64))
    return assignment


def spread_of(winners: Winners, n_jobs: int | None) -> Moments:
    """Of all rows as one group, with no weights."""
    rows = winners.points.rows
    labels, anchor = np.zeros(rows.shape[0], np.int32), dense_rows(rows, np.zeros(1, np.int64))
    return Moments(*Tally(winners, None, 1, n_jobs).update(labels, anchor)[:3])


def dense_rows(rows: Rows, chosen: Indices) -> Doubles:
    found = rows[chosen]
    return np.ascontiguousarray(found if isinstance(found, np.ndarray) else found.toarray(), FLOAT64)


def is_relabelling(labels: Labels, others: Labels, k: int) -> bool:
    renamed = np.empty(k, np.int32)
    renamed[labels] = others
    return bool((renamed[labels] == others).all())
