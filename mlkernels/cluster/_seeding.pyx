"""Greedy k-means++ (Arthur and Vassilvitskii).

Each round draws a few rows with probability proportional to weight x cost, and keeps the one that
lowers the total most. One pass scores them all. It skips a row if all of them are at least twice as
far from the row's centre as the row is, for then none can be nearer to it.
"""

import numpy as np

from cython cimport final
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

from .._core._arrays cimport address_of, contiguous_matrix, read_row
from .._core._jobs cimport Arena, Job, Worker, ceil_div, measuring_arena, threads_for
from .._core._table cimport Size, table
from ..neighbors._winners cimport MOST_GROUP_ROWS, Pairs, Winners


cdef enum:
    BLOCK_ROWS = 1024
    MOST_TRIALS = 32


cdef enum Phase:
    SCORE, ADOPT


@final
cdef class Seeding(Job):
    cdef Winners winners
    cdef object arrays, n_jobs
    cdef const double* weights
    cdef double* costs  # of each row, to its nearest centre so far
    cdef int32_t* owners  # that centre
    cdef uint32_t* nearer_trials  # a bit for each trial that would lower the row's cost
    cdef double* masses  # the sum of weight x cost in each block
    cdef double* gains  # by block and trial
    cdef double* safe_costs  # by centre: its rows with no higher cost are skipped
    cdef Phase phase
    cdef Size n_rows, n_blocks, n_trials, n_chosen, best_trial

    def __init__(self, Winners winners, weights, n_jobs):
        self.winners, self.n_jobs, self.n_rows = winners, n_jobs, winners.rows.count
        self.n_blocks = ceil_div(self.n_rows, BLOCK_ROWS)
        costs, owners, bits = np.empty(self.n_rows), np.empty(self.n_rows, np.int32), np.empty(self.n_rows, np.uint32)
        masses, gains = np.empty(self.n_blocks), np.empty((self.n_blocks, MOST_TRIALS))
        self.arrays = weights, costs, owners, bits, masses, gains
        self.weights, self.costs = <double*>address_of(weights), <double*>address_of(costs)
        self.owners, self.nearer_trials = <int32_t*>address_of(owners), <uint32_t*>address_of(bits)
        self.masses, self.gains = <double*>address_of(masses), <double*>address_of(gains)

    def choose(self, double first_draw, const double[:, ::1] draws):
        """The rows that become centres, given uniform draws: one for the first, and a row of them for each other."""
        cdef Size t, block, k = len(draws) + 1, width = self.winners.rows.width
        cdef int64_t[MOST_TRIALS] trial_rows
        cdef double total
        self.n_trials = min(draws.shape[1], MOST_TRIALS)
        # The skip measures each centre against each trial, which pays only if rows far outnumber centres.
        cdef Size n_kept = min(k, self.n_rows // 64) if self.winners.rows.dense.data != NULL else 0
        chosen, centres, trials = np.empty(k, np.int64), np.empty((n_kept, width)), np.empty((self.n_trials, width))
        safe_costs = np.zeros(k)
        self.safe_costs = <double*>address_of(safe_costs)

        self.arrays[1].fill(1)
        for block in range(self.n_blocks):
            self.weigh(block)
        chosen[0] = self.row_at(max(first_draw * table.total(self.masses, self.n_blocks), 5e-324))
        self.read_centre(chosen[0], <double*>address_of(trials))
        self.winners.aim(trials[:1], self.n_jobs)
        self.n_chosen = self.best_trial = 0
        while True:
            if self.n_chosen < n_kept:
                centres[self.n_chosen] = trials[self.best_trial]
            self.run_phase(ADOPT, 1 + (3 + 0.2 * width) / (self.n_chosen + 1))
            self.n_chosen += 1
            if self.n_chosen == k:
                return chosen
            total = table.total(self.masses, self.n_blocks)
            for t in range(self.n_trials):
                trial_rows[t] = self.row_at(max(draws[self.n_chosen - 1, t] * total, 5e-324)) if total else chosen[0]
                self.read_centre(trial_rows[t], <double*>address_of(trials) + t * width)
            self.winners.aim(trials, self.n_jobs)
            if self.n_chosen <= n_kept + 1:
                self.set_safe_costs(<double*>address_of(centres), self.n_chosen <= n_kept)
            self.run_phase(SCORE, self.winners.nanoseconds_per_row())
            self.best_trial = self.arrays[5][:, :self.n_trials].sum(axis=0).argmax()
            chosen[self.n_chosen] = trial_rows[self.best_trial]

    cdef void read_centre(self, Size row, double* out) noexcept:
        cdef Size i
        cdef const double* scales = <double*>address_of(self.winners.row_scales)
        read_row(&self.winners.rows, row, out)
        for i in range(self.winners.rows.width if scales != NULL else 0):
            out[i] *= scales[row]

    cdef inline double mass_of(self, Size row) noexcept nogil:
        return self.costs[row] if self.weights == NULL else self.costs[row] * self.weights[row]

    cdef void weigh(self, Size block) noexcept nogil:
        cdef double[BLOCK_ROWS] masses
        cdef Size i, first = block * BLOCK_ROWS, count = min(BLOCK_ROWS, self.n_rows - first)
        for i in range(count if self.weights != NULL else 0):
            masses[i] = self.mass_of(first + i)
        self.masses[block] = table.total(self.costs + first if self.weights == NULL else &masses[0], count)

    cdef Size row_at(self, double target) noexcept:
        """The first row at which the running mass reaches the target. Even with rounding, it has some mass."""
        cdef Size i, block = 0, row = 0
        for i in range(self.n_blocks):
            if self.masses[i] > 0:
                block = i
                if target <= self.masses[i]:
                    break
                target -= self.masses[i]
        for i in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, self.n_rows)):
            if self.mass_of(i) > 0:
                row = i
                target -= self.mass_of(i)
                if target <= 0:
                    break
        return row

    cdef void set_safe_costs(self, const double* centres, bint are_kept) noexcept:
        cdef int64_t[MOST_TRIALS] trials
        cdef int32_t[MOST_TRIALS] numbers
        cdef double[MOST_TRIALS] squares
        cdef Size j, t
        cdef double least
        for j in range(self.n_chosen):
            self.safe_costs[j] = 0
            if are_kept:
                for t in range(self.n_trials):
                    trials[t], numbers[t] = t, j
                table.pair_sums(
                    False, contiguous_matrix(self.winners.centre_data, self.n_trials, self.winners.rows.width, True),
                    trials, centres, numbers, self.n_trials, False, squares,
                )
                least = INFINITY
                for t in range(self.n_trials):
                    least = min(least, squares[t])
                self.safe_costs[j] = least * (0.124 if self.winners.is_cosine else 0.249)

    cdef int run_phase(self, Phase phase, double nanoseconds_per_row) except -1:
        cdef Arena arena = measuring_arena()
        self.winners.measure(&arena)
        self.phase = phase
        return self.run(self.n_blocks, threads_for(self.n_rows * nanoseconds_per_row, self.n_jobs), arena.used)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        if self.phase == SCORE:
            self.score(index, worker.scratch)
        elif self.n_chosen == 0 or self.gains[index * MOST_TRIALS + self.best_trial] > 0:
            self.adopt(index, worker.scratch)

    cdef void score(self, Size block, Arena scratch) noexcept nogil:
        cdef int64_t[BLOCK_ROWS] due
        cdef int64_t[MOST_GROUP_ROWS * MOST_TRIALS] pair_rows
        cdef int32_t[MOST_GROUP_ROWS * MOST_TRIALS] pair_trials
        cdef double[MOST_GROUP_ROWS * MOST_TRIALS] pair_costs
        cdef Pairs pairs = Pairs(&pair_rows[0], &pair_trials[0], &pair_costs[0], 0)
        cdef double* gains = self.gains + block * MOST_TRIALS
        cdef Size i, row, start = 0, n_due = 0
        cdef double gain
        for i in range(self.n_trials):
            gains[i] = 0
        for row in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, self.n_rows)):
            self.nearer_trials[row], due[n_due] = 0, row
            n_due += self.costs[row] > self.safe_costs[self.owners[row]]
        while start < n_due:
            self.winners.nearer(&due[start], min(self.winners.group_rows, n_due - start), self.costs, &pairs, scratch)
            for i in range(pairs.count):
                row = pair_rows[i]
                gain = max(0, self.costs[row] - pair_costs[i])
                gains[pair_trials[i]] += gain if self.weights == NULL else gain * self.weights[row]
                self.nearer_trials[row] |= <uint32_t>(gain > 0) << pair_trials[i]
            start += self.winners.group_rows

    cdef void adopt(self, Size block, Arena scratch) noexcept nogil:
        """Hands the best trial the rows that it is nearest to; the first centre gets them all."""
        cdef int64_t[BLOCK_ROWS] rows
        cdef int32_t[BLOCK_ROWS] trials
        cdef double[BLOCK_ROWS] costs
        cdef Size i, count = 0, trial = self.best_trial
        for i in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, self.n_rows)):
            rows[count], trials[count] = i, trial
            count += self.n_chosen == 0 or (self.nearer_trials[i] >> trial & 1) != 0
        self.winners.fill_costs(Pairs(&rows[0], &trials[0], &costs[0], count), scratch)
        for i in range(count):
            self.costs[rows[i]], self.owners[rows[i]] = costs[i], self.n_chosen
        self.weigh(block)
