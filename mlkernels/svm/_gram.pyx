"""Kernel values between a batch of rows of one table and a chunk of rows of another.

A value has the same bits in whatever batch and chunk it is computed, and with its two rows swapped.
So it does not matter to the solver whether a value comes from its cache.
"""

import numpy as np

from cython cimport final
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from .._core._arrays cimport SparseRows, address_of, contiguous_matrix, read_row, rows_from, transposed, value_at
from .._core._jobs cimport ceil_div, round_up, take
from .._core._table cimport (
    EUCLIDEAN, LINEAR, RBF, RBF_OF_DISTANCES, Ending, Indirect, Lines, Matrix, Metric, Panels, Query, table,
)


cdef class Gram:
    """By itself, this reads a precomputed kernel: `left` has a column for each row of the right-hand side."""

    def __init__(self, kernel, left, right, origin):
        """The tables are both dense or both sparse. An RBF kernel measures dense rows from the `origin`."""
        self.kernel = Kernel(kernel.kind, kernel.gamma, kernel.coef0, kernel.degree)
        self.left, self.right, self.origin, self.cost = left, right, origin, 1
        self.x, self.y = rows_from(left), rows_from(right)

    cdef Columns columns_for(self, Size most, Arena* arena) noexcept nogil:
        return Columns(NULL, 0, NULL, <double*>take(arena, most, sizeof(double)))

    cdef void make_room(self, Batch* batch, Arena* arena) noexcept nogil:
        batch.count = 0

    cdef void measure(self, Arena* arena) noexcept nogil:
        """Takes the most that `pack` or `compute` takes from its scratch."""

    cdef void pack(self, const Columns* columns, Size chunk, Arena scratch) noexcept nogil:
        pass

    cdef void load(self, Batch* batch, const int64_t* rows, Size count) noexcept nogil:
        batch.count = count
        memcpy(batch.rows, rows, count * sizeof(int64_t))

    cdef bint load_sum(self, Batch* batch, const int64_t* rows, const double* factors, Size count) noexcept nogil:
        """Where the kernel allows, loads one row whose values are the weighted sum of these rows' values."""
        return False

    cdef void multiply(
        self, const Batch* batch, const Columns* columns, Size first, Size count, double** out, Arena scratch
    ) noexcept nogil:
        cdef Size i, j
        for i in range(batch.count):
            for j in range(count):
                out[i][j] = value_at(&self.x.dense, batch.rows[i], columns.rows[first + j])

    cdef void compute(
        self, const Batch* batch, const Columns* columns, Size chunk, double** out, Arena scratch
    ) noexcept nogil:
        """out[i] gets a chunk of the values of the batch's row i."""
        cdef Size i, first = chunk * CHUNK_COLUMNS, count = min(CHUNK_COLUMNS, columns.count - first)
        self.multiply(batch, columns, first, count, out, scratch)
        for i in range(batch.count):
            table.apply_kernel(self.kernel, batch.squares[i], columns.squares + first, out[i], count)


@final
cdef class DenseGram(Gram):
    cdef object lists
    cdef const double* centre
    cdef const Size* counting
    cdef const char** no_lines
    cdef Size[BATCH_ROWS] row_offsets
    cdef Size width, panel_columns

    def __init__(self, kernel, left, right, origin):
        Gram.__init__(self, kernel, left, right, origin)
        self.width, self.panel_columns, self.centre = self.x.width, table.panel_bytes // 8, <double*>address_of(origin)
        self.lists = np.arange(self.width, dtype=np.intp), np.full(self.width, <size_t>&self.width, np.uintp)
        self.counting, self.no_lines = <Size*>address_of(self.lists[0]), <const char**>address_of(self.lists[1])
        self.cost = 1.5 + self.width / 16.0
        for i in range(BATCH_ROWS):
            self.row_offsets[i] = i * self.width

    cdef Columns columns_for(self, Size most, Arena* arena) noexcept nogil:
        cdef Columns columns = Gram.columns_for(self, most, arena)
        columns.panels = <double*>take(arena, round_up(most, self.panel_columns) * self.width, sizeof(double))
        return columns

    cdef void make_room(self, Batch* batch, Arena* arena) noexcept nogil:
        batch.values = <double*>take(arena, BATCH_ROWS * self.width, sizeof(double))

    cdef void measure(self, Arena* arena) noexcept nogil:
        take(arena, self.panel_columns * self.width, sizeof(double))

    cdef void read(self, const Rows* x, const int64_t* rows, Size count, double* out, double* squares) noexcept nogil:
        cdef Size i
        for i in range(count):
            read_row(x, rows[i], out + i * self.width)
            if self.kernel.kind == RBF:
                table.add_products(out + i * self.width, -1, self.centre, self.width)
        if self.kernel.kind == RBF:
            table.row_squares(contiguous_matrix(out, count, self.width, True), squares)

    cdef void pack(self, const Columns* columns, Size chunk, Arena scratch) noexcept nogil:
        cdef double* rows = <double*>take(&scratch, self.panel_columns * self.width, sizeof(double))
        cdef Size count, first = chunk * CHUNK_COLUMNS, end = min(first + CHUNK_COLUMNS, columns.count)
        while first < end:
            count = min(self.panel_columns, end - first)
            self.read(&self.y, columns.rows + first, count, rows, columns.squares + first)
            if count < self.panel_columns:
                memset(columns.panels + first * self.width, 0, self.width * table.panel_bytes)
            table.pack(
                transposed(contiguous_matrix(rows, count, self.width, True)), True,
                <char*>(columns.panels + first * self.width)
            )
            first += count

    cdef void load(self, Batch* batch, const int64_t* rows, Size count) noexcept nogil:
        batch.count = count
        self.read(&self.x, rows, count, batch.values, batch.squares)

    cdef bint load_sum(self, Batch* batch, const int64_t* rows, const double* factors, Size count) noexcept nogil:
        cdef Size i
        if self.kernel.kind != LINEAR:
            return False
        batch.count = 1
        memset(batch.values, 0, self.width * sizeof(double))
        for i in range(count):
            read_row(&self.x, rows[i], batch.values + self.width)
            table.add_products(batch.values, factors[i], batch.values + self.width, self.width)
        return True

    cdef void multiply(
        self, const Batch* batch, const Columns* columns, Size first, Size count, double** out, Arena scratch
    ) noexcept nogil:
        cdef Size[BATCH_ROWS] out_rows
        cdef Size i, panel_values = self.panel_columns * self.width
        cdef const double* panels = columns.panels + first * self.width
        cdef Query query
        cdef Lines lines = Lines(self.no_lines, self.no_lines)
        cdef Indirect product = Indirect(
            <char*>batch.values, &self.row_offsets[0], self.counting, batch.count, self.width, NULL, NULL,
            self.panel_columns, 0, NULL, &out_rows[0], &lines, False, True,
        )
        if self.kernel.kind == RBF_OF_DISTANCES:
            for i in range(batch.count):
                query = Query(batch.values + i * self.width, 0, INFINITY)
                table.distances_to_panels(
                    Metric(EUCLIDEAN, 2), &query, Panels(<char*>panels, panel_values), self.width, NULL, False,
                    contiguous_matrix(out[i], 1, count, True),
                )
            return
        for i in range(batch.count):
            out_rows[i] = out[i] - out[0]
        for i in range(ceil_div(count, self.panel_columns)):
            product.b, product.ahead = <char*>(panels + i * panel_values), <char*>(panels + (i + 1) * panel_values)
            product.out = <char*>(out[0] + i * self.panel_columns)
            product.width = min(self.panel_columns, count - i * self.panel_columns)
            table.multiply_indirect(product, Ending(NULL, False, 0, 0))


