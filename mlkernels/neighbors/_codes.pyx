"""Rows in low precision: bytes with a scale per row, or float32. `_bounds.pxd` says what they prove."""

import math

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from .._core._arrays cimport address_of, contiguous_matrix, matrix_of, transposed
from .._core._jobs cimport Arena, Job, Worker, ceil_div, measuring_arena, round_up, take, threads_for
from .._core._table cimport COSINE, INNER_PRODUCT, MetricKind, table
from ._bounds cimport gate_offset, geometry_for, proved_error


cdef enum:
    # The largest value is scaled to about 2^28. Codes resolve 2^-40 to 2^40, so rows 10^20 times
    # smaller and queries 4,000 times larger are still screened.
    LARGEST_EXPONENT = 28
    SAMPLE_ROWS = 96
    TASK_BYTES = 1 << 17


cdef double scale_for(reference) except -1:
    """From the data's units to the codes'. A power of two, so that scaling is exact."""
    exponent = 0 if reference.metric.kind == COSINE else max(-500, math.frexp(reference.largest)[1])
    return math.ldexp(1, LARGEST_EXPONENT - exponent)


cdef object centre_of(reference):
    """The median of three sample means, which one outlier cannot move. Any centre would be correct."""
    step = max(1, len(reference.rows) // SAMPLE_ROWS)
    sample = reference.rows[::step].astype(np.float64)
    if reference.squares is not None:
        sample /= np.sqrt(np.maximum(reference.squares[::step, None], 1e-290))
    size = max(1, len(sample) // 3)
    means = np.sort(sample[:len(sample) // size * size].reshape(size, -1, sample.shape[1]).sum(axis=0), axis=0)
    return means[len(means) // 2] / size


cdef class Coder:
    """The centre and scale that a set of reference rows and all its queries are coded with."""

    def __init__(self, reference, bint in_bytes, Coder like=None):
        cdef MetricKind kind = reference.metric.kind
        n_features = reference.rows.shape[1]
        scale = scale_for(reference)
        self.geometry = geometry_for(kind, scale, n_features)
        if like is not None:
            self.centre = like.centre
        else:
            self.centre = np.zeros(n_features) if kind == INNER_PRODUCT else centre_of(reference) * scale
        self.words = ceil_div(n_features, 4) if in_bytes else n_features
        self.reference_book = Codebook(<double*>address_of(self.centre), 127 * in_bytes, table.reference_bias)
        self.query_book = Codebook(self.reference_book.centre, table.query_levels * in_bytes, 0)

    cdef Coding encode(
        self, const Codebook* book, const Matrix* x, Size row, const double* squares, float* centred, char* code
    ) noexcept nogil:
        """Codes one row. `centred` is scratch for it; both outputs may be written 64 bytes too far."""
        cdef bint has_direction = self.geometry.kind != COSINE or squares[row] > 1e-290
        cdef double scale = self.geometry.scale
        if self.geometry.kind == COSINE and has_direction:
            scale /= sqrt(squares[row])
        cdef Coding coding = table.encode(book[0], x[0], row, scale, centred, code)
        coding.error = proved_error(&self.geometry, coding) if has_direction else INFINITY
        return coding


cdef class Codes:
    """Reference rows, coded and packed for the screening tile."""

    def __init__(self, Coder coder, reference, n_jobs):
        cdef Packing job = Packing.__new__(Packing)
        cdef Arena arena = measuring_arena()
        cdef Size n_rows = len(reference.rows), padded = round_up(n_rows, table.panel_bytes // 4)
        self.arrays = np.empty(padded * (coder.words + 4) + 16, np.float32)
        job.steps = <float*>((<uintptr_t>address_of(self.arrays) + 63) & ~<uintptr_t>63)
        job.errors, job.offsets, job.squares = job.steps + padded, job.steps + 2 * padded, job.steps + 3 * padded
        job.panels = job.steps + 4 * padded
        self.squares = job.squares
        self.rows = CodedRows(
            <char*>job.panels, job.steps, job.errors, job.offsets, n_rows, coder.words, coder.query_book.levels > 0
        )

        job.coder, job.x = coder, matrix_of(reference.rows)
        job.row_squares = <double*>address_of(reference.squares)
        job.task_panels = ceil_div(TASK_BYTES, table.panel_bytes * job.x.cols)
        job.lay_out(&arena)
        job.run(
            ceil_div(padded, job.task_panels * table.panel_bytes // 4),
            threads_for(n_rows * (20 + 0.25 * job.x.cols), n_jobs), arena.used,
        )


cdef struct Workspace:
    float* centred
    float* codes


cdef class Packing(Job):
    cdef Coder coder
    cdef Matrix x
    cdef const double* row_squares
    cdef Size task_panels
    cdef float* panels
    cdef float* steps
    cdef float* errors
    cdef float* offsets
    cdef float* squares

    cdef Workspace lay_out(self, Arena* arena) noexcept nogil:
        cdef Workspace space
        space.centred = <float*>take(arena, self.x.cols, sizeof(float))
        space.codes = <float*>take(arena, self.coder.words * table.panel_bytes + 64, 1)
        return space

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(&worker.scratch)
        cdef Size panel, width = table.panel_bytes // 4
        for panel in range(index * self.task_panels, min((index + 1) * self.task_panels, ceil_div(self.x.rows, width))):
            self.pack_panel(panel * width, width, space)

    cdef void pack_panel(self, Size first, Size width, Workspace space) noexcept nogil:
        cdef Size row, words = self.coder.words
        cdef float* code = space.codes
        cdef Coding coding
        for row in range(first, first + width):
            if row < self.x.rows:
                coding = self.coder.encode(
                    &self.coder.reference_book, &self.x, row, self.row_squares, space.centred, <char*>code
                )
                self.offsets[row] = gate_offset(&self.coder.geometry, coding)
            else:
                memset(code, 0, words * 4)
                coding, self.offsets[row] = Coding(0, 0, 0, 0), INFINITY
            self.steps[row], self.errors[row], self.squares[row] = coding.step, coding.error, coding.square
            code += words
        # Packing only moves words, so four bytes can travel as one float.
        table.pack(
            transposed(contiguous_matrix(space.codes, width, words, False)), False, <char*>(self.panels + first * words)
        )
