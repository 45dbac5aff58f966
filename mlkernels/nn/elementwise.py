"""Activations and dropout."""

import enum

from .._core.checks import as_choice, as_count, as_floats, as_number, as_seed
from .._core.types import ArrayLike, Floats, Seed
from ._elementwise import map_values
from .layouts import as_shape_of, empty_as, has_channels_last, stored

# These two are in the order of csrc/table.h.
ACTIVATIONS = {name: number for number, name in enumerate(["identity", "relu", "sigmoid", "tanh", "gelu", "gelu_tanh"])}
Operation = enum.IntEnum("Operation", "ACTIVATE ACTIVATION_GRADIENT DROP_OUT DESCEND DESCEND_BY_SQUARES ADAM", start=0)


def activate_into(out: Floats, name: str, x: Floats, dy: Floats | None, n_jobs: int | None) -> Floats:
    """With a dy, it is the gradient. `out` is contiguous in one layout or the other."""
    is_last = has_channels_last(out)
    arrays = [stored(array, is_last) for array in (x, dy, out) if array is not None]
    map_values(Operation.ACTIVATE if dy is None else Operation.ACTIVATION_GRADIENT, arrays, n_jobs, ACTIVATIONS[name])
    return out


def forward(name: str, x: ArrayLike, n_jobs: int | None) -> Floats:
    values = as_floats(x, "x")
    return activate_into(empty_as(values), name, values, None, n_jobs)


def backward(name: str, grad_output: ArrayLike, x: ArrayLike, n_jobs: int | None) -> Floats:
    values = as_floats(x, "x")
    dy = as_shape_of(grad_output, "grad_output", values.shape, values.dtype)
    return activate_into(empty_as(values), name, values, dy, n_jobs)


def gelu_named(approximate: str) -> str:
    return "gelu" if as_choice(approximate, "approximate", ("none", "tanh")) == "none" else "gelu_tanh"


def relu(x: ArrayLike, *, n_jobs: int | None = None) -> Floats:
    """max(x, 0)."""
    return forward("relu", x, n_jobs)


def sigmoid(x: ArrayLike, *, n_jobs: int | None = None) -> Floats:
    """1 / (1 + exp(-x))."""
    return forward("sigmoid", x, n_jobs)


def tanh(x: ArrayLike, *, n_jobs: int | None = None) -> Floats:
    """The hyperbolic tangent."""
    return forward("tanh", x, n_jobs)


def gelu(x: ArrayLike, *, approximate: str = "none", n_jobs: int | None = None) -> Floats:
    """x times the normal distribution function, or with `approximate="tanh"` the usual stand-in for that."""
    return forward(gelu_named(approximate), x, n_jobs)


def relu_backward(grad_output: ArrayLike, x: ArrayLike, *, n_jobs: int | None = None) -> Floats:
    """The gradient of `relu`'s input."""
    return backward("relu", grad_output, x, n_jobs)


def sigmoid_backward(grad_output: ArrayLike, x: ArrayLike, *, n_jobs: int | None = None) -> Floats:
    """The gradient of `sigmoid`'s input."""
    return backward("sigmoid", grad_output, x, n_jobs)


def tanh_backward(grad_output: ArrayLike, x: ArrayLike, *, n_jobs: int | None = None) -> Floats:
    """The gradient of `tanh`'s input."""
    return backward("tanh", grad_output, x, n_jobs)


def gelu_backward(
    grad_output: ArrayLike, x: ArrayLike, *, approximate: str = "none", n_jobs: int | None = None
) -> Floats:
    """The gradient of `gelu`'s input."""
    return backward(gelu_named(approximate), grad_output, x, n_jobs)


def dropout(x: ArrayLike, p: float = 0.5, *, random_state: Seed = None, n_jobs: int | None = None) -> Floats:
    """Zeroes each value with the chance p, and divides the others by 1 - p.

    An integer `random_state` fixes the mask, whatever the layout and type. Give it to `dropout_backward` too.
    """
    values = stored(as_floats(x, "x"), False)
    arrays = values, empty_as(values)
    map_values(Operation.DROP_OUT, arrays, n_jobs, 0, [as_number(p, "p", 0, 1)], as_seed(random_state))
    return arrays[1]


def dropout_backward(grad_output: ArrayLike, p: float = 0.5, *, random_state: int, n_jobs: int | None = None) -> Floats:
    """The gradient of `dropout`'s input: the same mask, drawn again."""
    return dropout(grad_output, p, random_state=as_count(random_state, "random_state", 0), n_jobs=n_jobs)
