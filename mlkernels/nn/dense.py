"""The dense layer, and softmax with cross-entropy."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core._gemm import gemm
from .._core._outputs import aligned_empty
from .._core.checks import as_array, as_choice, as_floats, in_common_type
from .._core.matmul import matmul
from .._core.types import ArrayLike, Floats, Indices
from ._norms import cross_entropies
from .elementwise import ACTIVATIONS, activate_into
from .layouts import as_parameter, as_shape_of, stored

REDUCTIONS = "mean", "sum", "none"


def as_layer(x: ArrayLike, weight: ArrayLike, activation: str | None) -> tuple[Floats, Floats, str]:
    inputs, weights = in_common_type(as_floats(x, "x"), as_floats(weight, "weight"))
    if weights.ndim != 2 or inputs.shape[-1:] != weights.shape[1:] or not weights.size:
        raise ValueError(
            f"x must be (..., n) and weight (outputs, n), but their shapes are {inputs.shape} and {weights.shape}"
        )
    return inputs, weights, as_choice(activation or "identity", "activation", ACTIVATIONS)


def linear(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    activation: str | None = None,
    n_jobs: int | None = None,
) -> Floats:
    """activation(x @ weight.T + bias). The activation is "relu", "sigmoid", "tanh", "gelu", "gelu_tanh" or None."""
    inputs, weights, name = as_layer(x, weight, activation)
    offsets = as_parameter(bias, "bias", weights.shape[:1], inputs.dtype, 0)
    out = aligned_empty((*inputs.shape[:-1], len(weights)), inputs.dtype)
    return gemm(inputs.reshape(-1, weights.shape[1]), weights.T, n_jobs, out, offsets, ACTIVATIONS[name])


def linear_backward(
    grad_output: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    activation: str | None = None,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats, Floats]:
    """The gradients of `linear`'s x, weight and bias. Under an activation the product is computed again."""
    inputs, weights, name = as_layer(x, weight, activation)
    dy = as_shape_of(grad_output, "grad_output", (*inputs.shape[:-1], len(weights)), inputs.dtype)
    if name != "identity":
        sums = linear(inputs, weights, bias, n_jobs=n_jobs)
        dy = activate_into(sums, name, sums, dy, n_jobs)
    dy, rows = dy.reshape(-1, len(weights)), inputs.reshape(-1, weights.shape[1])
    dx = matmul(dy, weights, n_jobs=n_jobs).reshape(inputs.shape)
    return dx, matmul(dy.T, rows, n_jobs=n_jobs), matmul(np.ones(len(dy), dy.dtype), dy, n_jobs=n_jobs)


def as_examples(
    logits: ArrayLike, target: ArrayLike, ignore_index: int, reduction: str
) -> tuple[Floats, Indices, float]:
    """With what a loss counts for. An ignored row gets the label -1."""
    scores, labels = stored(as_floats(logits, "logits"), False), as_array(target, "target")
    if not scores.ndim or not scores.shape[-1] or labels.shape != scores.shape[:-1]:
        raise ValueError(
            f"logits must be (..., classes) and target (...), but they are {scores.shape} and {labels.shape}"
        )
    is_used = labels != ignore_index
    if labels.size and (
        labels.dtype.kind not in "iu" or (is_used & ((labels < 0) | (labels >= scores.shape[-1]))).any()
    ):
        raise ValueError(f"target must hold integers from 0 to {scores.shape[-1] - 1}, or ignore_index")
    share = 1 / max(1, is_used.sum()) if as_choice(reduction, "reduction", REDUCTIONS) == "mean" else 1
    return scores, np.where(is_used, labels.astype(np.int64), -1).ravel(), share


def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    n_jobs: int | None = None,
) -> Any:
    """Minus the log of the softmax, over the last axis, at each row's class. `reduction` is "mean", "sum" or "none"."""
    scores, labels, share = as_examples(logits, target, ignore_index, reduction)
    losses = cross_entropies(scores.reshape(-1, scores.shape[-1]), labels, None, None, n_jobs)
    return (losses.reshape(scores.shape[:-1]) if reduction == "none" else losses.sum() * share).astype(scores.dtype)


def cross_entropy_backward(
    grad_output: ArrayLike,
    logits: ArrayLike,
    target: ArrayLike,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    n_jobs: int | None = None,
) -> Floats:
    """The gradient of `cross_entropy`'s logits. `grad_output` has the shape of the loss, and is usually 1."""
    scores, labels, share = as_examples(logits, target, ignore_index, reduction)
    shape = scores.shape[:-1] if reduction == "none" else ()
    factors = np.broadcast_to(as_shape_of(grad_output, "grad_output", shape, np.dtype(float)).ravel(), len(labels))
    gradient = np.zeros_like(scores)
    cross_entropies(scores.reshape(-1, scores.shape[-1]), labels, factors.astype(np.float64) * share, gradient, n_jobs)
    return gradient
