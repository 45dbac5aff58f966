"""Convolutions with the meaning of `torch.nn.functional`'s, on NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core._outputs import aligned_empty
from ..._core.checks import as_choice, in_common_type
from ..._core.saving import FORMAT_VERSION, check_format, public
from ..._core.types import ArrayLike, Floats
from ..layouts import empty_images, image_order, leans_to_channels_last
from . import passes
from ._filters import Filters
from .geometry import (
    Geometry,
    Options,
    Padding,
    Pair,
    PerAxis,
    as_bias,
    as_given,
    as_images,
    as_options,
    as_pair,
    as_weight,
    require_channels,
)

Gradients: TypeAlias = tuple[Floats | None, Floats | None, Floats | None]

ACTIVATIONS = {"relu": (0.0, math.inf), "relu6": (0.0, 6.0)}


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    n_jobs: int | None = None,
) -> Floats:
    """The cross-correlation of images with filters.

    Parameters
    ----------
    x
        ([batch,] channels, height, width). If its strides are channels-last, so are the result's.
    weight
        (output channels, channels / groups, kernel height, kernel width).
    stride, dilation
        One number, or one per axis.
    padding
        Zeros around the image: one number, one per axis, ((top, bottom), (left, right)), "valid" for
        none, or "same" for an output of ceil(size / stride), with any odd pixel at the end.

    The result is float32 if `x` and `weight` both are, and float64 otherwise.
    """
    return convolve(x, weight, bias, as_options(stride, padding, dilation, groups, 2), 2, n_jobs)


def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    n_jobs: int | None = None,
) -> Floats:
    """As `conv2d`, for `x` of ([batch,] channels, length). `padding=[(k - 1, 0)]` makes it causal."""
    return convolve(x, weight, bias, as_options(stride, padding, dilation, groups, 1), 1, n_jobs)


class Prepared(NamedTuple):
    """What a layer worked out for its last input, which the next one is likely to resemble."""

    input: tuple[object, ...]
    output: tuple[Any, ...]  # the arguments of `aligned_empty`
    forward: passes.Forward


@public("mlkernels")
class Conv2d:
    """A layer to call on many inputs. It copies its weights, and packs them once, when first needed.

    The arguments are those of `conv2d`, and `activation` may be "relu" or "relu6". Several threads
    may call it at once.
    """

    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        activation: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._options = as_options(stride, padding, dilation, groups, 2)
        self._weight = np.array(as_weight(weight, self._options.groups, 2))
        self._bias = None if bias is None else np.array(as_bias(bias, len(self._weight)))
        self._activation = activation if activation is None else as_choice(activation, "activation", ACTIVATIONS)
        self._n_jobs = n_jobs
        self._kept: dict[np.dtype[Any], tuple[Floats, Floats | None, dict[passes.Packing, Filters]]] = {}
        self._last: Prepared | None = None

    def __call__(self, x: ArrayLike) -> Floats:
        last = self._last
        if not (last and type(x) is np.ndarray and (x.shape, x.strides, x.dtype, x.flags.aligned) == last.input):
            return self._prepare_and_call(x)
        y = aligned_empty(*last.output)
        last.forward.fill(x, y)
        return y

    def _prepare_and_call(self, x: ArrayLike) -> Floats:
        images, is_batch = as_images(x, "x", 2)
        dtype = np.promote_types(images.dtype, self._weight.dtype)
        if dtype not in self._kept:
            self._kept[dtype] = self._weight.astype(dtype, copy=False), bias_as(self._bias, dtype), {}
        images, (weight, bias, kept) = images.astype(dtype, copy=False), self._kept[dtype]
        geometry, shape = fit(images, weight, self._options)
        output = shape, dtype, "the result", image_order(4, leans_to_channels_last(images))
        y = aligned_empty(*output)
        if len(y):
            limits = None if self._activation is None else ACTIVATIONS[self._activation]
            weight = passes.grouped(weight, self._options.groups)
            forward = passes.Forward(images, weight, y, geometry, self._n_jobs, bias, limits, kept)
            self._last = Prepared((images.shape, images.strides, dtype, True), output, forward)
            forward.fill(images, y)
        return y if is_batch else y[0]

    def __repr__(self) -> str:
        n_out, n_in, rows, cols = self._weight.shape
        return f"<Conv2d of {n_in * self._options.groups} to {n_out} channels, {rows}x{cols}>"

    # Packed weights depend on the CPU, so only what the caller gave is saved.
    def __getstate__(self) -> dict[str, Any]:
        stride, sides, dilation, groups = self._options
        return {
            "format": FORMAT_VERSION,
            "weight": self._weight,
            "bias": self._bias,
            "stride": stride,
            "padding": sides or "same",
            "dilation": dilation,
            "groups": groups,
            "activation": self._activation,
            "n_jobs": self._n_jobs,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        arguments = dict(state)
        check_format(arguments.pop("format", None), self)
        Conv2d.__init__(self, **arguments)


def conv2d_backward(
    grad_output: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output_mask: Sequence[bool] = (True, True, True),
    n_jobs: int | None = None,
) -> Gradients:
    """The gradients of `x`, `weight` and the bias, given that of the result of `conv2d`.

    `output_mask` says which of the three to compute; the others are None. Each is laid out like its array.
    """
    options = as_options(stride, padding, dilation, groups, 2)
    if len(output_mask) != 3:
        raise ValueError(f"output_mask must hold three flags, for x, weight and bias, not {output_mask!r}")
    (images, is_batch), dy = as_images(x, "x", 2), as_images(grad_output, "grad_output", 2)[0]
    images, filters, dy = in_common_type(images, as_weight(weight, options.groups, 2), dy)
    dx, dw, db = gradients_of(dy, images, filters, options, output_mask, n_jobs)
    return dx if dx is None or is_batch else dx[0], dw, db


def conv_transpose2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    n_jobs: int | None = None,
) -> Floats:
    """The input gradient of `conv2d`, as a layer. `weight` is (channels, output channels / groups, rows, columns).

    `padding` is cut from the result, and `output_padding` is added to its end. "same" gives size * stride.
    """
    options, (images, is_batch) = as_options(stride, padding, dilation, groups, 2), as_images(x, "x", 2)
    images, filters = in_common_type(images, as_weight(weight, options.groups, 2))
    offsets = bias_as(as_bias(bias, filters.shape[1] * options.groups), images.dtype)
    extra = as_pair(output_padding, "output_padding", 0, 2)
    y = spread(images, filters, offsets, options, extra, leans_to_channels_last(images), n_jobs)
    return y if is_batch else y[0]


def convolve(
    x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None, options: Options, n_axes: int, n_jobs: int | None
) -> Floats:
    images, is_batch = as_images(x, "x", n_axes)
    images, filters = in_common_type(images, as_weight(weight, options.groups, n_axes))
    offsets = bias_as(as_bias(bias, len(filters)), images.dtype)
    return as_given(
        outputs_of(images, filters, offsets, options, leans_to_channels_last(images), n_jobs), n_axes, is_batch
    )


def outputs_of(
    x: Floats, weight: Floats, bias: Floats | None, options: Options, channels_last: bool, n_jobs: int | None
) -> Floats:
    geometry, shape = fit(x, weight, options)
    y = empty_images(shape, x.dtype, channels_last)
    if len(y):
        passes.forward(x, passes.grouped(weight, options.groups), y, geometry, n_jobs, bias)
    return y


def spread(
    x: Floats,
    weight: Floats,
    bias: Floats | None,
    options: Options,
    extra: Pair,
    channels_last: bool,
    n_jobs: int | None,
) -> Floats:
    """The transposed layer."""
    require_channels(x, len(weight), options.groups)
    size = options.transposed_size(x.shape[2:], weight.shape[2:], extra)
    y = empty_images((len(x), weight.shape[1] * options.groups, *size), x.dtype, channels_last)
    if len(y):
        geometry = options.fit(size, weight.shape[2:])[0]
        passes.input_gradient(x, passes.grouped(weight, options.groups), y, geometry, n_jobs, bias)
    return y


def transposed_gradients_of(
    dy: Floats, x: Floats, weight: Floats, options: Options, wanted: Sequence[bool], n_jobs: int | None
) -> Gradients:
    """For `spread`, whose inputs and outputs are a plain layer's outputs and inputs. The batch is not empty."""
    geometry = options.fit(dy.shape[2:], weight.shape[2:])[0]
    dx, dw, db = empty_gradients(x, weight, dy.shape[1], wanted)
    if dx is not None:
        passes.forward(dy, passes.grouped(weight, options.groups), dx, geometry, n_jobs)
    if dw is not None:
        passes.weight_gradient(dy, x, passes.grouped(dw, options.groups), geometry, n_jobs)
    if db is not None:
        passes.bias_gradient(dy, db, n_jobs)
    return dx, dw, db


