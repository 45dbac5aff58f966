from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from ..._core._arrays cimport Rows
from ..._core._jobs cimport Job
from ..._core._table cimport Size, Sums


# A histogram has a slot for each of a feature's bins, and then one for its missing values.
cdef struct Feature:
    Size first_slot, counted_at  # in a histogram, and where `count` adds it up
    const double* edges  # the top of each bin, or its category
    int n_bins, zero_bin, direction
    bint is_categorical, has_missing


cdef class Bins(Job):
    cdef object held
    cdef Feature* features
    cdef readonly Size n_rows, n_features, n_slots
    cdef Size band_features, n_bands, n_counted
    cdef bint shares_rows  # whether threads count different rows, or different bands
    cdef uint8_t* columns
    cdef uint8_t* bands
    cdef uint32_t* slots  # of a sparse table's stored values; it has neither of the above
    cdef const int64_t* starts
    cdef Rows source
    cdef const int64_t* chosen
    cdef Size first_row, end_row

    cdef void count(
        self, Size band, Size first_row, const Sums* of_rows, const uint16_t* rows, Size count, Sums* counted
    ) noexcept nogil
    cdef Size partition(
        self, Size feature, const uint8_t* goes_left, Size first_row, uint16_t* rows, Size count, uint16_t* spare
    ) noexcept nogil
