"""Screened search: low-precision products rule out most rows, and the rest are ranked exactly.

Each query keeps a shortlist of rows with bounds on their distances. The k-th lowest upper bound is
its reach: no row whose lower bound is beyond it can be in the answer, and the tile drops such rows
while their products are still in registers. Exact distances wait until the end, when the reach is
at its shortest, unless the shortlist fills up first.
"""

from libc.stdint cimport int64_t

from .._core._arrays cimport contiguous_matrix, matrix_of
from .._core._jobs cimport Arena, Worker, ceil_div, round_up, take
from .._core._table cimport Coding, Gate, Matrix, Query, Size, table
from ._best cimport Best, offer_rows, tighten
from ._bounds cimport Geometry, Interval, bound_distance, reach_of, set_gate
from ._codes cimport Coder, Codes
from ._search cimport Batch, Engine, Search


cdef extern from "<numeric>" namespace "std" nogil:
    Size gcd(Size, Size)


cdef enum:
    BLOCK_BYTES = 1 << 18  # of reference codes: they stay in L2 while the batch passes


# The rows are the gate's. The first `bounded` have bounds, the lower one in place of the product.
cdef struct Shortlist:
    Best* best
    Gate* gate
    Coding coding
    float reach
    float* uppers
    Size bounded


cdef struct Workspace:
    Shortlist* lists
    Gate* gates
    char* codes
    int64_t* rows
    float* lowers
    float* uppers
    float* centred
    double* widened
    int64_t* chosen
    double* distances
    Size longest, capacity  # a shortlist longer than `longest` is ranked and emptied
    Size wasted


