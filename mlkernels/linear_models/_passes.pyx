"""The loss of a linear model and its gradient. A band of dense rows is read once, and used twice from cache."""

import numpy as np

from .._core.checks import to_csr

from cython cimport final
from libc.string cimport memcpy, memset

from .._core._arrays cimport (
    Rows, SparseRows, address_of, contiguous_matrix, float_at, item_bytes, matrix_of, rows_from, rows_of,
    set_float, sparse_rows_of, transposed,
)
from .._core._jobs cimport Arena, Job, Worker, ceil_div, measuring_arena, round_up, take, threads_for
from .._core._table cimport (
    LOGISTIC, SOFTMAX, SQUARED, Loss, Matrix, Predictions, Size, Slopes, most_streamed_rows, table,
)


cdef enum:
    BAND_BYTES = 192 << 10
    MOST_BLOCKS = 32  # each has sums of its own
    TASK_COLUMNS = 1024


cdef struct Band:
    double* raw  # these three are classes x rows
    Slopes* slopes
    char* narrow  # in the rows' own type
    Slopes* totals
    char* partial  # classes x features
    double* own  # one row's scores


cdef void multiply_few(Matrix a, Matrix b, Matrix c) noexcept nogil:
    cdef Size band, most = most_streamed_rows
    for band in range(ceil_div(a.rows, most)):
        if b.col_step == 1 and b.cols > 1:
            table.multiply_streams(rows_of(a, band * most, most), b, rows_of(c, band * most, most))
        else:
            table.multiply_dots(rows_of(a, band * most, most), b, rows_of(c, band * most, most))


cdef void sparse_product(const SparseRows* x, Size row, Matrix b, double* out) noexcept nogil:
    """The rows of b may be read, and `out` written, to the end of a vector."""
    cdef Size at, start = x.starts[row], end = x.starts[row + 1]
    cdef double total = 0
    if b.cols > 1:
        table.sparse_products(x.values + start, x.columns + start, end - start, b, out)
        return
    for at in range(start, end):
        total += x.values[at] * (<double*>b.data)[x.columns[at]]
    out[0] = total


