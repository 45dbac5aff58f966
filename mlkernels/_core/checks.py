"""Turns arguments into what native code may trust, or raises an error that names them."""

from __future__ import annotations

import copy
import math
import numbers
import operator
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from ._reductions import largest_magnitude
from .types import Floats, Rows, RowsLike, Sparse

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def as_floats(value: Any, name: str) -> Floats:
    """An aligned, native float32 or float64 array, copied only if it is not one already.

    float16 becomes float32, and all else that is not float32 becomes float64.
    """
    array = value if type(value) is np.ndarray else _as_array(value, name)
    dtype = array.dtype
    if (dtype is FLOAT32 or dtype is FLOAT64) and array.flags.aligned:
        return array
    if dtype.kind == "O":
        for item in array.flat:
            if not isinstance(item, numbers.Number | np.bool_) or isinstance(item, complex | np.complexfloating):
                raise TypeError(f"{name} must hold real numbers, but it holds {item!r}")
    elif dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {dtype}")
    is_narrow = dtype.kind == "f" and dtype.itemsize <= 4
    return np.require(array, FLOAT32 if is_narrow else FLOAT64, "A").view(FLOAT32 if is_narrow else FLOAT64)


def _as_array(value: Any, name: str) -> np.ndarray[Any, Any]:
    if is_sparse(value):
        raise TypeError(f"{name} must be dense, but it is a sparse {type(value).__name__}")
    if hasattr(value, "mask") and np.ma.is_masked(value):
        raise ValueError(f"{name} must be complete, but it has masked values")
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        value = value.detach().float() if value.dtype == torch.bfloat16 else value.detach()
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def is_sparse(value: object) -> bool:
    # Whoever holds a sparse matrix has imported SciPy; nobody else should wait for it.
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(value))


def as_rows(value: RowsLike, name: str, *, width: int | None = None, n_jobs: int | None = None) -> tuple[Rows, float]:
    """A finite, non-empty table, dense with contiguous rows or canonical CSR, and its largest magnitude."""
    table: Any = value if type(value) is not np.ndarray and is_sparse(value) else as_floats(value, name)
    shape = table.shape
    if len(shape) != 2:
        raise ValueError(f"{name} must be 2-D, with one row per sample, but its shape is {shape}")
    if 0 in shape:
        raise ValueError(f"{name} must have at least one row and one column, but its shape is {shape}")
    if width is not None and shape[1] != width:
        raise ValueError(f"{name} has {shape[1]} features, but {width} are needed")

    if isinstance(table, np.ndarray):
        if table.strides[1] != table.itemsize:
            table = np.ascontiguousarray(table)
        largest = largest_magnitude(table, n_jobs)
    else:
        table = _as_checked_csr(table, name)
        largest = largest_magnitude(table.data[None], n_jobs)
    if not math.isfinite(largest):
        raise ValueError(f"{name} must be finite, but it contains {'NaN' if math.isnan(largest) else 'infinity'}")
    return table, largest


def _as_checked_csr(matrix: Any, name: str) -> Sparse:
    # SciPy's conversions trust the indices. Its checks may rebind attributes, hence the shallow copy.
    try:
        if matrix.format == "coo":
            matrix = type(matrix)((matrix.data, (matrix.row, matrix.col)), shape=matrix.shape)
        elif hasattr(matrix, "check_format"):
            matrix = copy.copy(matrix)
            matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse matrix: {error}") from None
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {matrix.dtype}")
    return to_csr(matrix)


def to_csr(table: Any) -> Sparse:
    """A copy for native code: float64 values, 64-bit indices in order, and no duplicates."""
    from scipy.sparse import csr_array

    csr: Sparse = csr_array(table, copy=True)
    csr.sum_duplicates()
    csr.data = csr.data.astype(FLOAT64, copy=False)
    csr.indices, csr.indptr = csr.indices.astype(np.int64), csr.indptr.astype(np.int64)
    return csr


def as_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
