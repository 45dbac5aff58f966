"""The nearest of a set of centres, for fixed rows and centres that keep moving: what every engine offers.

A pair's *cost* is its squared euclidean distance, or its cosine distance, in float64. A row's winner
is the centre with the least cost, and the lowest number on a tie. Its *gap* is at most how much
further every other centre is, as a distance between rows that are unit for cosine, times `scale`.
"""

import numpy as np

from .._core._reductions import row_squares

from libc.math cimport sqrt

from .._core._arrays cimport address_of, rows_from
from .._core._table cimport COSINE, Metric, Query, table
from ._codes cimport scale_for


cdef class Winners:
    def __init__(self, points):
        self.points, self.rows, self.scale = points, rows_from(points.rows), scale_for(points)
        self.is_cosine = points.metric.kind == COSINE
        self.row_squares = <double*>address_of(points.squares)
        if self.is_cosine:  # a row with no direction stays zero
            self.row_scales = np.where(points.squares > 1e-290, np.maximum(points.squares, 1e-290) ** -0.5, 0)

    def aim(self, centres, n_jobs):
        """Takes the centres for the calls that follow: contiguous float64, which must not change meanwhile."""
        if centres.dtype != np.float64 or centres.shape[1:] != (self.rows.width,) or not 0 < len(centres) < 2**31:
            raise ValueError(f"expected float64 centres of width {self.rows.width}, not of shape {centres.shape}")
        self.centres, self.centre_data, self.n_centres = centres, <double*>address_of(centres), len(centres)
        if self.is_cosine or self.rows.dense.data == NULL:
            self.squares_of_centres = row_squares(centres, n_jobs)
            self.centre_squares = <double*>address_of(self.squares_of_centres)

    cdef double nanoseconds_per_row(self) noexcept:
        return 0

    cdef void measure(self, Arena* arena) noexcept:
        """Takes from the arena the most that any call below will take from its scratch."""

    cdef void nearest(
        self, const int64_t* rows, Size count, int32_t* winners, float* gaps, Arena scratch
    ) noexcept nogil:
        """Both outputs have room for a whole group."""

    cdef void nearer(
        self, const int64_t* rows, Size count, const double* limits, Pairs* out, Arena scratch
    ) noexcept nogil:
        """Lists, with its cost, at least each pair whose cost is below limits[row]. `out` has room for all."""

    cdef void fill_costs(self, Pairs pairs, Arena scratch) noexcept nogil:
        pass

    cdef double cosine_cost(self, double product, Size row, Size centre) noexcept nogil:
        table.finish_distances(
            Metric(COSINE, 2), Query(NULL, self.row_squares[row], 2), self.centre_squares + centre, 1, &product
        )
        return product

    cdef double distance_at(self, double cost) noexcept nogil:
        """In the units of gaps."""
        return sqrt(2 * cost if self.is_cosine else cost) * self.scale
