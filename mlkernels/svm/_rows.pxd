from libc.stdint cimport int32_t, int64_t

from .._core._jobs cimport Arena, Job, Worker
from .._core._table cimport Size
from ._gram cimport BATCH_ROWS, Batch, Columns, Gram, Values


cdef enum:
    MOST_WORKING = 1024
    MOST_AT_ONCE = 256  # rows in one pass over the columns, of which only a batch may be missing from the cache


cdef enum Phase:
    PACK, ADD, FILL


cdef class KernelRows(Job):
    cdef Gram gram
    cdef Job owner
    cdef Worker* worker
    cdef int most_threads
    cdef Size scratch_bytes
    cdef Phase phase
    cdef const Columns* columns
    cdef Columns active, working
    cdef Batch batch

    cdef double* cache
    cdef Size cache_values, slot_values, n_slots, hand
    cdef int32_t* slot_of  # by active row, or -1
    cdef int32_t* row_of  # by slot, or -1
    cdef int64_t* used_at  # by slot
    cdef int64_t clock

    cdef Values[MOST_AT_ONCE] rows  # in the cache, or NULL for scratch
    cdef Size[BATCH_ROWS] missing
    cdef Size n_rows
    cdef const double* factors
    cdef double* sums

    cdef void lay_out(self, Size most_rows, Size cache_values, Arena* arena) noexcept nogil
    cdef void aim(self, const int64_t* rows, Size count) noexcept nogil
    cdef void add(
        self, const int32_t* places, const double* factors, const char* keeps, Size count, double* sums
    ) noexcept nogil
    cdef void fill(self, const int32_t* places, Size count, double* out, Size step) noexcept nogil
    cdef double* slot_for(self, Size place) noexcept nogil
    cdef void spread(self, Phase phase, const Columns* columns, double cost) noexcept nogil
    cdef void add_chunk(self, Size chunk, Arena scratch) noexcept nogil
