"""The routes of torch's plain operators. They lie below autograd, and torch allocates their results."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core._gemm import gemm
from ..nn._norms import pass_rows
from ..nn.convolution import functions as convolution
from ..nn.convolution import passes
from ..nn.convolution.geometry import as_options
from ..nn.elementwise import ACTIVATIONS, activate_into, gelu_named
from ..nn.layouts import as_parameter, has_channels_last, stored
from ..nn.norms import Batch
from ..nn.pooling import as_window
from ._routing import Declined, route
from ._tensors import borrowed

FLOAT32 = np.dtype(np.float32)
threads = torch.get_num_threads


def arrays_of(*tensors: Tensor | None) -> list[Any]:
    for tensor in tensors:
        if tensor is not None and not (tensor.dtype is torch.float32 and tensor.numel()):
            raise Declined("a tensor is empty or not float32")
    return [None if tensor is None else borrowed(tensor) for tensor in tensors]


def empty(shape: Any, is_last: bool = False, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Any]:
    """A new tensor, and an array over it."""
    layout = torch.channels_last if is_last else torch.contiguous_format
    tensor = torch.empty(shape, dtype=dtype, device="cpu", memory_format=layout)
    return tensor, borrowed(tensor)


def empty_like(x: Any) -> tuple[Tensor, Any]:
    if not (x.flags.c_contiguous or (x.ndim == 4 and has_channels_last(x))):
        raise Declined("the input is neither contiguous nor channels-last")
    return empty(x.shape, not x.flags.c_contiguous)


def values_over(least: int) -> Any:
    return lambda *args, **_: args[0].numel() / least


def product_size(a: Tensor, b: Tensor) -> float:
    """A product with few rows is limited by reading b."""
    return b.numel() * max(a.size(-2), 100) / 4e7


def multiplied(a: Tensor, b: Tensor, bias: Tensor | None, n_axes: int, activation: str = "identity") -> Tensor:
    left, right, offsets = arrays_of(a, b, bias)
    if not (
        left.ndim == right.ndim == n_axes and left.shape[-1] == right.shape[-2] and left.shape[:-2] == right.shape[:-2]
    ):
        raise ValueError
    if offsets is not None and (offsets.shape != right.shape[1:] or not offsets.flags.c_contiguous):
        raise Declined("what is added is not a plain bias")
    result, out = empty((*left.shape[:-1], right.shape[-1]))
    gemm(left, right, threads(), out, offsets, ACTIVATIONS[activation])
    return result


@route("mm", product_size)
def mm(a: Tensor, b: Tensor) -> Tensor:
    return multiplied(a, b, None, 2)


@route("bmm", product_size)
def bmm(a: Tensor, b: Tensor) -> Tensor:
    return multiplied(a, b, None, 3)


@route("addmm", lambda _, a, b, **__: product_size(a, b))
def addmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1, activation: str = "identity") -> Tensor:
    if beta != 1 or alpha != 1:
        raise Declined("alpha or beta is not 1")
    return multiplied(a, b, bias, 2, activation)


@route("_addmm_activation", lambda _, a, b, **__: product_size(a, b))
def addmm_activation(*tensors: Tensor, use_gelu: bool = False, **scalars: Any) -> Any:
    return addmm(*tensors, **scalars, activation="gelu" if use_gelu else "relu")


def convolution_size(x: Tensor, weight: Tensor, *_: Any) -> float:
    return x.numel() * (weight.numel() / max(1, x.size(1)) + 50) / 8e6


def prefers_last(*tensors: Tensor) -> bool:
    is_like = torch.ops.aten.is_strides_like_format.default
    return any(each.stride(1) <= each.stride(3) and is_like(each, torch.channels_last) for each in tensors)


def as_layer(x: Tensor, weight: Tensor, arguments: Any) -> Any:
    """The options, whether results are channels-last, and the index that gives a sequence's arrays a height."""
    stride, padding, dilation, is_transposed, _, groups = arguments[:6]
    if is_transposed or x.dim() not in (3, 4) or weight.dim() != x.dim():
        raise Declined("it is transposed or 3-D")
    if weight.size(0) % groups:
        raise ValueError
    options = as_options(stride, padding, dilation, groups, x.dim() - 2)
    return (options, prefers_last(x, weight), ...) if x.dim() == 4 else (options, False, np.s_[:, :, None])


@route("convolution", convolution_size)
def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, *arguments: Any) -> Tensor:
    options, is_last, as_image = as_layer(x, weight, arguments)
    images, filters, offsets = arrays_of(x, weight, bias)
    geometry, shape = convolution.fit(images[as_image], filters[as_image], options)
    offsets = None if offsets is None else as_parameter(offsets, "bias", shape[1:2], FLOAT32, 0)
    result, out = empty(shape if x.dim() == 4 else (*shape[:2], shape[3]), is_last)
    grouped = passes.grouped(filters[as_image], options.groups)
    passes.forward(images[as_image], grouped, out[as_image], geometry, threads(), offsets)
    return result


