"""Shares the elementwise kernels of csrc/elementwise.h among threads."""

from cython cimport final
from libc.stdint cimport uint64_t

from .._core._arrays cimport address_of
from .._core._jobs cimport Job, Worker, ceil_div, threads_for
from .._core._random cimport random_at
from .._core._table cimport Activation, Mapped, Operation, Size, table


cdef enum:
    TASK_VALUES = 16384  # dropout has a key for each task, so its masks depend on this


@final
cdef class Mapping(Job):
    cdef Mapped whole
    cdef Size n_arrays

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Mapped part = self.whole
        cdef Size i
        for i in range(self.n_arrays):
            part.arrays[i] += index * TASK_VALUES * (8 if part.is_double else 4)
        part.count, part.key = min(TASK_VALUES, part.count - index * TASK_VALUES), random_at(part.key, index)
        table.map_values(part)


def map_values(Operation operation, arrays, n_jobs, Activation activation=<Activation>0, settings=(), uint64_t seed=0):
    """The arrays are contiguous, and of one size and type."""
    cdef Mapping job = Mapping.__new__(Mapping)
    job.whole.operation, job.whole.activation, job.whole.key, job.n_arrays = operation, activation, seed, len(arrays)
    job.whole.count, job.whole.is_double = arrays[0].size, arrays[0].itemsize == 8
    for i, array in enumerate(arrays):
        job.whole.arrays[i] = <char*>address_of(array)
    for i, setting in enumerate(settings):
        job.whole.settings[i] = setting
    job.run(ceil_div(job.whole.count, TASK_VALUES), threads_for(0.25 * job.whole.count * job.n_arrays, n_jobs))
