"""Changes of variables that make the objective round, so that L-BFGS needs several times fewer steps.

A model here has a row for each feature and a column for each score. Its last row is the scores at the mean.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.lapack import one_blas_thread
from .._core.matmul import matmul
from .._core.sampling import spaced_rows
from .._core.types import Doubles
from ._deviations import write_deviations
from .covariance import covariance_of, safe_type
from .problem import Problem

MOST_WHITENED, WHITENING_ROWS = 1024, 10  # features; and rows for each of them
SAMPLE_VALUES = 2**22
BLOCK_VALUES = 2**17
LEAST_CURVATURE = 1e-5  # where the Hessian's diagonal is 1


class Whitening:
    """Variables in which a guess at the Hessian, from the spread of the rows alone, is the identity."""

    def __init__(self, p: Problem) -> None:
        from scipy.linalg import cholesky, lapack

        curvature = 1 if p.loss == "squared_error" else 0.1 if p.n_scores == 1 else 0.25 / p.n_scores
        self.matrix, self.n_jobs = None, p.n_jobs
        mean, variances, covariance = spread_of(p)
        self.mean, offset = mean * p.fit_intercept, mean * (not p.fit_intercept)
        diagonal = curvature * (variances + offset**2) + p.alpha
        scales = np.where(diagonal > (1e-14 * mean) ** 2, diagonal, diagonal.max() or 1)[:, None] ** -0.5
        self.scales = np.append(scales, p.fit_intercept / math.sqrt(curvature))[:, None]
        if covariance is not None:
            guess = np.eye(len(self.scales))
            guess[:-1, :-1] = curvature * (covariance + np.outer(offset, offset)) * scales * scales.T
            np.fill_diagonal(guess[:-1], 1.001)
            with one_blas_thread():
                self.matrix = self.scales * lapack.dtrtri(cholesky(guess, check_finite=False))[0]

    def model_of(self, variables: Doubles) -> Any:
        columns = variables.reshape(len(self.scales), -1)
        return self.scales * columns if self.matrix is None else matmul(self.matrix, columns, n_jobs=self.n_jobs)

    def gradient_of(self, by_model: Doubles) -> Any:
        if self.matrix is None:
            return (self.scales * by_model).ravel()
        return matmul(self.matrix.T, by_model, n_jobs=self.n_jobs).ravel()


class Rounding:
    """Variables in which the Hessian of the log loss at one model is the identity, and Newton's step has length 1."""

    def __init__(self, p: Problem, mean: Doubles, model: Doubles, gradient: Doubles) -> None:
        from scipy.linalg import eigh

        hessian = hessian_at(p, mean, model)
        diagonal = hessian.diagonal()
        scales = np.where(diagonal > 0, diagonal, np.inf)[:, None] ** -0.5
        with one_blas_thread():
            values, vectors = eigh(hessian * scales * scales.T, driver="evd")
            self.matrix = scales * vectors * values.clip(LEAST_CURVATURE) ** -0.5
            self.matrix *= np.linalg.norm(gradient.T.ravel() @ self.matrix)
        self.n_scores = p.n_scores

    def model_of(self, variables: Doubles) -> Any:
        return matmul(self.matrix, variables, n_jobs=1).reshape(self.n_scores, -1).T

    def gradient_of(self, by_model: Doubles) -> Any:
        return matmul(by_model.T.ravel(), self.matrix, n_jobs=1)


def spread_of(p: Problem) -> tuple[Any, Any, Doubles | None]:
    """The mean and variances of a sample of the rows; and, unless they are wide, their covariance."""
    n_rows, width = p.rows.shape
    n_values = p.rows.size / n_rows  # in a row
    most_rows = 2000 + WHITENING_ROWS * width if width <= MOST_WHITENED else 64 + int(SAMPLE_VALUES / (n_values + 1))
    chosen = spaced_rows(n_rows, p.weights, most_rows)
    sample: Any = p.rows[chosen]
    weights = None if p.weights is None else p.weights[chosen]
    if width <= min(MOST_WHITENED, n_rows):
        sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
        mean, covariance = covariance_of(sample, weights, safe_type(sample, p.largest), p.n_jobs)
        return mean, covariance.diagonal().clip(0), covariance
    weights = np.ones(sample.shape[0]) if weights is None else weights
    if isinstance(sample, np.ndarray):
        mean = np.average(sample, 0, weights)
        return mean, np.average((sample - mean) ** 2, 0, weights), None
    mean, squares = (sample.power(power).T @ weights / weights.sum() for power in (1, 2))
    return mean, (squares - mean**2).clip(1e-12 * squares), None


def hessian_at(p: Problem, mean: Doubles, model: Doubles) -> Doubles:
    """The mean of (diag(chances) - chances chances^T) ⊗ x x^T, and the penalty's, with one score after another."""
    from scipy.special import expit, softmax

    (n_rows, width), size = p.rows.shape, model.size
    hessian, own = np.zeros((size, size)), np.zeros((size, width + 1))
    step = max(1024, BLOCK_VALUES // size)
    for first in range(0, n_rows, step):
        rows = p.rows[first : first + step]
        x = np.full((width + 1, rows.shape[0]), float(p.fit_intercept))
        write_deviations(rows if isinstance(rows, np.ndarray) else rows.toarray(), mean, x[:-1], p.n_jobs)
        scores = matmul(model.T, x, n_jobs=p.n_jobs)
        chances = expit(scores) if p.n_scores == 1 else softmax(scores, axis=0)
        if p.weights is not None:
            x *= np.sqrt(p.weights[first : first + step])
        products = (chances[:, None] * x).reshape(size, -1)
        hessian -= matmul(products, products.T, n_jobs=p.n_jobs)
        own += matmul(products, x.T, n_jobs=p.n_jobs)
    penalty = np.diag(np.append(np.full(width, n_rows * p.alpha), 0))
    for start in range(0, size, width + 1):
        block = np.s_[start : start + width + 1]
        hessian[block, block] += own[block] + penalty
    hessian /= n_rows
    return hessian
