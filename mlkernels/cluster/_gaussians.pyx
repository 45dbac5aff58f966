"""One pass of EM over the rows: densities, responsibilities and weighted moments, a block at a time.

All of it is float64. A block's responsibilities never leave the cache. Each part of the rows has
sums of its own, and parts are cut by shape alone.
"""

import numpy as np

from cython cimport final
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from .._core._arrays cimport Rows, address_of, read_row, rows_from, transposed
from .._core._jobs cimport Arena, Job, Worker, ceil_div, measuring_arena, round_up, take, threads_for
from .._core._table cimport Matrix, Size, most_block_rows, table


cdef enum:
    MOST_PARTS = 64
    BLOCK_VALUES = 1 << 15  # of the responsibilities and the rows together
    SUM_VALUES = 1 << 22  # of all parts, unless two need more
    TASK_BLOCKS = 8  # where there are no sums


# Weights average 1 and a component always has 10 eps, so smaller shares change nothing.
cdef double LEAST_SHARE = 2.0 ** -64


cdef struct Workspace:
    Matrix block, shares  # rows x features, and components x rows
    double* panels
    double* weights
    double* log_totals
    int64_t* winners
    double* scratch


@final
cdef class Pass(Job):
    """Say where the responsibilities come from, with `of_mixture` or `of_shares`, then ask for results."""

    cdef object held, inputs, n_jobs
    cdef Rows rows
    cdef const double* weights
    cdef Size k, first_row, n_rows, block_rows, step, n_parts
    # log density = constant - |factor (x - mean)|^2 / 2, after x = whitener (x - origin) if there is one
    cdef const double* means
    cdef const double* factors
    cdef const double* constants
    cdef const double* whitener
    cdef const double* origin
    cdef bint is_diagonal
    cdef const double* given_shares
    # Outputs, each of which may be NULL.
    cdef double* log_densities
    cdef int64_t* labels
    cdef double* probabilities
    cdef double* sums  # by part: log-likelihood, weights, first moments, second moments
    cdef const double* anchors
    cdef Size sums_per_part, second_rows, second_step

    def __init__(self, rows, weights, n_jobs):
        self.held, self.n_jobs = (rows, weights), n_jobs
        self.rows, self.weights = rows_from(rows), <double*>address_of(weights)
        self.step = round_up(self.rows.width, 8)

    def of_mixture(self, means, factors, constants, whitener, origin):
        self.inputs, self.k, self.n_rows = (means, factors, constants, whitener, origin), len(means), self.rows.count
        self.means, self.factors = <double*>address_of(means), <double*>address_of(factors)
        self.constants, self.is_diagonal = <double*>address_of(constants), factors.ndim == 2
        self.whitener, self.origin = <double*>address_of(whitener), <double*>address_of(origin)
        return self

    def of_shares(self, Size first_row, shares):
        """`shares` is rows x components, for the rows from `first_row`."""
        self.inputs, self.first_row, self.given_shares = shares, first_row, <double*>address_of(shares)
        self.n_rows, self.k = shares.shape
        return self

    def fill(self, log_densities, labels, probabilities):
        self.log_densities, self.labels = <double*>address_of(log_densities), <int64_t*>address_of(labels)
        self.probabilities = <double*>address_of(probabilities)
        self.run_parts(ceil_div(self.n_rows, TASK_BLOCKS * most_block_rows), 0)

    def sums_around(self, anchors, tuple shape):
        """(log-likelihood, weights, first moments, second moments of this shape), about the anchors.

        The shape is as for `Moments.scatters`. Only the lower triangle of a matrix is meaningful.
        """
        cdef Size k = self.k, d = self.rows.width
        self.second_rows = d if len(shape) == 3 else 1
        self.second_step = self.second_rows * d if shape[0] == k else 0
        self.sums_per_part = round_up(1 + k + k * d + shape[0] * self.second_rows * d, 8)
        cdef Size n_parts = min(MOST_PARTS, self.n_rows // (32 * (d + 8)), max(2, SUM_VALUES // self.sums_per_part))
        sums = np.zeros((max(1, n_parts // 2 * 2), self.sums_per_part))
        self.sums, self.anchors = <double*>address_of(sums), <double*>address_of(anchors)
        self.run_parts(len(sums), 1 + 0.05 * d)
        total = sums.sum(axis=0) if len(sums) > 1 else sums[0]
        second = total[1 + k + k * d:][:shape[0] * self.second_rows * d].reshape(shape)
        return float(total[0]), total[1:1 + k], total[1 + k:1 + k + k * d].reshape(k, d), second

    cdef int run_parts(self, Size n_parts, double nanoseconds_per_pair) except -1:
        cdef Arena arena = measuring_arena()
        cdef Size d = self.rows.width, panel_rows = table.panel_bytes // 8
        self.n_parts = n_parts
        self.block_rows = min(most_block_rows, max(64, BLOCK_VALUES // (self.k + 2 * d) // panel_rows * panel_rows))
        self.block_rows = min(self.block_rows, round_up(self.n_rows, panel_rows))
        self.lay_out(&arena)
        nanoseconds_per_pair += 1.5 + d * (0.06 if self.is_diagonal else 0.06 + 0.02 * d)
        return self.run(n_parts, threads_for(self.n_rows * self.k * nanoseconds_per_pair, self.n_jobs), arena.used)

    cdef Workspace lay_out(self, Arena* arena) noexcept nogil:
        cdef Size rows = self.block_rows, d = self.rows.width
        cdef Workspace space
        space.block = Matrix(<char*>take(arena, rows * self.step, sizeof(double)), rows, d, self.step, 1, True)
        space.shares = Matrix(<char*>take(arena, self.k * (rows + 8), sizeof(double)), self.k, rows, rows + 8, 1, True)
        space.panels = <double*>take(arena, rows * d, sizeof(double))
        space.weights = <double*>take(arena, rows, sizeof(double))
        space.log_totals = <double*>take(arena, rows, sizeof(double))
        space.winners = <int64_t*>take(arena, rows, sizeof(int64_t))
        space.scratch = <double*>take(arena, 2 * rows * round_up(self.step, table.panel_bytes // 8), sizeof(double))
        return space

    cdef void task(self, Size part, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(&worker.scratch)
        cdef Size first = self.n_rows * part // self.n_parts, last = self.n_rows * (part + 1) // self.n_parts
        memset(space.block.data, 0, self.block_rows * self.step * sizeof(double))
        memset(space.panels, 0, self.block_rows * self.rows.width * sizeof(double))
        while first < last and not self.stopped(worker):
            space.block.rows = space.shares.cols = min(self.block_rows, last - first)
            self.read_block(self.first_row + first, &space)
            if self.given_shares == NULL:
                self.find_shares(&space, worker)
            else:
                self.read_shares(first, &space)
            if self.sums == NULL:
                self.write_outputs(first, &space)
            else:
                self.add_to(self.sums + part * self.sums_per_part, &space, worker)
            first += self.block_rows

    cdef void read_block(self, Size first, const Workspace* space) noexcept nogil:
        cdef Size i
        memset(space.weights, 0, self.block_rows * sizeof(double))
        for i in range(space.block.rows):
            read_row(&self.rows, first + i, <double*>space.block.data + i * self.step)
            space.weights[i] = 1 if self.weights == NULL else self.weights[first + i]

    cdef void find_shares(self, const Workspace* space, Worker* worker) noexcept nogil:
        """The E step."""
        cdef Size j, d = self.rows.width, count = space.block.rows
        table.pack(transposed(space.block), True, <char*>space.panels)
        if self.whitener != NULL:
            table.whiten(space.panels, count, d, self.origin, self.whitener, space.scratch)
        for j in range(self.k):
            table.log_density(
                space.panels, count, d, self.means + j * d, self.factors + j * d * (1 if self.is_diagonal else d),
                self.is_diagonal, self.constants[j], space.scratch, shares_of(space, j),
            )
            if d > 256 and self.stopped(worker):
                return
        table.softmax_columns(space.shares, space.weights, space.log_totals, space.winners)

    cdef void read_shares(self, Size first, const Workspace* space) noexcept nogil:
        cdef Size i, j
        for i in range(space.block.rows):
            space.log_totals[i] = 0
            for j in range(self.k):
                shares_of(space, j)[i] = self.given_shares[(first + i) * self.k + j] * space.weights[i]

    cdef void write_outputs(self, Size first, const Workspace* space) noexcept nogil:
        cdef Size i, j, count = space.block.rows
        if self.log_densities != NULL:
            memcpy(self.log_densities + first, space.log_totals, count * sizeof(double))
        if self.labels != NULL:
            memcpy(self.labels + first, space.winners, count * sizeof(int64_t))
        for i in range(count if self.probabilities != NULL else 0):
            for j in range(self.k):
                self.probabilities[(first + i) * self.k + j] = shares_of(space, j)[i]

    cdef void add_to(self, double* sums, const Workspace* space, Worker* worker) noexcept nogil:
        cdef Size i, j, d = self.rows.width
        cdef double* firsts = sums + 1 + self.k
        cdef Matrix second = Matrix(NULL, self.second_rows, d, d, 1, True)
        for i in range(space.block.rows if self.weights != NULL else 0):
            space.log_totals[i] *= space.weights[i]
        sums[0] += table.total(space.log_totals, space.block.rows)
        for j in range(self.k):
            if d > 256 and self.stopped(worker):
                return
            second.data = <char*>(firsts + self.k * d + j * self.second_step)
            sums[1 + j] += table.add_moments(
                space.block, shares_of(space, j), LEAST_SHARE, self.anchors + j * d, firsts + j * d, second,
                space.scratch,
            )


cdef inline double* shares_of(const Workspace* space, Size component) noexcept nogil:
    return <double*>space.shares.data + component * space.shares.row_step
