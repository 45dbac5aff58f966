"""Max and average pooling of images."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._core.checks import as_array
from .._core.types import ArrayLike, Floats, Indices
from ._pooling import pool
from .convolution.geometry import Pair, PerAxis, as_images, as_pair
from .layouts import as_shape_of, empty_as, has_channels_last, stored


class Window(NamedTuple):
    taps: Pair
    stride: Pair
    padding: Pair
    dilation: Pair

    def shape_for(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Of the result. Every window must hold a pixel."""
        if shape[2] * shape[3] >= 2**31:
            raise ValueError(f"x must have under 2**31 pixels in an image, but its shape is {shape}")
        sizes = []
        for size, taps, stride, padding, dilation in zip(shape[2:], *self, strict=True):
            room = size + 2 * padding - (taps - 1) * dilation - 1
            if room < 0 or 2 * padding > taps or (padding and dilation > size):
                raise ValueError(f"kernel_size must fit x, {shape}, with padding of at most half of it, but is {self}")
            sizes.append(room // stride + 1)
        return *shape[:2], *sizes

    def apply(self, x: Any, y: Any, places: Any, counts_padding: bool, is_backward: bool, n_jobs: int | None) -> None:
        """The array that is to be filled sets the layout."""
        is_last = has_channels_last(x if is_backward else y)
        shapes = [
            (len(each), *each.shape[2:], each.shape[1]) if is_last else (-1, *each.shape[2:], 1) for each in (x, y)
        ]
        if x.size:
            arrays = stored(x, is_last).reshape(shapes[0]), stored(y, is_last).reshape(shapes[1])
            pool(
                *arrays, None if places is None else stored(places, is_last), self, counts_padding, is_backward, n_jobs
            )


def as_window(kernel_size: PerAxis, stride: PerAxis | None, padding: PerAxis, dilation: PerAxis = 1) -> Window:
    taps = as_pair(kernel_size, "kernel_size", 1, 2)
    steps = taps if stride is None else as_pair(stride, "stride", 1, 2)
    return Window(taps, steps, as_pair(padding, "padding", 0, 2), as_pair(dilation, "dilation", 1, 2))


def pooled(x: ArrayLike, window: Window, is_max: bool, counts_padding: bool, n_jobs: int | None) -> tuple[Any, Any]:
    images, is_batch = as_images(x, "x", 2)
    y = empty_as(images, window.shape_for(images.shape))
    places = empty_as(images, y.shape, np.int64) if is_max else None
    window.apply(images, y, places, counts_padding, False, n_jobs)
    return (y, places) if is_batch else (y[0], None if places is None else places[0])


def spread(
    grad_output: ArrayLike, x: ArrayLike, window: Window, places: Any, counts_padding: bool, n_jobs: int | None
) -> Floats:
    images, is_batch = as_images(x, "x", 2)
    shape, dx = window.shape_for(images.shape), empty_as(images)
    dy = as_shape_of(grad_output, "grad_output", shape[not is_batch :], images.dtype).reshape(shape)
    if places is not None and (places.shape != shape[not is_batch :] or places.dtype != np.int64):
        raise ValueError("indices must be those that max_pool2d returned")
    window.apply(dx, dy, None if places is None else places.reshape(shape), counts_padding, True, n_jobs)
    return dx if is_batch else dx[0]


def max_pool2d(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    *,
    return_indices: bool = False,
    n_jobs: int | None = None,
) -> Any:
    """The largest value in each window. An index is row * width + column of the first such pixel."""
    found = pooled(x, as_window(kernel_size, stride, padding, dilation), True, False, n_jobs)
    return found if return_indices else found[0]


def max_pool2d_backward(
    grad_output: ArrayLike,
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    *,
    indices: Indices | None = None,
    n_jobs: int | None = None,
) -> Floats:
    """The gradient of `max_pool2d`'s input. Without the indices, it pools again to find them."""
    window = as_window(kernel_size, stride, padding, dilation)
    places = pooled(x, window, True, False, n_jobs)[1] if indices is None else as_array(indices, "indices")
    return spread(grad_output, x, window, places, False, n_jobs)


def avg_pool2d(
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    *,
    count_include_pad: bool = True,
    n_jobs: int | None = None,
) -> Floats:
    """The mean of each window."""
    y: Floats = pooled(x, as_window(kernel_size, stride, padding), False, count_include_pad, n_jobs)[0]
    return y


def avg_pool2d_backward(
    grad_output: ArrayLike,
    x: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    *,
    count_include_pad: bool = True,
    n_jobs: int | None = None,
) -> Floats:
    """The gradient of `avg_pool2d`'s input."""
    return spread(grad_output, x, as_window(kernel_size, stride, padding), None, count_include_pad, n_jobs)
