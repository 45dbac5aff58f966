from libc.stdint cimport int64_t

from ._table cimport Matrix, Size


# Compressed sparse rows, with each row's columns in order.
cdef struct SparseRows:
    const double* values
    const int64_t* columns
    const int64_t* starts
    Size rows


# Either kind of table. The other's pointers are NULL.
cdef struct Rows:
    Size count, width
    Matrix dense
    SparseRows sparse


# An array of up to five axes. Steps count elements.
cdef struct Tensor:
    char* data
    Size[5] sizes, steps
    Size item_bytes


# These borrow: the caller keeps the array alive.
cdef void* address_of(object array) except? NULL
cdef Matrix matrix_of(object array) except *
cdef Tensor tensor_of(object array, int n_axes) except *
cdef SparseRows sparse_rows_of(object csr) except *
cdef Rows rows_from(object rows) except *

cdef void read_row(const Rows* rows, Size row, double* out) noexcept nogil


cdef inline Size item_bytes(Matrix x) noexcept nogil:
    return 8 if x.is_double else 4


cdef inline Matrix block_of(Matrix x, Size row, Size col, Size rows, Size cols) noexcept nogil:
    """Up to rows x cols of x, from (row, col)."""
    x.data += (row * x.row_step + col * x.col_step) * item_bytes(x)
    x.rows = min(rows, x.rows - row)
    x.cols = min(cols, x.cols - col)
    return x


cdef inline Matrix rows_of(Matrix x, Size row, Size rows) noexcept nogil:
    return block_of(x, row, 0, rows, x.cols)


cdef inline Matrix transposed(Matrix x) noexcept nogil:
    return Matrix(x.data, x.cols, x.rows, x.col_step, x.row_step, x.is_double)


cdef inline Matrix contiguous_matrix(const void* data, Size rows, Size cols, bint is_double) noexcept nogil:
    return Matrix(<char*>data, rows, cols, cols, 1, is_double)


cdef inline double float_at(const void* values, Size at, bint is_double) noexcept nogil:
    return (<const double*>values)[at] if is_double else (<const float*>values)[at]


cdef inline void set_float(void* values, Size at, double value, bint is_double) noexcept nogil:
    if is_double:
        (<double*>values)[at] = value
    else:
        (<float*>values)[at] = value


cdef inline double value_at(const Matrix* x, Size row, Size col) noexcept nogil:
    return float_at(x.data, row * x.row_step + col * x.col_step, x.is_double)