@route("convolution_backward", lambda _, *args: 2 * convolution_size(*args))
def convolve_backward(dy: Tensor, x: Tensor, weight: Tensor, _: Any, *arguments: Any) -> Any:
    options, is_last, as_image = as_layer(x, weight, arguments)
    slopes, images, filters = (array[as_image] for array in arrays_of(dy, x, weight))
    shapes = x.shape, weight.shape, weight.shape[:1]
    results = [
        empty(shape, is_last and len(shape) == 4) if wanted else (None, None)
        for shape, wanted in zip(shapes, arguments[6], strict=True)
    ]
    arrays = [array if array is None or array.ndim == 1 else array[as_image] for _, array in results]
    convolution.fill_gradients(slopes, images, filters, options, arrays, threads())
    return tuple(tensor for tensor, _ in results)


def filled(values: Any) -> Tensor:
    tensor, array = empty(values.shape)
    array[...] = values
    return tensor


@route("native_batch_norm", lambda x, *arguments: arguments[4] and x.numel() / 100_000)
def batch_norm(input: Tensor, *arguments: Any) -> Any:
    """In training. torch's own evaluation and gradient already run at the rate of memory."""
    x, *others = _, weight, bias, *running = arrays_of(input, *arguments[:4])
    if x.size == x.shape[1] or any(each is not None and each.shape != x.shape[1:2] for each in others):
        raise ValueError
    if (running[0] is None) != (running[1] is None):
        raise ValueError
    result, out = empty_like(x)
    with np.errstate(all="ignore"):
        affine = 1 if weight is None else weight, 0 if bias is None else bias
        used = Batch(x, out, threads()).normalise(running, *affine, *arguments[4:])
    return result, *map(filled, used)


def as_rows(x: Any, shape: Any, weight: Any) -> tuple[Any, Any]:
    if not shape or x.shape[-len(shape) :] != tuple(shape):
        raise ValueError
    weight = as_parameter(weight, "weight", tuple(shape), FLOAT32, 1)
    return stored(x, False).reshape(-1, weight.size), weight


@route("native_layer_norm_backward", values_over(1_500_000))
def layer_norm_backward(grad: Tensor, input: Tensor, shape: Any, *arguments: Any) -> Any:
    dy, x, means, scales, weight = arrays_of(grad, input, *arguments[:3])
    (rows, weight), (result, dx) = as_rows(x, shape, weight), empty(x.shape)
    if dy.shape != x.shape or not means.size == scales.size == len(rows):
        raise ValueError
    found = pass_rows(rows, stored(dy, False), weight, None, means, scales, 0, dx, threads()).reshape(2, *shape)
    return tuple(
        each if wanted else None for each, wanted in zip((result, *map(filled, found)), arguments[4], strict=True)
    )


@route("native_layer_norm", values_over(1_500_000))
def layer_norm(input: Tensor, shape: Any, scales: Tensor | None, offsets: Tensor | None, eps: float) -> Any:
    x, weight, bias = arrays_of(input, scales, offsets)
    (rows, weight), each_row = as_rows(x, shape, weight), (*x.shape[: -len(shape)], *[1] * len(shape))
    (result, out), (mean, means), (inverse, inverses) = empty(x.shape), empty(each_row), empty(each_row)
    pass_rows(
        rows, None, weight, as_parameter(bias, "bias", weight.shape, FLOAT32, 0), means, inverses, eps, out, threads()
    )
    return result, mean, inverse


def window_of(
    x: Tensor, taps: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> Any:
    if ceil_mode or x.dim() != 4:
        raise Declined("ceil_mode is on, or there is no batch")
    return as_window(taps, stride or None, padding, dilation)


@route("max_pool2d_with_indices", lambda x, *_: x.numel() / (40_000 if x.is_contiguous() else 400_000))
def max_pool(x: Tensor, *arguments: Any) -> Any:
    window, [images], is_last = window_of(x, *arguments), arrays_of(x), prefers_last(x)
    shape = window.shape_for(images.shape)
    results, arrays = zip(empty(shape, is_last), empty(shape, is_last, torch.int64), strict=True)
    window.apply(images, *arrays, False, False, threads())
    return results


@route("avg_pool2d", lambda x, *_: x.is_contiguous() and x.numel() / 50_000)
def avg_pool(
    x: Tensor, taps: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False, counts_padding: bool = True
) -> Tensor:
    window, [images] = window_of(x, taps, stride, padding, 1, ceil_mode), arrays_of(x)
    result, out = empty(window.shape_for(images.shape), prefers_last(x))
    window.apply(images, out, None, counts_padding, False, threads())
    return result


def activated(name: str, input: Tensor, grad: Tensor | None = None) -> Tensor:
    x, dy = arrays_of(input, grad)
    if dy is not None and (dy.shape, dy.strides) != (x.shape, x.strides):
        raise Declined("the gradient is laid out differently")
    result, out = empty_like(x)
    activate_into(out, name, x, dy, threads())
    return result


@route("gelu", values_over(1_500_000))
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    return activated(gelu_named(approximate), x)


@route("gelu_backward", values_over(120_000))
def gelu_backward(dy: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    return activated(gelu_named(approximate), x, dy)


@route("tanh", values_over(20_000))
def tanh(x: Tensor) -> Tensor:
    return activated("tanh", x)
