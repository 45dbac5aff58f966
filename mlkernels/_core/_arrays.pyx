"""Views of NumPy arrays for native code. `checks.py` has already made the arrays fit for them."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITE, PyBuffer_Release, PyObject_GetBuffer
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.string cimport memset

from ._table cimport table


cdef void* address_of(object array) except? NULL:
    """The data of a C-contiguous array, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    return address


cdef Matrix matrix_of(object array) except *:
    """The last two axes of a float array. An axis of length 1 counts as contiguous."""
    cdef Py_buffer view
    cdef Matrix x
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.ndim < 2 or view.itemsize not in (4, 8):
            raise TypeError("expected a matrix of float32 or float64")
        x.data = <char*>view.buf
        x.is_double = view.itemsize == 8
        x.rows, x.cols = view.shape[view.ndim - 2], view.shape[view.ndim - 1]
        x.row_step = view.strides[view.ndim - 2] // view.itemsize if x.rows > 1 else 1
        x.col_step = view.strides[view.ndim - 1] // view.itemsize if x.cols > 1 else 1
        return x
    finally:
        PyBuffer_Release(&view)


cdef Tensor tensor_of(object array, int n_axes) except *:
    """An axis of length 1 gets the step 1."""
    cdef Py_buffer view
    cdef Tensor x
    cdef int axis
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.ndim != n_axes:
            raise TypeError(f"expected {n_axes} axes, not {view.ndim}")
        x.data, x.item_bytes = <char*>view.buf, view.itemsize
        for axis in range(n_axes):
            x.sizes[axis] = view.shape[axis]
            x.steps[axis] = view.strides[axis] // view.itemsize if view.shape[axis] > 1 else 1
        return x
    finally:
        PyBuffer_Release(&view)


cdef SparseRows sparse_rows_of(object csr) except *:
    if (csr.data.itemsize, csr.indices.itemsize, csr.indptr.itemsize) != (8, 8, 8):
        raise TypeError("expected float64 values and 64-bit indices")
    return SparseRows(
        <double*>address_of(csr.data), <int64_t*>address_of(csr.indices), <int64_t*>address_of(csr.indptr),
        len(csr.indptr) - 1,
    )


cdef Rows rows_from(object rows) except *:
    cdef Rows out
    memset(&out, 0, sizeof(Rows))
    if hasattr(rows, "indptr"):
        out.sparse = sparse_rows_of(rows)
        out.count, out.width = rows.shape
    else:
        out.dense = matrix_of(rows)
        out.count, out.width = out.dense.rows, out.dense.cols
    return out


cdef void read_row(const Rows* rows, Size row, double* out) noexcept nogil:
    """Writes one row as dense float64."""
    cdef Size at
    if rows.dense.data != NULL:
        table.widen_row(rows.dense, row, out)
        return
    memset(out, 0, rows.width * sizeof(double))
    for at in range(rows.sparse.starts[row], rows.sparse.starts[row + 1]):
        out[rows.sparse.columns[at]] = rows.sparse.values[at]


def memory_at(size_t address, Size n_bytes):
    """A buffer over memory that someone else keeps alive."""
    return PyMemoryView_FromMemory(<char*>address, n_bytes, PyBUF_WRITE)
