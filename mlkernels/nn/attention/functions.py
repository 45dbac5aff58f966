"""`attention` and `attention_backward`."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, overload

import numpy as np

from ..._core._jobs import threads_for
from ..._core._outputs import aligned_empty, aligned_together
from ..._core._table import VECTOR_BYTES
from ..._core.checks import as_count, as_floats, as_number, as_seed
from ..._core.types import ArrayLike, Floats, Seed
from ._backward import Backward
from ._forward import Decoding, Forward
from .problem import Problem, Window, as_problem, with_four_axes

SPLIT_KEYS = 2048  # the fewest for which a task is worth merging with others
ENOUGH_TASKS = 64


class Saved(NamedTuple):
    """What the backward pass needs of the forward pass."""

    output: Floats
    statistics: Floats  # each query's top score, and its total of exp(score - top)
    seed: int


@overload
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    attn_mask: ArrayLike | None = ...,
    *,
    is_causal: bool | str = ...,
    scale: float | None = ...,
    window: Window = ...,
    dropout_p: float = ...,
    random_state: Seed = ...,
    return_saved: Literal[False] = ...,
    n_jobs: int | None = ...,
) -> Floats: ...
@overload
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    attn_mask: ArrayLike | None = ...,
    *,
    is_causal: bool | str = ...,
    scale: float | None = ...,
    window: Window = ...,
    dropout_p: float = ...,
    random_state: Seed = ...,
    return_saved: Literal[True],
    n_jobs: int | None = ...,
) -> tuple[Floats, Saved]: ...
def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    attn_mask: ArrayLike | None = None,
    *,
    is_causal: bool | str = False,
    scale: float | None = None,
    window: Window = None,
    dropout_p: float = 0.0,
    random_state: Seed = None,
    return_saved: bool = False,
    n_jobs: int | None = None,
) -> Floats | tuple[Floats, Saved]:
    """softmax(scale q k^T + mask) v, in memory that is linear in the lengths.

    Parameters
    ----------
    q, k, v
        ([batch, heads,] length, width). With fewer K/V heads, each serves a group of adjacent query
        heads. The result is float64 if any of them is, and float32 otherwise.
    attn_mask
        Broadcasts to (batch, heads, queries, keys): True where a query may look, or floats to add.
        A query that may look at nothing gives zeros.
    is_causal
        True aligns the first query with the first key, and "bottom_right" the last with the last.
    scale
        1 / sqrt(width) if not given.
    window
        A query looks only at keys less than this far from its own position; or at (left, right) keys
        on each side of it, where None is no limit.
    dropout_p, random_state
        The share of weights to drop, and the seed of the draws.
    return_saved
        Also return what spares `attention_backward` a forward pass.
    """
    dropout_p = dropout_p and as_number(dropout_p, "dropout_p", 0, 1)
    seed = as_seed(random_state) if dropout_p else 0
    problem, shape = as_problem(q, k, v, attn_mask, is_causal, scale, window, dropout_p, seed, n_jobs)
    if return_saved:
        saved = forward_and_save(problem, n_jobs)
        return saved.output.reshape(shape), saved
    return forward(problem, n_jobs).reshape(shape)


def attention_backward(
    grad_output: ArrayLike,
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    attn_mask: ArrayLike | None = None,
    *,
    is_causal: bool | str = False,
    scale: float | None = None,
    window: Window = None,
    dropout_p: float = 0.0,
    random_state: int | None = None,
    saved: Saved | None = None,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats, Floats]:
    """The gradients of `q`, `k` and `v`, given that of the result of `attention` with the same arguments.

    Without `saved` it runs the forward pass again, and dropout then needs the same integer `random_state`.
    """
    dropout_p, seed = dropout_p and as_number(dropout_p, "dropout_p", 0, 1), 0
    if dropout_p and saved is None:
        seed = as_seed(as_count(random_state, "random_state, with dropout and nothing saved,", 0))
    problem, shape = as_problem(
        q, k, v, attn_mask, is_causal, scale, window, dropout_p, saved.seed if saved else seed, n_jobs
    )
    grad = as_floats(grad_output, "grad_output")
    if grad.shape != shape:
        raise ValueError(f"grad_output must have the shape of the result, {shape}, not {grad.shape}")
    saved = forward_and_save(problem, n_jobs) if saved is None else checked(saved, problem)
    dq, dk, dv = backward(problem, saved, with_four_axes(grad), n_jobs)
    key_axes = (*shape[:-3], *dk.shape[max(1, 4 - len(shape)) : 3])
    return dq.reshape(*shape[:-1], dq.shape[3]), dk.reshape(*key_axes, dk.shape[3]), dv.reshape(*key_axes, dv.shape[3])


def checked(saved: Saved, problem: Problem) -> Saved:
    output, statistics = (as_floats(array, "saved").astype(problem.q.dtype, copy=False) for array in saved[:2])
    if (output.shape, statistics.shape) != ((*problem.q.shape[:3], problem.v.shape[3]), (*problem.q.shape[:3], 2)):
        raise ValueError(f"saved must come from a call with the same arrays, but its output is {output.shape}")
    output = output if output.strides[3] == output.itemsize else np.ascontiguousarray(output)
    return Saved(output, np.ascontiguousarray(statistics), saved.seed)


def order_of(x: np.ndarray[Any, Any]) -> tuple[int, int, int, int]:
    """Results have their heads inside the positions if `x` has, so that undoing a projection's transpose is free."""
    return (0, 2, 1, 3) if 0 < x.strides[1] < x.strides[2] and x.shape[1] > 1 else (0, 1, 2, 3)


