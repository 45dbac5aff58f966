"""Kernel functions, the engines that compute them, and `kernel_matrix`."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

import numpy as np

from .._core._reductions import squared_shifts
from .._core.checks import as_choice, as_count, as_number, as_rows, to_csr
from .._core.machine import require_memory
from .._core.progress import watching
from .._core.types import Doubles, Indices, Progress, Rows, RowsLike, Sparse
from ..neighbors._sparse import row_sizes
from ._expansion import Expansion, Packed
from ._gram import DenseGram, Gram, SparseGram

KERNELS = "linear", "poly", "rbf", "sigmoid", "precomputed"
LARGEST = 1e150  # beyond it, products overflow
# An expanded square errs by eps |x|^2. Beyond this gamma |x|^2, an RBF kernel subtracts the rows instead.
MOST_EXPANDED = 1e6


class Kind(enum.IntEnum):
    """In the order of `KernelKind` in csrc/table.h."""

    linear = 0
    poly = 1
    rbf = 2
    sigmoid = 3
    precomputed = 4
    rbf_of_distances = 5


class Function(NamedTuple):
    kind: Kind
    gamma: float
    degree: int
    coef0: float


def as_function(kernel: str, gamma: float | str, degree: int, coef0: float, rows: Rows | None = None) -> Function:
    """A named gamma is worked out from the rows."""
    kind = Kind[as_choice(kernel, "kernel", KERNELS)]
    if isinstance(gamma, str) and rows is not None:
        is_scaled = as_choice(gamma, "gamma", ("scale", "auto")) == "scale"
        variance = variance_of(rows) if is_scaled and kind not in (Kind.linear, Kind.precomputed) else 1.0
        gamma = 1 / (rows.shape[1] * variance) if variance > 1e-300 else 1.0
    return Function(
        kind, as_number(gamma, "gamma", 0), min(as_count(degree, "degree", 0), 2**62), as_number(coef0, "coef0")
    )


def variance_of(rows: Rows) -> float:
    """Of all values together, a block at a time."""
    values, size = rows if isinstance(rows, np.ndarray) else rows.data[:, None], math.prod(rows.shape)
    mean, step = values.sum(dtype=np.float64) / size, max(1, 2**15 // values.shape[1])
    blocks = (
        np.subtract(values[start : start + step], mean, dtype=np.float64) for start in range(0, len(values), step)
    )
    return float((sum(np.einsum("ij,ij", block, block) for block in blocks) + (size - values.size) * mean**2) / size)


def as_table(value: RowsLike, name: str, n_jobs: int | None, width: int | None = None) -> Rows:
    rows, largest = as_rows(value, name, width=width, n_jobs=n_jobs)
    if largest > LARGEST:
        raise ValueError(f"{name} holds a value of size {largest:.3g}, at which kernels overflow; scale the data down")
    return rows


class Side:
    """The right-hand table of a kernel, in the form that suits it, for any left-hand table."""

    def __init__(self, function: Function, rows: Rows, n_jobs: int | None) -> None:
        self.features: Indices | None = None
        self.origin: Doubles | None = None
        if not isinstance(rows, np.ndarray):
            is_full = 8 * rows.nnz >= math.prod(rows.shape)
            if function.kind is Kind.precomputed:
                raise TypeError("X must be dense if it is a precomputed kernel")
            if is_full or (function.kind is Kind.rbf and is_far(function, rows) and math.prod(rows.shape) < 2**27):
                rows = rows.toarray()
            elif rows.shape[1] > 4 * rows.nnz:  # hashed features, say
                self.features = np.unique(rows.indices)
        if isinstance(rows, np.ndarray) and function.kind is Kind.rbf:
            sample = rows[:: max(1, len(rows) // 64)]
            self.origin = sample.mean(axis=0, dtype=np.float64) if len(rows) else np.zeros(rows.shape[1])
            if len(rows) and function.gamma * squared_shifts(rows, self.origin[None], n_jobs).max() > MOST_EXPANDED:
                function = function._replace(kind=Kind.rbf_of_distances)
        self.function, self.rows = function, self.narrowed(rows)

    def narrowed(self, rows: Rows) -> Rows:
        """Renumbers the features that this table has. All others become one, with the same length."""
        if self.features is None or isinstance(rows, np.ndarray):
            return rows
        from scipy.sparse import csr_array

        owners, places = (
            np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr)),
            np.searchsorted(self.features, rows.indices),
        )
        is_known = np.append(self.features, -1)[places] == rows.indices
        rest = np.sqrt(np.bincount(owners, rows.data**2 * ~is_known, rows.shape[0]))
        values = np.append(rows.data[is_known], rest)
        where = (
            np.append(owners[is_known], np.arange(len(rest))),
            np.append(places[is_known], np.full(len(rest), len(self.features))),
        )
        return to_csr(csr_array((values, where), (rows.shape[0], len(self.features) + 1)))

    def gram(self, left: Rows | None = None) -> Gram:
        """With itself, if there is no left-hand table."""
        if self.function.kind is Kind.precomputed:
            if not isinstance(left, np.ndarray | None):
                raise TypeError("X must be dense if it is a precomputed kernel")
            return Gram(self.function, self.rows if left is None else left, self.rows, None)
        if isinstance(self.rows, np.ndarray):
            return DenseGram(self.function, self.rows if left is None else left, self.rows, self.origin)
        left = self.rows if left is None else self.narrowed(to_csr(left) if isinstance(left, np.ndarray) else left)
        return SparseGram(self.function, left, self.rows, None)


def is_far(function: Function, rows: Sparse) -> bool:
    return bool(function.gamma * row_sizes(rows, 2).max(initial=0) > MOST_EXPANDED)


def kernel_matrix(
    X: RowsLike,
    Y: RowsLike | None = None,
    *,
    kernel: str = "rbf",
    gamma: float | str = "auto",
    degree: int = 3,
    coef0: float = 0.0,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> Doubles:
    """The float64 kernel value of each row of `X` with each row of `Y`, or of `X` itself.

    `kernel` is "linear" (x.y), "poly" ((gamma x.y + coef0)^degree), "rbf" (exp(-gamma |x - y|^2)) or
    "sigmoid" (tanh(gamma x.y + coef0)). `gamma` may be "auto", for 1 / features, or "scale", for that
    over the variance of `Y`.
    """
    left = as_table(X, "X", n_jobs)
    right = left if Y is None else as_table(Y, "Y", n_jobs, left.shape[1])
    require_memory(8 * left.shape[0] * right.shape[0], "the kernel matrix")
    side = Side(as_function(as_choice(kernel, "kernel", KERNELS[:4]), gamma, degree, coef0, right), right, n_jobs)
    gram, out = side.gram(None if Y is None else left), np.empty((left.shape[0], right.shape[0]))
    with watching(progress, len(out), "row") as watcher:
        Expansion(gram, Packed(gram, np.arange(right.shape[0]), n_jobs), watcher).fill(out, n_jobs)
    if Y is None and kernel == "rbf":
        np.fill_diagonal(out, 1)
    return out
