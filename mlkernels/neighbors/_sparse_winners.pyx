"""Winners for sparse rows, from their products with dense centres.

A squared distance is |x|^2 + |c|^2 - 2 x.c, unless that cancels ten bits or more. Then it is
summed over all features, which takes as long as for a dense row.
"""

import numpy as np

from ._sparse import row_sizes

from cython cimport final
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from .._core._arrays cimport SparseRows, address_of, contiguous_matrix, matrix_of, read_row
from .._core._jobs cimport Arena, Job, Worker, ceil_div, round_up, take, threads_for
from .._core._table cimport COSINE, Matrix, Metric, Query, Size, table
from ._winners cimport MOST_GROUP_ROWS, Pairs, Winners

cdef Size TASK_FEATURES = 512
cdef double LEAST_TRUSTED = 2.0 ** -10  # of |x|^2 + |c|^2
cdef double ROUNDING = 2.0 ** -32  # of the same: covers sums of two million terms


cdef struct Workspace:
    double* costs
    double* dense_row


@final
cdef class Transposing(Job):
    cdef const double* centres
    cdef Matrix out

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, j, band, width = self.out.rows, k = self.out.cols
        cdef double* out
        for band in range(ceil_div(k, 8)):  # a cache line of the output
            for i in range(index * TASK_FEATURES, min((index + 1) * TASK_FEATURES, width)):
                out = <double*>self.out.data + i * self.out.row_step
                for j in range(8 * band, min(8 * band + 8, k)):
                    out[j] = self.centres[j * width + i]


@final
cdef class SparseWinners(Winners):
    cdef Matrix by_feature
    cdef object squares_of_rows, transposed_centres

    def __init__(self, points):
        Winners.__init__(self, points)
        self.group_rows = MOST_GROUP_ROWS
        self.squares_of_rows = points.squares if self.is_cosine else row_sizes(points.rows, 2)
        self.row_squares = <double*>address_of(self.squares_of_rows)

    def aim(self, centres, n_jobs):
        Winners.aim(self, centres, n_jobs)
        shape = self.rows.width, round_up(self.n_centres, 8)
        if self.transposed_centres is None or self.transposed_centres.shape != shape:
            self.transposed_centres = np.zeros(shape)
        self.by_feature = matrix_of(self.transposed_centres[:, :self.n_centres])
        cdef Transposing job = Transposing.__new__(Transposing)
        job.centres, job.out = self.centre_data, self.by_feature
        job.run(ceil_div(self.rows.width, TASK_FEATURES), threads_for(0.5 * centres.size, n_jobs))

    cdef double nanoseconds_per_row(self) noexcept:
        cdef double n_values = self.rows.sparse.starts[self.rows.count]
        return 2 * self.n_centres + n_values * (2 + 0.1 * self.n_centres) / self.rows.count

    cdef Workspace lay_out(self, Arena* arena) noexcept nogil:
        cdef Workspace space
        space.costs = <double*>take(arena, self.n_centres, sizeof(double))
        space.dense_row = <double*>take(arena, self.rows.width, sizeof(double))
        return space

    cdef void measure(self, Arena* arena) noexcept:
        self.lay_out(arena)

    cdef void estimate(self, Size row, double* costs) noexcept nogil:
        """The row's cost for each centre: exact for cosine, and otherwise expanded."""
        cdef const SparseRows* x = &self.rows.sparse
        cdef Size j, at = x.starts[row]
        table.sparse_products(x.values + at, x.columns + at, x.starts[row + 1] - at, self.by_feature, costs)
        if self.is_cosine:
            table.finish_distances(
                Metric(COSINE, 2), Query(NULL, self.row_squares[row], 2), self.centre_squares, self.n_centres, costs
            )
            return
        for j in range(self.n_centres):
            costs[j] = self.size(row, j) - 2 * costs[j]

    cdef inline double size(self, Size row, Size centre) noexcept nogil:
        return self.row_squares[row] + self.centre_squares[centre]

    cdef double refined(self, double cost, Size row, int32_t centre, double* dense_row) noexcept nogil:
        cdef int64_t only_row = 0
        cdef Matrix alone = contiguous_matrix(dense_row, 1, self.rows.width, True)
        if not self.is_cosine and cost < LEAST_TRUSTED * self.size(row, centre):
            read_row(&self.rows, row, dense_row)
            table.pair_sums(False, alone, &only_row, self.centre_data, &centre, 1, True, &cost)
        return cost

    cdef void nearest(
        self, const int64_t* rows, Size count, int32_t* winners, float* gaps, Arena scratch
    ) noexcept nogil:
        cdef Workspace space = self.lay_out(&scratch)
        cdef Size i, j, winner
        cdef double upper, lower, least
        for i in range(count):
            self.estimate(rows[i], space.costs)
            winner = 0
            for j in range(self.n_centres):
                winner = j if space.costs[j] < space.costs[winner] else winner
            upper, lower = space.costs[winner] + self.error(rows[i], winner), INFINITY
            for j in range(self.n_centres):
                lower = min(lower, INFINITY if j == winner else space.costs[j] - self.error(rows[i], j))
            winners[i], gaps[i] = winner, 0
            if lower > upper:
                gaps[i] = min(self.distance_at(lower), 2.0 ** 50) * (1 - 1e-6) - self.distance_at(upper)
                continue
            least = INFINITY
            for j in range(self.n_centres):
                if space.costs[j] - self.error(rows[i], j) <= upper:
                    space.costs[j] = self.refined(space.costs[j], rows[i], j, space.dense_row)
                    if space.costs[j] < least:
                        least, winners[i] = space.costs[j], j

    cdef inline double error(self, Size row, Size centre) noexcept nogil:
        return ROUNDING * (1 if self.is_cosine else self.size(row, centre)) + 1e-300

    cdef void nearer(
        self, const int64_t* rows, Size count, const double* limits, Pairs* out, Arena scratch
    ) noexcept nogil:
        cdef Workspace space = self.lay_out(&scratch)
        cdef Size i, j
        out.count = 0
        for i in range(count):
            self.estimate(rows[i], space.costs)
            for j in range(self.n_centres):
                if space.costs[j] - self.error(rows[i], j) < limits[rows[i]]:
                    out.rows[out.count], out.centres[out.count] = rows[i], j
                    out.costs[out.count] = self.refined(space.costs[j], rows[i], j, space.dense_row)
                    out.count += 1

    cdef void fill_costs(self, Pairs pairs, Arena scratch) noexcept nogil:
        cdef Workspace space = self.lay_out(&scratch)
        cdef const SparseRows* x = &self.rows.sparse
        cdef Size i, at, row, centre
        cdef double product
        for i in range(pairs.count):
            row, centre, product = pairs.rows[i], pairs.centres[i], 0
            for at in range(x.starts[row], x.starts[row + 1]):
                product += x.values[at] * self.centre_data[centre * self.rows.width + x.columns[at]]
            if self.is_cosine:
                pairs.costs[i] = self.cosine_cost(product, row, centre)
            else:
                pairs.costs[i] = self.refined(self.size(row, centre) - 2 * product, row, centre, space.dense_row)
