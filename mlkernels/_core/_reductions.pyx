"""Single parallel passes over the rows of a matrix. The rows must be contiguous."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from ._arrays cimport address_of, item_bytes, matrix_of, rows_of
from ._jobs cimport Job, Worker, ceil_div, round_up, threads_for
from ._table cimport Matrix, Size, table

cdef Size BLOCK_BYTES = 1 << 18
cdef double NANOSECONDS_PER_BYTE = 0.03


cdef class RowPass(Job):
    cdef Matrix x
    cdef Size block_rows, n_blocks
    cdef double* out

    def __init__(self, x):
        self.x = matrix_of(x)
        self.block_rows = ceil_div(BLOCK_BYTES, self.x.cols * item_bytes(self.x))
        self.block_rows = round_up(self.block_rows, 8)
        self.n_blocks = ceil_div(self.x.rows, self.block_rows)

    cdef object fill(self, Size length, object n_jobs):
        out = np.empty(length)
        self.out = <double*>address_of(out)
        cdef double n_bytes = self.x.rows * self.x.cols * item_bytes(self.x)
        self.run(self.n_blocks, threads_for(n_bytes * NANOSECONDS_PER_BYTE, n_jobs))
        return out


cdef class LargestMagnitudes(RowPass):
    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        self.out[index] = largest_in(rows_of(self.x, index * self.block_rows, self.block_rows))


cdef class RowSquares(RowPass):
    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size first = index * self.block_rows
        table.row_squares(rows_of(self.x, first, self.block_rows), self.out + first)


cdef class SquaredShifts(RowPass):
    cdef const double* after
    cdef bint has_one_row

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef int64_t[8] rows
        cdef int32_t[8] numbers
        cdef Size i, first = index * self.block_rows, last = min(first + self.block_rows, self.x.rows)
        while first < last:
            for i in range(8):
                rows[i], numbers[i] = first + i, 0 if self.has_one_row else first + i
            table.pair_sums(False, self.x, rows, self.after, numbers, min(8, last - first), False, self.out + first)
            first += 8


cdef double largest_in(Matrix x) noexcept nogil:
    if x.row_step == x.cols:  # narrow rows would waste most of a vector each
        x.cols *= x.rows
        x.rows = 1
    return table.largest_magnitude(x)


def largest_magnitude(x, n_jobs):
    """The largest |value|, or NaN if there is one."""
    cdef Matrix matrix = matrix_of(x)
    if matrix.rows * matrix.cols * item_bytes(matrix) <= BLOCK_BYTES:
        return largest_in(matrix)
    cdef RowPass job = LargestMagnitudes(x)
    return float(job.fill(job.n_blocks, n_jobs).max())


def row_squares(x, n_jobs):
    """The squared length of each row, summed in float64 in order of the columns."""
    cdef RowPass job = RowSquares(x)
    return job.fill(job.x.rows, n_jobs)


def squared_shifts(before, after, n_jobs):
    """From each row to the same row of `after`, or to its only one. That is contiguous float64."""
    cdef SquaredShifts job = SquaredShifts(before)
    job.after, job.has_one_row = <double*>address_of(after), len(after) == 1
    return job.fill(job.x.rows, n_jobs)
