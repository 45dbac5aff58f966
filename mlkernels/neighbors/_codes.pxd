from .._core._table cimport Codebook, CodedRows, Coding, Matrix, Size
from ._bounds cimport Geometry


cdef class Coder:
    cdef Geometry geometry
    cdef Codebook reference_book, query_book
    cdef Size words
    cdef object centre

    cdef Coding encode(
        self, const Codebook* book, const Matrix* x, Size row, const double* squares, float* centred, char* code
    ) noexcept nogil


cdef class Codes:
    cdef CodedRows rows
    cdef const float* squares
    cdef object arrays


cdef double scale_for(reference) except -1
