from libc.stdint cimport int32_t, int64_t

from .._core._arrays cimport Rows
from .._core._jobs cimport Arena
from .._core._table cimport Kernel, Size


cdef enum:
    BATCH_ROWS = 48
    CHUNK_COLUMNS = 256  # a multiple of every panel


ctypedef double* Values


# Some rows of the right-hand table, ready to be the columns of kernel blocks.
cdef struct Columns:
    const int64_t* rows
    Size count
    double* panels
    double* squares


# Up to BATCH_ROWS rows of the left-hand table.
cdef struct Batch:
    int64_t[BATCH_ROWS] rows
    double[BATCH_ROWS] squares
    Size count
    double* values  # dense: [row][feature]; sparse: [feature that one of them has][row]
    int32_t* places  # sparse: each feature's place in the values, or 0 if none has it


cdef class Gram:
    cdef readonly object left, right, origin
    cdef Kernel kernel
    cdef Rows x, y
    cdef double cost  # of one value, as a multiple of reading it from memory

    cdef Columns columns_for(self, Size most, Arena* arena) noexcept nogil
    cdef void make_room(self, Batch* batch, Arena* arena) noexcept nogil
    cdef void measure(self, Arena* arena) noexcept nogil
    cdef void pack(self, const Columns* columns, Size chunk, Arena scratch) noexcept nogil
    cdef void load(self, Batch* batch, const int64_t* rows, Size count) noexcept nogil
    cdef bint load_sum(self, Batch* batch, const int64_t* rows, const double* factors, Size count) noexcept nogil
    cdef void multiply(
        self, const Batch* batch, const Columns* columns, Size first, Size count, double** out, Arena scratch
    ) noexcept nogil
    cdef void compute(
        self, const Batch* batch, const Columns* columns, Size chunk, double** out, Arena scratch
    ) noexcept nogil
