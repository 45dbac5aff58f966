"""The parameters of a mixture, and the densities that they give."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._core.lapack import one_blas_thread
from .._core.machine import require_memory
from .._core.types import Doubles, Indices, Rows
from ._gaussians import Pass

COVARIANCE_TYPES = "full", "tied", "diag", "spherical"


def covariance_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def has_matrices(covariance_type: str) -> bool:
    return covariance_type in ("full", "tied")


def factors_of(covariances: Doubles, covariance_type: str) -> Doubles | None:
    """Lower triangular L with precision = L^T L, shaped like the covariances; None if one is not positive definite."""
    if not has_matrices(covariance_type):
        return 1 / np.sqrt(covariances) if covariances.min() > 0 else None
    from scipy.linalg.lapack import dpotrf, dtrtri

    factors = covariances.copy()
    with one_blas_thread():
        for matrix in factors.reshape(-1, *factors.shape[-2:]):
            # LAPACK reads the transpose in place, so its upper triangle is our lower one.
            upper, failure = dpotrf(matrix.T, overwrite_a=True)
            if failure:
                return None
            matrix.T[...] = dtrtri(upper, overwrite_c=True)[0]
    return factors if np.isfinite(factors).all() else None


class Gaussians(NamedTuple):
    """All float64 and contiguous, with `factors` as from `factors_of`."""

    covariance_type: str
    weights: Doubles
    means: Doubles
    factors: Doubles

    def over(self, rows: Rows, weights: Doubles | None, n_jobs: int | None) -> Pass:
        means, factors, whitener, origin = self.means, self.factors, None, None
        if self.covariance_type == "spherical":
            factors = np.repeat(factors[:, None], means.shape[1], axis=1)
        diagonals = factors.diagonal(0, -2, -1) if has_matrices(self.covariance_type) else factors
        constants = np.log(self.weights, out=np.full(len(means), -np.inf), where=self.weights > 0)
        constants += np.log(diagonals).sum(axis=-1) - means.shape[1] / 2 * math.log(2 * math.pi)
        if self.covariance_type == "tied":  # whitened once, the rows need no product per component
            whitener, origin = factors, means[self.weights.argmax()]
            means, factors = np.einsum("gj,ij->gi", means - origin, whitener, order="C"), np.ones_like(means)
        return Pass(rows, weights, n_jobs).of_mixture(means, factors, constants, whitener, origin)

    def log_densities(self, rows: Rows, n_jobs: int | None) -> Doubles:
        out = np.empty(rows.shape[0])
        self.over(rows, None, n_jobs).fill(out, None, None)
        return out

    def labels(self, rows: Rows, n_jobs: int | None) -> Indices:
        out = np.empty(rows.shape[0], np.int64)
        self.over(rows, None, n_jobs).fill(None, out, None)
        return out

    def probabilities(self, rows: Rows, n_jobs: int | None) -> Doubles:
        require_memory(8 * rows.shape[0] * len(self.means), "the probabilities")
        out = np.empty((rows.shape[0], len(self.means)))
        self.over(rows, None, n_jobs).fill(None, None, out)
        return out
