"""`gaussian_mixture` and its model."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from .._core.checks import as_choice, as_count, as_number, as_random_state, as_rows, as_shaped, as_weights, mean_one
from .._core.lapack import one_blas_thread
from .._core.machine import require_memory
from .._core.progress import watching
from .._core.saving import Model, public
from .._core.types import ArrayLike, Doubles, Indices, Progress, Rows, RowsLike, Seed
from ..neighbors.metrics import METRICS, as_points
from .em import STARTS, Estimate, Run, Sample, maximise
from .gaussians import COVARIANCE_TYPES, Gaussians, covariance_shape, factors_of, has_matrices


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class MixtureModel(Model):
    """A Gaussian mixture, in read-only float64 arrays. Make one by hand to use it or to start from it.

    `covariances` is components x d x d ("full"), d x d ("tied"), components x d ("diag"), or one per
    component ("spherical"). `lower_bounds` has the mean log-likelihood before each step of the fit.
    """

    weights: Doubles
    means: Doubles
    covariances: Doubles
    covariance_type: str = "full"
    lower_bounds: tuple[float, ...] = ()
    converged: bool = False
    _gaussians: Gaussians = field(init=False)

    def __post_init__(self) -> None:
        kind = as_choice(self.covariance_type, "covariance_type", COVARIANCE_TYPES)
        means = frozen(self.means, "means", (None, None))
        weights = frozen(self.weights, "weights", (len(means),))
        covariances = frozen(self.covariances, "covariances", covariance_shape(kind, *means.shape))
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise ValueError(f"weights must not be negative and must sum to 1, but they are {weights}")
        factors = factors_of(covariances, kind)
        if factors is None or (has_matrices(kind) and not is_symmetric(covariances)):
            raise ValueError("covariances must be symmetric and positive definite, and not singular")
        gaussians = Gaussians(kind, weights, means, factors)
        self._keep(weights=weights, means=means, covariances=covariances, _gaussians=gaussians)

    @property
    def n_iter(self) -> int:
        return len(self.lower_bounds)

    @property
    def n_parameters(self) -> int:
        """How many are free."""
        k, d = len(self.means), len(self.means[0])
        per_covariance = self.covariances.size * (d + 1) // (2 * d)
        return k - 1 + k * d + (per_covariance if has_matrices(self.covariance_type) else self.covariances.size)

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> Indices:
        """The most probable component of each row."""
        return self._gaussians.labels(self._rows(X, n_jobs), n_jobs)

    def predict_proba(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """Rows x components."""
        return self._gaussians.probabilities(self._rows(X, n_jobs), n_jobs)

    def score_samples(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """The log density at each row."""
        return self._gaussians.log_densities(self._rows(X, n_jobs), n_jobs)

    def score(self, X: RowsLike, sample_weight: ArrayLike | None = None, *, n_jobs: int | None = None) -> float:
        """The mean log density."""
        log_likelihood, count = self._log_likelihood(X, sample_weight, n_jobs)
        return log_likelihood / count

    def bic(self, X: RowsLike, sample_weight: ArrayLike | None = None, *, n_jobs: int | None = None) -> float:
        """The Bayesian information criterion; lower is better. A weight counts as that many rows."""
        log_likelihood, count = self._log_likelihood(X, sample_weight, n_jobs)
        return self.n_parameters * math.log(count) - 2 * log_likelihood

    def aic(self, X: RowsLike, sample_weight: ArrayLike | None = None, *, n_jobs: int | None = None) -> float:
        """Akaike's information criterion; lower is better. A weight counts as that many rows."""
        return 2 * self.n_parameters - 2 * self._log_likelihood(X, sample_weight, n_jobs)[0]

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> tuple[Doubles, Indices]:
        """(rows, their components), drawn independently."""
        n_samples, random, (k, d) = as_count(n_samples, "n_samples"), as_random_state(random_state), self.means.shape
        require_memory(8 * n_samples * (3 * d + 2), "the sample")
        labels = random.choice(k, n_samples, p=self.weights / self.weights.sum())
        rows = random.standard_normal((n_samples, d))
        if has_matrices(self.covariance_type):
            with one_blas_thread():
                for j, root in enumerate(np.broadcast_to(np.linalg.cholesky(self.covariances), (k, d, d))):
                    rows[labels == j] @= root.T
        else:
            rows *= np.sqrt(self.covariances).reshape(k, -1)[labels]
        return rows + self.means[labels], labels

    def __repr__(self) -> str:
        return (
            f"<MixtureModel of {len(self.means)} {self.covariance_type} Gaussians in {self.means.shape[1]} dimensions>"
        )

    def _as_start(self, kind: str, k: int, width: int) -> Estimate:
        if (self.covariance_type, *self.means.shape) != (kind, k, width):
            raise ValueError(f"init must have {k} {kind} components of width {width}, but is {self}")
        return Estimate(self._gaussians, self.covariances)

    def _rows(self, X: RowsLike, n_jobs: int | None) -> Rows:
        return as_rows(X, "X", width=self.means.shape[1], n_jobs=n_jobs)[0]

    def _log_likelihood(self, X: RowsLike, sample_weight: ArrayLike | None, n_jobs: int | None) -> tuple[float, float]:
        logs = self.score_samples(X, n_jobs=n_jobs)
        weights = as_weights(sample_weight, len(logs))
        return (float(logs.sum()), len(logs)) if weights is None else (float((logs * weights).sum()), weights.sum())


