"""Minimises the weighted mean loss + alpha |coef|^2 / 2: directly, by L-BFGS, or by stochastic descent."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core._jobs import together
from .._core.checks import FLOAT64
from .._core.lapack import one_blas_thread
from .._core.machine import require_memory
from .._core.matmul import matmul
from .._core.progress import Watcher
from .._core.types import Doubles, Rows
from ._descent import Descent
from ._passes import Passes
from .covariance import covariance_of, safe_type

NARROW = 48  # features, under which a copy by column fills the vectors better
MOST_WHITENED, WHITENING_ROWS = 1024, 10  # features; and rows for each of them
SAMPLE_VALUES = 2**22
MARGINS = {"squared_error": -1, "perceptron": 0, "hinge": 1}


class Solution(NamedTuple):
    coef: Doubles  # classes x features
    intercept: Doubles
    n_iter: int
    converged: bool


class Problem(NamedTuple):
    """The weights, if any, average 1. Two classes, like a regression, have one score."""

    rows: Rows
    largest: float
    targets: Doubles
    weights: Doubles | None
    loss: str
    n_scores: int
    alpha: float
    fit_intercept: bool
    n_jobs: int | None


def solve_directly(p: Problem) -> Solution:
    """By the eigenvectors of the correlations, leaving out those that are only rounding."""
    from scipy.linalg import eigh

    assert isinstance(p.rows, np.ndarray)
    mean, products = covariance_of(p.rows, p.weights, FLOAT64, p.n_jobs, p.targets)
    if not p.fit_intercept:
        mean, products = 0 * mean, products + np.outer(mean, mean)
    normal = products[:-1, :-1] + p.alpha * np.eye(len(mean) - 1)
    varies = normal.diagonal() > (1e-14 * mean[:-1]) ** 2
    scales = np.where(varies, normal.diagonal(), np.inf) ** -0.5
    with one_blas_thread():
        values, vectors = eigh(normal * scales * scales[:, None])
        kept = values > 1e-14 * len(values)
        coef = scales * (vectors[:, kept] @ (vectors[:, kept].T @ (scales * products[:-1, -1]) / values[kept]))
        return Solution(coef[None], np.array([mean[-1] - mean[:-1] @ coef]), 1, True)


def spread_of(p: Problem) -> tuple[Any, Any, Doubles | None]:
    """The mean and variances of a sample of the rows; and, unless they are wide, their covariance."""
    n_rows, width = p.rows.shape
    chosen = np.arange(n_rows) if p.weights is None else np.flatnonzero(p.weights)
    n_values = p.rows.size / n_rows  # in a row
    most_rows = 2000 + WHITENING_ROWS * width if width <= MOST_WHITENED else 64 + int(SAMPLE_VALUES / (n_values + 1))
    chosen = chosen[:: len(chosen) // most_rows + 1]
    sample: Any = p.rows[chosen]
    weights = np.ones(len(chosen)) if p.weights is None else p.weights[chosen]
    if width <= min(MOST_WHITENED, n_rows):
        sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
        mean, covariance = covariance_of(
            sample, p.weights if p.weights is None else weights, safe_type(sample, p.largest), p.n_jobs
        )
        return mean, covariance.diagonal().clip(0), covariance
    if isinstance(sample, np.ndarray):
        mean = np.average(sample, 0, weights)
        return mean, np.average((sample - mean) ** 2, 0, weights), None
    mean, squares = (sample.power(power).T @ weights / weights.sum() for power in (1, 2))
    return mean, (squares - mean**2).clip(1e-12 * squares), None


class Whitening:
    """Variables in which a guess at the Hessian is the identity. L-BFGS then needs several times fewer steps."""

    def __init__(self, p: Problem) -> None:
        from scipy.linalg import cholesky, lapack

        curvature = 1 if p.loss == "squared_error" else 0.1 if p.n_scores == 1 else 0.25 / p.n_scores
        self.intercept_scale, self.matrix, self.n_jobs = p.fit_intercept / math.sqrt(curvature), None, p.n_jobs
        mean, variances, covariance = spread_of(p)
        self.mean, offset = mean * p.fit_intercept, mean * (not p.fit_intercept)
        diagonal = curvature * (variances + offset**2) + p.alpha
        self.scales = np.where(diagonal > (1e-14 * mean) ** 2, diagonal, diagonal.max() or 1)[:, None] ** -0.5
        if covariance is not None:
            guess = curvature * (covariance + np.outer(offset, offset)) * self.scales * self.scales.T
            np.fill_diagonal(guess, 1.001)
            with one_blas_thread():
                self.matrix = self.scales * lapack.dtrtri(cholesky(guess, check_finite=False))[0]

    def model_at(self, variables: Doubles) -> tuple[Any, Doubles]:
        """Features x classes, and the scores at the mean."""
        coef = (
            self.scales * variables[:-1]
            if self.matrix is None
            else matmul(self.matrix, variables[:-1], n_jobs=self.n_jobs)
        )
        return coef, self.intercept_scale * variables[-1]

    def gradient_of(self, by_coef: Doubles, by_scores: Doubles) -> Doubles:
        out = np.empty((len(by_coef) + 1, len(by_scores)))
        if self.matrix is None:
            np.multiply(self.scales, by_coef, out=out[:-1])
        else:
            out[:-1] = matmul(self.matrix.T, by_coef, n_jobs=self.n_jobs)
        out[-1] = self.intercept_scale * by_scores
        return out.ravel()


def solve_by_lbfgs(p: Problem, start: tuple[Any, Any] | None, max_iter: int, tol: float, watcher: Watcher) -> Solution:
    """Until no gradient, by a coefficient of the centred rows or by an intercept, is above `tol`."""
    from scipy.linalg import solve_triangular
    from scipy.optimize import minimize

    (n_rows, width), whitening, rows = p.rows.shape, Whitening(p), p.rows
    n_corrections = 10 if width * p.n_scores < 20_000 else 3  # each costs SciPy some passes over the variables
    require_memory(8 * (2 * n_corrections + 16) * width * p.n_scores, "the coefficients and their history")
    mean = offset = whitening.mean
    if isinstance(rows, np.ndarray) and (width < NARROW or abs(mean * whitening.scales[:, 0]).max() > 300):
        centre = mean.astype(rows.dtype)
        rows, offset = np.subtract(rows, centre, order="F" if width < NARROW else "C"), mean - centre
    passes, steepest, steps = (
        Passes(rows, p.targets, p.weights, p.loss == "squared_error", p.n_scores, p.n_jobs),
        math.inf,
        0,
    )

    def objective(variables: Doubles) -> tuple[float, Doubles]:
        nonlocal steepest
        coef, scores = whitening.model_at(variables.reshape(width + 1, -1))
        loss, by_coef, by_scores = passes.evaluate(coef, scores - offset @ coef)
        by_coef -= np.multiply.outer(offset, by_scores)
        by_coef += n_rows * p.alpha * coef
        by_coef /= n_rows
        steepest = max(by_coef.max(), -by_coef.min(), p.fit_intercept * abs(by_scores).max() / n_rows)
        return loss / n_rows + p.alpha / 2 * np.vdot(coef, coef), whitening.gradient_of(by_coef, by_scores / n_rows)

    def after_step(intermediate_result: object) -> None:
        nonlocal steps
        steps += 1
        if watcher:
            watcher(steps / max_iter)
        if steepest <= tol:
            raise StopIteration

    first = np.zeros((width + 1, p.n_scores))
    options: Any = {
        "maxiter": max_iter,
        "maxfun": 2**31 - 1,
        "maxcor": n_corrections,
        "maxls": 50,
        "gtol": 0,
        "ftol": 1e-14,
    }
    with one_blas_thread():
        if start is not None:
            coef = start[0].T.astype(FLOAT64)
            first[:-1] = (
                coef / whitening.scales if whitening.matrix is None else solve_triangular(whitening.matrix, coef)
            )
            first[-1] = (start[1] + mean @ coef) / whitening.intercept_scale if p.fit_intercept else 0
        found = together(
            passes.useful_threads(),
            lambda: minimize(
                objective, first.ravel(), jac=True, method="L-BFGS-B", callback=after_step, options=options
            ),
        )
        coef, scores = whitening.model_at(found.x.reshape(first.shape))
        # Short of max_iter, SciPy stops only where rounding hides any further fall.
        return Solution(
            np.ascontiguousarray(coef.T), scores - mean @ coef, steps, bool(steepest <= tol or steps < max_iter)
        )


def solve_by_descent(
    p: Problem, rate: float, momentum: float, max_iter: int, order: Callable[[int], Any], watcher: Watcher
) -> Solution:
    """Without decay or momentum, a pass that changes nothing is the last."""
    if rate * p.alpha >= 1:
        raise ValueError(f"learning_rate times alpha must be below 1, not {rate * p.alpha}")
    descent = Descent(
        p.rows, p.targets, p.weights, p.n_scores, MARGINS[p.loss], rate, p.alpha, momentum, p.fit_intercept
    )
    for epoch in range(1, max_iter + 1):
        is_still = not (descent.epoch(order(p.rows.shape[0]).astype(np.int64, copy=False)) or p.alpha or momentum)
        if watcher:
            watcher(epoch / max_iter)
        if is_still:
            break
    coef, intercept = descent.result()
    if not np.isfinite(coef).all():
        raise ValueError("the coefficients have overflowed; lower learning_rate, or scale X")
    return Solution(coef, intercept, epoch, is_still)
