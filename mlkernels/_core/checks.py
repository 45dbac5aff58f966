"""Turns arguments into what native code may trust, or raises an error that names them."""

from __future__ import annotations

import copy
import math
import numbers
import operator
import os
import sys
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ._reductions import largest_magnitude
from .types import Doubles, Floats, Indices, Rows, RowsLike, Seed, Sparse

FLOAT32: np.dtype[Any] = np.dtype(np.float32)
FLOAT64: np.dtype[Any] = np.dtype(np.float64)


def as_floats(value: Any, name: str) -> Floats:
    """An aligned, native float32 or float64 array, copied only if it is not one already.

    float16 becomes float32, and all else that is not float32 becomes float64.
    """
    array = value if type(value) is np.ndarray else as_array(value, name)
    dtype = array.dtype
    if (dtype is FLOAT32 or dtype is FLOAT64) and array.flags.aligned:
        return array
    if dtype.kind == "O":
        for item in array.flat:
            if not isinstance(item, numbers.Number | np.bool_) or isinstance(item, complex | np.complexfloating):
                raise TypeError(f"{name} must hold real numbers, but it holds {item!r}")
    elif dtype.name == "bfloat16":  # of ml_dtypes
        return array.astype(FLOAT32)
    elif dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but its dtype is {dtype}")
    is_narrow = dtype.kind == "f" and dtype.itemsize <= 4
    return np.require(array, FLOAT32 if is_narrow else FLOAT64, "A").view(FLOAT32 if is_narrow else FLOAT64)


def in_common_type(first: Floats, second: Floats, *others: Floats) -> list[Floats]:
    """float32 if the first two both are, and float64 otherwise."""
    dtype = first.dtype if first.dtype is second.dtype else FLOAT64
    return [array if array.dtype is dtype else array.astype(dtype) for array in (first, second, *others)]


def as_array(value: Any, name: str) -> np.ndarray[Any, Any]:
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


def as_rows(
    value: RowsLike,
    name: str,
    *,
    width: int | None = None,
    n_jobs: int | None = None,
    allow_nan: bool = False,
    allow_inf: bool = False,
) -> tuple[Rows, float]:
    """A finite, non-empty table, dense with contiguous rows or canonical CSR, and its largest magnitude.

    That is NaN if NaN is allowed and there is one. Infinity can be allowed only with NaN.
    """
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
    if allow_inf:
        return table, largest
    if allow_nan and math.isnan(largest):
        values = table if isinstance(table, np.ndarray) else table.data
        if np.fmax.reduce(values, None) == math.inf or np.fmin.reduce(values, None) == -math.inf:
            raise ValueError(f"{name} may have missing values, but it contains infinity")
    elif not math.isfinite(largest):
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


