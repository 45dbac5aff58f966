"""The weight, mean and scatter of each group of rows, kept up to date as rows change groups.

Dense rows are summed in float64 as deviations from the group's anchor, and only those that moved
are touched again. Rounding grows with all that has passed through a sum. Once that dwarfs what the
sum now holds, the group is anchored at its mean and summed afresh. Sparse rows are anchored at
zero, and summed afresh each time.

Each block of rows has sums of its own, and blocks are cut by shape alone. Threads also divide the groups.
"""

import numpy as np

from cython cimport final
from libc.stdint cimport int32_t
from libc.string cimport memchr, memcpy, memset

from .._core._arrays cimport SparseRows, address_of
from .._core._jobs cimport Job, Worker, ceil_div, round_up, threads_for
from .._core._table cimport Entry, Size, Totals, table
from ._winners cimport Winners


cdef enum:
    MOST_BLOCKS = 64
    ENTRIES_AT_ONCE = 512
    TASK_VALUES = 1 << 15


cdef double MOST_SQUARES_MOVED = 1e6, MOST_WEIGHT_MOVED = 1e4, EPSILON = 2.0 ** -52


@final
cdef class Tally(Job):
    cdef Winners winners
    cdef object arrays, n_jobs
    cdef bint is_dense, is_anchored
    cdef const double* weights
    cdef const double* scales
    cdef const int32_t* labels
    cdef int32_t* summed  # the group in whose sums each row is, or -1
    cdef double* anchors
    cdef double* sums
    cdef Totals* totals
    cdef Size* moved  # rows, by block
    cdef Size n_groups, step, n_blocks, n_ranges, last_moved

    def __init__(self, Winners winners, weights, Size n_groups, n_jobs):
        cdef Size n_rows = winners.rows.count
        self.winners, self.n_groups, self.n_jobs, self.last_moved = winners, n_groups, n_jobs, n_rows
        self.is_dense = winners.rows.dense.data != NULL
        self.step = round_up(winners.rows.width, 8)
        n_values = n_rows * self.step if self.is_dense else winners.rows.sparse.starts[n_rows]
        self.n_blocks = max(1, min(MOST_BLOCKS, n_rows // 4096, n_values // (128 * n_groups * self.step)))
        summed, moved = np.full(n_rows, -1, np.int32), np.zeros(self.n_blocks, np.intp)
        anchors, sums = np.zeros((n_groups, self.step)), np.zeros((self.n_blocks, n_groups, self.step))
        totals = np.zeros((self.n_blocks, n_groups, sizeof(Totals)), np.uint8)
        self.arrays = weights, summed, moved, anchors, sums, totals
        self.weights, self.scales = <double*>address_of(weights), <double*>address_of(winners.row_scales)
        self.summed, self.moved = <int32_t*>address_of(summed), <Size*>address_of(moved)
        self.anchors, self.sums = <double*>address_of(anchors), <double*>address_of(sums)
        self.totals = <Totals*>address_of(totals)

    def update(self, labels, centres):
        """(weights, means, scatters, rows moved) for these labels. An empty group's mean is its centre."""
        cdef Size j, width = self.winners.rows.width, k = self.n_groups
        cdef Reading reading = Reading.__new__(Reading)
        weights, means, scatters, is_read = np.empty(k), np.empty((k, width)), np.empty(k), np.zeros(k, np.bool_)
        reading.tally, reading.centres, reading.is_read = self, <double*>address_of(centres), <char*>address_of(is_read)
        reading.weights, reading.scatters = <double*>address_of(weights), <double*>address_of(scatters)
        reading.means, reading.task_groups = <double*>address_of(means), ceil_div(TASK_VALUES, self.n_blocks * width)
        self.labels = <int32_t*>address_of(labels)
        for j in range(k if self.is_dense and not self.is_anchored else 0):
            self.restart(j, reading.centres + j * width)
        self.is_anchored = True
        self.last_moved = self.add_moved_rows(self.last_moved)
        while True:
            reading.run(
                ceil_div(k, reading.task_groups), threads_for(0.3 * (self.n_blocks + 1) * k * width, self.n_jobs)
            )
            if memchr(reading.is_read, False, k) == NULL:
                return weights, means, scatters, self.last_moved
            np.copyto(self.arrays[1], -1, where=~is_read[labels])
            self.add_moved_rows(len(labels) // k)

    cdef Size add_moved_rows(self, Size expected) except -1:
        cdef Size block, n_moved = 0, n_rows = self.winners.rows.count
        cdef double nanoseconds = 0.5 * n_rows + expected * (8 + 0.4 * self.step)
        if not self.is_dense:
            nanoseconds = 2 * self.winners.rows.sparse.starts[n_rows] + 0.2 * self.n_groups * self.step
        cdef int threads = threads_for(nanoseconds, self.n_jobs)
        self.n_ranges = min(self.n_groups, ceil_div(threads, self.n_blocks))
        self.run(self.n_blocks * self.n_ranges, threads)
        memcpy(self.summed, self.labels, n_rows * sizeof(int32_t))
        for block in range(self.n_blocks):
            n_moved += self.moved[block]
        return n_moved

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Entry[ENTRIES_AT_ONCE + 2] entries
        cdef Size block = index // self.n_ranges, part = index % self.n_ranges, n_rows = self.winners.rows.count
        cdef Size first = self.n_groups * part // self.n_ranges
        cdef size_t span = self.n_groups * (part + 1) // self.n_ranges - first
        cdef Size row, count = 0, n_moved = 0
        cdef const int32_t* labels = self.labels
        cdef const int32_t* summed = self.summed
        cdef bint is_dense = self.is_dense
        cdef double weight
        if not is_dense:
            memset(self.sums + (block * self.n_groups + first) * self.step, 0, span * self.step * sizeof(double))
            memset(self.totals + block * self.n_groups + first, 0, span * sizeof(Totals))
        for row in range(n_rows * block // self.n_blocks, n_rows * (block + 1) // self.n_blocks):
            if labels[row] == summed[row] and is_dense:
                continue
            n_moved += labels[row] != summed[row]
            weight = 1 if self.weights == NULL else self.weights[row]
            entries[count] = Entry(row, summed[row], -weight)
            count += is_dense & (<size_t>(summed[row] - first) < span)
            entries[count] = Entry(row, labels[row], weight)
            count += <size_t>(labels[row] - first) < span
            if count >= ENTRIES_AT_ONCE:
                self.add(entries, count, block)
                count = 0
                if self.stopped(worker):
                    return
        self.add(entries, count, block)
        if part == 0:
            self.moved[block] = n_moved

    cdef void add(self, const Entry* entries, Size count, Size block) noexcept nogil:
        cdef double* sums = self.sums + block * self.n_groups * self.step
        cdef Totals* totals = self.totals + block * self.n_groups
        cdef const SparseRows* x = &self.winners.rows.sparse
        cdef Size i, at
        cdef Entry entry
        cdef double scale
        if self.is_dense:
            table.add_deviations(
                self.winners.rows.dense, self.scales, entries, count, self.anchors, sums, self.step, totals
            )
            return
        for i in range(count):
            entry = entries[i]
            scale = 1 if self.scales == NULL else self.scales[entry.row]
            for at in range(x.starts[entry.row], x.starts[entry.row + 1]):
                sums[entry.group * self.step + x.columns[at]] += entry.weight * scale * x.values[at]
            totals[entry.group].weight += entry.weight
            totals[entry.group].square += entry.weight * scale * (scale * self.winners.row_squares[entry.row])

    cdef bint read_out(
        self, Size j, const double* centre, double* weight, double* mean, double* scatter
    ) noexcept nogil:
        """Adds up the blocks of one group, or restarts it and returns False if rounding could show."""
        cdef Size block, width = self.winners.rows.width
        cdef Totals part, total = Totals(0, 0, 0, 0)
        cdef double shift_square, mean_square
        for block in range(self.n_blocks):
            part = self.totals[block * self.n_groups + j]
            total = Totals(
                total.weight + part.weight, total.square + part.square,
                total.weight_moved + part.weight_moved, total.square_moved + part.square_moved,
            )
        if total.weight_moved > MOST_WEIGHT_MOVED * total.weight:
            return self.restart(j, centre)
        weight[0], scatter[0] = total.weight, 0
        if total.weight == 0:
            memcpy(mean, centre, width * sizeof(double))
            return True
        table.mean_of_sums(
            self.sums + j * self.step, self.n_blocks, self.n_groups * self.step, total.weight,
            self.anchors + j * self.step if self.is_dense else NULL, width, mean, &shift_square, &mean_square,
        )
        scatter[0] = max(0, total.square - total.weight * shift_square)
        if total.square_moved > MOST_SQUARES_MOVED * (scatter[0] + total.weight * EPSILON * EPSILON * mean_square):
            return self.restart(j, mean)
        return True

    cdef bint restart(self, Size j, const double* anchor) noexcept nogil:
        cdef Size block
        memcpy(self.anchors + j * self.step, anchor, self.winners.rows.width * sizeof(double))
        for block in range(self.n_blocks):
            memset(self.sums + (block * self.n_groups + j) * self.step, 0, self.step * sizeof(double))
            self.totals[block * self.n_groups + j] = Totals(0, 0, 0, 0)
        return False


@final
cdef class Reading(Job):
    cdef Tally tally
    cdef const double* centres
    cdef double* weights
    cdef double* means
    cdef double* scatters
    cdef char* is_read
    cdef Size task_groups

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size j, width = self.tally.winners.rows.width
        for j in range(index * self.task_groups, min((index + 1) * self.task_groups, self.tally.n_groups)):
            if not self.is_read[j]:
                self.is_read[j] = self.tally.read_out(
                    j, self.centres + j * width, self.weights + j, self.means + j * width, self.scatters + j
                )
