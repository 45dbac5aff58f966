"""Least squares by the normal equations, and the online rules by stochastic descent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.checks import FLOAT64
from .._core.lapack import one_blas_thread
from .._core.progress import Watcher
from ._descent import Descent
from .covariance import covariance_of
from .problem import Problem, Solution

MARGINS = {"squared_error": -1, "perceptron": 0, "hinge": 1}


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
