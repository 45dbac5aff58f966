"""Winners for dense rows: a group of rows is screened against all centres, and close calls are measured exactly.

The float32 screen reads the rows where they lie. The byte screen keeps a code for each row, and
hands a group over to float32 if it leaves too many close calls.
"""

import numpy as np

from cython cimport final
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.atomic cimport atomic

from .._core._arrays cimport address_of, matrix_of
from .._core._jobs cimport Arena, Job, Worker, ceil_div, measuring_arena, take, threads_for
from .._core._table cimport (
    Codebook, CodedCentres, Coding, Matrix, Rival, RowPanel, Size, count_bits, lowest_bit, table,
)
from ._codes cimport Coder
from ._winners cimport MOST_GROUP_ROWS, Pairs, Winners


cdef enum:
    TASK_VALUES = 1 << 15
    PAIRS_AT_ONCE = 256
    WIDEST_SCREEN = 65536


cdef struct RowTerms:
    float step, square, error


@final
cdef class Encoding(Job):
    """Codes rows end to end, with a `Coding` each or, to spare memory, only `RowTerms`."""

    cdef Coder coder
    cdef const Codebook* book
    cdef Matrix x
    cdef const double* squares
    cdef char* codes
    cdef Coding* codings
    cdef RowTerms* terms
    cdef Size task_rows

    cdef object encode(self, Coder coder, const Codebook* book, rows, const double* squares, n_jobs):
        cdef Arena arena = measuring_arena()
        self.coder, self.book, self.x, self.squares = coder, book, matrix_of(rows), squares
        codes = np.empty((self.x.rows, coder.words), np.float32)
        self.codes, self.task_rows = <char*>address_of(codes), ceil_div(TASK_VALUES, self.x.cols)
        take(&arena, 2 * (self.x.cols + 32), sizeof(float))
        cdef int threads = threads_for(self.x.rows * (30 + 0.3 * self.x.cols), n_jobs)
        self.run(ceil_div(self.x.rows, self.task_rows), threads, arena.used)
        return codes

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef float* centred = <float*>take(&worker.scratch, 2 * (self.x.cols + 32), sizeof(float))
        cdef char* code = <char*>(centred + self.x.cols + 32)
        cdef Size row, code_bytes = 4 * self.coder.words
        cdef Coding coding
        for row in range(index * self.task_rows, min((index + 1) * self.task_rows, self.x.rows)):
            coding = self.coder.encode(self.book, &self.x, row, self.squares, centred, code)
            memcpy(self.codes + row * code_bytes, code, code_bytes)
            if self.terms != NULL:
                self.terms[row] = RowTerms(coding.step, coding.square, coding.error)
            else:
                self.codings[row] = coding


cdef object code_centres(Coder coder, centres, const double* squares, CodedCentres* out, n_jobs):
    """Fills in `out`, and returns the arrays that it points into."""
    cdef Encoding job = Encoding.__new__(Encoding)
    codings = np.empty((len(centres), sizeof(Coding)), np.uint8)
    job.codings = <Coding*>address_of(codings)
    codes = job.encode(coder, &coder.query_book, centres, squares, n_jobs)
    cdef float error, floor = coder.geometry.floor, worst_error = 0, worst_share = 0
    cdef Size i
    for i in range(job.x.rows):
        error = job.codings[i].error
        worst_error = max(worst_error, error)
        if error > 2 * floor:
            worst_share = max(worst_share, error / sqrtf(job.codings[i].square) * coder.geometry.grow)
    out[0] = CodedCentres(
        job.codes, job.codings, job.x.rows, coder.words, coder.query_book.levels > 0,
        coder.geometry.slack, 2 * floor, worst_error, worst_share if worst_share < 0.5 else INFINITY,
    )
    return codes, codings


cdef struct Podium:  # the two lowest costs of each row of a group
    double[MOST_GROUP_ROWS] best, second


cdef struct Workspace:
    RowPanel panel
    float* scores
    float* reach
    Rival* rivals


