"""Matrix products."""

import math

import numpy as np

from ._gemm import gemm
from .checks import FLOAT64, as_floats
from .machine import require_memory
from .types import ArrayLike, Floats


def matmul(a: ArrayLike, b: ArrayLike, *, n_jobs: int | None = None) -> Floats:
    """The product `a @ b`, with the same bits on any number of threads.

    Shapes follow `numpy.matmul`: leading axes are broadcast, and a 1-D argument is a vector. Any
    strides are read in place. The result is float32 if both arguments are, and float64 otherwise.
    """
    a, b = as_floats(a, "a"), as_floats(b, "b")
    if a.dtype is not b.dtype:
        a, b = a.astype(FLOAT64, copy=False), b.astype(FLOAT64, copy=False)
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    left_shape, right_shape = left.shape, right.shape
    if not (left_shape and right_shape and left_shape[-1] == right_shape[-2]):
        raise ValueError(f"a's rows and b's columns must be equally long, but the shapes are {a.shape} and {b.shape}")

    stack = left_shape[:-2]
    if stack != right_shape[:-2]:
        try:
            stack = np.broadcast_shapes(stack, right_shape[:-2])
        except ValueError:
            raise ValueError(f"a and b must broadcast, but their shapes are {a.shape} and {b.shape}") from None
    shape = (*stack, left_shape[-2], right_shape[-1])
    require_memory(math.prod(shape) * a.itemsize, "the product")

    out = np.empty(shape, a.dtype)
    if left.size and right.size:
        gemm(left, right, out, n_jobs)
    else:
        out.fill(0)
    if left is a and right is b:
        return out
    return out[..., slice(None) if left is a else 0, slice(None) if right is b else 0][()]
