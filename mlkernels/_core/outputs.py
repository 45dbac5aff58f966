"""Arrays for results."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import misalignment
from .machine import require_memory
from .types import Floats


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any], purpose: str = "the result") -> Floats:
    """Starts on a cache line, so that no vector has to straddle two."""
    n_bytes = math.prod(shape) * dtype.itemsize
    if n_bytes < 4096:
        return np.empty(shape, dtype)
    require_memory(n_bytes, purpose)
    room = np.empty(n_bytes + 64, np.uint8)
    return np.ndarray(shape, dtype, room, -misalignment(room) % 64)


def aligned_together(shapes: Sequence[tuple[int, ...]], dtype: np.dtype[Any]) -> list[Floats]:
    """In one allocation: malloc hands several large ones back to the system, and they fault in again on each call."""
    sizes = [-(-math.prod(shape) // 16) * 16 for shape in shapes]
    room, starts = aligned_empty((sum(sizes),), dtype), itertools.accumulate(sizes, initial=0)
    return [room[start : start + math.prod(shape)].reshape(shape) for start, shape in zip(starts, shapes, strict=False)]
