"""Silhouettes from a search that sees every distance and keeps none.

The rows come sorted by cluster, so a query needs only the sum of the cluster that is going by.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from .._core._arrays cimport address_of
from .._core._table cimport Size, table
from ..neighbors._best cimport Best, start_nearest
from ..neighbors._search cimport Search


cdef struct Means:
    const int64_t* start  # of the cluster that is going by; the next one's follows
    Size row
    double sum, own, nearest_other


cdef void add_run(void* state, const double* distances, Size row, Size count) noexcept nogil:
    cdef Means* means = <Means*>state
    cdef Size size, stop, end = row + count
    distances -= row
    while row < end:
        stop = min(end, means.start[1], means.row if row < means.row else end)
        row += row == means.row
        means.sum += table.total(distances + row, stop - row)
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
    cdef Means* means
    cdef double* out

    def results(self, starts, int threads):
        """Each row's silhouette. `starts` has each cluster's first row, and then the number of rows."""
        out, means = np.empty(self.n_queries), np.empty((self.n_queries, sizeof(Means)), np.uint8)
        self.starts, self.means = <int64_t*>address_of(starts), <Means*>address_of(means)
        self.out = <double*>address_of(out)
        self.divide(threads, False)
        self.complete(threads)
        return out

    cdef void start(self, Best* best, Size part, void* items) noexcept nogil:
        start_nearest(best, 0, NULL)
        self.means[best.query] = Means(self.starts, best.query, 0, 0, INFINITY)
        best.sink, best.sink_state = add_run, self.means + best.query

    cdef void finish(self, Best* best, Size part) noexcept nogil:
        cdef double a = self.means[best.query].own, b = self.means[best.query].nearest_other
        self.out[best.query] = (b - a) / max(a, b) if a >= 0 and a != b else 0