@final
cdef class SparseGram(Gram):
    """A batch becomes a small dense table of the features that it has, and each column's row looks its own up."""

    cdef Size longest_left, longest_right

    def __init__(self, kernel, left, right, origin):
        Gram.__init__(self, kernel, left, right, origin)
        self.longest_left, self.longest_right = np.diff(left.indptr).max(), np.diff(right.indptr).max(initial=0)
        self.cost = 3 + right.nnz / (10.0 * max(1, self.y.count))

    cdef void make_room(self, Batch* batch, Arena* arena) noexcept nogil:
        cdef Size n_features = min(self.x.width, BATCH_ROWS * self.longest_left)
        batch.values = <double*>take(arena, (n_features + 1) * BATCH_ROWS, sizeof(double))
        batch.places, batch.count = <int32_t*>take(arena, self.x.width, sizeof(int32_t)), -1

    cdef void measure(self, Arena* arena) noexcept nogil:
        take(arena, 2 * (self.longest_right + 1), sizeof(double))

    cdef void pack(self, const Columns* columns, Size chunk, Arena scratch) noexcept nogil:
        cdef Size j
        for j in range(chunk * CHUNK_COLUMNS, min((chunk + 1) * CHUNK_COLUMNS, columns.count)):
            columns.squares[j] = square_of(&self.y.sparse, columns.rows[j])

    cdef void load(self, Batch* batch, const int64_t* rows, Size count) noexcept nogil:
        cdef const SparseRows* x = &self.x.sparse
        cdef Size i, at, n_places = 1
        if batch.count < 0:
            memset(batch.places, 0, self.x.width * sizeof(int32_t))
        for i in range(batch.count):
            for at in range(x.starts[batch.rows[i]], x.starts[batch.rows[i] + 1]):
                batch.places[x.columns[at]] = 0
        Gram.load(self, batch, rows, count)
        for i in range(count):
            batch.squares[i] = square_of(x, rows[i])
            for at in range(x.starts[rows[i]], x.starts[rows[i] + 1]):
                if not batch.places[x.columns[at]]:
                    batch.places[x.columns[at]] = n_places
                    memset(batch.values + n_places * round_up(count, 8), 0, round_up(count, 8) * sizeof(double))
                    n_places += 1
                batch.values[batch.places[x.columns[at]] * round_up(count, 8) + i] = x.values[at]

    cdef void multiply(
        self, const Batch* batch, const Columns* columns, Size first, Size count, double** out, Arena scratch
    ) noexcept nogil:
        cdef const SparseRows* y = &self.y.sparse
        cdef double* values = <double*>take(&scratch, 2 * (self.longest_right + 1), sizeof(double))
        cdef int64_t* places = <int64_t*>(values + self.longest_right + 1)
        cdef double[BATCH_ROWS] products
        cdef Matrix by_feature = Matrix(<char*>batch.values, 0, batch.count, round_up(batch.count, 8), 1, True)
        cdef Size i, j, at, shared
        for j in range(count):
            shared = 0
            for at in range(y.starts[columns.rows[first + j]], y.starts[columns.rows[first + j] + 1]):
                values[shared], places[shared] = y.values[at], batch.places[y.columns[at]]
                shared += places[shared] != 0
            table.sparse_products(values, places, shared, by_feature, products)
            for i in range(batch.count):
                out[i][j] = products[i]


cdef inline double square_of(const SparseRows* x, Size row) noexcept nogil:
    cdef Size at
    cdef double square = 0
    for at in range(x.starts[row], x.starts[row + 1]):
        square += x.values[at] * x.values[at]
    return square
