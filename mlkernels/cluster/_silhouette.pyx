"""Silhouettes from a search that sees every distance and keeps none.

The rows come sorted by cluster, so a query needs only the sum of the cluster that is going by.
"""

import numpy as np

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t

from .._core._arrays cimport address_of
from .._core._table cimport EUCLIDEAN, Matrix, Metric, Query, Size, table
from ..neighbors._best cimport Best, start_nearest
from ..neighbors._search cimport Search


cdef struct Means:
    const Matrix* x
    double* widened
    const int64_t* start  # of the cluster that is going by; the next one's follows
    Size row
    double sum, own, nearest_other


cdef double mended_total(const Means* means, const double* distances, Size row, Size stop) noexcept nogil:
    """Measures directly the distances that an expansion gave up on."""
    cdef double[64] found
    cdef int64_t[64] rows
    cdef double total = 0
    cdef Size count = 0
    table.widen_row(means.x[0], means.row, means.widened)
    for row in range(row, stop):
        rows[count] = row
        count += isnan(distances[row]) != 0
        total += 0 if isnan(distances[row]) else distances[row]
        if count == 64 or row + 1 == stop:
            table.distances_to_rows(
                Metric(EUCLIDEAN, 2), Query(means.widened, 0, INFINITY), means.x[0], NULL, rows, count, found
            )
            total, count = total + table.total(found, count), 0
    return total


cdef void add_run(void* state, const double* distances, Size row, Size count) noexcept nogil:
    cdef Means* means = <Means*>state
    cdef Size size, stop, end = row + count
    cdef double total
    distances -= row
    while row < end:
        stop = min(end, means.start[1], means.row if row < means.row else end)
        row += row == means.row
        total = table.total(distances + row, stop - row)
        means.sum += mended_total(means, distances, row, stop) if isnan(total) else total
        row = stop
        if row == means.start[1]:
            size = row - means.start[0]
            if means.start[0] <= means.row < row:
                means.own = means.sum / (size - 1) if size > 1 else -1
            else:
                means.nearest_other = min(means.nearest_other, means.sum / size)
            means.sum = 0
            means.start += 1


cdef class SilhouetteSearch(Search):
    cdef const int64_t* starts
    cdef double* out

    def results(self, starts, int threads):
        """Each row's silhouette. `starts` has each cluster's first row, and then the number of rows."""
        out = np.empty(self.n_queries)
        self.starts, self.out = <int64_t*>address_of(starts), <double*>address_of(out)
        self.query_bytes = sizeof(Means) + self.queries.dense.cols * sizeof(double)
        self.divide(threads, False)
        self.complete(threads)
        return out

    cdef void start(self, Best* best, Size part, void* room) noexcept nogil:
        cdef Means* means = <Means*>room
        means[0] = Means(&self.queries.dense, <double*>(means + 1), self.starts, best.query, 0, 0, INFINITY)
        start_nearest(best, 0, NULL)
        best.sink, best.sink_state = add_run, room

    cdef void finish(self, Best* best, Size part) noexcept nogil:
        cdef double a = (<Means*>best.sink_state).own, b = (<Means*>best.sink_state).nearest_other
        self.out[best.query] = (b - a) / max(a, b) if a >= 0 and a != b else 0
