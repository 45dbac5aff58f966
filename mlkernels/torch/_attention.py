"""`scaled_dot_product_attention` with autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..nn.attention import functions
from ..nn.attention.problem import Problem, as_problem, with_four_axes
from ._tensors import FLOATS, array_of, can_serve, hidden_from_compiler, is_plain, needs_graph

STORED = *FLOATS, torch.float16, torch.bfloat16


def readable(tensor: Tensor | None) -> Any:
    """NumPy has no bfloat16, so such a tensor goes as it is."""
    return tensor if tensor is None or tensor.dtype is torch.bfloat16 else array_of(tensor)


def problem_of(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: tuple[Any, ...]
) -> tuple[Problem, tuple[int, ...]]:
    is_causal, scale, dropout_p, seed = options
    arrays = readable(q), readable(k), readable(v), readable(mask)
    return as_problem(*arrays, is_causal, scale, None, dropout_p, seed, torch.get_num_threads())


def dropout_factors(q: Tensor, k: Tensor, options: tuple[Any, ...]) -> Tensor:
    """What dropout multiplied each weight by: equal weights, read out through an identity."""
    n_keys = k.shape[-2]
    identity = torch.eye(n_keys, dtype=torch.float64).expand(*k.shape[:-1], n_keys)
    problem, shape = problem_of(q.new_zeros(q.shape), k.new_zeros(k.shape), identity, None, (False, *options[1:]))
    return torch.from_numpy(functions.forward(problem, torch.get_num_threads()).reshape(shape) * n_keys).to(q.dtype)


def differentiable(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: tuple[Any, ...]) -> Tensor:
    """The same result from torch's own operators, which have second derivatives."""
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        identity = torch.eye(k.shape[-2], dtype=q.dtype).expand(*k.shape[:-1], -1)
        weights = functional.scaled_dot_product_attention(
            q, k, identity, mask, 0, options[0], scale=options[1], enable_gqa=q.ndim > 2
        )
    weights = weights * dropout_factors(q, k, options) if options[2] else weights
    return weights @ (v if v.ndim == 2 else v.repeat_interleave(q.shape[-3] // v.shape[-3], -3))


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, options: tuple[Any, ...]) -> Tensor:
        problem, shape = problem_of(q, k, v, mask, options)
        saved = functions.forward_and_save(problem, torch.get_num_threads())
        out = torch.from_numpy(saved.output.reshape(shape))
        ctx.save_for_backward(q, k, v, mask, out, torch.from_numpy(saved.statistics))
        ctx.options = options
        return out.to(q.dtype)

    @staticmethod
    @hidden_from_compiler
    def backward(ctx: Any, grad: Tensor) -> Any:
        q, k, v, mask, out, statistics = ctx.saved_tensors
        if torch.is_grad_enabled() or not can_serve(grad, dtypes=STORED):
            keeps_graph = torch.is_grad_enabled()
            with torch.enable_grad():
                # Views, so that a tensor that was passed twice gets each gradient once.
                inputs = [x.view_as(x) if x.requires_grad else x.detach().requires_grad_() for x in (q, k, v)]
                again = differentiable(inputs[0], inputs[1], inputs[2], mask, ctx.options)
            return *torch.autograd.grad(again, inputs, grad, create_graph=keeps_graph), None, None
        problem = problem_of(q, k, v, mask, ctx.options)[0]
        saved = functions.Saved(with_four_axes(array_of(out)), array_of(statistics), problem.seed)
        slopes = with_four_axes(array_of(grad.to(out.dtype)))
        found = functions.backward(problem, saved, slopes, torch.get_num_threads())
        return (
            *(torch.from_numpy(g.reshape(x.shape)).to(x.dtype) for g, x in zip(found, (q, k, v), strict=True)),
            None,
            None,
        )


def is_ours(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout_p: float, enable_gqa: bool) -> bool:
    if k is None or v is None or not (can_serve(q, k, v, dtypes=STORED) and 0 <= dropout_p <= 1 and q.ndim == k.ndim):
        return False
    if q.ndim > 2 and not enable_gqa and k.shape[-3] not in (1, q.shape[-3]):
        return False
    return mask is None or (
        any(is_plain(mask, dtype) for dtype in (torch.bool, q.dtype, torch.float32)) and not needs_graph(mask)
    )


def served(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    gqa: bool,
) -> Tensor | None:
    """None if the call is torch's."""
    if not is_ours(q, k, v, mask, dropout_p, gqa):
        return None
    options = is_causal, scale, dropout_p, int(torch.randint(2**63 - 1, ())) if dropout_p else 0
    try:
        if needs_graph(q, k, v):
            return Attention.apply(q, k, v, mask, options)  # type: ignore[no-untyped-call,no-any-return]
        problem, shape = problem_of(q, k, v, mask, options)
    except (TypeError, ValueError):  # torch broadcasts more, and has its own errors
        return None
    out = torch.from_numpy(functions.forward(problem, torch.get_num_threads()).reshape(shape))
    return out if q.dtype in FLOATS else out.to(q.dtype)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`torch.nn.functional.scaled_dot_product_attention`. Dropout takes one seed from torch's generator."""
    if (found := served(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)) is not None:
        return found
    return functional.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )
