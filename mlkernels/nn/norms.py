"""Batch norm and layer norm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.checks import as_floats, as_number
from .._core.types import ArrayLike, Doubles, Floats
from ._norms import pass_channels, pass_rows
from .layouts import as_parameter, as_shape_of, as_state, empty_as, has_channels_last, stored


class Batch:
    """Images or rows, as outer x channels x inner, in the layout of the result."""

    def __init__(self, x: Floats, out: Floats, n_jobs: int | None) -> None:
        self.is_last, self.count, self.n_jobs = has_channels_last(out), x.size // x.shape[1], n_jobs
        self.shape = (self.count, x.shape[1], 1) if self.is_last else (len(x), x.shape[1], self.count // len(x))
        self.x, self.out = self.viewed(x), self.viewed(out)

    def viewed(self, array: Floats) -> Floats:
        return stored(array, self.is_last).reshape(self.shape)

    def sums(self, shift: Any, dy: Floats | None) -> tuple[Floats, Doubles, Doubles]:
        """The shift as it was rounded, and the sums of u and u (x - shift), where u is dy or else x - shift."""
        shift = np.ascontiguousarray(shift, self.x.dtype)
        return shift, *pass_channels(self.x, dy, shift, None, self.n_jobs)

    def moments(self) -> tuple[Doubles, Doubles]:
        shift, plain, square = self.sums(self.x[0, :, 0], None)
        offset = plain / self.count
        return shift + offset, np.maximum(square / self.count - offset * offset, 0)

    def write(self, mean: Any, slope: Any, level: Any, dy: Floats | None = None, dy_factor: Any = 0) -> None:
        """(x - mean) slope + level + dy dy_factor."""
        factors = np.empty((4, self.shape[1]), self.x.dtype)
        factors[0], factors[1], factors[3] = mean, slope, dy_factor
        factors[2] = level + (factors[0] - mean) * slope
        pass_channels(self.x, dy, factors, self.out, self.n_jobs)

    def normalise(self, running: Any, weight: Any, bias: Any, training: bool, momentum: float, eps: float) -> Any:
        """Returns the means and the scales that were used. In training, any running mean and variance follow."""
        mean, variance = self.moments() if training else running
        if training and running[0] is not None:
            for kept, found in zip(running, (mean, variance * self.count / (self.count - 1)), strict=True):
                kept += momentum * (found - kept)
        scale = 1 / np.sqrt(variance + np.float64(eps))
        self.write(mean, scale * weight, bias)
        return mean, scale

    def differentiate(self, dy: Floats, mean: Any, scale: Any, weight: Any, training: bool) -> tuple[Doubles, Doubles]:
        """Writes the gradient of x, and returns those of the weight and the bias."""
        shift, plain, product = self.sums(mean, dy := self.viewed(dy))
        d_weight, factor = (product + (shift - mean) * plain) * scale, scale * weight
        share = factor * (-training / self.count)
        if training:
            self.write(mean, share * scale * d_weight, share * plain, dy, factor)
        else:  # where x must not matter, even if it is NaN
            self.x = dy
            self.write(0, factor, 0)
        return d_weight, plain


def as_batch(x: ArrayLike, running: Sequence[Any], training: bool) -> Floats:
    values = as_floats(x, "x")
    if values.ndim < 2 or values.size <= values.shape[1] * bool(training):
        raise ValueError(f"x must be (batch, channels, ...), with two values a channel to train, not {values.shape}")
    if (running[0] is None) != (running[1] is None) or (running[0] is None and not training):
        raise ValueError("running_mean and running_var must both be given, or in training both be None")
    return values


def as_running(running: Sequence[Any], x: Floats, changes: bool) -> list[Any]:
    pairs = zip(running, ("running_mean", "running_var"), strict=True)
    if running[0] is None:
        return [None, None]
    return [
        as_state(*pair, x.shape[1:2]) if changes else as_shape_of(*pair, x.shape[1:2], np.dtype(float))
        for pair in pairs
    ]


def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    n_jobs: int | None = None,
) -> Floats:
    """Standardises each channel, on axis 1, and applies its weight and bias.

    In training it uses the batch's own mean and variance, and moves any running ones towards them, in place.
    """
    values = as_batch(x, (running_mean, running_var), training)
    running, out = as_running((running_mean, running_var), values, training), empty_as(values)
    scales = as_parameter(weight, "weight", values.shape[1:2], values.dtype, 1)
    offsets = as_parameter(bias, "bias", values.shape[1:2], values.dtype, 0)
    settings = as_number(momentum, "momentum", 0, 1), as_number(eps, "eps", 0)
    with np.errstate(all="ignore"):
        Batch(values, out, n_jobs).normalise(running, scales, offsets, bool(training), *settings)
    return out


def batch_norm_backward(
    grad_output: ArrayLike,
    x: ArrayLike,
    running_mean: ArrayLike | None = None,
    running_var: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    *,
    training: bool = False,
    eps: float = 1e-5,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats, Floats]:
    """The gradients of `batch_norm`'s x, weight and bias."""
    values = as_batch(x, (running_mean, running_var), training)
    dy, dx = as_shape_of(grad_output, "grad_output", values.shape, values.dtype), empty_as(values)
    batch, scales = Batch(values, dx, n_jobs), as_parameter(weight, "weight", values.shape[1:2], values.dtype, 1)
    with np.errstate(all="ignore"):
        mean, variance = batch.moments() if training else as_running((running_mean, running_var), values, False)
        found = batch.differentiate(dy, mean, 1 / np.sqrt(variance + as_number(eps, "eps", 0)), scales, bool(training))
    return dx, found[0].astype(dx.dtype), found[1].astype(dx.dtype)