cdef class Screen(Engine):
    cdef Matrix x
    cdef Coder coder
    cdef Codes codes
    cdef Size block_rows

    def __init__(self, reference, bint in_bytes, n_jobs):
        Engine.__init__(self, reference)
        self.x = matrix_of(reference.rows)
        self.coder = Coder(reference, in_bytes)
        self.codes = Codes(self.coder, reference, n_jobs)
        self.row_multiple = table.panel_bytes // 4
        self.block_rows = round_up(ceil_div(BLOCK_BYTES, 4 * (self.coder.words + 4)), self.row_multiple)
        self.batch_size = 504

    cdef Workspace lay_out(self, Size k, Size n_queries, Arena* arena) noexcept nogil:
        cdef Workspace space
        space.longest = min(4 * k + 192, self.n_rows)
        space.capacity = space.longest + space.longest // 2 + 32 + self.row_multiple
        space.lists = <Shortlist*>take(arena, n_queries, sizeof(Shortlist))
        space.gates = <Gate*>take(arena, n_queries, sizeof(Gate))
        space.codes = <char*>take(arena, n_queries * self.coder.words + 16, 4)
        space.rows = <int64_t*>take(arena, n_queries * space.capacity, sizeof(int64_t))
        space.lowers = <float*>take(arena, n_queries * space.capacity, sizeof(float))
        space.uppers = <float*>take(arena, n_queries * space.capacity, sizeof(float))
        space.centred = <float*>take(arena, self.n_features, sizeof(float))
        space.widened = <double*>take(arena, self.n_features, sizeof(double))
        space.chosen = <int64_t*>take(arena, space.capacity, sizeof(int64_t))
        space.distances = <double*>take(arena, space.capacity, sizeof(double))
        space.wasted = 0
        return space

    cdef void measure(self, Search search, Size n_queries, Arena* arena) noexcept:
        self.lay_out(search.k, n_queries, arena)

    cdef void answer(self, Search search, Batch* batch, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(search.k, batch.count, &worker.scratch)
        cdef Size i, first, last, n_blocks = ceil_div(batch.last_row - batch.first_row, self.block_rows)
        # Blocks are taken in a scattered order, so that sorted data soon yields a short reach too.
        cdef Size stride = <Size>(0.618 * n_blocks)
        while gcd(stride, n_blocks) != 1:
            stride += 1
        for i in range(batch.count):
            self.open_list(search, &space, i, &batch.best[i])
        for i in range(n_blocks):
            first = batch.first_row + i * stride % n_blocks * self.block_rows
            last = min(first + self.block_rows, batch.last_row)
            self.screen_block(search, &space, batch.count, first, last)
            search.account(space.wasted, batch.count * (last - first))
            space.wasted = 0
            if search.stopped(worker):
                return
        for i in range(batch.count):
            self.shorten(&space.lists[i])
            self.rank(search, &space, &space.lists[i])

    cdef void open_list(self, Search search, Workspace* space, Size i, Best* best) noexcept nogil:
        cdef Gate* gate = &space.gates[i]
        cdef Query query = search.query_for(best, space.widened)
        cdef Matrix row = contiguous_matrix(query.values, 1, self.n_features, True)
        cdef Coding coding = self.coder.encode(
            &self.coder.query_book, &row, 0, &query.square, space.centred,
            space.codes + i * 4 * self.coder.words,
        )
        cdef float reach = reach_of(&self.coder.geometry, best.limit)
        space.lists[i] = Shortlist(best, gate, coding, reach, space.uppers + i * space.capacity, 0)
        gate.start = -table.reference_bias * coding.sum
        gate.count, gate.rows, gate.products = 0, space.rows + i * space.capacity, space.lowers + i * space.capacity
        self.reopen(space, &space.lists[i])

    cdef inline void reopen(self, Workspace* space, Shortlist* shortlist) noexcept nogil:
        cdef Gate* gate = shortlist.gate
        cdef Size k = shortlist.best.k
        set_gate(&self.coder.geometry, gate, shortlist.coding, shortlist.reach)
        # A radius never shortens, so its list might as well fill up.
        gate.pause_at = max(k + 1, gate.count + gate.count // 2 + 8) if k else space.longest + 1
        gate.pause_at = min(gate.pause_at, space.capacity - self.row_multiple)

    cdef void screen_block(self, Search search, Workspace* space, Size n_queries, Size first, Size last) noexcept nogil:
        cdef Size i, row, count, query = 0
        while query < n_queries:
            row, count = first, min(table.tile_rows, n_queries - query)
            while row < last:
                row = table.screen(
                    space.codes + query * 4 * self.coder.words, space.gates + query, count, self.codes.rows, row, last
                )
                for i in range(query, query + count):
                    if space.gates[i].count >= space.gates[i].pause_at:
                        self.shorten(&space.lists[i])
                        if space.gates[i].count > space.longest:
                            self.rank(search, space, &space.lists[i])
                        self.reopen(space, &space.lists[i])
            query += count

    cdef void shorten(self, Shortlist* shortlist) noexcept nogil:
        """Bounds the new rows, shortens the reach, and drops the rows beyond it."""
        cdef Geometry geometry = self.coder.geometry
        cdef Coding query = shortlist.coding
        cdef int64_t* rows = shortlist.gate.rows
        cdef float* lowers = shortlist.gate.products
        cdef float* uppers = shortlist.uppers
        cdef Size i, kept = 0, count = shortlist.gate.count, k = shortlist.best.k
        cdef Interval bounds
        for i in range(shortlist.bounded, count):
            bounds = bound_distance(
                &geometry, query, Coding(0, self.codes.squares[rows[i]], self.codes.rows.error[rows[i]], 0), lowers[i]
            )
            lowers[i], uppers[i] = bounds.lower, bounds.upper
        if k:
            shortlist.reach = table.bound_kth(uppers, count, k + (shortlist.best.skipped_row >= 0), shortlist.reach)
        cdef float lower, reach = shortlist.reach
        for i in range(count):
            lower = lowers[i]
            rows[kept], lowers[kept], uppers[kept] = rows[i], lower, uppers[i]
            kept += lower <= reach
        shortlist.bounded = shortlist.gate.count = kept

    cdef void rank(self, Search search, Workspace* space, Shortlist* shortlist) noexcept nogil:
        """Empties the list into the answer: first the rows surely within reach, which rule out many others."""
        cdef Gate* gate = shortlist.gate
        cdef Query query = search.query_for(shortlist.best, space.widened)
        cdef float sure_reach = shortlist.reach
        cdef Size i, count = 0
        for i in range(gate.count):
            space.chosen[count] = gate.rows[i]
            count += shortlist.uppers[i] <= sure_reach
        self.rank_chosen(space, shortlist, query, count)
        count = 0
        for i in range(gate.count):
            space.chosen[count] = gate.rows[i]
            count += (shortlist.uppers[i] > sure_reach) & (gate.products[i] <= shortlist.reach)
        self.rank_chosen(space, shortlist, query, count)
        shortlist.bounded = gate.count = 0

    cdef void rank_chosen(self, Workspace* space, Shortlist* shortlist, Query query, Size count) noexcept nogil:
        if count == 0:
            return
        query.limit = shortlist.best.limit
        table.distances_to_rows(self.metric, query, self.x, self.squares, space.chosen, count, space.distances)
        space.wasted += count - offer_rows(shortlist.best, space.distances, space.chosen, count)
        tighten(shortlist.best)
        shortlist.reach = min(shortlist.reach, reach_of(&self.coder.geometry, shortlist.best.limit))
