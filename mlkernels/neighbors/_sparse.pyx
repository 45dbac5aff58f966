"""Search among sparse rows, through an inverted index: a query meets only rows that share a feature.

For cosine and inner product that gives the exact sums, in order of the features. For a Minkowski
metric, with size(x) = sum |x_j|^p,

    distance^p = size(q) + size(x) + sum over shared features of |q_j - x_j|^p - |q_j|^p - |x_j|^p.

That cancels for near rows, so it only screens: the rows that pass are merged with the query and
measured directly. Chebyshev distance has no such sum, and every row is merged.
"""

import numpy as np

from libc.math cimport INFINITY, NAN, pow
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport lower_bound

from .._core._arrays cimport SparseRows, address_of, contiguous_matrix, sparse_rows_of
from .._core._jobs cimport Arena, Worker, take
from .._core._table cimport CHEBYSHEV, COSINE, INNER_PRODUCT, Query, Size, lowest_bit, table
from ._best cimport Best, Neighbor, capacity_for, offer_rows, offer_run, start_nearest, tighten
from ._search cimport Batch, Engine, Search


cdef enum:
    BLOCK_ROWS = 4096  # their sums stay in L1
    COMMON = 10  # a feature in one row of this many, or more, is also stored dense, for SIMD


# A feature of the query, and the entries of the inverted index that are still to come for it.
cdef struct Cursor:
    double value
    Size at, end
    const double* dense  # or NULL


cdef struct Workspace:
    Cursor* cursors
    double* sums
    double* merged_query
    double* merged_row
    Neighbor* lowest_sums


cdef inline double power(double magnitude, double p) noexcept nogil:
    return magnitude if p == 1 else magnitude * magnitude if p == 2 else pow(magnitude, p)


cdef inline Size length_of(const SparseRows* x, Size row) noexcept nogil:
    return x.starts[row + 1] - x.starts[row]


cdef double size_of(const SparseRows* x, Size row, double p) noexcept nogil:
    cdef double size = 0
    cdef Size at
    for at in range(x.starts[row], x.starts[row + 1]):
        size += power(abs(x.values[at]), p)
    return size


def row_sizes(csr, double p):
    """The sum of |value|^p over each row, in order of the features."""
    cdef SparseRows x = sparse_rows_of(csr)
    sizes = np.empty(x.rows)
    cdef double* out = <double*>address_of(sizes)
    cdef Size row
    with nogil:
        for row in range(x.rows):
            out[row] = size_of(&x, row, p)
    return sizes


cdef double kth_lowest(Best lowest, Workspace space, Size first, Size count) noexcept nogil:
    """Among a block's sums, for the query of a `Best`, which is passed as a copy."""
    start_nearest(&lowest, lowest.k, space.lowest_sums)
    offer_run(&lowest, space.sums, first, count)
    tighten(&lowest)
    return lowest.limit


