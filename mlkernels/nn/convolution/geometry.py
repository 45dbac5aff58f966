"""The arguments of a convolution, checked, and the sizes that follow from them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core.checks import as_choice, as_count, as_floats
from ..._core.types import ArrayLike, Floats

Pair: TypeAlias = tuple[int, int]
PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int | Sequence[int]]

LARGEST = 2**30  # of a stride, padding or dilation, so that no product of them overflows


class Geometry(NamedTuple):
    """Each is (rows, columns). Output i reads the inputs i * stride - padding + tap * dilation."""

    stride: Pair
    padding: Pair  # before the first input; it may be negative
    dilation: Pair


class Options(NamedTuple):
    """What a layer is apart from its arrays. A 1-D layer is a 2-D one with a single row."""

    stride: Pair
    sides: tuple[Pair, Pair] | None  # the padding before and after each axis, or None for "same"
    dilation: Pair
    groups: int

    @functools.lru_cache(maxsize=256)  # noqa: B019 (a few integers)
    def fit(self, size: tuple[int, ...], taps: tuple[int, ...]) -> tuple[Geometry, Pair]:
        """The geometry for an image of this size, and the size of the output."""
        (top, rows), (left, cols) = self.fit_axis(0, size[0], taps[0]), self.fit_axis(1, size[1], taps[1])
        return Geometry(self.stride, (top, left), self.dilation), (rows, cols)

    def transposed_size(self, size: Sequence[int], taps: Sequence[int], extra: Pair) -> Pair:
        """Of the image that the layer turns into one of this size."""
        lengths = []
        for axis, (stride, dilation) in enumerate(zip(self.stride, self.dilation, strict=True)):
            if extra[axis] >= (1 if self.sides is None else max(stride, dilation)):
                raise ValueError(f"output_padding must be below stride or dilation, and 0 with 'same', not {extra}")
            whole = (size[axis] - 1) * stride + (taps[axis] - 1) * dilation + 1 + extra[axis]
            lengths.append(size[axis] * stride if self.sides is None else whole - sum(self.sides[axis]))
        if min(lengths) < 1:
            raise ValueError(f"padding must leave some of the result, but its size would be {tuple(lengths)}")
        return lengths[0], lengths[1]

    def fit_axis(self, axis: int, size: int, taps: int) -> Pair:
        stride, reach = self.stride[axis], (taps - 1) * self.dilation[axis] + 1
        if self.sides is None:
            length = -(-size // stride)
            return max(0, (length - 1) * stride + reach - size) // 2, length
        before, after = self.sides[axis]
        if size + before + after < reach:
            raise ValueError(
                f"the kernel of weight reaches over {reach} pixels, but x has {size + before + after} with its padding"
            )
        return before, (size + before + after - reach) // stride + 1


def as_options(stride: PerAxis, padding: Padding, dilation: PerAxis, groups: int, n_axes: int) -> Options:
    """Checking takes as long as a small layer, so the usual forms are remembered."""
    steps: Any = stride, padding, dilation
    if type(stride) is type(padding) is type(dilation) is type(groups) is int:
        return known_options(*steps, groups, n_axes)
    if {*map(type, steps)} <= {tuple, list} and {*map(type, itertools.chain(*steps)), type(groups)} == {int}:
        return known_options(*map(tuple, steps), groups, n_axes)
    return checked_options(stride, padding, dilation, groups, n_axes)


def checked_options(stride: PerAxis, padding: Padding, dilation: PerAxis, groups: int, n_axes: int) -> Options:
    sides: tuple[Pair, Pair] | None
    if isinstance(padding, str):
        sides = None if as_choice(padding, "padding", ("valid", "same")) == "same" else ((0, 0), (0, 0))
    else:
        each = [as_pair(value, "padding", 0, 2) for value in per_axis(padding, "padding", n_axes)]
        sides = each[0] if n_axes == 2 else (0, 0), each[-1]
    strides, dilations = as_pair(stride, "stride", 1, n_axes), as_pair(dilation, "dilation", 1, n_axes)
    return Options(strides, sides, dilations, as_count(groups, "groups"))


known_options: Callable[..., Options] = functools.lru_cache(maxsize=256)(checked_options)


def per_axis(value: Any, name: str, n_axes: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) or np.ndim(value) else [value]
    if len(values) not in (1, n_axes):
        raise ValueError(f"{name} must be one value{' or two' * (n_axes - 1)}, not {value!r}")
    return values


def as_pair(value: Any, name: str, least: int, n_axes: int) -> Pair:
    if type(value) is int and least <= value <= LARGEST:
        return value if n_axes == 2 else least, value
    counts = [as_count(item, name, least) for item in per_axis(value, name, n_axes)]
    if max(counts) > LARGEST:
        raise ValueError(f"{name} must be at most 2**30, not {value!r}")
    return counts[0] if n_axes == 2 else least, counts[-1]


def as_images(value: ArrayLike, name: str, n_axes: int) -> tuple[Floats, bool]:
    """A view with four axes, and whether the value had a batch axis."""
    images = as_floats(value, name)
    if images.ndim not in (n_axes + 1, n_axes + 2) or 0 in images.shape[-n_axes - 1 :]:
        needed = f"([batch,] channels, {'height, width' if n_axes == 2 else 'length'})"
        raise ValueError(f"{name} must have the shape {needed}, with only the batch empty, not {images.shape}")
    if images.ndim == 4:
        return images, True
    is_batch = images.ndim == n_axes + 2
    images = images if is_batch else images[None]
    return images if n_axes == 2 else images[:, :, None], is_batch


def as_given(images: Floats, n_axes: int, is_batch: bool) -> Floats:
    """Undoes `as_images`."""
    images = images if n_axes == 2 else images[:, :, 0]
    return images if is_batch else images[0]


def as_weight(value: ArrayLike, groups: int, n_axes: int) -> Floats:
    weight = as_floats(value, "weight")
    if weight.ndim != n_axes + 2 or 0 in weight.shape:
        raise ValueError(f"weight must have {n_axes + 2} axes, none empty, but its shape is {weight.shape}")
    if len(weight) % groups:
        raise ValueError(f"groups must divide the first axis of weight, but they are {groups} and {len(weight)}")
    return weight if n_axes == 2 else weight[:, :, None]


def as_bias(value: ArrayLike | None, channels: int) -> Floats | None:
    if value is None:
        return None
    bias = as_floats(value, "bias")
    if bias.shape != (channels,):
        raise ValueError(f"bias must have the shape ({channels},), one per output channel, not {bias.shape}")
    return bias


def require_channels(x: Floats, channels: int, groups: int) -> None:
    if x.shape[1] != channels:
        raise ValueError(f"x has {x.shape[1]} channels, but weight needs {channels} with groups={groups}")
