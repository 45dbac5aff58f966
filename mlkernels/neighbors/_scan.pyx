"""Brute force: every exact distance, a cache-sized block at a time. It serves any metric."""

from libc.stdint cimport int64_t

from .._core._arrays cimport contiguous_matrix, matrix_of, rows_of, transposed
from .._core._jobs cimport Arena, Worker, ceil_div, round_up, take
from .._core._table cimport Matrix, Panels, Query, Size, table
from ._best cimport offer_run
from ._search cimport Batch, Engine, Search


cdef enum:
    BLOCK_BYTES = 1 << 18
    MOST_BLOCK_ROWS = 512
    FEWEST_TO_PACK = 3  # packing a block costs about as much as two queries read in place
    WIDEST_TO_PACK = 8192


cdef struct Workspace:
    double* widened
    double* distances
    Query* queries
    char* panels
    int64_t* rows
    bint were_floats


cdef class Scan(Engine):
    cdef Matrix x
    cdef Size block_rows

    def __init__(self, reference):
        Engine.__init__(self, reference)
        self.x = matrix_of(reference.rows)
        self.row_multiple = table.panel_bytes // sizeof(double)
        fitting_rows = ceil_div(BLOCK_BYTES, self.n_features * sizeof(double))
        self.block_rows = round_up(min(MOST_BLOCK_ROWS, self.n_rows, fitting_rows), self.row_multiple)
        self.batch_size = 240

    cdef bint packs_for(self, Size n_queries) noexcept nogil:
        return n_queries >= FEWEST_TO_PACK and self.n_features <= WIDEST_TO_PACK

    cdef Workspace lay_out(self, Size n_queries, Arena* arena) noexcept nogil:
        cdef Workspace space
        space.widened = <double*>take(arena, n_queries * self.n_features, sizeof(double))
        space.queries = <Query*>take(arena, n_queries, sizeof(Query))
        space.distances = <double*>take(arena, table.tile_rows * self.block_rows, sizeof(double))
        space.rows = <int64_t*>take(arena, self.block_rows, sizeof(int64_t))
        space.panels = <char*>take(arena, self.packs_for(n_queries) * self.block_rows * self.n_features, sizeof(double))
        return space

    cdef void measure(self, Search search, Size n_queries, Arena* arena) noexcept:
        self.lay_out(n_queries, arena)

    cdef void answer(self, Search search, Batch* batch, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(batch.count, &worker.scratch)
        cdef Size i, count, first = batch.first_row
        cdef Matrix queries = search.queries.dense
        space.were_floats = queries.data != NULL and not (queries.is_double or self.x.is_double)
        for i in range(batch.count):
            space.queries[i] = search.query_for(&batch.best[i], space.widened + i * self.n_features)
        while first < batch.last_row and not search.stopped(worker):
            count = min(self.block_rows, batch.last_row - first)
            if self.packs_for(batch.count):
                self.scan_packed(batch, space, first, count)
            else:
                self.scan_in_place(batch, space, first, count)
            first += count

    cdef void scan_packed(self, Batch* batch, Workspace space, Size first, Size count) noexcept nogil:
        cdef Panels panels = table.pack(transposed(rows_of(self.x, first, count)), True, space.panels)
        cdef Size i, n_queries, query = 0
        while query < batch.count:
            n_queries = min(table.tile_rows, batch.count - query)
            for i in range(query, query + n_queries):
                space.queries[i].limit = batch.best[i].limit
            table.distances_to_panels(
                self.metric, space.queries + query, panels, self.n_features,
                self.squares + first if self.squares != NULL else NULL, space.were_floats,
                contiguous_matrix(space.distances, n_queries, count, True),
            )
            for i in range(n_queries):
                offer_run(&batch.best[query + i], space.distances + i * count, first, count)
            query += n_queries

    cdef void scan_in_place(self, Batch* batch, Workspace space, Size first, Size count) noexcept nogil:
        cdef Size i
        for i in range(count):
            space.rows[i] = first + i
        for i in range(batch.count):
            space.queries[i].limit = batch.best[i].limit
            table.distances_to_rows(
                self.metric, space.queries[i], self.x, self.squares, space.rows, count, space.distances
            )
            offer_run(&batch.best[i], space.distances, first, count)