def normalised(x: ArrayLike, shape: Any, weight: Any, bias: Any, eps: float, n_jobs: int | None) -> tuple[Any, ...]:
    """The result, and then what the gradient needs: x as rows, the weight, and each row's mean and scale."""
    values, shape = stored(as_floats(x, "x"), False), tuple(np.atleast_1d(shape).tolist())
    if not shape or values.shape[-len(shape) :] != shape or 0 in shape:
        raise ValueError(
            f"normalized_shape must be the last lengths of x, {values.shape}, and not empty, but is {shape}"
        )
    rows, out = values.reshape(-1, math.prod(values.shape[-len(shape) :])), empty_as(values)
    shape = values.shape[-len(shape) :]
    scales, offsets = (
        as_parameter(weight, "weight", shape, rows.dtype, 1),
        as_parameter(bias, "bias", shape, rows.dtype, 0),
    )
    statistics = np.empty((2, len(rows)), rows.dtype)
    pass_rows(rows, None, scales, offsets, statistics[0], statistics[1], as_number(eps, "eps", 0), out, n_jobs)
    return out, rows, scales, *statistics


def layer_norm(
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    n_jobs: int | None = None,
) -> Floats:
    """Standardises over the last axes, which have this shape, and applies the weight and bias."""
    out: Floats = normalised(x, normalized_shape, weight, bias, eps, n_jobs)[0]
    return out


def layer_norm_backward(
    grad_output: ArrayLike,
    x: ArrayLike,
    normalized_shape: int | Sequence[int],
    weight: ArrayLike | None = None,
    *,
    eps: float = 1e-5,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats, Floats]:
    """The gradients of `layer_norm`'s x, weight and bias."""
    dx, rows, weights, means, scales = normalised(x, normalized_shape, weight, None, eps, n_jobs)
    dy = stored(as_shape_of(grad_output, "grad_output", dx.shape, dx.dtype), False)
    d_weight, d_bias = pass_rows(rows, dy, weights, None, means, scales, 0, dx, n_jobs).reshape(2, *weights.shape)
    return dx, d_weight, d_bias
