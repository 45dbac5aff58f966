"""Each feature as the ranks of its values among the distinct ones, found once for all trees and stored by column.

Ranks of one or two bytes are also stored by row. A small node would touch a cache line of a column for each
sample, but its own rows stay in cache for its whole subtree.
"""

import numpy as np

from .._core._outputs import aligned_empty

from cython cimport final
from libc.math cimport isnan
from libc.stdint cimport UINT32_MAX, uint8_t, uint16_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy
from libcpp.algorithm cimport sort

from .._core._arrays cimport address_of, rows_from, value_at
from .._core._jobs cimport Worker, ceil_div, take, threads_for
from ._sorting cimport Entry, key_of, number_of, sort_keys


cdef enum:
    TASK_VALUES = 1 << 20
    CACHED_BYTES = 768 << 10
    BAND_ROWS = 256
    DENSE_SHARE = 32  # a sparse column with a value in one row of this many is stored whole


ctypedef fused Rank:
    uint8_t
    uint16_t
    uint32_t


cdef inline uint32_t rough_key(double value) noexcept nogil:
    """Orders like the nearest float32, with NaN last."""
    cdef float rounded = <float>value + <float>0
    cdef uint32_t bits
    memcpy(&bits, &rounded, 4)
    return UINT32_MAX if isnan(value) else bits ^ (<uint32_t>(<int32_t>bits >> 31) | 0x80000000U)


cdef extern from * nogil:
    """
    struct ByValue {
        const double* values;
        bool operator()(uint64_t a, uint64_t b) const { return values[uint32_t(a)] < values[uint32_t(b)]; }
    };
    """
    cdef struct ByValue:
        const double* values


cdef Range gather_dense(const Rank* ranks, Size step, const Sample* samples, Size count, uint32_t* keys) noexcept nogil:
    cdef uint32_t key, low = UINT32_MAX, high = 0
    cdef Size i
    for i in range(count):
        key = keys[i] = ranks[samples[i].row * step]
        low, high = min(low, key), max(high, key)
    return Range(low, high)


