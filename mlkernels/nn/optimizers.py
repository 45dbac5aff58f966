"""One step of each optimiser, in one pass. The parameter and the state change in place. The rules are torch's."""

import math
from collections.abc import Sequence

import numpy as np

from .._core.checks import as_count, as_number
from .._core.types import ArrayLike, Floats
from ._elementwise import map_values
from .elementwise import Operation
from .layouts import as_shape_of, as_state

# The settings of csrc/elementwise.h, in order, each with the value at which it does nothing.
NEUTRAL = {
    "rate": 0,
    "decay": 0,
    "kept": 1,
    "eps": 0,
    "momentum": 0,
    "push": 1,
    "memory": 1,
    "intake": 1,
    "correction": 0,
}


def update(operation: int, grad: ArrayLike, arrays: dict[str, Floats], n_jobs: int | None, **settings: float) -> None:
    param = as_state(arrays["param"], "param")
    order: Sequence[int] = (
        range(param.ndim) if param.flags.c_contiguous else np.argsort(np.negative(param.strides)).tolist()
    )
    changed = [as_state(array, name, param.shape).transpose(order) for name, array in arrays.items()]
    if any(array.dtype != param.dtype for array in changed):
        raise TypeError(f"{' and '.join(arrays)} must have one dtype")
    given = as_shape_of(grad, "grad", param.shape, param.dtype).transpose(order)
    contiguous = [np.asarray(array, order="C") for array in (given, *changed)]
    map_values(operation, contiguous, n_jobs, 0, list((NEUTRAL | settings).values()))
    for array, result in zip(changed, contiguous[1:], strict=True):
        if not array.flags.c_contiguous:
            array[...] = result


def common(lr: float, weight_decay: float, eps: float = 0) -> dict[str, float]:
    return {
        "rate": as_number(lr, "lr", 0),
        "decay": as_number(weight_decay, "weight_decay", 0),
        "eps": as_number(eps, "eps", 0),
    }


def sgd_step(
    param: Floats,
    grad: ArrayLike,
    velocity: Floats | None = None,
    *,
    lr: float = 1e-3,
    momentum: float = 0.0,
    nesterov: bool = False,
    weight_decay: float = 0.0,
    n_jobs: int | None = None,
) -> None:
    """Gradient descent. `velocity` starts as zeros, and is needed only with momentum."""
    if as_number(momentum, "momentum", 0) and velocity is None:
        raise ValueError("momentum needs a velocity to keep")
    arrays = {"param": param, "velocity": np.zeros_like(param) if velocity is None else velocity}
    shares = {"push": 1, "correction": momentum} if nesterov else {"push": 0, "correction": 1}
    update(Operation.DESCEND, grad, arrays, n_jobs, momentum=momentum, **shares, **common(lr, weight_decay))


def adagrad_step(
    param: Floats,
    grad: ArrayLike,
    state_sum: Floats,
    *,
    lr: float = 1e-2,
    eps: float = 1e-10,
    weight_decay: float = 0.0,
    n_jobs: int | None = None,
) -> None:
    """`state_sum`, of squared gradients, starts as zeros."""
    arrays = {"param": param, "state_sum": state_sum}
    update(Operation.DESCEND_BY_SQUARES, grad, arrays, n_jobs, **common(lr, weight_decay, eps))


def rmsprop_step(
    param: Floats,
    grad: ArrayLike,
    square_avg: Floats,
    *,
    lr: float = 1e-2,
    alpha: float = 0.99,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    n_jobs: int | None = None,
) -> None:
    """`square_avg` starts as zeros."""
    settings = common(lr, weight_decay, eps) | {"memory": as_number(alpha, "alpha", 0, 1), "intake": 1 - alpha}
    update(Operation.DESCEND_BY_SQUARES, grad, {"param": param, "square_avg": square_avg}, n_jobs, **settings)


def adam_step(
    param: Floats,
    grad: ArrayLike,
    exp_avg: Floats,
    exp_avg_sq: Floats,
    step: int,
    *,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    decoupled_weight_decay: bool = False,
    n_jobs: int | None = None,
) -> None:
    """Both averages start as zeros, and `step` counts from 1. With `decoupled_weight_decay` it is AdamW."""
    beta1, beta2 = betas
    settings = adam_settings(step, lr, beta1, beta2, eps, weight_decay, decoupled_weight_decay)
    update(Operation.ADAM, grad, {"param": param, "exp_avg": exp_avg, "exp_avg_sq": exp_avg_sq}, n_jobs, **settings)


def adam_settings(
    step: int, lr: float, beta1: float, beta2: float, eps: float, weight_decay: float, is_decoupled: bool
) -> dict[str, float]:
    first, second = (as_number(beta, "betas", 0, math.nextafter(1, 0)) for beta in (beta1, beta2))
    settings, step = NEUTRAL | common(lr, weight_decay, eps), as_count(step, "step")
    settings |= {"rate": lr / (1 - first**step), "correction": (1 - second**step) ** -0.5}
    settings |= {"momentum": first, "push": 1 - first, "memory": second, "intake": 1 - second}
    return settings | {"decay": 0, "kept": 1 - lr * weight_decay} if is_decoupled else settings
