"""Arrays for results."""

import itertools
import math

from numpy import dtype as numpy_type, empty, ndarray

from .machine import require_memory

from ._arrays cimport address_of
from ._table cimport Size

cdef object BYTE = numpy_type("u1")


def aligned_empty(shape, dtype, purpose="the result", order=None):
    """Starts on a cache line, so that no vector has to straddle two. `order` lists the axes, the slowest first."""
    cdef Size length, step = dtype.itemsize
    cdef double n_bytes = step
    for size in shape:
        n_bytes *= <double>size
    if n_bytes < 4096 and order is None:
        return empty(shape, dtype)
    if n_bytes > 1e6:
        require_memory(n_bytes, purpose)
    cdef list strides = None if order is None else [0] * len(shape)
    for axis in reversed(order or ()):
        strides[axis], length = step, shape[axis]
        step *= max(1, length)
    room = empty(<Size>n_bytes + 64, BYTE)
    return ndarray(shape, dtype, room, -<size_t>address_of(room) % 64, strides)


def aligned_together(shapes, dtype):
    """In one allocation: malloc hands several large ones back to the system, and they fault in again on each call."""
    sizes = [-(-math.prod(shape) // 16) * 16 for shape in shapes]
    room, starts = aligned_empty((sum(sizes),), dtype), itertools.accumulate(sizes, initial=0)
    return [room[start:start + math.prod(shape)].reshape(shape) for start, shape in zip(starts, shapes)]