cdef class InvertedIndex(Engine):
    cdef SparseRows x, by_feature
    cdef const int64_t* features  # of the rows of `by_feature`
    cdef const int64_t* dense_places  # of each feature among `dense`, or -1
    cdef const double* dense
    cdef const double* sizes
    cdef Size longest_row
    cdef bint is_product
    cdef object arrays

    def __init__(self, reference):
        Engine.__init__(self, reference)
        csr = reference.rows
        self.x = sparse_rows_of(csr)
        self.is_product = self.metric.kind in (COSINE, INNER_PRODUCT)
        self.longest_row = np.diff(csr.indptr).max()
        self.batch_size, self.row_multiple = 16, BLOCK_ROWS

        features = np.arange(min(self.n_features, 8 * csr.nnz + 1), dtype=np.int64)
        if len(features) < self.n_features:  # hashed features: most are unused
            features, numbers = np.unique(csr.indices, return_inverse=True)
            csr = type(csr)((csr.data, numbers, csr.indptr), shape=(self.n_rows, len(features)))
        csc = csr.tocsc()
        csc.indices, csc.indptr = csc.indices.astype(np.int64, copy=False), csc.indptr.astype(np.int64, copy=False)
        sizes = None if self.is_product or self.metric.kind == CHEBYSHEV else row_sizes(csr, self.metric.p)
        is_common = (COMMON * np.diff(csc.indptr) >= self.n_rows) & (self.metric.p == 2)
        dense = csc[:, is_common].T.toarray("C")
        dense_places = np.where(is_common, is_common.cumsum(dtype=np.int64) - 1, -1)
        self.arrays = features, csc, sizes, dense, dense_places
        self.dense, self.dense_places = <double*>address_of(dense), <int64_t*>address_of(dense_places)
        self.by_feature, self.features = sparse_rows_of(csc), <int64_t*>address_of(features)
        self.sizes = <double*>address_of(sizes)

    cdef Workspace lay_out(self, Size longest_query, Size k, Arena* arena) noexcept nogil:
        cdef Workspace space
        space.cursors = <Cursor*>take(arena, longest_query, sizeof(Cursor))
        space.sums = <double*>take(arena, BLOCK_ROWS, sizeof(double))
        space.merged_query = <double*>take(arena, longest_query + self.longest_row, sizeof(double))
        space.merged_row = <double*>take(arena, longest_query + self.longest_row, sizeof(double))
        space.lowest_sums = <Neighbor*>take(arena, capacity_for(k), sizeof(Neighbor))
        return space

    cdef void measure(self, Search search, Size n_queries, Arena* arena) noexcept:
        cdef Size row, longest = 0
        for row in range(search.n_queries):
            longest = max(longest, length_of(&search.queries.sparse, row))
        self.lay_out(longest, search.k, arena)

    cdef void answer(self, Search search, Batch* batch, Worker* worker) noexcept nogil:
        cdef Size i, first, count, n_cursors
        cdef Arena arena
        cdef Workspace space
        cdef Best* best
        for i in range(batch.count):
            best, arena, first = &batch.best[i], worker.scratch, batch.first_row
            space = self.lay_out(length_of(&search.queries.sparse, best.query), search.k, &arena)
            n_cursors = self.open_cursors(&search.queries.sparse, best.query, first, space.cursors)
            while first < batch.last_row:
                if search.stopped(worker):
                    return
                count = min(BLOCK_ROWS, batch.last_row - first)
                self.add_shared_terms(space, n_cursors, first, count)
                if self.is_product:
                    self.offer_products(search, best, space.sums, first, count)
                elif best.sink != NULL:
                    self.offer_all(&search.queries.sparse, best, space, first, count)
                else:
                    self.offer_screened(&search.queries.sparse, best, space, first, count)
                first += count

    cdef Size open_cursors(self, const SparseRows* queries, Size query, Size first_row, Cursor* cursors) noexcept nogil:
        cdef const int64_t* rows = self.by_feature.columns
        cdef Size at, feature, start, end, count = 0
        for at in range(queries.starts[query], queries.starts[query + 1]):
            feature = queries.columns[at]
            if self.by_feature.rows < self.n_features:
                feature = lower_bound(self.features, self.features + self.by_feature.rows, feature) - self.features
                if feature == self.by_feature.rows or self.features[feature] != queries.columns[at]:
                    continue
            start, end = self.by_feature.starts[feature], self.by_feature.starts[feature + 1]
            if first_row:
                start = lower_bound(rows + start, rows + end, first_row) - rows
            cursors[count] = Cursor(queries.values[at], start, end, NULL)
            if self.dense_places[feature] >= 0:
                cursors[count].dense = self.dense + self.dense_places[feature] * self.n_rows
            count += 1
        return count

    cdef void add_shared_terms(self, Workspace space, Size n_cursors, Size first, Size count) noexcept nogil:
        """Leaves in each row's sum its product with the query, or distance^p - size(query)."""
        cdef const int64_t* rows = self.by_feature.columns
        cdef const double* values = self.by_feature.values
        cdef double* sums = space.sums
        cdef double q, size, p = self.metric.p, factor = 1 if self.is_product else -2
        cdef Size i, at, end, last = first + count
        if self.sizes == NULL:
            memset(sums, 0, count * sizeof(double))
        else:
            memcpy(sums, self.sizes + first, count * sizeof(double))
        for i in range(n_cursors if self.metric.kind != CHEBYSHEV else 0):
            q, at, end = space.cursors[i].value, space.cursors[i].at, space.cursors[i].end
            if space.cursors[i].dense != NULL:
                table.add_products(sums, factor * q, space.cursors[i].dense + first, count)
            elif p == 2:
                q *= factor
                while at < end and rows[at] < last:
                    sums[rows[at] - first] += q * values[at]
                    at += 1
            else:
                size = power(abs(q), p)
                while at < end and rows[at] < last:
                    sums[rows[at] - first] += power(abs(q - values[at]), p) - size - power(abs(values[at]), p)
                    at += 1
            space.cursors[i].at = at

    cdef void offer_products(self, Search search, Best* best, double* sums, Size first, Size count) noexcept nogil:
        cdef Query query = Query(NULL, search.squares[best.query] if self.squares != NULL else 0, best.limit)
        table.finish_distances(self.metric, query, self.squares + first if self.squares != NULL else NULL, count, sums)
        offer_run(best, sums, first, count)

    cdef void offer_screened(
        self, const SparseRows* queries, Best* best, Workspace space, Size first, Size count
    ) noexcept nogil:
        cdef uint64_t passed
        cdef int64_t row
        cdef Size start = 0
        cdef Size n_terms = self.longest_row + length_of(queries, best.query)
        # A sum errs by a rounding per term of size(q) + size(x), and size(x) <= 2^p (size(q) + distance^p).
        cdef double slack = (n_terms + 512) * pow(2, min(self.metric.p, 512) - 49)
        cdef double distance, size = size_of(queries, best.query, self.metric.p)
        cdef double bound = self.sum_bound(size, best.limit, slack)
        if best.k and bound == INFINITY and self.sizes != NULL and slack < 1e-3:
            # The k rows with the lowest sums show how far the answer can reach, before any is merged.
            bound = kth_lowest(best[0], space, first, count)
            bound += 4 * slack * (abs(bound) + 2 * size) + 1e-300
        while start < count:
            passed = table.bits_at_most(space.sums + start, min(64, count - start), bound)
            while passed:
                row = first + start + lowest_bit(passed)
                passed &= passed - 1
                if space.sums[row - first] <= bound:
                    distance = self.distance(queries, best.query, row, space)
                    if offer_rows(best, &distance, &row, 1):
                        bound = min(bound, self.sum_bound(size, best.limit, slack))
            start += 64

    cdef double sum_bound(self, double size, double limit, double slack) noexcept nogil:
        """No row with a larger sum is within the limit."""
        if self.metric.kind == CHEBYSHEV:
            return INFINITY
        cdef double reach = power(max(limit, 0), self.metric.p)
        return reach - size + slack * (reach + size) + 1e-300

    cdef void offer_all(
        self, const SparseRows* queries, Best* best, Workspace space, Size first, Size count
    ) noexcept nogil:
        """Trusts the sums that kept at least an eighth of their terms' size, and merges for the rest."""
        cdef double* sums = space.sums
        cdef double size = size_of(queries, best.query, self.metric.p)
        cdef Size i
        for i in range(count):
            sums[i] += size
            if self.sizes == NULL or not 8 * sums[i] >= size + self.sizes[first + i]:
                sums[i] = NAN
        table.finish_distances(self.metric, Query(NULL, 0, INFINITY), NULL, count, sums)
        for i in range(count):
            if not sums[i] < INFINITY:
                sums[i] = self.distance(queries, best.query, first + i, space)
        offer_run(best, sums, first, count)

    cdef double distance(self, const SparseRows* queries, Size query, Size row, Workspace space) noexcept nogil:
        """Lines up the features that either has, and measures them as dense rows: zeros change no bit."""
        cdef Size q = queries.starts[query], q_end = queries.starts[query + 1]
        cdef Size x = self.x.starts[row], x_end = self.x.starts[row + 1], count = 0
        cdef bint in_query, in_row
        cdef int64_t only_row = 0
        cdef double distance
        while q < q_end and x < x_end:
            in_query, in_row = queries.columns[q] <= self.x.columns[x], queries.columns[q] >= self.x.columns[x]
            space.merged_query[count], space.merged_row[count] = queries.values[q] * in_query, self.x.values[x] * in_row
            q, x, count = q + in_query, x + in_row, count + 1
        while q < q_end:
            space.merged_query[count], space.merged_row[count] = queries.values[q], 0
            q, count = q + 1, count + 1
        while x < x_end:
            space.merged_query[count], space.merged_row[count] = 0, self.x.values[x]
            x, count = x + 1, count + 1
        table.distances_to_rows(
            self.metric, Query(space.merged_query, 0, INFINITY), contiguous_matrix(space.merged_row, 1, count, True),
            NULL, &only_row, 1, &distance,
        )
        return distance
