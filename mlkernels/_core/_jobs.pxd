from libc.stdint cimport uintptr_t
from libcpp.atomic cimport atomic

from ._table cimport Size


# Hands out pieces of one thread's scratch. An arena over no memory just measures a layout.
cdef struct Arena:
    uintptr_t start
    Size used


cdef inline Arena measuring_arena() noexcept nogil:
    return Arena(0, 0)


cdef inline Size ceil_div(Size a, Size b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Size round_up(Size a, Size multiple) noexcept nogil:
    return ceil_div(a, multiple) * multiple


cdef inline Size even_share(Size total, Size most, Size multiple) noexcept nogil:
    """The size of the fewest equal pieces, of about `most` or less, that cover `total`."""
    return round_up(ceil_div(total, ceil_div(total, most)), multiple)


cdef inline void* take(Arena* arena, Size count, Size item_bytes) noexcept nogil:
    """Room for `count` items, starting on a cache line and running to the end of one."""
    cdef uintptr_t piece = arena.start + arena.used
    arena.used += round_up(count * item_bytes, 64)
    return <void*>piece


cdef struct Worker:
    int thread
    Arena scratch  # empty at the start of each task


cdef class Job:
    cdef uintptr_t thread_room  # the threads' scratch, and then a cache line for each, holding its next task
    cdef Size thread_bytes
    cdef int threads
    cdef atomic[Size] tasks_done
    cdef atomic[int] stopping, out_of_memory
    cdef Size n_tasks
    cdef double next_poll
    cdef object progress, error

    cdef void task(self, Size index, Worker* worker) noexcept nogil
    cdef int run(self, Size n_tasks, int threads, Size scratch_bytes=*) except -1
    cdef void perform(self, Size n_tasks, int threads, Size scratch_bytes) noexcept nogil
    cdef int check(self) except -1
    cdef bint stopped(self, Worker* worker) noexcept nogil
    cdef void stop(self) noexcept nogil
    cdef void fail_to_allocate(self) noexcept nogil
    cdef atomic[Size]* queue_of(self, int thread) noexcept nogil
    cdef void lead(self) noexcept nogil
    cdef void work(self, int thread) noexcept nogil
    cdef void poll(self) noexcept


cpdef int default_threads() except -1
cpdef int threads_for(double nanoseconds, object n_jobs) except -1
