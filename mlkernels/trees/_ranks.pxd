from libc.stdint cimport int32_t, int64_t, uint32_t

from .._core._arrays cimport Rows
from .._core._jobs cimport Arena, Job
from .._core._table cimport Size


# A training row that has weight. Those of a node are adjacent, and in order of their rows.
cdef struct Sample:
    int32_t row, label
    double weight


cdef struct Column:
    void* ranks  # `width` bytes each
    char* by_row  # the same ranks in the table of all narrow ones, or NULL
    int32_t* rows  # that the ranks belong to, if not all have one; the others hold zero
    double* values  # by rank, or NULL where there are so many that they are read from the table
    Size count
    uint32_t zero_rank, missing_rank  # the second is one past the last value's
    int width
    bint is_categorical


cdef struct Range:
    uint32_t low, high


cdef class Ranks(Job):
    cdef object held
    cdef Rows x
    cdef Column* columns
    cdef readonly Size n_rows, n_features
    cdef Size task_features, row_bytes, few_samples

    cdef Range gather(self, Size feature, const Sample* samples, Size count, uint32_t* keys, void* spare) noexcept nogil
    cdef double value_of(self, Size feature, uint32_t rank, Size row) noexcept nogil
    cdef void encode(
        self, Column* column, double* values, const int64_t* rows, Size count, Arena scratch
    ) noexcept nogil


cdef Size find_stored(
    const Column* column, const Sample* samples, Size count, uint32_t* keys, int32_t* found
) noexcept nogil
