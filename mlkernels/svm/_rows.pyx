"""Rows of the kernel matrix over the active rows, behind a cache. A row's *place* is its number among those.

Threads divide the columns. Each column's sum runs in order of the rows, cached or not.
"""

from .._core._jobs cimport ceil_div, measuring_arena, round_up, take
from .._core._table cimport table
from ._gram cimport CHUNK_COLUMNS


cdef double COST_PER_THREAD = 40_000  # in values read


cdef class KernelRows(Job):
    def __init__(self, Gram gram, int most_threads):
        cdef Arena arena = measuring_arena()
        take(&arena, BATCH_ROWS * (CHUNK_COLUMNS + 8), sizeof(double))
        gram.measure(&arena)
        self.gram, self.most_threads, self.scratch_bytes = gram, most_threads, arena.used

    cdef void lay_out(self, Size most_rows, Size cache_values, Arena* arena) noexcept nogil:
        self.active = self.gram.columns_for(most_rows, arena)
        self.working = self.gram.columns_for(min(MOST_WORKING, 2 * most_rows + 16), arena)
        self.gram.make_room(&self.batch, arena)
        self.slot_of = <int32_t*>take(arena, most_rows, sizeof(int32_t))
        self.row_of = <int32_t*>take(arena, most_rows, sizeof(int32_t))
        self.used_at = <int64_t*>take(arena, most_rows, sizeof(int64_t))
        self.cache_values = min(cache_values, most_rows * (most_rows + 24))
        self.cache = <double*>take(arena, self.cache_values, sizeof(double))

    cdef void aim(self, const int64_t* rows, Size count) noexcept nogil:
        """Makes these rows of the table the active ones, and empties the cache."""
        cdef Size i
        self.active.rows, self.active.count, self.hand = rows, count, 0
        self.slot_values = round_up(count, 16) + 8  # an odd number of lines
        self.n_slots = min(count, self.cache_values // self.slot_values) if self.gram.cost > 1 else 0
        for i in range(count):
            self.slot_of[i], self.row_of[i], self.used_at[i] = -1, -1, -1
        self.spread(PACK, &self.active, 30 * self.gram.cost)

    cdef double* slot_for(self, Size place) noexcept nogil:
        """Takes the next slot that has not been used lately, if one is near."""
        cdef Size _, slot
        for _ in range(min(self.n_slots, 8)):
            slot, self.hand = self.hand, (self.hand + 1) % self.n_slots
            if self.used_at[slot] < 0 or self.used_at[slot] < self.clock - 2:
                if self.row_of[slot] >= 0:
                    self.slot_of[self.row_of[slot]] = -1
                self.row_of[slot], self.slot_of[place], self.used_at[slot] = place, slot, self.clock
                return self.cache + slot * self.slot_values
        return NULL

    cdef void add(
        self, const int32_t* places, const double* factors, const char* keeps, Size count, double* sums
    ) noexcept nogil:
        """sums += the rows at these distinct places, times their factors. `keeps` says which are worth caching."""
        cdef int64_t[MOST_WORKING] rows
        cdef Size i, n_missing, first = 0
        cdef double one = 1
        self.sums = sums
        self.clock += 1
        for i in range(count):
            if self.slot_of[places[i]] >= 0:
                self.used_at[self.slot_of[places[i]]] = self.clock
        while first < count and not self.owner.stopped(self.worker):
            for i in range(min(MOST_WORKING, count - first)):
                rows[i] = self.active.rows[places[first + i]]
            if self.gram.load_sum(&self.batch, rows, factors + first, min(MOST_WORKING, count - first)):
                self.factors, self.n_rows, self.missing[0] = &one, 1, 0
                self.rows[0] = NULL
                self.spread(ADD, &self.active, 4 * self.gram.cost)
                first += MOST_WORKING
                continue
            self.factors, self.n_rows, n_missing = factors + first, 0, 0
            while first < count and self.n_rows < MOST_AT_ONCE and n_missing < BATCH_ROWS:
                if self.slot_of[places[first]] >= 0:
                    self.rows[self.n_rows] = self.cache + self.slot_of[places[first]] * self.slot_values
                else:
                    self.rows[self.n_rows] = NULL
                    if keeps[first]:
                        self.rows[self.n_rows] = self.slot_for(places[first])
                    self.missing[n_missing], rows[n_missing] = self.n_rows, self.active.rows[places[first]]
                    n_missing += 1
                first, self.n_rows = first + 1, self.n_rows + 1
            self.gram.load(&self.batch, rows, n_missing)
            self.spread(ADD, &self.active, self.n_rows + n_missing * self.gram.cost)

    cdef void add_chunk(self, Size chunk, Arena scratch) noexcept nogil:
        cdef double* room = <double*>take(&scratch, BATCH_ROWS * (CHUNK_COLUMNS + 8), sizeof(double))
        cdef Values[MOST_AT_ONCE] rows
        cdef Values[BATCH_ROWS] out
        cdef Size i, j, first = chunk * CHUNK_COLUMNS, count = min(CHUNK_COLUMNS, self.active.count - first)
        for i in range(self.n_rows):
            rows[i] = self.rows[i] + first
        for i in range(self.batch.count):
            if self.rows[self.missing[i]] == NULL:
                rows[self.missing[i]] = room + i * (CHUNK_COLUMNS + 8)
            out[i] = rows[self.missing[i]]
            for j in range(count, round_up(count, 8)):
                out[i][j] = 0
        if self.batch.count:
            self.gram.compute(&self.batch, &self.active, chunk, out, scratch)
        table.add_rows(self.sums + first, <const double* const*>rows, self.factors, self.n_rows, count)

    cdef void fill(self, const int32_t* places, Size count, double* out, Size step) noexcept nogil:
        """The square block of the kernel matrix at these places."""
        cdef int64_t[MOST_WORKING] columns
        cdef int64_t[BATCH_ROWS] rows
        cdef const double* cached
        cdef Size i, j, n_missing = 0
        cdef bint is_packed = False
        for i in range(count):
            columns[i] = self.active.rows[places[i]]
        self.working.rows, self.working.count = columns, count
        for i in range(count):
            if self.slot_of[places[i]] >= 0 and self.gram.cost > 3:
                cached = self.cache + self.slot_of[places[i]] * self.slot_values
                for j in range(count):
                    out[i * step + j] = cached[places[j]]
            else:
                self.rows[n_missing], rows[n_missing] = out + i * step, columns[i]
                n_missing += 1
            if n_missing == BATCH_ROWS or (n_missing and i + 1 == count):
                if not is_packed:
                    self.spread(PACK, &self.working, 30 * self.gram.cost)
                self.gram.load(&self.batch, rows, n_missing)
                self.spread(FILL, &self.working, n_missing * self.gram.cost)
                n_missing, is_packed = 0, True

    cdef void spread(self, Phase phase, const Columns* columns, double cost) noexcept nogil:
        """Runs a phase over the chunks of some columns, each column of which has this cost."""
        cdef Size chunk, n_chunks = ceil_div(columns.count, CHUNK_COLUMNS)
        cdef int threads = <int>min(self.most_threads, n_chunks, cost * columns.count / COST_PER_THREAD)
        self.phase, self.columns = phase, columns
        if threads > 1:
            with gil:
                try:
                    self.run(n_chunks, threads, self.scratch_bytes)
                except BaseException as error:
                    self.owner.error = error
                    self.owner.stop()
            return
        cdef Worker worker = self.worker[0]
        for chunk in range(n_chunks):
            if chunk % 16 < 15 or not self.owner.stopped(self.worker):
                self.task(chunk, &worker)

    cdef void task(self, Size chunk, Worker* worker) noexcept nogil:
        cdef Values[BATCH_ROWS] out
        cdef Size i
        if self.phase == PACK:
            self.gram.pack(self.columns, chunk, worker.scratch)
        elif self.phase == ADD:
            self.add_chunk(chunk, worker.scratch)
        else:
            for i in range(self.batch.count):
                out[i] = self.rows[i] + chunk * CHUNK_COLUMNS
            self.gram.compute(&self.batch, self.columns, chunk, out, worker.scratch)
