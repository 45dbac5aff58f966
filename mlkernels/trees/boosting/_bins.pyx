"""A table as the numbers of its values' bins.

A dense one is kept twice: by column, for partitions, and by row within bands of features, for histograms.
"""

import numpy as np

from ..._core._outputs import aligned_empty

from cython cimport final
from libc.math cimport isnan
from libc.string cimport memcpy
from libcpp.algorithm cimport lower_bound

from ..._core._arrays cimport address_of, rows_from, value_at
from ..._core._jobs cimport Worker, ceil_div, round_up, threads_for
from ..._core._table cimport bin_pitch, most_band_features, table


cdef enum:
    TASK_ROWS = 256


cdef inline int bin_of(const Feature* feature, double value) noexcept nogil:
    """An unknown category counts as missing."""
    cdef int half, first = 0, count = feature.n_bins
    while count > 1:
        half = count // 2
        first += (feature.edges[first + half - 1] < value) * half
        count -= half
    if isnan(value) or (feature.is_categorical and feature.edges[first] != value):
        return feature.n_bins
    return first


@final
cdef class Bins(Job):
    def __init__(self, edges, parts, is_categorical, directions, int threads, n_jobs):
        """`parts` lists (table, its chosen rows or None): those that train, and then any that validate.

        A sparse table comes whole, as one part. `threads` is how many will share a tree.
        """
        sizes = [x.shape[0] if chosen is None else len(chosen) for x, chosen in parts]
        self.n_rows, self.n_features = sum(sizes), len(edges)
        self.held = [edges, np.zeros(self.n_features * sizeof(Feature), np.uint8)]
        self.features = <Feature*>address_of(self.held[1])
        if isinstance(parts[0][0], np.ndarray):
            self.shares_rows = threads > 1 and self.n_features < most_band_features * threads and self.n_rows > 16384
            self.n_bands = round_up(ceil_div(self.n_features, most_band_features), 1 if self.shares_rows else threads)
            self.columns = <uint8_t*>allocate(self, self.n_rows * self.n_features)
            self.bands = <uint8_t*>allocate(self, self.n_rows * self.n_features)
        else:
            self.shares_rows, self.n_bands = True, 4 * threads
            self.held.append(parts[0][0].indptr)
            self.starts = <int64_t*>address_of(parts[0][0].indptr)
            self.slots = <uint32_t*>allocate(self, 4 * parts[0][0].nnz + 4)
        self.band_features = ceil_div(self.n_features, self.n_bands)
        self.n_bands = ceil_div(self.n_features, self.band_features)
        for number, each in enumerate(edges):
            describe(self, number, each, is_categorical[number], directions[number])
        for (x, chosen), size in zip(parts, sizes):
            self.source, self.chosen = rows_from(x), <int64_t*>address_of(chosen)
            self.first_row, self.end_row = self.end_row, self.end_row + size
            self.run(ceil_div(size, TASK_ROWS), threads_for(5.0 * x.size, n_jobs))

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size number, row, at, width, first = self.first_row + index * TASK_ROWS
        cdef Size end = min(first + TASK_ROWS, self.end_row)
        cdef Feature feature
        cdef uint8_t* band
        if self.slots != NULL:
            for at in range(self.starts[first], self.starts[end]):
                feature = self.features[self.source.sparse.columns[at]]
                self.slots[at] = feature.first_slot + bin_of(&feature, self.source.sparse.values[at])
            return
        for number in range(self.n_features):
            feature, at = self.features[number], number - number % self.band_features
            band, width = self.bands + at * self.n_rows + number - at, min(self.band_features, self.n_features - at)
            for row in range(first, end):
                at = row - self.first_row if self.chosen == NULL else self.chosen[row - self.first_row]
                band[row * width] = self.columns[number * self.n_rows + row] = bin_of(
                    &feature, value_at(&self.source.dense, at, number)
                )

    cdef void count(
        self, Size band, Size first_row, const Sums* of_rows, const uint16_t* rows, Size count, Sums* counted
    ) noexcept nogil:
        """Rows are numbered from `first_row`. Of a sparse table, band 0 stands for all, and zeros are left out."""
        cdef Size i, at, first = band * self.band_features, width = min(self.band_features, self.n_features - first)
        cdef Sums sums
        if self.slots == NULL:
            counted += self.features[first].counted_at
            table.count_bins(
                self.bands + first * self.n_rows + first_row * width, width, of_rows + first_row, rows, count, counted
            )
            return
        for i in range(count if band == 0 else 0):
            sums = of_rows[first_row + rows[i]]
            for at in range(self.starts[first_row + rows[i]], self.starts[first_row + rows[i] + 1]):
                counted[self.slots[at]].gradient += sums.gradient
                counted[self.slots[at]].tally += sums.tally

    cdef Size partition(
        self, Size feature, const uint8_t* goes_left, Size first_row, uint16_t* rows, Size count, uint16_t* spare
    ) noexcept nogil:
        """Moves the rows that go left to the front, and counts them. Both sides stay in order."""
        cdef const uint8_t* column = NULL
        cdef Size i, row, n_left = 0
        if self.columns != NULL:
            column = self.columns + feature * self.n_rows + first_row
        for i in range(count):
            row = rows[i]
            rows[n_left] = spare[i - n_left] = row
            n_left += goes_left[column[row] if column != NULL else sparse_bin(self, feature, first_row + row)]
        memcpy(rows + n_left, spare, (count - n_left) * sizeof(uint16_t))
        return n_left


cdef inline int sparse_bin(Bins bins, Size feature, Size row) noexcept nogil:
    cdef const Feature* own = bins.features + feature
    cdef uint32_t* end = bins.slots + bins.starts[row + 1]
    cdef uint32_t* found = lower_bound(bins.slots + bins.starts[row], end, <uint32_t>own.first_slot)
    return found[0] - own.first_slot if found < end and found[0] <= own.first_slot + own.n_bins else own.zero_bin


cdef void* allocate(Bins bins, Size n_bytes) except NULL:
    bins.held.append(aligned_empty((n_bytes,), np.dtype(np.uint8), "the bins"))
    return address_of(bins.held[-1])


cdef int describe(Bins bins, Size number, edges, bint is_categorical, int direction) except -1:
    cdef Feature* feature = bins.features + number
    feature.edges, feature.n_bins = <double*>address_of(edges), len(edges)
    feature.is_categorical, feature.direction, feature.first_slot = is_categorical, direction, bins.n_slots
    feature.zero_bin = bin_of(feature, 0)
    feature.counted_at = (number if bins.shares_rows else number % bins.band_features) * bin_pitch
    if bins.slots != NULL:
        feature.counted_at = feature.first_slot
    bins.n_slots += feature.n_bins + 1
    bins.n_counted = max(bins.n_counted, feature.counted_at + bin_pitch)
    return 0
