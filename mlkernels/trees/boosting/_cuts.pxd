from libc.stdint cimport int64_t, uint64_t

from ..._core._table cimport Judge, Size, Sums
from ._bins cimport Feature


cdef struct Cut:
    double score
    Sums left
    uint64_t[4] subset  # of a categorical feature's bins, those that go left
    Size feature
    int bin  # the last that goes left
    bint missing_goes_left


cdef inline Sums plus(Sums a, Sums b) noexcept nogil:
    return Sums(a.gradient + b.gradient, a.tally + b.tally)


cdef inline Sums minus(Sums a, Sums b) noexcept nogil:
    return Sums(a.gradient - b.gradient, a.tally - b.tally)


cdef inline Size count_of(Sums sums, int count_bits) noexcept nogil:
    return sums.tally & (<int64_t>1 << count_bits) - 1


cdef void improve_cut(Cut* best, Size number, const Feature* feature, const Sums* running, Judge* judge) noexcept nogil
