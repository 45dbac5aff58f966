from libc.stdint cimport int32_t, int64_t

from .._core._arrays cimport Rows
from .._core._jobs cimport Arena
from .._core._table cimport Size


cdef enum:
    MOST_GROUP_ROWS = 64


cdef struct Pairs:
    int64_t* rows
    int32_t* centres
    double* costs
    Size count


cdef class Winners:
    cdef readonly object points, centres, row_scales
    cdef Rows rows
    cdef bint is_cosine
    cdef const double* row_squares
    cdef Size group_rows  # the most rows that one call may be given
    cdef double scale  # from distances to the units of gaps
    cdef Size n_centres
    cdef const double* centre_data
    cdef const double* centre_squares
    cdef object squares_of_centres

    cdef double nanoseconds_per_row(self) noexcept
    cdef void measure(self, Arena* arena) noexcept
    cdef void nearest(
        self, const int64_t* rows, Size count, int32_t* winners, float* gaps, Arena scratch
    ) noexcept nogil
    cdef void nearer(
        self, const int64_t* rows, Size count, const double* limits, Pairs* out, Arena scratch
    ) noexcept nogil
    cdef void fill_costs(self, Pairs pairs, Arena scratch) noexcept nogil
    cdef double cosine_cost(self, double product, Size row, Size centre) noexcept nogil
    cdef double distance_at(self, double cost) noexcept nogil
