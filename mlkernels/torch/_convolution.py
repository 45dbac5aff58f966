"""Convolutions with autograd. torch itself serves other devices and types, second derivatives, and bad arguments."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..nn.convolution import functions as convolution
from ..nn.convolution.geometry import Options, Pair, PerAxis, as_options, as_pair
from ..nn.layouts import leans_to_channels_last
from ._tensors import array_of, can_serve, hidden_from_compiler, needs_graph, tensor_of


class Layer(NamedTuple):
    options: Options
    output_padding: Pair | None  # for a transposed layer

    def run(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        images, filters = array_of(x), array_of(weight)
        # torch lays the result out channels-last if either argument is.
        channels_last = leans_to_channels_last(images) or leans_to_channels_last(filters)
        arrays = images, filters, None if bias is None else array_of(bias.contiguous())
        if self.output_padding is None:
            y = convolution.outputs_of(*arrays, self.options, channels_last, torch.get_num_threads())
        else:
            y = convolution.spread(*arrays, self.options, self.output_padding, channels_last, torch.get_num_threads())
        return torch.from_numpy(y)

    def gradients(self, dy: Tensor, x: Tensor, weight: Tensor, wanted: tuple[bool, ...]) -> Any:
        arrays = array_of(dy), array_of(x), array_of(weight)
        find = convolution.gradients_of if self.output_padding is None else convolution.transposed_gradients_of
        return map(tensor_of, find(*arrays, self.options, wanted, torch.get_num_threads()))

    def stock_gradients(self, dy: Tensor, x: Tensor, weight: Tensor, wanted: tuple[bool, ...]) -> Any:
        stride, _, dilation, groups = self.options
        is_transposed, extra = self.output_padding is not None, self.output_padding or (0, 0)
        padding = self.options.fit((dy if is_transposed else x).shape[2:], weight.shape[2:])[0].padding
        size = x.shape[2:]
        if self.options.sides is None:  # "same" may pad one more pixel at the end
            odd = [(taps - 1) * apart % 2 for taps, apart in zip(weight.shape[2:], dilation, strict=True)]
            x = functional.pad(x, (0, odd[1], 0, odd[0]))
        dx, dw, db = torch.ops.aten.convolution_backward(
            dy, x, weight, [dy.shape[1]], stride, padding, dilation, is_transposed, extra, groups, wanted
        )
        return dx[..., : size[0], : size[1]] if wanted[0] else None, dw, db


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: Layer) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.layer = layer
        return layer.run(x, weight, bias)

    @staticmethod
    @hidden_from_compiler
    def backward(ctx: Any, dy: Tensor) -> Any:
        is_ours = not torch.is_grad_enabled() and can_serve(dy)
        find = ctx.layer.gradients if is_ours else ctx.layer.stock_gradients
        return *find(dy, *ctx.saved_tensors, ctx.needs_input_grad[:3]), None


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, n_axes: int, *arguments: Any) -> Tensor | None:
    """None if the call is torch's. The arguments are stride, padding, dilation, groups and any output padding."""
    if not can_serve(x, weight, bias):
        return None
    shape, filter_shape = x.shape, weight.shape
    if len(filter_shape) != n_axes + 2 or len(shape) - n_axes not in (1, 2) or 0 in shape or 0 in filter_shape:
        return None
    try:
        layer = as_layer(n_axes, *arguments)
        groups, is_batch = layer.options.groups, len(shape) == n_axes + 2
        channels = filter_shape[0] if layer.output_padding is None else filter_shape[1] * groups
        if filter_shape[0] % groups or (bias is not None and bias.shape != (channels,)):
            return None
        images = x if is_batch else x[None]
        images, weight = (images, weight) if n_axes == 2 else (images.unsqueeze(2), weight.unsqueeze(2))
        if needs_graph(x, weight, bias):
            y: Tensor = Convolution.apply(images, weight, bias, layer)  # type: ignore[no-untyped-call]
        else:
            y = layer.run(images, weight, bias)
    except (TypeError, ValueError):
        return None
    y = y if n_axes == 2 else y.squeeze(2).contiguous()
    return y if is_batch else y[0]


def as_layer(n_axes: int, stride: Any, padding: Any, dilation: Any, groups: int, *output_padding: Any) -> Layer:
    options = as_options(stride, padding, dilation, groups, n_axes)
    if type(padding) is not int:
        is_uneven = options.stride != (1, 1) if options.sides is None else any(a != b for a, b in options.sides)
        if is_uneven or (output_padding and isinstance(padding, str)):
            raise ValueError("torch refuses this padding")
    return Layer(options, as_pair(output_padding[0], "output_padding", 0, 2) if output_padding else None)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: str | PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """`torch.nn.functional.conv2d`."""
    y = convolve(input, weight, bias, 2, stride, padding, dilation, groups)
    return functional.conv2d(input, weight, bias, stride, padding, dilation, groups) if y is None else y


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: str | PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """`torch.nn.functional.conv1d`."""
    y = convolve(input, weight, bias, 1, stride, padding, dilation, groups)
    return functional.conv1d(input, weight, bias, stride, padding, dilation, groups) if y is None else y


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Tensor:
    """`torch.nn.functional.conv_transpose2d`."""
    y = convolve(input, weight, bias, 2, stride, padding, dilation, groups, output_padding)
    if y is None:
        return functional.conv_transpose2d(input, weight, bias, stride, padding, output_padding, groups, dilation)
    return y