cdef inline Size first_from(const int32_t* rows, Size step, Size count, int32_t row) noexcept nogil:
    """The place of the last of some rising rows that is not past this one, or 0."""
    cdef Size first = 0
    while count > 1:
        first += (rows[(first + count // 2) * step] <= row) * (count // 2)
        count -= count // 2
    return first


cdef Size find_stored(
    const Column* column, const Sample* samples, Size count, uint32_t* keys, int32_t* found
) noexcept nogil:
    """Lists the samples that a sparse column stores, with their ranks. The shorter list is looked up in the longer."""
    cdef Size i, j, at, n_found = 0
    for j in range(min(count, column.count)):
        if count < column.count:
            i, at = j, first_from(column.rows, 1, column.count, samples[j].row)
        else:
            i, at = first_from(&samples.row, sizeof(Sample) // 4, count, column.rows[j]), j
        found[n_found], keys[n_found] = i, (<uint32_t*>column.ranks)[at]
        n_found += samples[i].row == column.rows[at]
    return n_found


cdef Range gather_sparse(
    const Column* column, const Sample* samples, Size count, uint32_t* keys, int32_t* spare
) noexcept nogil:
    cdef uint32_t* stored = <uint32_t*>spare + count
    cdef Size i, n_found = find_stored(column, samples, count, stored, spare)
    cdef Range span = Range(column.zero_rank, column.zero_rank) if n_found < count else Range(UINT32_MAX, 0)
    for i in range(count if n_found else 0):
        keys[i] = column.zero_rank
    for i in range(n_found):
        keys[spare[i]], span = stored[i], Range(min(span.low, stored[i]), max(span.high, stored[i]))
    return span


cdef void store_ranks(
    Rank* out, const uint32_t* ranks, const int64_t* rows, Size count, Size n_rows, uint32_t zero_rank
) noexcept nogil:
    cdef Size i
    for i in range(n_rows if rows != NULL else 0):
        out[i] = zero_rank
    for i in range(count):
        out[i if rows == NULL else rows[i]] = ranks[i]


@final
cdef class Ranks(Job):
    def __init__(self, x, categorical, n_jobs):
        """`x` is dense, or the transpose of a sparse table. `categorical` lists features."""
        self.held, self.x = x, rows_from(x)
        cdef bint is_dense = self.x.dense.data != NULL
        self.n_rows, self.n_features = x.shape if is_dense else x.shape[::-1]
        self.columns = <Column*>calloc(self.n_features, sizeof(Column))
        if self.columns == NULL:
            raise MemoryError("out of memory for the features")
        for feature in categorical:
            self.columns[<Size>feature].is_categorical = True
        cdef int threads = threads_for(10.0 * x.size + 200 * self.n_features, n_jobs)
        self.task_features = max(1, min(16, TASK_VALUES // self.n_rows, self.n_features // (4 * threads)))
        cdef Size values_bytes = (self.task_features if is_dense else 1) * (self.n_rows + 9) * sizeof(double)
        self.run(ceil_div(self.n_features, self.task_features), threads, values_bytes + 20 * (self.n_rows + 1) + 512)
        self.held = x, (<Interleaving>Interleaving()).interleave(self, threads)

    def __dealloc__(self):
        cdef Size feature
        for feature in range(self.n_features if self.columns != NULL else 0):
            free(self.columns[feature].ranks)
            free(self.columns[feature].rows)
            free(self.columns[feature].values)
        free(self.columns)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, j, at, first = index * self.task_features, count = min(self.task_features, self.n_features - first)
        cdef Size n = self.n_rows, step = n + 9
        cdef bint is_dense = self.x.dense.data != NULL
        cdef double* values = <double*>take(&worker.scratch, (count if is_dense else 1) * step, sizeof(double))
        for i in range(n if is_dense else 0):
            for j in range(count):
                values[j * step + i] = value_at(&self.x.dense, i, first + j)
        for j in range(count):
            if is_dense:
                self.encode(self.columns + first + j, values + j * step, NULL, n, worker.scratch)
            else:
                at = self.x.sparse.starts[first + j]
                n = self.x.sparse.starts[first + j + 1] - at
                memcpy(values, self.x.sparse.values + at, n * sizeof(double))
                self.encode(self.columns + first + j, values, self.x.sparse.columns + at, n, worker.scratch)

    cdef void encode(
        self, Column* column, double* values, const int64_t* rows, Size count, Arena scratch
    ) noexcept nogil:
        """Of a sparse column, `values` has room for one more: the zero that its other rows hold."""
        cdef Size i, start = 0, n_distinct = 0, total = count + (rows != NULL)
        cdef uint32_t* ranks = <uint32_t*>take(&scratch, total, sizeof(uint32_t))
        cdef Entry* entries = <Entry*>take(&scratch, total, sizeof(Entry))
        cdef double* distinct = <double*>take(&scratch, total, sizeof(double))
        cdef double value
        values[count] = 0
        for i in range(total):
            ranks[i] = rough_key(values[i])
        sort_keys(ranks, total, 0, UINT32_MAX, entries, <Entry*>distinct)
        for i in range(1, total + 1 if rows != NULL or self.x.dense.is_double else 0):
            if i == total or key_of(entries[i]) != key_of(entries[start]):
                if key_of(entries[start]) != UINT32_MAX and not are_equal(values, entries + start, i - start):
                    sort(entries + start, entries + i, ByValue(values))
                start = i
        for i in range(total):
            value = values[number_of(entries[i])]
            if not isnan(value) and (n_distinct == 0 or value != distinct[n_distinct - 1]):
                distinct[n_distinct] = value
                n_distinct += 1
            ranks[number_of(entries[i])] = n_distinct - (not isnan(value))
        column.zero_rank, column.missing_rank, column.count = ranks[total - 1], n_distinct, count

        if rows != NULL or n_distinct <= max(4096, count // 4):
            column.values = <double*>copy_of(distinct, n_distinct * sizeof(double))
            if column.values == NULL:
                self.fail_to_allocate()
        if rows != NULL and count * DENSE_SHARE < self.n_rows:
            column.ranks, column.rows = copy_of(ranks, count * 4), <int32_t*>malloc(count * 4 + 1)
            if column.ranks == NULL or column.rows == NULL:
                self.fail_to_allocate()
                return
            for i in range(count):
                column.rows[i] = rows[i]
            return
        n_distinct += key_of(entries[total - 1]) == UINT32_MAX
        column.width = 1 if n_distinct <= 1 << 8 else 2 if n_distinct <= 1 << 16 else 4
        column.ranks = malloc(self.n_rows * column.width)
        if column.ranks == NULL:
            self.fail_to_allocate()
        elif column.width == 1:
            store_ranks(<uint8_t*>column.ranks, ranks, rows, count, self.n_rows, column.zero_rank)
        elif column.width == 2:
            store_ranks(<uint16_t*>column.ranks, ranks, rows, count, self.n_rows, column.zero_rank)
        else:
            store_ranks(<uint32_t*>column.ranks, ranks, rows, count, self.n_rows, column.zero_rank)

    cdef Range gather(
        self, Size feature, const Sample* samples, Size count, uint32_t* keys, void* spare
    ) noexcept nogil:
        """The samples' ranks, which may be left unwritten if they are all the same. `spare` has 8 bytes for each."""
        cdef const Column* column = self.columns + feature
        if count <= self.few_samples and column.by_row != NULL:
            if column.width == 1:
                return gather_dense(<uint8_t*>column.by_row, self.row_bytes, samples, count, keys)
            return gather_dense(<uint16_t*>column.by_row, self.row_bytes // 2, samples, count, keys)
        if column.width == 1:
            return gather_dense(<uint8_t*>column.ranks, 1, samples, count, keys)
        if column.width == 2:
            return gather_dense(<uint16_t*>column.ranks, 1, samples, count, keys)
        if column.width == 4:
            return gather_dense(<uint32_t*>column.ranks, 1, samples, count, keys)
        return gather_sparse(column, samples, count, keys, <int32_t*>spare)

    cdef double value_of(self, Size feature, uint32_t rank, Size row) noexcept nogil:
        """Of a rank that this row has."""
        cdef const double* values = self.columns[feature].values
        return value_at(&self.x.dense, row, feature) if values == NULL else values[rank]


@final
cdef class Interleaving(Job):
    cdef Column* columns
    cdef Size n_rows, n_features, row_bytes

    cdef object interleave(self, Ranks ranks, int threads):
        """Returns the table by rows, if one is worth making."""
        cdef Size feature, width, offset = 0
        self.columns, self.n_rows, self.n_features = ranks.columns, ranks.n_rows, ranks.n_features
        for feature in range(self.n_features):
            self.row_bytes += self.columns[feature].width % 4
        self.row_bytes += self.row_bytes % 2
        if self.row_bytes < 4 or self.row_bytes * self.n_rows <= CACHED_BYTES:
            return None
        table = aligned_empty((self.n_rows, self.row_bytes), np.dtype(np.uint8), "the ranks")
        for width in (2, 1):
            for feature in range(self.n_features):
                if self.columns[feature].width == width:
                    self.columns[feature].by_row, offset = <char*>address_of(table) + offset, offset + width
        self.run(ceil_div(self.n_rows, BAND_ROWS), threads)
        ranks.row_bytes = self.row_bytes
        ranks.few_samples = min(CACHED_BYTES // max(64, self.row_bytes), self.n_rows // 16)
        return table

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size feature, row, step = self.row_bytes, first = index * BAND_ROWS, end = min(
            first + BAND_ROWS, self.n_rows
        )
        cdef Column column
        for feature in range(self.n_features):
            column = self.columns[feature]
            for row in range(first, end if column.width == 1 else 0):
                column.by_row[row * step] = (<char*>column.ranks)[row]
            for row in range(first, end if column.width == 2 else 0):
                (<uint16_t*>(column.by_row + row * step))[0] = (<uint16_t*>column.ranks)[row]


cdef inline bint are_equal(const double* values, const Entry* entries, Size count) noexcept nogil:
    cdef Size i
    for i in range(1, count):
        if values[number_of(entries[i])] != values[number_of(entries[0])]:
            return False
    return True


cdef void* copy_of(const void* data, Size n_bytes) noexcept nogil:
    cdef void* copy = malloc(n_bytes + 1)
    return NULL if copy == NULL else memcpy(copy, data, n_bytes)
