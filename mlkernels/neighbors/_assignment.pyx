"""Each row's winner, kept up to date as the centres move.

This is Hamerly's bound with one number a row. A move takes from a row's gap at most the drift of its
own centre plus the largest drift of any other. Each centre has a clock that adds these up, and a row
is looked at again only when its centre's clock passes the row's expiry: the clock at the last look,
plus the gap found then.
"""

import numpy as np

from .._core._reductions import squared_shifts

from cython cimport final
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t

from .._core._arrays cimport address_of
from .._core._jobs cimport Arena, Job, Worker, ceil_div, measuring_arena, round_up, threads_for
from .._core._table cimport Size
from ._winners cimport MOST_GROUP_ROWS, Pairs, Winners


cdef enum:
    MOST_TASK_ROWS = 2048
    TASK_NANOSECONDS = 2_000_000


@final
cdef class Assignment(Job):
    cdef Winners winners
    cdef readonly object labels
    cdef object centres, squares, expiries, clocks, n_jobs
    cdef int32_t* label_of
    cdef float* expiry_of  # NULL if the centres will not move
    cdef float* clock_of
    cdef Size task_rows

    def __init__(self, Winners winners, bint centres_move, n_jobs):
        self.winners, self.n_jobs = winners, n_jobs
        self.labels = np.zeros(winners.rows.count, np.int32)
        self.expiries = np.zeros(winners.rows.count, np.float32) if centres_move else None
        self.label_of, self.expiry_of = <int32_t*>address_of(self.labels), <float*>address_of(self.expiries)

    def update(self, centres):
        """Brings `labels` up to date. The centres are as for `Winners.aim`, and as many as before."""
        self.winners.aim(centres, self.n_jobs)
        if self.centres is None:
            self.clocks = np.zeros(len(centres), np.float32)
            self.clock_of = <float*>address_of(self.clocks)
        else:
            self.advance_clocks(self.centres, centres)
        self.centres, self.squares = centres, self.winners.squares_of_centres

        cdef Arena arena = measuring_arena()
        cdef Size n_rows = self.winners.rows.count
        cdef double nanoseconds = self.winners.nanoseconds_per_row()
        cdef int threads = threads_for(n_rows * nanoseconds, self.n_jobs)
        self.winners.measure(&arena)
        self.task_rows = max(
            1, min(MOST_TASK_ROWS, ceil_div(n_rows, 4 * threads), <Size>(TASK_NANOSECONDS / nanoseconds))
        )
        self.task_rows = round_up(self.task_rows, self.winners.group_rows)
        self.run(ceil_div(n_rows, self.task_rows), threads, arena.used)

    def move(self, rows, labels):
        """Gives rows other labels, until the next update."""
        self.labels[rows], self.expiries[rows] = labels, 0

    cdef int advance_clocks(self, before, after) except -1:
        if before.shape != after.shape:
            raise ValueError(f"expected centres of shape {before.shape}, not {after.shape}")
        cdef Size j, fastest = 0, k = len(after)
        drifts = squared_shifts(before, after, self.n_jobs)
        cdef double* drift = <double*>address_of(drifts)
        cdef const double* old_squares = <double*>address_of(self.squares)
        cdef double rivals_drift, runner_up = 0
        for j in range(k):
            # Unit centres are so only to rounding, and a square may have underflowed.
            drift[j] = (sqrt(drift[j]) + (1e-6 if self.winners.is_cosine else 1e-150)) * self.winners.scale
            if self.winners.is_cosine and not abs(old_squares[j] - 1) + abs(self.winners.centre_squares[j] - 1) < 1e-6:
                drift[j] = INFINITY
            fastest = j if drift[j] > drift[fastest] else fastest
        for j in range(k):
            runner_up = max(runner_up, 0 if j == fastest else drift[j])
        for j in range(k):
            rivals_drift = runner_up if j == fastest else drift[fastest]
            self.clock_of[j] = (self.clock_of[j] + drift[j] + rivals_drift) * (1 + 1e-6)
        return 0

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef int64_t[MOST_TASK_ROWS] due
        cdef int32_t[MOST_GROUP_ROWS] winners
        cdef float[MOST_GROUP_ROWS] gaps
        cdef Size row, i, count, start = 0, n_due = 0, first = index * self.task_rows
        cdef int32_t* labels = self.label_of
        cdef float* expiries = self.expiry_of
        cdef const float* clocks = self.clock_of
        cdef float rounded_down = 1 - 2e-7
        for row in range(first, min(first + self.task_rows, self.winners.rows.count)):
            due[n_due] = row
            n_due += expiries == NULL or not expiries[row] > clocks[labels[row]]
        while start < n_due:
            count = min(self.winners.group_rows, n_due - start)
            self.winners.nearest(&due[start], count, winners, gaps, worker.scratch)
            for i in range(count):
                labels[due[start + i]] = winners[i]
            for i in range(count if expiries != NULL else 0):
                expiries[due[start + i]] = (clocks[winners[i]] + gaps[i]) * rounded_down
            start += count

    def costs(self):
        """Of each row, to the centre that it is labelled with."""
        out = np.empty(len(self.labels))
        (<Costs>Costs()).find(self, None, <double*>address_of(out))
        return out

    def total_cost(self, weights):
        return (<Costs>Costs()).find(self, weights, NULL)


@final
cdef class Costs(Job):
    cdef Winners winners
    cdef int32_t* labels
    cdef const double* weights
    cdef double* out
    cdef double* totals

    cdef double find(self, Assignment assignment, weights, double* out) except? -1:
        cdef Arena arena = measuring_arena()
        self.winners, self.labels, self.out = assignment.winners, assignment.label_of, out
        cdef Size n_rows = self.winners.rows.count
        totals = np.empty(ceil_div(n_rows, MOST_TASK_ROWS))
        self.weights, self.totals = <double*>address_of(weights), <double*>address_of(totals)
        self.winners.measure(&arena)
        self.run(len(totals), threads_for(n_rows * (3 + 0.2 * self.winners.rows.width), assignment.n_jobs), arena.used)
        return totals.sum()

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef int64_t[MOST_TASK_ROWS] rows
        cdef double[MOST_TASK_ROWS] buffer
        cdef Size i, first = index * MOST_TASK_ROWS, count = min(MOST_TASK_ROWS, self.winners.rows.count - first)
        cdef double* costs = &buffer[0] if self.out == NULL else self.out + first
        cdef double total = 0
        for i in range(count):
            rows[i] = first + i
        self.winners.fill_costs(Pairs(&rows[0], self.labels + first, costs, count), worker.scratch)
        for i in range(count):
            total += costs[i] if self.weights == NULL else costs[i] * self.weights[first + i]
        self.totals[index] = total
