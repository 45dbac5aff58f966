from libc.stdint cimport int64_t
from libcpp.atomic cimport atomic

from .._core._arrays cimport Rows
from .._core._jobs cimport Arena, Job, Worker
from .._core._table cimport Metric, Query, Size
from ._best cimport Best


# One task's work: these queries against reference rows first_row to last_row.
cdef struct Batch:
    Best* best
    Size count
    Size first_row, last_row


cdef class Search


cdef class Engine:
    cdef Metric metric
    cdef readonly Size n_rows, n_features
    cdef Size batch_size  # the most queries that it likes at once
    cdef Size row_multiple  # where the reference rows may be split among tasks; 0 for nowhere
    cdef object reference
    cdef const double* squares

    cdef object visiting_order(self, Search search, int threads)
    cdef void measure(self, Search search, Size n_queries, Arena* arena) noexcept
    cdef void answer(self, Search search, Batch* batch, Worker* worker) noexcept nogil


cdef class Search(Job):
    cdef Engine engine
    cdef object points
    cdef Rows queries
    cdef const double* squares
    cdef const int64_t* order
    cdef Size n_queries, k, batch_size, n_parts, part_rows
    cdef Size query_bytes  # of the room that `start` is given
    cdef bint skips_own_row
    cdef bint is_triangular  # a query needs only the rows from its own number on
    cdef double credit, share
    cdef atomic[int64_t] balance

    cdef int divide(self, int threads, bint may_split_rows) except -1
    cdef bint complete(self, int threads) except -1
    cdef Size scratch_bytes(self, Size n_queries) noexcept
    cdef void start(self, Best* best, Size part, void* room) noexcept nogil
    cdef void finish(self, Best* best, Size part) noexcept nogil
    cdef Query query_for(self, const Best* best, double* widened) noexcept nogil
    cdef void account(self, Size wasted, Size pairs) noexcept nogil
