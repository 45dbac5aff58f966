"""Matrix products."""

from ._gemm import gemm
from .checks import FLOAT64, as_floats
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
    if not (a.ndim and b.ndim and left.shape[-1] == right.shape[-2]):
        raise ValueError(f"a's rows and b's columns must be equally long, but the shapes are {a.shape} and {b.shape}")
    out = gemm(left, right, n_jobs)
    if left is a and right is b:
        return out
    return out[..., slice(None) if left is a else 0, slice(None) if right is b else 0][()]
