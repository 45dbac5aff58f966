from libc.stdint cimport int64_t

from .._core._arrays cimport Rows
from .._core._jobs cimport Job
from .._core._table cimport Size


# What a rule is told of one step.
cdef struct Step:
    Size row
    double rate, weight, time  # the rate has the weight in it; the time runs from 0 to 1


cdef class Online(Job):
    cdef object held
    cdef Rows x
    cdef const double* weights
    cdef const double* row_scales
    cdef double* row
    cdef double* last_row
    cdef Size n_units, width, task_units
    cdef int most_threads
    cdef bint is_brief

    cdef void follow(self, const int64_t* order, Size count, const double* rates, const double* times) noexcept nogil
    cdef void measure(self) noexcept nogil
    cdef void learn(self, Step step) noexcept nogil
    cdef void* zeros(self, Size count, Size size) except NULL
