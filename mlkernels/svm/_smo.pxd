from .._core._table cimport Size


# A working set. Its variables come in one or two groups, each padded with idle ones to whole vectors.
cdef struct Subproblem:
    double* values
    double* lows
    double* highs
    double* slopes
    double* up_bars
    double* down_bars
    double* diagonal
    double* kernel
    Size step  # between rows of the kernel
    Size[3] starts  # of the groups, and the end


cdef Size optimise(Subproblem* p, double tolerance, Size most_steps) noexcept nogil