@final
cdef class Passes(Job):
    cdef object held, n_jobs, sums, coef, residuals
    cdef Rows x
    cdef SparseRows columns
    cdef Loss loss
    cdef Matrix coefficients  # classes x features, or its transpose if the rows are sparse
    cdef const double* intercepts
    cdef const double* targets
    cdef const double* weights
    cdef double* block_sums  # of each block: the loss, and the gradients of the intercepts and any dense coefficients
    cdef double* residual_data  # rows x classes, if the rows are sparse
    cdef double* gradient  # or NULL while the tasks are blocks of rows
    cdef Size n_classes, band_rows, block_rows, sums_size

    def __init__(self, rows, targets, weights, bint is_squared, Size n_classes, n_jobs):
        """Dense rows are contiguous by row or by column."""
        self.x, self.n_classes, self.n_jobs, self.held = rows_from(rows), n_classes, n_jobs, [rows, targets, weights]
        self.targets, self.weights = <double*>address_of(targets), <double*>address_of(weights)
        self.loss.kind = SQUARED if is_squared else LOGISTIC if n_classes == 1 else SOFTMAX
        cdef Size n_dense = self.x.dense.cols, n_blocks = max(1, min(MOST_BLOCKS, rows.size // 50_000))
        self.band_rows = round_up(max(1, BAND_BYTES // (n_dense * item_bytes(self.x.dense) + 32 * n_classes)), 16)
        self.block_rows = ceil_div(self.x.count, min(n_blocks + n_blocks % 2, ceil_div(self.x.count, 64 * n_classes)))
        self.sums_size = 1 + n_classes * (1 + n_dense)
        self.sums = np.empty((ceil_div(self.x.count, self.block_rows), self.sums_size))
        self.block_sums = <double*>address_of(self.sums)
        self.coef = np.zeros(n_classes * self.x.width + 8, rows.dtype)
        if n_dense:
            self.coefficients = matrix_of(self.coef[:-8].reshape(n_classes, -1))
        else:
            self.coefficients = matrix_of(self.coef[:-8].reshape(-1, n_classes))
            self.held += [to_csr(rows.T), np.zeros(self.x.count * n_classes + 8)]
            self.columns, self.residual_data = sparse_rows_of(self.held[3]), <double*>address_of(self.held[4])

    def evaluate(self, coef, intercepts):
        """For features x classes: the weighted sum of the losses, and its gradients by the two arguments."""
        cdef Arena arena = measuring_arena()
        cdef Size k = self.n_classes
        cdef int threads = self.useful_threads()
        self.coef[:-8].reshape(
            coef.shape if self.residual_data else (k, -1)
        )[...] = coef if self.residual_data else coef.T
        self.intercepts, self.gradient = <double*>address_of(intercepts), <double*>NULL
        self.lay_out(&arena)
        self.run(len(self.sums), threads, arena.used)
        totals = self.sums.sum(axis=0)
        if self.residual_data == NULL:
            return totals[0], totals[1 + k:].reshape(k, -1).T, totals[1:1 + k]
        gradient = np.empty(coef.shape)
        self.gradient = <double*>address_of(gradient)
        self.run(ceil_div(self.x.width, TASK_COLUMNS), threads, arena.used)
        return totals[0], gradient, totals[1:]

    def useful_threads(self):
        return threads_for(
            self.held[0].size * (0.1 + 0.03 * self.n_classes) + 4 * self.x.count * self.n_classes, self.n_jobs
        )

    cdef Band lay_out(self, Arena* arena) noexcept nogil:
        cdef Size size = self.n_classes * self.band_rows
        cdef Band band
        band.raw, band.slopes = <double*>take(arena, size, 8), <Slopes*>take(arena, size, sizeof(Slopes))
        band.narrow, band.totals = <char*>take(arena, size, 8), <Slopes*>take(arena, self.n_classes, sizeof(Slopes))
        band.partial = <char*>take(arena, self.n_classes * self.x.dense.cols, 8)
        band.own = <double*>take(arena, self.n_classes, 8)
        return band

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Band band = self.lay_out(&worker.scratch)
        cdef Size column, k = self.n_classes, first = index * self.block_rows
        cdef Size end = min(first + self.block_rows, self.x.count)
        if self.gradient != NULL:
            for column in range(index * TASK_COLUMNS, min((index + 1) * TASK_COLUMNS, self.x.width)):
                sparse_product(&self.columns, column, contiguous_matrix(self.residual_data, 0, k, True), band.own)
                memcpy(self.gradient + column * k, band.own, k * sizeof(double))
            return
        memset(self.block_sums + index * self.sums_size, 0, self.sums_size * sizeof(double))
        memset(band.totals, 0, k * sizeof(Slopes))
        while first < end and not self.stopped(worker):
            self.add_band(band, first, min(self.band_rows, end - first), self.block_sums + index * self.sums_size)
            first += self.band_rows

    cdef void add_band(self, Band band, Size first, Size count, double* sums) noexcept nogil:
        cdef Size i, j, k = self.n_classes
        cdef bint is_dense = self.residual_data == NULL, is_double = self.x.dense.is_double
        cdef Matrix rows = self.x.dense, narrow = contiguous_matrix(band.narrow, k, count, is_double)
        cdef Predictions predictions = Predictions(band.raw, self.targets + first, self.weights, count, k, count)
        cdef double intercept
        if self.weights != NULL:
            predictions.weights += first
        if is_dense:
            rows = rows_of(rows, first, count)
            multiply_few(self.coefficients, transposed(rows), narrow)
        for j in range(k if is_dense else 0):
            intercept = self.intercepts[j]
            for i in range(j * count, (j + 1) * count):
                band.raw[i] = float_at(band.narrow, i, is_double) + intercept
        for i in range(0 if is_dense else count):
            sparse_product(&self.x.sparse, first + i, self.coefficients, band.own)
            for j in range(k):
                band.raw[j * count + i] = band.own[j] + self.intercepts[j]

        sums[0] += table.measure_loss(self.loss, predictions, True, band.slopes, band.totals)
        for j in range(k):
            for i in range(j * count, (j + 1) * count):
                band.raw[i] = band.slopes[i].gradient
                set_float(band.narrow, i, band.slopes[i].gradient, is_double)
            sums[1 + j] += table.total(band.raw + j * count, count)
            for i in range(0 if is_dense else count):
                self.residual_data[(first + i) * k + j] = band.raw[j * count + i]
        if is_dense:
            multiply_few(narrow, rows, contiguous_matrix(band.partial, k, rows.cols, is_double))
            for i in range(k * rows.cols):
                sums[1 + k + i] += float_at(band.partial, i, is_double)
