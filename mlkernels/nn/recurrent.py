"""A tanh RNN and a GRU, over whole sequences. The weights are those of one layer of `torch.nn.RNN` or `GRU`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._core._outputs import aligned_empty
from .._core.checks import as_floats
from .._core.matmul import matmul
from .._core.types import ArrayLike, Floats
from ._recurrent import recur
from .dense import linear
from .layouts import as_parameter, as_shape_of, stored

Gradients = tuple[Floats, Floats, Floats, Floats, Floats, Floats]


class Unrolled(NamedTuple):
    """A finished forward pass. `states` starts with h0. A GRU's `thirds` are the terms that its reset gate scales."""

    x: Floats
    weight_ih: Floats
    weight_hh: Floats
    states: Floats
    gates: Floats
    thirds: Floats | None

    def gradients(self, grad_output: ArrayLike, n_jobs: int | None) -> Gradients:
        x, weight_ih, weight_hh, states, gates, thirds = self
        dy, width = stored(as_shape_of(grad_output, "grad_output", states[1:].shape, x.dtype), False), states.shape[2]
        slopes, dh = (
            aligned_empty((*x.shape[:2], width * (1 if thirds is None else 4)), x.dtype),
            np.zeros_like(states[0]),
        )
        recur(states, gates, thirds, weight_hh, None, dy, slopes, dh, n_jobs)
        slopes, ones = slopes.reshape(-1, slopes.shape[2]), np.ones(len(x) * x.shape[1], x.dtype)
        terms = slopes[:, : len(weight_hh)]
        d_hh, d_bias_hh = (
            matmul(terms.T, states[:-1].reshape(-1, width), n_jobs=n_jobs),
            matmul(ones, terms, n_jobs=n_jobs),
        )
        if thirds is not None:  # the input's third term is not under the reset gate
            terms[:, 2 * width :] = slopes[:, 3 * width :]
        dx = matmul(terms, weight_ih, n_jobs=n_jobs).reshape(x.shape)
        d_ih = matmul(terms.T, x.reshape(-1, x.shape[2]), n_jobs=n_jobs)
        return dx, d_ih, d_hh, matmul(ones, terms, n_jobs=n_jobs), d_bias_hh, dh


def unroll(
    n_gates: int, x: Any, weight_ih: Any, weight_hh: Any, bias_ih: Any, bias_hh: Any, h0: Any, n_jobs: Any
) -> Unrolled:
    x, weight_hh = stored(as_floats(x, "x"), False), as_floats(weight_hh, "weight_hh")
    if x.ndim != 3 or not x.size:
        raise ValueError(f"x must be (steps, batch, features), and not empty, but its shape is {x.shape}")
    if weight_hh.ndim != 2 or len(weight_hh) != n_gates * weight_hh.shape[1] or not weight_hh.size:
        raise ValueError(f"weight_hh must be ({n_gates} x hidden, hidden), but its shape is {weight_hh.shape}")
    (n_terms, width), weight_hh = weight_hh.shape, weight_hh.astype(x.dtype, copy=False)
    weight_ih = as_shape_of(weight_ih, "weight_ih", (n_terms, x.shape[2]), x.dtype)
    gates = linear(x, weight_ih, as_parameter(bias_ih, "bias_ih", (n_terms,), x.dtype, 0), n_jobs=n_jobs)
    states = aligned_empty((len(x) + 1, x.shape[1], width), x.dtype)
    states[0], thirds = as_parameter(h0, "h0", states.shape[1:], x.dtype, 0), None
    if n_gates == 3:
        thirds = aligned_empty(states[1:].shape, x.dtype)
    offsets = as_parameter(bias_hh, "bias_hh", (n_terms,), x.dtype, 0)
    recur(states, gates, thirds, weight_hh.T, offsets, None, None, None, n_jobs)
    return Unrolled(x, weight_ih, weight_hh, states, gates, thirds)


def rnn(
    x: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike | None = None,
    bias_hh: ArrayLike | None = None,
    h0: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
) -> Floats:
    """Every state, steps x batch x hidden, of h = tanh(weight_ih x + bias_ih + weight_hh h + bias_hh)."""
    return unroll(1, x, weight_ih, weight_hh, bias_ih, bias_hh, h0, n_jobs).states[1:]


def rnn_backward(
    grad_output: ArrayLike,
    x: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike | None = None,
    bias_hh: ArrayLike | None = None,
    h0: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
) -> Gradients:
    """The gradients of `rnn`'s six arrays, in their order. It runs the forward pass again."""
    return unroll(1, x, weight_ih, weight_hh, bias_ih, bias_hh, h0, n_jobs).gradients(grad_output, n_jobs)


def gru(
    x: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike | None = None,
    bias_hh: ArrayLike | None = None,
    h0: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
) -> Floats:
    """Every state, steps x batch x hidden. The weights' rows are those of the reset, update and new gates."""
    return unroll(3, x, weight_ih, weight_hh, bias_ih, bias_hh, h0, n_jobs).states[1:]


def gru_backward(
    grad_output: ArrayLike,
    x: ArrayLike,
    weight_ih: ArrayLike,
    weight_hh: ArrayLike,
    bias_ih: ArrayLike | None = None,
    bias_hh: ArrayLike | None = None,
    h0: ArrayLike | None = None,
    *,
    n_jobs: int | None = None,
) -> Gradients:
    """The gradients of `gru`'s six arrays, in their order. It runs the forward pass again."""
    return unroll(3, x, weight_ih, weight_hh, bias_ih, bias_hh, h0, n_jobs).gradients(grad_output, n_jobs)
