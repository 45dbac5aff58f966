"""The routes of operators that torch builds from others. They lie above autograd, so each has its own gradient."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..nn._elementwise import map_values
from ..nn.elementwise import Operation
from ..nn.recurrent import Unrolled, unroll
from . import _attention
from ._operators import arrays_of, empty, filled, threads
from ._routing import Declined, route
from ._tensors import array_of, can_serve, hidden_from_compiler, needs_graph

FLOAT32 = (torch.float32,)


def require_plain(*tensors: Tensor | None) -> None:
    if not can_serve(*tensors, dtypes=FLOAT32):
        raise Declined("a tensor is not plain float32, or torch is tracing or transforming")


def size_of(tensor: Tensor) -> float:
    """A size that is being traced must not be compared."""
    require_plain(tensor)
    return tensor.numel()


class Dropout(torch.autograd.Function):
    """It is linear and symmetric, and so its own gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, p: float, seed: int) -> Tensor:
        ctx.mask, x = (p, seed), x.contiguous()
        result, out = empty(x.shape)
        map_values(Operation.DROP_OUT, [*arrays_of(x), out], threads(), 0, [p], seed)
        return result

    @staticmethod
    @hidden_from_compiler
    def backward(ctx: Any, dy: Tensor) -> Any:
        if can_serve(dy, dtypes=FLOAT32):
            return Dropout.apply(dy, *ctx.mask), None, None  # type: ignore[no-untyped-call]
        return dy * Dropout.forward(ctx, torch.ones(dy.shape, dtype=torch.float32), *ctx.mask), None, None


@route("dropout", lambda x, p, train: train and 0 < p < 1 and size_of(x) / 4000, is_composite=True)
def dropout(x: Tensor, p: float, train: bool) -> Any:
    return Dropout.apply(x, p, int(torch.randint(2**63 - 1, (), device="cpu")))  # type: ignore[no-untyped-call]


@route(
    "scaled_dot_product_attention",
    lambda q, k, *_, **__: size_of(q) * (k.size(-2) + 64) / 1.5e6 + k.numel() / 1e5,
    is_composite=True,
)
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if not torch._C._get_flash_sdp_enabled():
        raise Declined("the math backend was asked for")
    found = (
        None
        if is_causal and mask is not None
        else _attention.served(q, k, v, mask, dropout_p, is_causal, scale, enable_gqa)
    )
    if found is None:
        raise Declined("the mask needs a gradient, or the batches broadcast")
    # Programs take views of it, so it is laid out as torch's would be: like q from its fused kernel, or else in order.
    return found if q.dim() == 4 and q.size(3) == v.size(3) and not dropout_p else found.contiguous()


def tensors_of(arrays: Any) -> list[Any]:
    return [None if array is None else torch.from_numpy(array) for array in arrays]


class Layer(torch.autograd.Function):
    """One direction of one recurrent layer: x, two weights, two biases and h0."""

    @staticmethod
    def forward(ctx: Any, n_gates: int, *tensors: Any) -> Tensor:
        unrolled = unroll(n_gates, *arrays_of(*tensors), threads())  # type: ignore[call-arg]
        ctx.save_for_backward(*tensors, *tensors_of(unrolled[3:]))
        ctx.n_gates = n_gates
        return filled(unrolled.states[1:])

    @staticmethod
    @hidden_from_compiler
    def backward(ctx: Any, dy: Tensor) -> Any:
        inputs, kept = ctx.saved_tensors[:6], ctx.saved_tensors[6:]
        if torch.is_grad_enabled() or not can_serve(dy, dtypes=FLOAT32):
            return None, *stock_gradients(ctx.n_gates, inputs, dy)
        found = Unrolled(*arrays_of(*inputs[:3]), *map(array_of, kept)).gradients(*arrays_of(dy), threads())  # type: ignore[call-arg]
        return None, *(None if given is None else each for given, each in zip(inputs, tensors_of(found), strict=True))


def stock_gradients(n_gates: int, inputs: Any, dy: Tensor) -> list[Tensor | None]:
    """From torch's own cells, which have second derivatives."""
    keeps_graph, cell = torch.is_grad_enabled(), torch.gru_cell if n_gates == 3 else torch.rnn_tanh_cell
    with torch.enable_grad():
        x, *weights, state = inputs = [each.view_as(each) if needs_graph(each) else each for each in inputs]
        states = torch.stack([state := cell(step, state, *weights) for step in x])
        wanted = [each for each in inputs if needs_graph(each)]
    found = iter(torch.autograd.grad(states, wanted, dy, create_graph=keeps_graph))
    return [next(found) if each is not None and each.requires_grad else None for each in inputs]


def recurrent(n_gates: int) -> Any:
    def run(x: Tensor, starts: Tensor, parameters: list[Tensor], has_biases: bool, n_layers: int, *options: Any) -> Any:
        p, is_training, is_bidirectional, is_batch_first = options
        require_plain(x, starts, *parameters)
        n_directions, n_each, lasts = 1 + is_bidirectional, 4 if has_biases else 2, []
        if len(parameters) != n_layers * n_directions * n_each or len(starts) != n_layers * n_directions:
            raise ValueError
        x = x.transpose(0, 1) if is_batch_first else x
        for layer in range(n_layers):
            outputs, x = [], torch.dropout(x, p, is_training) if layer and p else x
            for is_reversed in range(n_directions):
                number = layer * n_directions + is_reversed
                weights = [*parameters[number * n_each : (number + 1) * n_each], None, None][:4]
                states = Layer.apply(n_gates, x.flip(0) if is_reversed else x.contiguous(), *weights, starts[number])  # type: ignore[no-untyped-call]
                lasts.append(states[-1])
                outputs.append(states.flip(0) if is_reversed else states)
            x = torch.cat(outputs, 2) if is_bidirectional else outputs[0]
        return x.transpose(0, 1) if is_batch_first else x, torch.stack(lasts)

    return run


for name, n_gates in ("gru.input", 3), ("rnn_tanh.input", 1):
    route(name, lambda x, *args: size_of(x) and x.size(int(args[-1])) / 6, is_composite=True)(recurrent(n_gates))
