"""The smooth losses, by SciPy's L-BFGS on whitened variables."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core._jobs import together
from .._core._outputs import aligned_empty
from .._core.checks import FLOAT64
from .._core.lapack import one_blas_thread
from .._core.machine import require_memory
from .._core.progress import Watcher
from .._core.types import Doubles
from ._deviations import write_deviations
from ._passes import Passes
from .problem import Problem, Solution
from .whitening import Rounding, Whitening

NARROW = 48  # features, under which a copy by column fills the vectors better
MOST_ROUNDED = 512  # variables


class Objective:
    """Of a model as `whitening.py` has it. `gradient` and `steepest` are those of the last call."""

    def __init__(self, p: Problem, whitening: Whitening) -> None:
        rows, self.p, self.offset, self.steepest = p.rows, p, whitening.mean, math.inf
        if isinstance(rows, np.ndarray):
            centre = self.offset.astype(rows.dtype)
            if rows.shape[1] < NARROW:
                columns = aligned_empty(rows.shape[::-1], rows.dtype, "a copy of X")
                write_deviations(rows, centre.astype(FLOAT64), columns, p.n_jobs)
                rows, self.offset = columns.T, self.offset - centre
            elif abs(self.offset * whitening.scales[:-1, 0]).max() > 300:
                rows, self.offset = np.subtract(rows, centre, order="C"), self.offset - centre
        self.passes = Passes(rows, p.targets, p.weights, p.loss == "squared_error", p.n_scores, p.n_jobs)

    def __call__(self, model: Doubles) -> float:
        p, coef, n_rows = self.p, model[:-1], self.p.rows.shape[0]
        loss, by_coef, by_scores = self.passes.evaluate(coef, model[-1] - self.offset @ coef)
        self.gradient = gradient = np.empty(model.shape)
        np.multiply(coef, n_rows * p.alpha, out=gradient[:-1])
        gradient[:-1] += by_coef
        gradient[:-1] -= np.multiply.outer(self.offset, by_scores)
        gradient[-1] = p.fit_intercept * by_scores
        gradient /= n_rows
        self.steepest = max(gradient.max(), -gradient.min())
        return float(loss / n_rows + p.alpha / 2 * np.vdot(coef, coef))


def solve_by_lbfgs(p: Problem, start: tuple[Any, Any] | None, max_iter: int, tol: float, watcher: Watcher) -> Solution:
    """Until no gradient, by a coefficient of the centred rows or by an intercept, is above `tol`.

    Rare classes and outliers make the Hessian unlike the first guess. So a small problem that takes many steps
    starts again, now and then, from its true Hessian.
    """
    from scipy.optimize import minimize

    size = (p.rows.shape[1] + 1) * p.n_scores
    n_corrections = 10 if size < 20_000 else 3  # each costs SciPy some passes over the variables
    require_memory(8 * (2 * n_corrections + 17) * size, "the coefficients and their history")
    whitening, model, steps = Whitening(p), np.zeros((p.rows.shape[1] + 1, p.n_scores)), 0
    objective, mean = Objective(p, whitening), whitening.mean
    round_steps = 15 + size // 8 if p.loss == "log_loss" and size <= MOST_ROUNDED else max_iter

    def after_step(intermediate_result: object) -> None:
        nonlocal steps
        steps += 1
        if watcher:
            watcher(steps / max_iter)
        if objective.steepest <= tol:
            raise StopIteration

    def descend(origin: Doubles, basis: Whitening | Rounding, n_steps: int) -> Any:
        def evaluate(variables: Doubles) -> tuple[float, Doubles]:
            return objective(origin + basis.model_of(variables)), basis.gradient_of(objective.gradient)

        options: Any = {"maxiter": n_steps, "maxfun": 2**31 - 1, "maxcor": n_corrections, "maxls": 50}
        options |= {"gtol": 0, "ftol": 1e-14}
        found = minimize(evaluate, np.zeros(size), jac=True, method="L-BFGS-B", callback=after_step, options=options)
        return origin + basis.model_of(found.x)

    def solve(model: Doubles) -> Doubles:
        for first in range(0, max_iter, round_steps):
            basis = Rounding(p, mean, model, objective.gradient) if first else whitening
            model = descend(model, basis, min(round_steps, max_iter - first))
            if objective.steepest <= tol or steps < first + round_steps:
                break
        return model

    with one_blas_thread():
        if start is not None:
            model[:-1] = start[0].T
            model[-1] = p.fit_intercept * (start[1] + mean @ model[:-1])
        model = together(objective.passes.useful_threads(), lambda: solve(model))
        if p.n_scores > 1:  # a softmax does not see what all its scores share
            model -= model.mean(axis=1, keepdims=True)
        # Short of max_iter, SciPy stops only where rounding hides any further fall.
        converged = bool(objective.steepest <= tol or steps < max_iter)
        return Solution(np.ascontiguousarray(model[:-1].T), model[-1] - mean @ model[:-1], steps, converged)
