"""Matrix products."""

import numpy as np

from ._gemm import gemm
from .checks import as_floats, in_common_type
from .machine import require_memory
from .types import ArrayLike, Doubles, Floats, Rows


def matmul(a: ArrayLike, b: ArrayLike, *, n_jobs: int | None = None) -> Floats:
    """The product `a @ b`, with the same bits on any number of threads.

    Shapes follow `numpy.matmul`: leading axes are broadcast, and a 1-D argument is a vector. Any
    strides are read in place. The result is float32 if both arguments are, and float64 otherwise.
    """
    a, b = as_floats(a, "a"), as_floats(b, "b")
    if a.dtype is not b.dtype:
        a, b = in_common_type(a, b)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if not (a.ndim and b.ndim and left.shape[-1] == right.shape[-2]):
        raise ValueError(f"a's rows and b's columns must be equally long, but the shapes are {a.shape} and {b.shape}")
    out = gemm(left, right, n_jobs)
    if left is a and right is b:
        return out
    return out[..., slice(None) if left is a else 0, slice(None) if right is b else 0][()]


def project(rows: Rows, directions: Floats, origin: Floats | None, n_jobs: int | None) -> Doubles:
    """(rows - origin) @ directions.T in float64, without a float64 copy of all the rows. The others are float64."""
    require_memory(8 * rows.shape[0] * len(directions), "the result")
    if not isinstance(rows, np.ndarray):
        return np.asarray(rows @ directions.T - (0 if origin is None else matmul(directions, origin)))
    if origin is None and rows.dtype == np.float64:
        return matmul(rows, directions.T, n_jobs=n_jobs).view(np.float64)
    out, step = np.empty((len(rows), len(directions))), 2**19 // rows.shape[1] + 64
    for first in range(0, len(rows), step):
        block = rows[first : first + step] if origin is None else rows[first : first + step] - origin
        out[first : first + step] = matmul(block, directions.T, n_jobs=n_jobs)
    return out