def frozen(value: ArrayLike, name: str, shape: tuple[int | None, ...]) -> Doubles:
    """A copy that cannot drift away from what is derived from it."""
    array = np.array(as_shaped(value, name, shape), np.float64)
    array.flags.writeable = False
    return array


def is_symmetric(matrices: Doubles) -> bool:
    return bool(abs(matrices - matrices.swapaxes(-1, -2)).max() <= 1e-6 * abs(matrices).max())


def gaussian_mixture(
    X: RowsLike,
    n_components: int = 1,
    *,
    covariance_type: str | None = None,
    init: str | MixtureModel = "kmeans",
    n_init: int = 1,
    max_iter: int = 100,
    tol: float = 1e-3,
    reg_covar: float = 1e-6,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> MixtureModel:
    """Fits a mixture of Gaussians to the rows of a dense or sparse `X` by EM, in float64.

    Parameters
    ----------
    covariance_type
        "full", "tied", "diag" or "spherical". By default that of `init`, or else "full".
    init
        "kmeans", "k-means++", "random" or "random_from_data", as scikit-learn's `init_params`; or a
        `MixtureModel` to go on from.
    n_init
        How many starts to run, keeping the most likely.
    max_iter, tol
        A run ends after `max_iter` steps, or when the mean log-likelihood changes by less than `tol`.
    reg_covar
        Is added to every variance.
    random_state
        An integer draws the starts that it draws in scikit-learn.
    progress
        A callable given (steps done, most steps), or True for a tqdm bar.
    """
    points = as_points(X, "X", METRICS["euclidean"], n_jobs)
    k, n_init = as_count(n_components, "n_components"), as_count(n_init, "n_init")
    max_iter, tol = as_count(max_iter, "max_iter", 0), as_number(tol, "tol", 0)
    reg_covar = as_number(reg_covar, "reg_covar", 0)
    if covariance_type is None:
        covariance_type = init.covariance_type if isinstance(init, MixtureModel) else "full"
    kind = as_choice(covariance_type, "covariance_type", COVARIANCE_TYPES)
    if k > points.rows.shape[0]:
        raise ValueError(f"n_components is {k}, but X has only {points.rows.shape[0]} rows")
    sample = Sample(points, mean_one(as_weights(sample_weight, points.rows.shape[0])), k, kind, n_jobs)

    if isinstance(init, MixtureModel):
        starts: Iterable[Estimate] = [init._as_start(kind, k, points.rows.shape[1])]
        n_init = 1
    else:
        method, random = as_choice(init, "init", STARTS), as_random_state(random_state)
        starts = (maximise(sample.start(method, random), kind, reg_covar) for _ in range(n_init))

    with watching(progress, n_init * max_iter, "step") as watcher:

        def run_from(number: int, start: Estimate) -> Run:
            on_step = None if watcher is None else lambda step, _: watcher((number + step / max_iter) / n_init)
            return sample.em(start, max_iter, tol, reg_covar, on_step=on_step)

        (gaussians, covariances), bounds, converged = max(
            itertools.starmap(run_from, enumerate(starts)), key=lambda run: run.lower_bounds[-1:]
        )
    return MixtureModel(gaussians.weights, gaussians.means, covariances, kind, tuple(bounds), converged)
