"""Channels first and channels last: which one an array has, and views that are contiguous in it."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core._outputs import aligned_empty
from .._core.checks import as_floats
from .._core.types import ArrayLike, Floats


@functools.cache
def image_order(n_axes: int, channels_last: bool) -> tuple[int, ...] | None:
    """The axes as they lie in memory, or None if they lie in order."""
    return (0, *range(2, n_axes), 1) if channels_last else None


def to_last(x: NDArray[Any]) -> NDArray[Any]:
    return x.transpose(image_order(x.ndim, True))


def has_channels_last(x: NDArray[Any]) -> bool:
    return not x.flags.c_contiguous and x.ndim > 2 and to_last(x).flags.c_contiguous


def leans_to_channels_last(images: Floats) -> bool:
    """Of any view with four axes, contiguous or not. An image of one pixel lies the same either way, and does not."""
    (_, channels, rows, cols), (_, channel_step, row_step, col_step) = images.shape, images.strides
    nearest_pixel = abs(col_step if cols > 1 else row_step if rows > 1 else 0)
    return 0 < abs(channel_step) < nearest_pixel or (
        channels == 1 and abs(channel_step) == nearest_pixel == images.itemsize
    )


def stored(x: NDArray[Any], channels_last: bool) -> NDArray[Any]:
    """With the axes in that layout's order, and copied only if it is not contiguous so."""
    return np.asarray(to_last(x) if channels_last else x, order="C")


def empty_images(shape: tuple[int, ...], dtype: np.dtype[Any], channels_last: bool) -> Floats:
    return aligned_empty(shape, dtype, "the result", image_order(len(shape), channels_last))


def empty_as(x: Floats, shape: tuple[int, ...] | None = None, dtype: Any = None) -> NDArray[Any]:
    """In the layout of x."""
    return empty_images(x.shape if shape is None else shape, np.dtype(dtype or x.dtype), has_channels_last(x))


def as_shape_of(value: ArrayLike, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Floats:
    array = as_floats(value, name)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    return array.astype(dtype, copy=False)


def as_parameter(
    value: ArrayLike | None, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], default: float
) -> Floats:
    return np.full(shape, default, dtype) if value is None else stored(as_shape_of(value, name, shape, dtype), False)


def as_state(value: Any, name: str, shape: tuple[int, ...] | None = None) -> Floats:
    """An array that is to be changed in place."""
    if (
        not isinstance(value, np.ndarray)
        or as_floats(value, name) is not np.asarray(value)
        or not value.flags.writeable
    ):
        raise TypeError(f"{name} is changed in place, so it must be a writable NumPy array of float32 or float64")
    return value if shape is None else as_shape_of(value, name, shape, value.dtype)