@final
cdef class DenseWinners(Winners):
    cdef Coder float_coder, byte_coder  # either may be None
    cdef Matrix codes
    cdef const RowTerms* terms
    cdef const double* scales
    cdef CodedCentres float_centres, byte_centres
    cdef atomic[Size] byte_failures  # less the successes
    cdef object row_arrays, centre_arrays

    def __init__(self, points, bint screens, bint in_bytes, n_jobs):
        Winners.__init__(self, points)
        self.group_rows, self.scales = table.panel_bytes // 4, <double*>address_of(self.row_scales)
        cdef Encoding job = Encoding.__new__(Encoding)
        if screens and self.rows.width <= WIDEST_SCREEN:
            self.float_coder = Coder(points, False)
            if in_bytes:
                self.byte_coder = Coder(points, True, self.float_coder)
                terms = np.empty((self.rows.count, 3), np.float32)
                self.terms = job.terms = <RowTerms*>address_of(terms)
                codes = job.encode(
                    self.byte_coder, &self.byte_coder.reference_book, points.rows, self.row_squares, n_jobs
                )
                self.row_arrays, self.codes = (codes, terms), matrix_of(codes)

    def aim(self, centres, n_jobs):
        Winners.aim(self, centres, n_jobs)
        if self.byte_failures.load() > 0:
            self.byte_coder = self.row_arrays = None
        self.centre_arrays = (
            self.float_coder and code_centres(
                self.float_coder, centres, self.centre_squares, &self.float_centres, n_jobs
            ),
            self.byte_coder and code_centres(self.byte_coder, centres, self.centre_squares, &self.byte_centres, n_jobs),
        )

    cdef double nanoseconds_per_row(self) noexcept:
        cdef double per_value = 0.1 if self.float_coder is None else 0.01 if self.byte_coder is None else 0.003
        return 4 + (self.n_centres + 12) * (0.05 + per_value * self.rows.width)

    cdef Workspace lay_out(self, Arena* arena) noexcept nogil:
        cdef Size screened_rows = 0 if self.float_coder is None else self.group_rows
        cdef Workspace space
        space.panel.words = <float*>take(arena, screened_rows * self.rows.width, sizeof(float))
        space.panel.step = <float*>take(arena, self.group_rows, sizeof(float))
        space.panel.square = <float*>take(arena, self.group_rows, sizeof(float))
        space.panel.error = <float*>take(arena, self.group_rows, sizeof(float))
        space.scores = <float*>take(arena, screened_rows * self.n_centres, sizeof(float))
        space.reach = <float*>take(arena, self.group_rows, sizeof(float))
        space.rivals = <Rival*>take(arena, self.n_centres, sizeof(Rival))
        return space

    cdef void measure(self, Arena* arena) noexcept:
        self.lay_out(arena)

    cdef Size find_rivals(
        self, const int64_t* rows, Size count, int32_t* winners, float* gaps, const Workspace* space
    ) noexcept nogil:
        """As `find_rivals` in csrc/winners.h, by the cheapest screen that works."""
        cdef Size i, found, n_pairs = 0
        cdef RowTerms terms
        if self.byte_coder is not None and self.byte_failures.load() < 8:
            table.gather_codes(self.codes, rows, count, space.panel)
            for i in range(self.group_rows):
                terms = self.terms[rows[min(i, count - 1)]]
                space.panel.step[i], space.panel.square[i], space.panel.error[i] = terms.step, terms.square, terms.error
            found = table.find_rivals(
                self.byte_centres, space.panel, count, space.reach, winners, gaps, space.scores, space.rivals
            )
            for i in range(found):
                n_pairs += count_bits(space.rivals[i].lanes)
            # An exact cost takes as long as twenty float32 scores.
            if winners == NULL or n_pairs <= self.group_rows * (3 + self.n_centres // 20):
                if winners != NULL and self.byte_failures.load() > -64:
                    self.byte_failures.fetch_sub(1)
                return found
            self.byte_failures.fetch_add(1)
        if self.float_coder is not None:
            table.gather_floats(
                self.rows.dense, rows, count, self.scale, self.scales, self.float_coder.query_book.centre, space.panel
            )
            for i in range(count if self.is_cosine else 0):
                if self.scales[rows[i]] == 0:
                    space.panel.error[i] = INFINITY
            return table.find_rivals(
                self.float_centres, space.panel, count, space.reach, winners, gaps, space.scores, space.rivals
            )
        for i in range(self.n_centres):
            space.rivals[i] = Rival(i, ~<uint64_t>0 >> (64 - count))
        for i in range(count):
            space.reach[i] = 0  # so that no gap is claimed
        return self.n_centres

    cdef void nearest(
        self, const int64_t* rows, Size count, int32_t* winners, float* gaps, Arena scratch
    ) noexcept nogil:
        cdef Workspace space = self.lay_out(&scratch)
        cdef Size found = self.find_rivals(rows, count, winners, gaps, &space)
        if found:
            self.settle(rows, winners, gaps, &space, found)

    cdef void settle(
        self, const int64_t* rows, int32_t* winners, float* gaps, const Workspace* space, Size n_rivals
    ) noexcept nogil:
        """Decides the close calls in float64, and those that are close even so by sums in the textbook's order."""
        cdef Podium podium
        cdef Size lane
        cdef uint64_t tied = 0, contested = self.rank(
            rows, space.rivals, n_rivals, ~<uint64_t>0, False, winners, &podium
        )
        cdef double blur = (self.rows.width + 8) * 2.0 ** -50
        for lane in range(self.group_rows):
            tied |= <uint64_t>(podium.second[lane] <= podium.best[lane] * (1 + blur) + blur * self.is_cosine) << lane
        if tied & contested:
            self.rank(rows, space.rivals, n_rivals, tied, True, winners, &podium)
        while contested:  # the centres that were not listed are beyond the reach
            lane = lowest_bit(contested)
            gaps[lane] = 0
            if space.reach[lane] < INFINITY and self.float_coder is not None:
                gaps[lane] = (
                    min(self.distance_at(podium.second[lane]), space.reach[lane]) * (1 - 1e-6)
                    - self.distance_at(podium.best[lane]) - self.float_centres.floor
                )
            contested &= contested - 1

    cdef uint64_t rank(
        self, const int64_t* rows, const Rival* rivals, Size n_rivals, uint64_t lanes, bint in_order, int32_t* winners,
        Podium* podium,
    ) noexcept nogil:
        """Measures the rivals of these lanes, and returns which of them had any."""
        cdef int64_t[PAIRS_AT_ONCE] pair_rows
        cdef int32_t[PAIRS_AT_ONCE] pair_centres, pair_lanes
        cdef double[PAIRS_AT_ONCE] costs
        cdef Pairs pairs = Pairs(&pair_rows[0], &pair_centres[0], &costs[0], 0)
        cdef uint64_t contested = 0
        cdef Size i, rival, lane
        for lane in range(self.group_rows):
            if lanes >> lane & 1:
                podium.best[lane] = podium.second[lane] = INFINITY
        for rival in range(n_rivals):
            contested |= rivals[rival].lanes & lanes
            append_pairs(&pairs, pair_lanes, Rival(rivals[rival].centre, rivals[rival].lanes & lanes), rows)
            if pairs.count > PAIRS_AT_ONCE - MOST_GROUP_ROWS or rival + 1 == n_rivals:
                self.measure_pairs(pairs, in_order)
                for i in range(pairs.count):  # in order of the centres, so a tie stays with the first
                    lane = pair_lanes[i]
                    winners[lane] += (costs[i] < podium.best[lane]) * (pair_centres[i] - winners[lane])
                    podium.second[lane] = min(podium.second[lane], max(podium.best[lane], costs[i]))
                    podium.best[lane] = min(podium.best[lane], costs[i])
                pairs.count = 0
        return contested

    cdef void nearer(
        self, const int64_t* rows, Size count, const double* limits, Pairs* out, Arena scratch
    ) noexcept nogil:
        cdef Workspace space = self.lay_out(&scratch)
        cdef Size i
        for i in range(self.group_rows):
            space.reach[i] = self.distance_at(limits[rows[min(i, count - 1)]])
        out.count = 0
        for i in range(self.find_rivals(rows, count, NULL, NULL, &space)):
            append_pairs(out, NULL, space.rivals[i], rows)
        self.fill_costs(out[0], scratch)

    cdef void fill_costs(self, Pairs pairs, Arena scratch) noexcept nogil:
        self.measure_pairs(pairs, self.is_cosine)  # in order, a row is at exactly 0 from itself

    cdef void measure_pairs(self, Pairs pairs, bint in_order) noexcept nogil:
        cdef Size i
        table.pair_sums(
            self.is_cosine, self.rows.dense, pairs.rows, self.centre_data, pairs.centres, pairs.count, in_order,
            pairs.costs,
        )
        for i in range(pairs.count if self.is_cosine else 0):
            pairs.costs[i] = self.cosine_cost(pairs.costs[i], pairs.rows[i], pairs.centres[i])


cdef inline void append_pairs(Pairs* pairs, int32_t* lanes, Rival rival, const int64_t* rows) noexcept nogil:
    cdef Size count = pairs.count
    while rival.lanes:
        pairs.rows[count], pairs.centres[count] = rows[lowest_bit(rival.lanes)], rival.centre
        if lanes != NULL:
            lanes[count] = lowest_bit(rival.lanes)
        count += 1
        rival.lanes &= rival.lanes - 1
    pairs.count = count