def as_number(value: Any, name: str, least: float = -math.inf, most: float = math.inf, *, above: bool = False) -> float:
    """A finite number from `least`, which `above` leaves out, to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not (math.isfinite(number) and least <= number <= most) or (above and number == least):
        needs = ["finite"] + [f"{'above' if above else 'at least'} {least:g}"] * (least > -math.inf)
        raise ValueError(
            f"{name} must be {' and '.join(needs + [f'at most {most:g}'] * (most < math.inf))}, not {value}"
        )
    return number


def as_shaped(value: Any, name: str, shape: tuple[int | None, ...], dtype: Any = FLOAT64) -> Floats:
    """A finite, contiguous array. None stands for any length but 0, or for either float type."""
    array = as_floats(value, name)
    fits = array.ndim == len(shape) and all(
        n > 0 if m is None else n == m for n, m in zip(array.shape, shape, strict=True)
    )
    if not fits:
        raise ValueError(f"{name} must have the shape {str(shape).replace('None', 'any')}, not {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but it contains NaN or infinity")
    return np.asarray(array, dtype, "C")


def as_weights(value: Any, n_rows: int, name: str = "sample_weight") -> Doubles | None:
    """One weight per row, from as many or from one number. None stands for ones."""
    if value is None:
        return None
    weights = as_shaped(np.full(n_rows, value) if isinstance(value, numbers.Real) else value, name, (n_rows,))
    if weights.min() < 0:
        raise ValueError(f"{name} must not be negative, but it holds {weights.min()}")
    if not 0 < weights.max() <= 1e100:
        raise ValueError(
            f"{name} must hold a weight above zero and none above 1e100, but its largest is {weights.max()}"
        )
    return weights.astype(FLOAT64, copy=False)


def mean_one(weights: Doubles | None) -> Doubles | None:
    return None if weights is None else weights / weights.mean()


def as_classes(value: Any, name: str, n_rows: int) -> tuple[np.ndarray[Any, Any], Indices]:
    """The distinct labels in order, and each row's place among them."""
    labels = as_array(value, name)
    if labels.shape != (n_rows,):
        raise ValueError(f"{name} must have the shape ({n_rows},), one label per row, not {labels.shape}")
    if labels.dtype.kind in "biu" and n_rows > 1000 and 0 <= labels.min() <= labels.max() < 1000:  # spares a sort
        small = labels.astype(np.int64, copy=False)
        is_present = np.bincount(small) > 0
        return np.flatnonzero(is_present).astype(labels.dtype), (is_present.cumsum(dtype=np.int64) - 1).take(small)
    try:
        classes, numbers = np.unique(labels, return_inverse=True)
        is_complete = bool((classes == classes).all())
    except TypeError as error:
        raise TypeError(f"{name} must hold labels of one kind, with none missing: {error}") from None
    if not is_complete:
        raise ValueError(f"{name} must be complete, but it contains NaN")
    return classes, numbers.astype(np.int64, copy=False)


def as_class_weights(value: Any, classes: np.ndarray[Any, Any], labels: Indices) -> Doubles:
    """A factor for each class, from a mapping or from "balanced", which gives every class the same total."""
    if value is None:
        return np.ones(len(classes))
    if not isinstance(value, Mapping):
        as_choice(value, "class_weight, unless it is a mapping,", ("balanced",))
        return len(labels) / (len(classes) * np.bincount(labels, minlength=len(classes)).astype(np.float64))
    names = classes.tolist()
    if (unknown := value.keys() - names) and not all(name in value for name in names):
        raise ValueError(f"class_weight names {unknown}, but the classes are {names}")
    return np.array([as_number(value.get(name, 1), "class_weight", 0) for name in names])


def targets_and_weights(
    y: Any, n_rows: int, is_classifier: bool, sample_weight: Any, class_weight: Any
) -> tuple[Doubles, Any, Doubles | None]:
    """A number for each row; the classes that those stand for, or None; and the weights, the classes' included."""
    weights = as_weights(sample_weight, n_rows)
    if not is_classifier:
        if class_weight is not None:
            raise ValueError("class_weight is for classification, but the loss is one of regression")
        return as_shaped(y, "y", (n_rows,)).view(np.float64), None, weights
    classes, labels = as_classes(y, "y", n_rows)
    if classes.dtype.kind == "f" and (~np.isfinite(classes) | (classes != classes.round())).any():
        raise ValueError("y holds fractions, which are no classes; to regress, give loss='squared_error'")
    if class_weight is not None:
        factors = as_class_weights(class_weight, classes, labels)[labels]
        weights = as_weights(factors if weights is None else factors * weights, n_rows, "class_weight")
    return labels.astype(np.float64), classes, weights


def as_random_state(seed: Seed) -> np.random.RandomState:
    """An integer gives the stream that it gives in scikit-learn. A generator is drawn from, not copied."""
    if isinstance(seed, np.random.RandomState):
        return seed
    if isinstance(seed, np.random.Generator):
        return np.random.RandomState(seed.bit_generator)
    if seed is not None and not 0 <= as_count(seed, "random_state", 0) < 2**32:
        raise ValueError(f"random_state must be below 2**32, not {seed}")
    return np.random.RandomState(seed)


def as_seed(random_state: Seed) -> int:
    """64 bits, for the streams of `_random.pxd`."""
    if random_state is None:
        return int.from_bytes(os.urandom(8))
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(8))
    # Seeds that are near each other must not give streams that are shifts of each other.
    return as_count(random_state, "random_state", 0) * 0xD1342543DE82EF95 % 2**64
