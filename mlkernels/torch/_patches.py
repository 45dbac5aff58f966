"""What `install` does to torch: it opens the routes, and fuses Adam's step, which is a loop in Python."""

import ctypes
import platform
import sys
from typing import Any

import torch

from .._core.report import note
from ..dropin.installing import replace
from ..nn.optimizers import adam_step
from . import _composites  # noqa: F401 (declares its routes, and those of _operators)
from ._operators import arrays_of
from ._routing import open_all
from ._tensors import can_serve

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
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
        reason = objection([*params, *grads, *means, *squares], options)
        note("Adam.step", "torch", reason)
        if reason:
            return stock(params, grads, means, squares, largest, steps, *scaling, **options)  # type: ignore[no-any-return]
        settings = {key: options[key] for key in ("lr", "eps", "weight_decay", "decoupled_weight_decay")}
        settings |= {"betas": (options["beta1"], options["beta2"]), "n_jobs": torch.get_num_threads()}
        for *tensors, count in zip(params, grads, means, squares, steps, strict=True):
            adam_step(*arrays_of(*tensors), int(count.add_(1)), **settings)  # type: ignore[call-arg]
        torch.autograd.graph.increment_version([*params, *means, *squares])
        return None

    replace(adam, "_single_tensor_adam", step)


def objection(tensors: list[Any], options: dict[str, Any]) -> str:
    if any(options[name] for name in UNUSUAL) or any(isinstance(value, torch.Tensor) for value in options.values()):
        return "an option is not supported"
    if not (tensors and can_serve(*tensors, dtypes=(torch.float32,))):
        return "a tensor is not plain float32"
    return "" if all(tensor.numel() for tensor in tensors) else "a tensor is empty"
