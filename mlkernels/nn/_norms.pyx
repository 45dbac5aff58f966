"""The passes of batch norm, layer norm and cross-entropy. Their sums are cut into blocks by shape alone."""

import numpy as np

from cython cimport final
from libc.stdint cimport int64_t

from .._core._arrays cimport address_of, float_at, item_bytes, matrix_of, set_float, value_at
from .._core._jobs cimport Job, Worker, ceil_div, threads_for
from .._core._table cimport Channels, LogTotal, Matrix, Normed, Size, table


cdef inline Size block_lines(Size n_lines, Size length) noexcept:
    """Each block has sums of its own, so they are neither small nor many."""
    return max(ceil_div(16384, length), ceil_div(n_lines, 128))


@final
cdef class ChannelPass(Job):
    cdef Channels whole
    cdef Size task_lines
    cdef double* sums
    cdef char* out

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Channels part = self.whole
        part.first, part.end = index * self.task_lines, min((index + 1) * self.task_lines, part.end)
        if self.out == NULL:
            table.sum_channels(part, self.sums + 2 * index * part.n_channels)
        else:
            table.scale_channels(part, self.out)


def pass_channels(x, dy, factors, out, n_jobs):
    """Arrays are outer x channels x inner. Fills `out` by the 4 x channels factors, or returns 2 x channels sums."""
    cdef ChannelPass job = ChannelPass.__new__(ChannelPass)
    cdef bint are_adjacent = x.shape[2] == 1
    cdef Size length = x.shape[1 if are_adjacent else 2], n_lines = x.size // length
    job.whole = Channels(
        <char*>address_of(x), <char*>address_of(dy), <char*>address_of(factors), 0, n_lines, length, x.shape[1],
        are_adjacent, x.itemsize == 8,
    )
    job.task_lines, job.out = block_lines(n_lines, length), <char*>address_of(out)
    sums = np.zeros((ceil_div(n_lines, job.task_lines), 2, x.shape[1])) if out is None else None
    job.sums = <double*>address_of(sums)
    job.run(ceil_div(n_lines, job.task_lines), threads_for(0.3 * x.size, n_jobs))
    return sums.sum(axis=0) if out is None else None


@final
cdef class RowPass(Job):
    cdef Normed whole
    cdef Size n_rows, task_rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Normed rows = self.whole
        cdef Size row
        if rows.dy != NULL:
            rows.bias += 2 * index * rows.width * (8 if rows.is_double else 4)
        for row in range(index * self.task_rows, min((index + 1) * self.task_rows, self.n_rows)):
            table.normalise_row(rows, row)


def pass_rows(x, dy, weight, bias, means, scales, double eps, out, n_jobs):
    """Layer norm, which also fills the means and scales. With a dy, its gradient; those of weight and bias return."""
    cdef RowPass job = RowPass.__new__(RowPass)
    job.n_rows, job.task_rows = len(x), block_lines(len(x), x.shape[1])
    if dy is not None:
        bias = np.zeros((ceil_div(job.n_rows, job.task_rows), 2, x.shape[1]), x.dtype)
    job.whole = Normed(
        <char*>address_of(x), <char*>address_of(dy), <char*>address_of(weight), <char*>address_of(bias),
        <char*>address_of(means), <char*>address_of(scales), <char*>address_of(out), x.shape[1], eps, x.itemsize == 8,
    )
    job.run(ceil_div(job.n_rows, job.task_rows), threads_for(0.4 * x.size, n_jobs))
    return None if dy is None else bias.sum(axis=0)


@final
cdef class Entropy(Job):
    cdef Matrix logits
    cdef const int64_t* labels
    cdef const double* factors
    cdef double* losses
    cdef char* gradient
    cdef Size task_rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size row, label
        cdef LogTotal total
        cdef char* out = NULL
        cdef bint is_double = self.logits.is_double
        for row in range(index * self.task_rows, min((index + 1) * self.task_rows, self.logits.rows)):
            label = self.labels[row]
            if label < 0:
                continue
            if self.gradient != NULL:
                out = self.gradient + row * self.logits.cols * item_bytes(self.logits)
            total = table.softmax_row(self.logits, row, 0 if out == NULL else self.factors[row], out)
            self.losses[row] = total.top - value_at(&self.logits, row, label) + total.rest
            if out != NULL:
                set_float(out, label, float_at(out, label, is_double) - self.factors[row], is_double)


def cross_entropies(logits, labels, factors, gradient, n_jobs):
    """Each row's loss; and any `gradient` gets that of their sum by the factors. A negative label skips its row."""
    cdef Entropy job = Entropy.__new__(Entropy)
    losses = np.zeros(len(logits))
    job.logits, job.labels, job.factors = matrix_of(logits), <int64_t*>address_of(labels), <double*>address_of(factors)
    job.losses, job.gradient = <double*>address_of(losses), <char*>address_of(gradient)
    job.task_rows = ceil_div(8192, job.logits.cols)
    job.run(ceil_div(job.logits.rows, job.task_rows), threads_for(0.5 * logits.size + 30 * len(logits), n_jobs))
    return losses
