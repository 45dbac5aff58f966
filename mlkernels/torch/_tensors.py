"""Which calls our kernels may serve, and how their arrays get there and back."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._core._arrays import memory_at
from .._core.types import Floats

Function = TypeVar("Function", bound=Callable[..., Any])

FLOATS = torch.float32, torch.float64
NUMPY_TYPES: dict[torch.dtype, np.dtype[Any]] = {torch.float32: np.dtype(np.float32), torch.int64: np.dtype(np.int64)}


def hidden_from_compiler(function: Function) -> Function:
    """torch.compile would otherwise trace it, NumPy and all, when code that it has left eager calls it."""
    frames: Any = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def is_plain(tensor: object, dtype: torch.dtype) -> bool:
    """Values in ordinary memory, with no behaviour of their own."""
    return (
        (type(tensor) is Tensor or type(tensor) is torch.nn.Parameter)
        and tensor.dtype is dtype
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_neg())
    )


def is_eager() -> bool:
    """Not if torch has to see each operation: to trace it, transform it or choose its precision."""
    return not (
        torch.compiler.is_compiling()
        or torch.is_autocast_enabled("cpu")
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
    )


def can_serve(first: object, *others: object, dtypes: tuple[torch.dtype, ...] = FLOATS) -> bool:
    """None stands for an optional tensor that is left out."""
    if not (is_eager() and isinstance(first, Tensor) and (dtype := first.dtype) in dtypes):
        return False
    for tensor in (first, *others):  # noqa: SIM110 (a generator would double the time)
        if tensor is not None and not is_plain(tensor, dtype):
            return False
    return True


def needs_graph(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)


def array_of(tensor: Tensor | None) -> Any:
    return None if tensor is None else (tensor.detach() if tensor.requires_grad else tensor).numpy()


def tensor_of(array: Floats | None) -> Any:
    return None if array is None else torch.from_numpy(array)


def borrowed(tensor: Tensor) -> Any:
    """An array over a float32 or int64 tensor that the caller holds. Unlike `numpy()`, it leaves that resizable."""
    dtype, start = NUMPY_TYPES[tensor.dtype], tensor.data_ptr()
    if tensor.is_contiguous():
        return np.ndarray(tensor.shape, dtype, memory_at(start, tensor.nbytes))
    strides = [dtype.itemsize * step for step in tensor.stride()]
    return np.ndarray(tensor.shape, dtype, memory_at(start, sys.maxsize), 0, strides)