def empty_output(problem: Problem) -> Floats:
    """With its axes in the order that those of q have in memory, as torch's is."""
    q = problem.q
    order = None if q.flags.c_contiguous else [*sorted(range(3), key=lambda axis: -abs(q.strides[axis])), 3]
    return aligned_empty((*q.shape[:3], problem.v.shape[3]), q.dtype, "the result", order)


def forward(problem: Problem, n_jobs: int | None) -> Floats:
    (_, kv_heads, n_keys, _), out = problem.v.shape, empty_output(problem)
    if not (out.size and n_keys):
        out.fill(0)
        return out
    batch, heads, n_queries, _ = out.shape
    rows, threads = heads // kv_heads * n_queries, threads_for(problem.nanoseconds(), n_jobs)
    job = (Decoding if 2 * rows * out.itemsize <= VECTOR_BYTES else Forward)(problem)
    n_splits = min(n_keys // SPLIT_KEYS, ENOUGH_TASKS // (batch * kv_heads * -(-rows // 16)))
    if n_splits < 2:
        job.compute(out, None, 1, threads)
        return out
    parts, statistics = (np.empty((n_splits, *out.shape[:3], width), out.dtype) for width in (out.shape[3], 2))
    job.compute(with_four_axes(parts), with_four_axes(statistics), n_splits, threads)
    with np.errstate(all="ignore"):
        tops = statistics[..., :1]
        shares = statistics[..., 1:] * np.exp(tops - tops.max(axis=0))
        parts *= shares / np.maximum(shares.sum(axis=0), 1)  # a total is at least 1, unless nothing is seen
        return np.add.reduce(parts, out=out)


def forward_and_save(problem: Problem, n_jobs: int | None) -> Saved:
    """Always by panels, so that the backward pass finds the very same scores."""
    out = empty_output(problem)
    statistics = np.zeros((*out.shape[:3], 2), out.dtype)
    if out.size and problem.k.size:
        Forward(problem).compute(out, statistics, 1, threads_for(problem.nanoseconds(), n_jobs))
    else:
        out.fill(0)
    return Saved(out, statistics, problem.seed)


def backward(problem: Problem, saved: Saved, grad: Floats, n_jobs: int | None) -> tuple[Floats, Floats, Floats]:
    dtype = problem.q.dtype
    gradients = aligned_together([x.transpose(order_of(x)).shape for x in problem[:3]], dtype)
    dq, dk, dv = (gradient.transpose(order_of(x)) for gradient, x in zip(gradients, problem[:3], strict=True))
    if dq.size and dk.size:
        threads = threads_for(2.5 * problem.nanoseconds(), n_jobs)
        Backward(problem).compute(saved.output, saved.statistics, grad.astype(dtype, copy=False), dq, dk, dv, threads)
    else:
        dq[...] = dk[...] = dv[...] = 0
    return dq, dk, dv
