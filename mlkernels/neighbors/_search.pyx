"""What all searches share: batches of queries, their answers, and an engine's budget.

An `Engine` holds the prepared reference rows and offers each query every row that could be in its
answer, at the exact distance. A `Search` runs an engine over the queries of one call.
"""

import numpy as np

from .._core._gemm import mirror_upper
from .._core.machine import memory_limit

from libc.stdlib cimport free
from libc.string cimport memcpy

from .._core._arrays cimport address_of, read_row, rows_from
from .._core._jobs cimport ceil_div, measuring_arena, round_up, take
from .._core._table cimport prefetch, table
from ._best cimport Neighbor, capacity_for, start_nearest, write_in_order


cdef enum:
    SCRATCH_BYTES = 1 << 23  # per thread, unless a single query needs more
    FEWEST_PER_BATCH = 12  # with fewer queries to a thread, the reference rows are split instead
    FEWEST_TO_MIRROR = 24  # features, under which a distance is quicker to compute than to copy


cdef class Engine:
    def __init__(self, reference):
        self.reference = reference
        self.metric = Metric(reference.metric.kind, reference.metric.p)
        self.n_rows, self.n_features = reference.rows.shape
        self.squares = <double*>address_of(reference.squares)

    cdef object visiting_order(self, Search search, int threads):
        """The order in which to take the queries, or None for the one that they have."""
        return None

    cdef void measure(self, Search search, Size n_queries, Arena* arena) noexcept:
        """Takes from the arena what `answer` will take for a batch of this size."""

    cdef void answer(self, Search search, Batch* batch, Worker* worker) noexcept nogil:
        pass


