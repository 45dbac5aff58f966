"""k-means, mixtures and batch maps: the loops of one machine, on statistics that come from a cluster."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.checks import as_choice, as_count, as_number, as_random_state, as_shaped
from .._core.progress import watching
from .._core.sampling import spaced_rows
from .._core.types import Doubles, Indices, Progress, Seed
from ..cluster import kmeans as local
from ..cluster.em import Estimate, Expectation, em, maximise
from ..cluster.gaussians import COVARIANCE_TYPES, Gaussians
from ..cluster.lloyd import Census, directions, lloyd
from ..cluster.mixture import MixtureModel
from ..prototypes.maps import SOMModel
from ..prototypes.som import Plan, most_pca_rows
from ._blocks import Summary
from ._table import Table

SEEDING_ROUNDS, OVERSAMPLING = 5, 2
MOST_LABELS = 2**26


class Rows(Table):
    """What `lloyd` and `em` ask of rows."""

    checksum = -1

    def assign(self, centres: Doubles) -> Census:
        self.centres = centres
        return self.compared(self.reduce("census", centres))

    def refill(self, clusters: Indices) -> Census:
        rows = self.reduce("furthest", self.centres, len(clusters)).numbers
        return self.compared(self.reduce("census", self.centres, rows, clusters[: len(rows)]))

    def compared(self, summary: Summary) -> Census:
        before, self.checksum = self.checksum, summary.checksum
        return Census(summary.moments, before != self.checksum)

    def expect(self, gaussians: Gaussians) -> Expectation:
        found: Expectation = self.reduce("expect", gaussians)
        return found

    def seeds(self, k: int, metric: str, random: np.random.RandomState) -> Any:
        """k-means|| (Bahmani and others): a few rounds of many candidates, which one machine then clusters."""
        candidates = self.reduce("draw", None, 1, random.randint(2**31)).rows
        for _ in range(SEEDING_ROUNDS):
            drawn = self.reduce("draw", candidates, OVERSAMPLING * k, random.randint(2**31))
            candidates = np.vstack([candidates, drawn.rows])
        if len(candidates) <= k:
            return np.resize(candidates, (k, self.width))
        weights = self.reduce("census", candidates).moments.weights
        return local.kmeans(candidates, k, n_init=3, metric=metric, sample_weight=weights, random_state=random).centers

    def settle(
        self, centres: Doubles, max_iter: int, tol: float, metric: str, on_step: Any = None
    ) -> tuple[Doubles, int]:
        tolerance = tol and tol * self.reduce("spread").scatters[0] / (self.n_rows * self.width)
        centres = directions(centres, centres) if metric == "cosine" else centres
        return lloyd(self, centres, max_iter, tolerance, metric == "cosine", None, on_step)

    def require_rows(self, count: int, name: str) -> int:
        if as_count(count, name) > self.n_rows:
            raise ValueError(f"{name} is {count}, but X has only {self.n_rows} rows")
        return count

    @property
    def dtype(self) -> Any:
        return np.float32 if self.array.dtype in (np.float16, np.float32) else np.float64


def kmeans(
    X: Any,
    n_clusters: int = 8,
    *,
    init: Any = "k-means||",
    max_iter: int = 300,
    tol: float = 1e-4,
    metric: str = "euclidean",
    sample_weight: Any = None,
    random_state: Seed = None,
    progress: Progress = None,
) -> local.KMeansModel:
    """As `mlkernels.kmeans`, from "k-means||" or given centres. Beyond 2**26 rows `labels` is empty: use `predict`."""
    max_iter, tol = as_count(max_iter, "max_iter"), as_number(tol, "tol", 0)
    rows = Rows(X, sample_weight, as_choice(metric, "metric", local.METRIC_NAMES))
    k = rows.require_rows(n_clusters, "n_clusters")
    if isinstance(init, str) and as_choice(init, "init", ["k-means||"]):
        init = rows.seeds(k, metric, as_random_state(random_state))
    with watching(progress, max_iter, "step") as watcher:
        on_step = None if watcher is None else lambda step: watcher(step / max_iter)
        start = as_shaped(init, "init", (k, rows.width)).view(np.float64)
        centres, n_iter = rows.settle(start, max_iter, tol, metric, on_step)
    stored = centres.astype(rows.dtype)
    inertia, labels = rows.reduce("outcome", stored, rows.n_rows <= MOST_LABELS, merge=joined)
    return local.KMeansModel(stored, labels, inertia * rows.mean_weight, n_iter, metric)


def joined(*outcomes: Any) -> Any:
    costs, labels = zip(*outcomes, strict=True)
    return sum(costs), np.concatenate(labels)


def gaussian_mixture(
    X: Any,
    n_components: int = 1,
    *,
    covariance_type: str | None = None,
    init: str | MixtureModel = "kmeans",
    max_iter: int = 100,
    tol: float = 1e-3,
    reg_covar: float = 1e-6,
    sample_weight: Any = None,
    random_state: Seed = None,
    progress: Progress = None,
) -> MixtureModel:
    """As `mlkernels.gaussian_mixture`, from "kmeans" or from a `MixtureModel`."""
    settings = as_count(max_iter, "max_iter", 0), as_number(tol, "tol", 0), as_number(reg_covar, "reg_covar", 0)
    kind = as_choice(covariance_type or getattr(init, "covariance_type", "full"), "covariance_type", COVARIANCE_TYPES)
    rows = Rows(X, sample_weight, "euclidean")
    k = rows.require_rows(n_components, "n_components")
    if isinstance(init, MixtureModel):
        start: Estimate = init._as_start(kind, k, rows.width)
    else:
        as_choice(init, "init", ["kmeans"])
        centres = rows.settle(rows.seeds(k, "euclidean", as_random_state(random_state)), 300, 1e-4, "euclidean")[0]
        start = maximise(rows.reduce("cluster_moments", centres, kind), kind, reg_covar)
    with watching(progress, max_iter, "step") as watcher:
        on_step = None if watcher is None else lambda step, _: watcher(step / max_iter)
        (gaussians, covariances), bounds, converged = em(rows, start, *settings, on_step=on_step)
    return MixtureModel(gaussians.weights, gaussians.means, covariances, kind, tuple(bounds), converged)


def fit_som(
    X: Any,
    shape: Any = (10, 10),
    *,
    init: Any = "pca",
    sample_weight: Any = None,
    random_state: Seed = None,
    progress: Progress = None,
    **options: Any,
) -> SOMModel:
    """As `mlkernels.fit_som`, by the batch algorithm.

    The options are `max_iter`, `sigma`, `topology`, `toroidal`, `neighborhood` and `metric`.
    """
    plan, random = Plan(shape, **options), as_random_state(random_state)
    rows = Rows(X, sample_weight, plan.metric)
    if isinstance(init, str) and init == "pca" and sample_weight is None:
        sample = rows.array[spaced_rows(rows.n_rows, None, most_pca_rows(rows.width))].compute()
    else:
        sample = rows.reduce(
            "draw", None, max(2048, plan.grid.size) if isinstance(init, str) else 1, random.randint(2**31)
        ).rows
    units = plan.start(init, *plan.checked(sample, None), random)
    with watching(progress, plan.n_epochs, "epoch") as watcher:
        return plan.model(plan.batch(lambda units: rows.reduce("unit_moments", units), units, watcher), rows.dtype)
