"""Principal components."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.checks import as_count, as_rows, as_shaped
from .._core.lapack import one_blas_thread
from .._core.machine import require_memory
from .._core.matmul import matmul, project
from .._core.saving import Model, public
from .._core.types import ArrayLike, Doubles, Floats, Rows, RowsLike
from .covariance import covariance_of, safe_type
from .fitting import as_table


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class PCAModel(Model):
    """What `pca` found. Each row of `components` has length 1, and its largest entry is positive."""

    components: Floats
    mean: Floats
    explained_variance: Floats
    total_variance: float

    def __post_init__(self) -> None:
        components = as_shaped(self.components, "components", (None, None))
        self._keep(components=components, mean=as_shaped(self.mean, "mean", components.shape[1:]))

    @property
    def explained_variance_ratio(self) -> Floats:
        return self.explained_variance / (self.total_variance or 1)

    def transform(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """Rows x components."""
        return project(as_rows(X, "X", width=len(self.mean), n_jobs=n_jobs)[0], self.components, self.mean, n_jobs)

    def inverse_transform(self, scores: ArrayLike, *, n_jobs: int | None = None) -> Floats:
        """The rows that have these scores and lie in the components' plane."""
        return (
            matmul(as_shaped(scores, "scores", (None, len(self.components))), self.components, n_jobs=n_jobs)
            + self.mean
        )

    def __repr__(self) -> str:
        return f"<PCAModel of {len(self.components)} x {len(self.mean)}>"


def pca(X: RowsLike, n_components: int, *, n_jobs: int | None = None) -> PCAModel:
    """The directions in which the rows of a dense or sparse `X` vary most. Variances divide by rows - 1."""
    (rows, largest), k = as_table(X, n_jobs), as_count(n_components, "n_components")
    if k > min(rows.shape) or rows.shape[0] < 2:
        raise ValueError(f"X must have two rows, and n_components={k} rows and features, but its shape is {rows.shape}")
    if not isinstance(rows, np.ndarray) and 2 * k >= min(rows.shape):  # the answer is as large
        require_memory(8 * rows.shape[0] * rows.shape[1], "that many components")
        rows = rows.toarray()
    with one_blas_thread():
        mean, variances, components, total = spectrum_of(rows, largest, k, n_jobs)
    order, unbiased = np.argsort(-variances, kind="stable")[:k], rows.shape[0] / (rows.shape[0] - 1)
    components = components[order] * np.sign(components[order, abs(components[order]).argmax(axis=1)])[:, None]
    return PCAModel(components, mean, unbiased * variances[order].clip(0), float(unbiased * total))


def spectrum_of(rows: Rows, largest: float, k: int, n_jobs: int | None) -> tuple[Any, Any, Any, Any]:
    """The mean; at least the k largest variances, with their directions as rows; and the total variance."""
    from scipy.linalg import eigh, svd
    from scipy.sparse.linalg import LinearOperator, eigsh

    n_rows, width = rows.shape
    if not isinstance(rows, np.ndarray):
        mean = np.bincount(rows.indices, rows.data, width) / n_rows
        total = rows.data @ rows.data / n_rows - mean @ mean
        if not rows.data.any():
            return mean, np.zeros(k), np.eye(k, width), 0
        operator: Any = LinearOperator((width, width), lambda v: rows.T @ (rows @ v - mean @ v) / n_rows, dtype=float)
        variances, vectors = eigsh(operator, k, v0=np.random.default_rng(0).standard_normal((width,)))
        return mean, variances, vectors.T, total
    if n_rows < width:
        mean = rows.mean(axis=0, dtype=np.float64)
        _, lengths, directions = svd(rows - mean, full_matrices=False, overwrite_a=True)
        return mean, lengths**2 / n_rows, directions, lengths @ lengths / n_rows
    mean, covariance = covariance_of(rows, None, safe_type(rows, largest), n_jobs)
    variances, vectors = (
        eigh(covariance, subset_by_index=(width - k, width - 1)) if 5 * k < width else eigh(covariance, driver="evd")
    )
    return mean, variances, vectors.T, covariance.trace()
