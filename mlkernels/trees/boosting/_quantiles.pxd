from libcpp.utility cimport pair

from ..._core._jobs cimport Job
from ._grower cimport Grower

ctypedef pair[double, double] Residual  # and its weight


cdef class LeafQuantiles(Job):
    cdef Grower grower
    cdef const double* raw
    cdef const double* targets
    cdef const double* weights
    cdef Residual* residuals
    cdef double quantile

    cdef void refit(self) noexcept nogil
