"""Rows less their centre, laid out by column, which fills the vectors however few the features are."""

from .._core._arrays cimport address_of, block_of, matrix_of, rows_of
from .._core._jobs cimport Job, Worker, ceil_div, round_up, threads_for
from .._core._table cimport Matrix, Size, table


cdef enum:
    TASK_VALUES = 1 << 16


cdef class Deviations(Job):
    cdef Matrix x, out
    cdef const double* centre
    cdef Size task_rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size first = index * self.task_rows
        table.deviations_by_column(
            rows_of(self.x, first, self.task_rows), self.centre,
            block_of(self.out, 0, first, self.out.rows, self.task_rows),
        )


def write_deviations(rows, centre, out, n_jobs):
    """out[j, i] = rows[i, j] - centre[j]. Both have contiguous rows, and `out` is no narrower a type."""
    cdef Deviations job = Deviations.__new__(Deviations)
    job.x, job.centre, job.out = matrix_of(rows), <double*>address_of(centre), matrix_of(out)
    job.task_rows = round_up(ceil_div(TASK_VALUES, job.x.cols), 64)
    job.run(ceil_div(job.x.rows, job.task_rows), threads_for(0.5 * job.x.rows * job.x.cols, n_jobs))