cdef class Search(Job):
    """Subclasses say what is wanted of each query, in `start` and `finish`.

    The search is abandoned if the engine computes more exact distances in vain than `credit`, plus
    `share` of the pairs that it has dealt with.
    """

    def __init__(self, Engine engine, queries, bint skips_own_row, double credit, double share, progress):
        self.engine, self.points, self.progress = engine, queries, progress
        self.queries = rows_from(queries.rows)
        self.n_queries = self.queries.count
        self.squares = <double*>address_of(queries.squares)
        self.skips_own_row, self.credit, self.share = skips_own_row, credit, share

    cdef int divide(self, int threads, bint may_split_rows) except -1:
        cdef Size most = min(self.engine.batch_size, self.n_queries), n_batches
        while most > 1 and self.scratch_bytes(most) > SCRATCH_BYTES:
            most = most * 3 // 4
        n_batches = ceil_div(self.n_queries, most)
        self.part_rows = self.engine.n_rows
        if may_split_rows and self.engine.row_multiple and self.n_queries < FEWEST_PER_BATCH * threads:
            n_batches = max(n_batches, self.n_queries // FEWEST_PER_BATCH)
            self.part_rows = round_up(ceil_div(self.part_rows * n_batches, threads), self.engine.row_multiple)
        else:
            n_batches = round_up(n_batches, threads)
        self.n_parts = ceil_div(self.engine.n_rows, self.part_rows)
        self.batch_size = ceil_div(self.n_queries, n_batches)
        if self.batch_size > 4 * table.tile_rows:
            self.batch_size = round_up(self.batch_size, table.tile_rows)
        return 0

    cdef Size scratch_bytes(self, Size n_queries) noexcept:
        cdef Arena arena = measuring_arena()
        take(&arena, n_queries, sizeof(Best))
        take(&arena, n_queries, self.query_bytes)
        self.engine.measure(self, n_queries, &arena)
        return arena.used

    cdef bint complete(self, int threads) except -1:
        """Runs the tasks, and returns whether the engine kept to its budget."""
        order = self.engine.visiting_order(self, threads)
        self.order = <int64_t*>address_of(order)
        self.run(ceil_div(self.n_queries, self.batch_size) * self.n_parts, threads, self.scratch_bytes(self.batch_size))
        return not self.stopping.load()

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, part = index % self.n_parts, first = index // self.n_parts * self.batch_size
        cdef Size count = min(self.batch_size, self.n_queries - first)
        cdef Best* best = <Best*>take(&worker.scratch, count, sizeof(Best))
        cdef char* rooms = <char*>take(&worker.scratch, count, self.query_bytes)
        cdef Size first_row = part * self.part_rows
        cdef Batch batch = Batch(best, count, first_row, min(first_row + self.part_rows, self.engine.n_rows))
        if self.is_triangular:
            batch.first_row = min(batch.last_row, max(first_row, first - first % self.engine.row_multiple))
        for i in range(count):
            best[i].query = first + i if self.order == NULL else self.order[first + i]
            best[i].skipped_row = best[i].query if self.skips_own_row else -1
            self.start(&best[i], part, rooms + i * self.query_bytes)
        self.engine.answer(self, &batch, worker)
        for i in range(count):
            self.finish(&best[i], part)

    cdef void start(self, Best* best, Size part, void* room) noexcept nogil:
        pass

    cdef void finish(self, Best* best, Size part) noexcept nogil:
        pass

    cdef Query query_for(self, const Best* best, double* widened) noexcept nogil:
        """A query as a dense row of float64, written to `widened`, with its present limit."""
        read_row(&self.queries, best.query, widened)
        return Query(widened, self.squares[best.query] if self.squares != NULL else 0, best.limit)

    cdef void account(self, Size wasted, Size pairs) noexcept nogil:
        cdef int64_t gain = <int64_t>(self.share * pairs) - wasted
        if self.balance.fetch_add(gain) + gain < -self.credit:
            self.stop()


cdef class NearestSearch(Search):
    cdef double* distances
    cdef int64_t* rows

    def results(self, Size k, int threads):
        """(distances, rows) of the k nearest, or None if the search was abandoned."""
        self.k, self.query_bytes = k, capacity_for(k) * sizeof(Neighbor)
        self.divide(threads, k * threads * 16 < self.engine.n_rows)
        shape = self.n_queries, self.n_parts * k
        distances, rows = np.empty(shape), np.empty(shape, np.int64)
        self.distances, self.rows = <double*>address_of(distances), <int64_t*>address_of(rows)
        if not self.complete(threads):
            return None
        if self.n_parts == 1:
            return distances, rows
        # The parts are in order of their rows, so a stable sort keeps ties in order.
        nearest = np.arange(self.n_queries)[:, None], distances.argsort(kind="stable")[:, :k]
        return distances[nearest], rows[nearest]

    cdef void start(self, Best* best, Size part, void* room) noexcept nogil:
        cdef Size first = (best.query * self.n_parts + part) * self.k, last = first + self.k - 1
        start_nearest(best, self.k, <Neighbor*>room)
        if self.order != NULL:  # the answers land all over the outputs
            prefetch(self.distances + first)
            prefetch(self.distances + last)
            prefetch(self.rows + first)
            prefetch(self.rows + last)

    cdef void finish(self, Best* best, Size part) noexcept nogil:
        cdef Size first = (best.query * self.n_parts + part) * self.k
        write_in_order(best, self.distances + first, self.rows + first)


cdef struct Found:
    Neighbor* items
    Size count


cdef class RadiusSearch(Search):
    cdef const double* radii
    cdef Found* found
    cdef atomic[Size] bytes_left

    def results(self, radii, bint by_row, int threads):
        """(distances, rows, starts), with all answers end to end, or None if the search was abandoned."""
        cdef Gather gather = Gather.__new__(Gather)
        cdef Size i
        found = np.zeros((self.n_queries, 2), np.intp)
        self.radii, self.found = <double*>address_of(radii), <Found*>address_of(found)
        self.bytes_left.store(int(min(memory_limit() / 2, 2**62)))  # the other half is for the outputs
        self.divide(threads, False)
        try:
            if not self.complete(threads):
                return None
            starts = np.zeros(self.n_queries + 1, np.int64)
            np.cumsum(found[:, 1], out=starts[1:])
            distances, rows = np.empty(starts[self.n_queries]), np.empty(starts[self.n_queries], np.int64)
            gather.search, gather.starts, gather.by_row = self, <int64_t*>address_of(starts), by_row
            gather.distances, gather.rows = <double*>address_of(distances), <int64_t*>address_of(rows)
            gather.run(ceil_div(self.n_queries, self.batch_size), threads)
            return distances, rows, starts
        finally:
            for i in range(self.n_queries):
                free(self.found[i].items)

    cdef void start(self, Best* best, Size part, void* room) noexcept nogil:
        start_nearest(best, 0, NULL)
        best.limit, best.bytes_left = self.radii[best.query], &self.bytes_left

    cdef void finish(self, Best* best, Size part) noexcept nogil:
        self.found[best.query] = Found(best.items, best.count)
        if self.bytes_left.load() < 0:
            self.fail_to_allocate()


cdef class Gather(Job):
    """Sorts the answers of a radius search into its outputs, by distance or by row."""

    cdef bint by_row
    cdef RadiusSearch search
    cdef const int64_t* starts
    cdef double* distances
    cdef int64_t* rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, j, size = self.search.batch_size
        cdef double* distances
        cdef int64_t* rows
        cdef double key
        cdef Best best
        for i in range(index * size, min((index + 1) * size, self.search.n_queries)):
            start_nearest(&best, 0, self.search.found[i].items)
            best.count = self.search.found[i].count
            distances, rows = self.distances + self.starts[i], self.rows + self.starts[i]
            for j in range(best.count if self.by_row else 0):  # the row becomes the key, and the distance rides along
                key = best.items[j].row
                memcpy(&best.items[j].row, &best.items[j].distance, 8)
                best.items[j].distance = key
            write_in_order(&best, distances, rows)
            for j in range(best.count if self.by_row else 0):
                key = distances[j]
                memcpy(distances + j, rows + j, 8)
                rows[j] = <int64_t>key
            if best.count > 4096 and self.stopped(worker):
                return


cdef void copy_run(void* row, const double* distances, Size first_row, Size count) noexcept nogil:
    memcpy(<double*>row + first_row, distances, count * sizeof(double))


cdef class MatrixSearch(Search):
    """Wants every distance. Only the engines that compute them all can serve it."""

    cdef double* distances

    def results(self, int threads):
        distances = np.empty((self.n_queries, self.engine.n_rows))
        is_symmetric = self.points is self.engine.reference and self.queries.dense.data != NULL
        self.is_triangular = is_symmetric and self.queries.width >= FEWEST_TO_MIRROR
        self.distances = <double*>address_of(distances)
        self.divide(threads, True)
        self.complete(threads)
        if self.is_triangular:
            mirror_upper(distances, threads)
        return distances

    cdef void start(self, Best* best, Size part, void* room) noexcept nogil:
        start_nearest(best, 0, NULL)
        best.sink, best.sink_state = copy_run, self.distances + best.query * self.engine.n_rows
