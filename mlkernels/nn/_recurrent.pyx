"""The steps of an RNN or a GRU through time. Sequences are independent, so a task takes a few from end to end."""

import numpy as np

from .._core._outputs import aligned_empty

from cython cimport final
from libc.string cimport memcpy

from .._core._arrays cimport address_of, item_bytes, matrix_of
from .._core._jobs cimport Job, Worker, ceil_div, round_up, take, threads_for
from .._core._table cimport GRU_CELL, GRU_GRADIENT, RNN_CELL, RNN_GRADIENT, Mapped, Matrix, Panels, Size, table


# Steps x batch x `parts` vectors, each as long as a state.
cdef struct Sequences:
    char* data
    Size parts


@final
cdef class Recurrence(Job):
    cdef Sequences states, gates, thirds, dy, slopes, carries
    cdef const char* bias
    cdef Panels weight
    cdef Size n_steps, batch, width, n_gates, item, task_rows

    cdef inline char* at(self, Sequences x, Size step, Size row, Size part) noexcept nogil:
        return x.data + ((step * self.batch + row) * x.parts + part) * self.width * self.item

    cdef inline Matrix block(self, Sequences x, Size step, Size first, Size count, Size parts) noexcept nogil:
        return Matrix(self.at(x, step, first, 0), count, parts * self.width, x.parts * self.width, 1, self.item == 8)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size step, first = index * self.task_rows, count = min(self.task_rows, self.batch - first)
        cdef Sequences terms = Sequences(<char*>take(&worker.scratch, 0, 0), self.n_gates)
        cdef Mapped cell
        cell.count, cell.is_double = self.width, self.item == 8
        for step in range(self.n_steps):
            if self.stopped(worker):
                return
            if self.dy.data == NULL:
                self.advance(step, first, count, terms, cell)
            else:
                self.retreat(self.n_steps - 1 - step, first, count, cell)

    cdef void advance(self, Size step, Size first, Size count, Sequences terms, Mapped cell) noexcept nogil:
        cdef Size i, gate, row, n_gates = self.n_gates
        for i in range(count):
            memcpy(self.at(terms, 0, i, 0), self.bias, n_gates * self.width * self.item)
        table.multiply(
            self.block(self.states, step, first, count, 1), self.weight, self.block(terms, 0, 0, count, n_gates), True
        )
        cdef char** arrays = cell.arrays + (n_gates == 3)
        cell.operation = GRU_CELL if n_gates == 3 else RNN_CELL
        for i in range(count):
            row = first + i
            cell.arrays[0] = self.at(self.states, step, row, 0)
            for gate in range(n_gates):
                arrays[gate], arrays[n_gates + gate] = self.at(terms, 0, i, gate), self.at(self.gates, step, row, gate)
            arrays[2 * n_gates] = self.at(self.states, step + 1, row, 0)
            if n_gates == 3:
                arrays[7] = self.at(self.thirds, step, row, 0)
            table.map_values(cell)

    cdef void retreat(self, Size step, Size first, Size count, Mapped cell) noexcept nogil:
        cdef Size row, part
        cdef bint is_gru = self.n_gates == 3
        cdef char** arrays = cell.arrays + (6 if is_gru else 2)
        cell.operation = GRU_GRADIENT if is_gru else RNN_GRADIENT
        for row in range(first, first + count):
            cell.arrays[0] = self.at(self.dy, step, row, 0)
            cell.arrays[1] = self.at(self.states, step + (not is_gru), row, 0)
            if is_gru:
                cell.arrays[2] = self.at(self.thirds, step, row, 0)
                for part in range(3):
                    cell.arrays[3 + part] = self.at(self.gates, step, row, part)
            arrays[0] = self.at(self.carries, 0, row, 0)
            for part in range(self.slopes.parts):
                arrays[1 + part] = self.at(self.slopes, step, row, part)
            table.map_values(cell)
        table.multiply(
            self.block(self.slopes, step, first, count, self.n_gates), self.weight,
            self.block(self.carries, 0, first, count, 1), is_gru,
        )


cdef Sequences sequences_of(array, Size width) except *:
    return Sequences(<char*>address_of(array), 0 if array is None else array.shape[array.ndim - 1] // width)


def recur(states, gates, thirds, weight, bias, dy, slopes, carries, n_jobs):
    """Forward, fills `states` from its first step, and turns the input's terms into gates. With a dy, goes back.

    `weight` is the matrix that the states, or their gradients, are multiplied by. `thirds` is None but for a GRU.
    """
    cdef Recurrence job = Recurrence.__new__(Recurrence)
    cdef Matrix factor = matrix_of(weight)
    job.n_steps, job.batch, job.width = len(states) - 1, states.shape[1], states.shape[2]
    job.n_gates, job.item, job.bias = 1 if thirds is None else 3, item_bytes(factor), <char*>address_of(bias)
    job.states, job.gates = sequences_of(states, job.width), sequences_of(gates, job.width)
    job.thirds, job.dy = sequences_of(thirds, job.width), sequences_of(dy, job.width)
    job.slopes, job.carries = sequences_of(slopes, job.width), sequences_of(carries, job.width)
    panels = aligned_empty((factor.rows, round_up(factor.cols, 64)), np.dtype(weight.dtype), "the weights")
    job.weight = table.pack(factor, factor.is_double, <char*>address_of(panels))
    cdef int threads = threads_for(0.02 * job.n_steps * job.batch * weight.size, n_jobs)
    job.task_rows = ceil_div(job.batch, threads * ceil_div(job.batch, 48 * threads))
    job.run(ceil_div(job.batch, job.task_rows), threads, job.task_rows * job.n_gates * job.width * job.item)
