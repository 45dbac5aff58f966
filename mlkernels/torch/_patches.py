"""What `install` does to torch: it opens the routes, and fuses Adam's step, which is a loop in Python."""

import ctypes
import platform
import sys
from typing import Any

import torch

from .._core.report import note
from ..dropin.installing import replace
from ..nn._elementwise import map_values
from ..nn.elementwise import Operation
from ..nn.optimizers import adam_settings, update
from . import _composites  # noqa: F401 (declares its routes, and those of _operators)
from ._routing import open_all
from ._tensors import borrowed, can_serve

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
SETTINGS = "lr", "beta1", "beta2", "eps", "weight_decay", "decoupled_weight_decay"
STATE = "param", "exp_avg", "exp_avg_sq"
UNUSUAL = "amsgrad", "maximize", "capturable", "differentiable", "has_complex"


def keep_freed_memory() -> None:
    """glibc gives a step's tensors back to the system, and the next step spends a fifth of its time on page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it would reach by itself
        mallopt(M_TRIM_THRESHOLD, 512 << 20)


def patch(name: str) -> None:
    keep_freed_memory()
    open_all()
    adam = sys.modules["torch.optim.adam"]
    stock = adam._single_tensor_adam

    def step(
        params: Any, grads: Any, means: Any, squares: Any, largest: Any, steps: Any, *scaling: Any, **options: Any
    ) -> None:
        if torch.compiler.is_compiling():
            return stock(params, grads, means, squares, largest, steps, *scaling, **options)  # type: ignore[no-any-return]
        reason = objection([*params, *grads, *means, *squares, *steps], options)
        note("Adam.step", "torch", reason)
        if reason:
            return stock(params, grads, means, squares, largest, steps, *scaling, **options)  # type: ignore[no-any-return]
        arguments, threads, known_count = [options[key] for key in SETTINGS], torch.get_num_threads(), None
        for *tensors, count in zip(grads, params, means, squares, steps, strict=True):
            grad, *changed = arrays = [borrowed(tensor) for tensor in tensors]
            (counter := borrowed(count))[()] += 1
            if (done := int(counter)) != known_count:
                known_count, settings = done, adam_settings(done, *arguments)
            if all(array.flags.c_contiguous and array.shape == grad.shape for array in arrays):
                map_values(Operation.ADAM, arrays, threads, 0, list(settings.values()))
            else:
                update(Operation.ADAM, grad, dict(zip(STATE, changed, strict=True)), threads, **settings)
        torch.autograd.graph.increment_version([*params, *means, *squares])
        return None

    replace(adam, "_single_tensor_adam", step)


def objection(tensors: list[Any], options: dict[str, Any]) -> str:
    if any(options[name] for name in UNUSUAL) or any(isinstance(value, torch.Tensor) for value in options.values()):
        return "an option is not supported"
    if not (tensors and can_serve(*tensors, dtypes=(torch.float32,))):
        return "a tensor is not plain float32"
    return "" if all(tensor.numel() for tensor in tensors) else "a tensor is empty"