def gradients_of(
    dy: Floats, x: Floats, weight: Floats, options: Options, wanted: Sequence[bool], n_jobs: int | None
) -> Gradients:
    gradients = empty_gradients(x, weight, len(weight), wanted)
    fill_gradients(dy, x, weight, options, gradients, n_jobs)
    return gradients


def fill_gradients(
    dy: Floats, x: Floats, weight: Floats, options: Options, gradients: Sequence[Floats | None], n_jobs: int | None
) -> None:
    geometry, shape = fit(x, weight, options)
    if dy.shape != shape:
        raise ValueError(f"grad_output must have the shape of the result, {shape}, not {dy.shape}")
    dx, dw, db = gradients
    if len(x) and dx is not None:
        passes.input_gradient(dy, passes.grouped(weight, options.groups), dx, geometry, n_jobs)
    if len(x) and dw is not None:
        passes.weight_gradient(x, dy, passes.grouped(dw, options.groups), geometry, n_jobs)
    if len(x) and db is not None:
        passes.bias_gradient(dy, db, n_jobs)


def empty_gradients(x: Floats, weight: Floats, channels: int, wanted: Sequence[bool]) -> Gradients:
    """An empty batch leaves nothing to compute, and gets zeros."""
    allocate = np.empty_like if len(x) else np.zeros_like
    dx = empty_images(x.shape, x.dtype, leans_to_channels_last(x)) if wanted[0] else None
    dw = allocate(weight) if wanted[1] else None
    return dx, dw, allocate(weight, shape=channels) if wanted[2] else None


def fit(x: Floats, weight: Floats, options: Options) -> tuple[Geometry, tuple[int, int, int, int]]:
    require_channels(x, weight.shape[1] * options.groups, options.groups)
    geometry, (rows, cols) = options.fit(x.shape[2:], weight.shape[2:])
    return geometry, (len(x), len(weight), rows, cols)


def bias_as(bias: Floats | None, dtype: np.dtype[Any]) -> Floats | None:
    return None if bias is None else np.ascontiguousarray(bias, dtype)
