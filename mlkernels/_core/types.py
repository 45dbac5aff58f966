"""The names that annotations use."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

Floats: TypeAlias = NDArray[np.floating[Any]]
Doubles: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Labels: TypeAlias = NDArray[np.int32]
Sparse: TypeAlias = "csr_array[np.float64, tuple[int, int]]"

# A table as a user holds it, and as `checks.as_rows` hands it on.
RowsLike: TypeAlias = "ArrayLike | sparray[Any, Any] | spmatrix[Any]"
Rows: TypeAlias = "Floats | Sparse"

ClassWeight: TypeAlias = Mapping[Any, float] | str | None
Progress: TypeAlias = Callable[[int, int], object] | bool | None
Seed: TypeAlias = "int | np.random.RandomState | np.random.Generator | None"

__all__ = [
    "ArrayLike",
    "ClassWeight",
    "Doubles",
    "Floats",
    "Indices",
    "Labels",
    "Progress",
    "Rows",
    "RowsLike",
    "Seed",
    "Sparse",
]
