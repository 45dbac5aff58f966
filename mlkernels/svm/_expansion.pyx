"""Kernel values between many rows and a packed table: kept, or weighed at once into decision values.

Each support vector's kernel value is computed once, for all the pairs of classes that use it.
"""

import numpy as np

from .._core._outputs import aligned_empty

from cython cimport final
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from .._core._arrays cimport address_of, contiguous_matrix
from .._core._jobs cimport Arena, Job, Worker, ceil_div, even_share, measuring_arena, take, threads_for
from .._core._table cimport Matrix, Size, table
from ._gram cimport BATCH_ROWS, CHUNK_COLUMNS, Batch, Columns, Gram, Values


cdef enum:
    TOTAL_VALUES = 1 << 19  # of a task, unless one row needs more


@final
cdef class Packed(Job):
    """These rows of a Gram's right-hand table. They serve any Gram with the same kernel and table."""

    cdef Gram gram
    cdef object held
    cdef Columns columns

    def __init__(self, Gram gram, rows, n_jobs):
        cdef Arena arena = measuring_arena()
        gram.columns_for(len(rows), &arena)
        self.held = rows, aligned_empty((arena.used,), np.dtype(np.uint8), "the packed rows")
        arena = Arena(<uintptr_t>address_of(self.held[1]), 0)
        self.gram, self.columns, arena = gram, gram.columns_for(len(rows), &arena), measuring_arena()
        self.columns.rows, self.columns.count = <int64_t*>address_of(rows), len(rows)
        gram.measure(&arena)
        self.run(ceil_div(len(rows), CHUNK_COLUMNS), threads_for(10 * gram.cost * len(rows), n_jobs), arena.used)
        self.gram = None

    cdef void task(self, Size chunk, Worker* worker) noexcept nogil:
        self.gram.pack(&self.columns, chunk, worker.scratch)


cdef class Expansion(Job):
    """By itself, this writes the kernel matrix."""

    cdef Gram gram
    cdef Packed packed
    cdef double* out
    cdef Size task_rows

    def __init__(self, Gram gram, Packed packed, progress):
        self.gram, self.packed, self.progress = gram, packed, progress

    def fill(self, out, n_jobs):
        self.out = <double*>address_of(out)
        self.run_batches(BATCH_ROWS, n_jobs)

    cdef int run_batches(self, Size most_rows, n_jobs) except -1:
        cdef Arena arena = measuring_arena()
        cdef Batch batch
        cdef Size n_rows = self.gram.x.count
        cdef int threads = threads_for(0.5 * self.gram.cost * n_rows * self.packed.columns.count, n_jobs)
        self.task_rows = even_share(n_rows, min(most_rows, ceil_div(n_rows, threads)), 1)
        self.gram.make_room(&batch, &arena)
        self.take_room(&arena)
        self.gram.measure(&arena)
        return self.run(ceil_div(n_rows, self.task_rows), threads, arena.used)

    cdef double* take_room(self, Arena* arena) noexcept nogil:
        return NULL

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef int64_t[BATCH_ROWS] rows
        cdef Batch batch
        cdef Size i, first = index * self.task_rows, count = min(self.task_rows, self.gram.x.count - first)
        for i in range(count):
            rows[i] = first + i
        self.gram.make_room(&batch, &worker.scratch)
        self.gram.load(&batch, rows, count)
        self.expand(&batch, first, self.take_room(&worker.scratch), worker)

    cdef void expand(self, const Batch* batch, Size first, double* room, Worker* worker) noexcept nogil:
        cdef Values[BATCH_ROWS] out
        cdef Size i, chunk, n_columns = self.packed.columns.count
        for chunk in range(ceil_div(n_columns, CHUNK_COLUMNS)):
            for i in range(batch.count):
                out[i] = self.out + (first + i) * n_columns + chunk * CHUNK_COLUMNS
            self.gram.compute(batch, &self.packed.columns, chunk, out, worker.scratch)
            if chunk % 16 == 15 and self.stopped(worker):
                return


@final
cdef class Decisions(Expansion):
    """In LIBSVM's layout: a vector of class i has its coefficient against class j in row j, or j - 1 if j > i."""

    cdef const double* coefficients
    cdef const double* intercepts
    cdef const int64_t* starts
    cdef int64_t* winners
    cdef Size n_classes

    def decide(self, coefficients, intercepts, starts, out, winners, n_jobs):
        """Writes the value of each pair of classes, or the class with most votes and the first of those on a tie."""
        self.coefficients, self.intercepts = <double*>address_of(coefficients), <double*>address_of(intercepts)
        self.starts, self.n_classes = <int64_t*>address_of(starts), len(starts) - 1
        self.out, self.winners = <double*>address_of(out), <int64_t*>address_of(winners)
        self.run_batches(max(1, min(BATCH_ROWS, TOTAL_VALUES // self.n_classes // self.n_classes)), n_jobs)

    cdef double* take_room(self, Arena* arena) noexcept nogil:
        return <double*>take(arena, self.task_rows * (CHUNK_COLUMNS + 8 + (self.n_classes + 1) * self.n_classes), 8)

    cdef void expand(self, const Batch* batch, Size first, double* room, Worker* worker) noexcept nogil:
        cdef Values[BATCH_ROWS] out
        cdef Size i, chunk, start, end, label = 0, others = self.n_classes - 1, step = CHUNK_COLUMNS + 8
        cdef Size n_columns = self.packed.columns.count, per_class = batch.count * others
        cdef double* part = room + batch.count * step
        cdef double* totals = part + per_class  # [class][row][other class]
        memset(totals, 0, self.n_classes * per_class * sizeof(double))
        for i in range(batch.count):
            out[i] = room + i * step
        for chunk in range(ceil_div(n_columns, CHUNK_COLUMNS)):
            self.gram.compute(batch, &self.packed.columns, chunk, out, worker.scratch)
            start = chunk * CHUNK_COLUMNS
            while start < min((chunk + 1) * CHUNK_COLUMNS, n_columns):
                while self.starts[label + 1] <= start:
                    label += 1
                end = min((chunk + 1) * CHUNK_COLUMNS, self.starts[label + 1])
                table.multiply_dots(
                    Matrix(<char*>(room + start % CHUNK_COLUMNS), batch.count, end - start, step, 1, True),
                    Matrix(<char*>(self.coefficients + start), end - start, others, 1, n_columns, True),
                    contiguous_matrix(part, batch.count, others, True),
                )
                table.add_products(totals + label * per_class, 1, part, per_class)
                start = end
            if chunk % 16 == 15 and self.stopped(worker):
                return
        for i in range(batch.count):
            self.vote(totals + i * others, per_class, first + i, totals + self.n_classes * per_class)

    cdef void vote(self, const double* totals, Size per_class, Size row, double* votes) noexcept nogil:
        cdef Size i, j, pair = 0, winner = 0, k = self.n_classes
        cdef double value
        memset(votes, 0, k * sizeof(double))
        for i in range(k):
            for j in range(i + 1, k):
                value = totals[i * per_class + j - 1] + totals[j * per_class + i] + self.intercepts[pair]
                votes[i if value > 0 else j] += 1
                if self.out != NULL:
                    self.out[row * (k * (k - 1) // 2) + pair] = value
                pair += 1
            winner = i if votes[i] > votes[winner] else winner
        if self.winners != NULL:
            self.winners[row] = winner
