from libc.stdint cimport int32_t


cdef struct Span:
    int32_t start, end
    int32_t is_plain
    int32_t is_soft  # the keys outside it may be hidden only by the lowest finite number
