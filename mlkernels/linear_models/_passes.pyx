"""The loss of a linear model and its gradient. A band of dense rows is read once, and used twice from cache."""

import numpy as np

from .._core.checks import to_csr

from cython cimport final
from libc.string cimport memcpy, memset

from .._core._arrays cimport (
    Rows, SparseRows, address_of, contiguous_matrix, float_at, item_bytes, matrix_of, rows_from, rows_of,
    sparse_rows_of, transposed,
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
    char* scores  # classes x rows, in the rows' own type; and then the gradients by them
    double* raw
    Slopes* slopes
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
    cdef object held, n_jobs, sums, coef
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
        laid_out = coef if self.residual_data else coef.T
        self.coef[:-8].reshape(laid_out.shape)[...] = laid_out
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
        band.scores, band.raw = <char*>take(arena, size + 8, 8), <double*>take(arena, size, 8)
        band.slopes = <Slopes*>take(arena, size + self.n_classes + 8, sizeof(Slopes))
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
        cdef double* sums = self.block_sums + index * self.sums_size
        memset(sums, 0, self.sums_size * sizeof(double))
        while first < end and not self.stopped(worker):
            if self.residual_data == NULL:
                self.add_dense(band, first, min(self.band_rows, end - first), sums)
            else:
                self.add_sparse(band, first, min(self.band_rows, end - first), sums)
            first += self.band_rows

    cdef void add_dense(self, Band band, Size first, Size count, double* sums) noexcept nogil:
        cdef Size i, k = self.n_classes
        cdef Matrix rows = rows_of(self.x.dense, first, count)
        cdef Matrix scores = contiguous_matrix(band.scores, k, count, rows.is_double)
        multiply_few(self.coefficients, transposed(rows), scores)
        self.measure(band, first, scores, sums)
        multiply_few(scores, rows, contiguous_matrix(band.partial, k, rows.cols, rows.is_double))
        for i in range(k * rows.cols):
            sums[1 + k + i] += float_at(band.partial, i, rows.is_double)

    cdef void add_sparse(self, Band band, Size first, Size count, double* sums) noexcept nogil:
        """The gradients by the scores are kept, for a pass over the columns."""
        cdef Size i, j, k = self.n_classes
        cdef double* scores = <double*>band.scores
        for i in range(count):
            sparse_product(&self.x.sparse, first + i, self.coefficients, band.own)
            for j in range(k):
                scores[j * count + i] = band.own[j]
        self.measure(band, first, contiguous_matrix(scores, k, count, True), sums)
        for i in range(count):
            for j in range(k):
                self.residual_data[(first + i) * k + j] = scores[j * count + i]

    cdef void measure(self, Band band, Size first, Matrix scores, double* sums) noexcept nogil:
        cdef const double* weights = self.weights + first if self.weights != NULL else NULL
        cdef Predictions rows = Predictions(
            band.raw, self.targets + first, weights, scores.cols, scores.rows, scores.cols
        )
        sums[0] += table.measure_residuals(self.loss, rows, scores, self.intercepts, band.slopes, sums + 1)
