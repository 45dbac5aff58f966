"""The order of a kd-tree: a copy of the data, stored by column, is halved again and again.

A span is cut at the median of a sample, along the sample's widest axis. Searches rely only on tight
bounding boxes, so any cut is correct and none needs an exact median.
"""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.algorithm cimport nth_element

from .._core._arrays cimport address_of, block_of, matrix_of, value_at
from .._core._jobs cimport Job, Worker, ceil_div
from .._core._table cimport table


cdef enum:
    MOST_SAMPLES = 255
    SWAP_BLOCK = 256
    COPY_ROWS = 4096
    TASK_ROWS = 1 << 17  # at most, in a subtree that one task builds


cdef Cut choose_cut(const Matrix* columns, Size first, Size last) noexcept nogil:
    cdef double[MOST_SAMPLES] sample
    cdef Size i, axis, size = min(MOST_SAMPLES, 9 + (last - first) // 256), step = (last - first) // size
    cdef double value, low, high, widest = -1
    cdef Cut cut
    cut.axis = 0
    for axis in range(columns.rows):
        low, high = INFINITY, -INFINITY
        for i in range(size):
            value = value_at(columns, axis, first + i * step)
            low, high = min(low, value), max(high, value)
        if high - low > widest:
            widest, cut.axis = high - low, axis
    for i in range(size):
        sample[i] = value_at(columns, cut.axis, first + i * step)
    nth_element(&sample[0], &sample[size // 2], &sample[size])
    cut.value, low, high = sample[size // 2], -INFINITY, -INFINITY
    for i in range(size):
        low, high = max(low, sample[i] if sample[i] < cut.value else -INFINITY), max(high, sample[i])
    if cut.value == high and low > -INFINITY:  # most of the sample is at its highest, so cut just below
        cut.value = low
    return cut


cdef Size partition(Splits* splits, floating* columns, Cut cut, Size first, Size last) noexcept nogil:
    """Lists misplaced points a block at a time, without branches, and swaps them in pairs in every column."""
    cdef int32_t[SWAP_BLOCK] too_high, too_low
    cdef Size stride = splits.columns.row_step, n_high = 0, n_low = 0, high_at = 0, low_at = 0, i, count, axis
    cdef Matrix keys = block_of(splits.columns, cut.axis, first, 1, last - first)
    cdef Size middle = first + table.count_at_most(keys, cut.value)
    cdef Size left = first, right = middle, left_block = first, right_block = middle
    cdef const floating* key = columns + cut.axis * stride
    cdef floating value = <floating>cut.value
    while (n_high or left < middle) and (n_low or right < last):
        if n_high == 0:
            left_block, left, high_at = left, min(left + SWAP_BLOCK, middle), 0
            for i in range(left - left_block):
                too_high[n_high] = i
                n_high += key[left_block + i] > value
        if n_low == 0:
            right_block, right, low_at = right, min(right + SWAP_BLOCK, last), 0
            for i in range(right - right_block):
                too_low[n_low] = i
                n_low += key[right_block + i] <= value
        count = min(n_high, n_low)
        for axis in range(splits.columns.rows):
            swap_pairs(columns + axis * stride + left_block, too_high + high_at,
                       columns + axis * stride + right_block, too_low + low_at, count)
        swap_pairs(splits.rows + left_block, too_high + high_at, splits.rows + right_block, too_low + low_at, count)
        n_high, n_low, high_at, low_at = n_high - count, n_low - count, high_at + count, low_at + count
    return middle


ctypedef fused Value:
    float
    double
    int64_t


cdef inline void swap_pairs(Value* a, const int32_t* in_a, Value* b, const int32_t* in_b, Size count) noexcept nogil:
    cdef Size i
    for i in range(count):
        a[in_a[i]], b[in_b[i]] = b[in_b[i]], a[in_a[i]]


cdef Size split(Splits* splits, Size first, Size last) noexcept nogil:
    """Halves a span, and returns its middle."""
    cdef Cut cut = choose_cut(&splits.columns, first, last)
    cdef Size middle, fewest = max(FEWEST_LEAF_ROWS, (last - first) // 16)
    if splits.columns.is_double:
        middle = partition(splits, <double*>splits.columns.data, cut, first, last)
    else:
        middle = partition(splits, <float*>splits.columns.data, cut, first, last)
    # Equal values can make a cut lopsided. Moving the middle bounds the depth.
    middle = (first + last) // 2 if middle == last else min(max(middle, first + fewest), last - fewest)
    cut_of(splits, Span(first, middle, last))[0] = cut
    return middle


cdef void split_halves(Splits* splits, Span span) noexcept nogil:
    """Goes on from a span that has its middle, down to the leaves."""
    cdef Span half
    cdef int second
    for second in range(2):
        half = half_of(splits, span, second)
        if not is_leaf(half):
            half.middle = cut_of(splits, span).middles[second] = split(splits, half.first, half.last)
            split_halves(splits, half)


cdef class CopyByColumn(Job):
    cdef Splits* splits
    cdef Matrix x

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size row, first = index * COPY_ROWS, last = min(first + COPY_ROWS, self.x.rows)
        for row in range(first, last):
            self.splits.rows[row] = row
        if self.x.is_double:
            copy_by_column(self.x, <double*>self.splits.columns.data, self.splits.columns.row_step, first, last)
        else:
            copy_by_column(self.x, <float*>self.splits.columns.data, self.splits.columns.row_step, first, last)


cdef void copy_by_column(Matrix x, floating* columns, Size stride, Size first, Size last) noexcept nogil:
    cdef Size row, axis
    for axis in range(x.cols):
        for row in range(first, last):
            columns[axis * stride + row] = (<const floating*>x.data)[row * x.row_step + axis]


cdef class SplitLevel(Job):
    """Halves each of some spans. Those small enough for one task are split down to the leaves."""

    cdef Splits* splits
    cdef Span* spans
    cdef Size task_rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Span* span = &self.spans[index]
        if not is_leaf(span[0]):
            span.middle = split(self.splits, span.first, span.last)
            if span.last - span.first <= self.task_rows:
                split_halves(self.splits, span[0])

    cdef list split_spans(self, list ends, int threads):
        """The middles of these (first, last) pairs, once they and all below them have been split."""
        spans = np.array([(first, 0, last) for first, last in ends], np.intp)
        self.spans = <Span*>address_of(spans)
        self.run(len(ends), threads)
        large = [(first, middle, last) for first, middle, last in spans.tolist() if last - first > self.task_rows]
        if large:
            middles = self.split_spans([half for span in large for half in (span[:2], span[1:])], threads)
            for i, (first, middle, last) in enumerate(large):
                cut_of(self.splits, Span(first, middle, last)).middles = middles[2 * i:2 * i + 2]
        return spans[:, 1].tolist()


cdef object split_to_leaves(Splits* splits, object x, int threads):
    cdef CopyByColumn copy = CopyByColumn.__new__(CopyByColumn)
    cdef SplitLevel job = SplitLevel.__new__(SplitLevel)
    cdef Size n = len(x)
    # Tiles read a leaf in whole panels, so the columns are padded.
    columns = np.empty((x.shape[1], n + LEAF_ROWS), x.dtype)
    columns[:, n:] = 0
    rows, cuts = np.empty(n, np.int64), np.empty((n // FEWEST_LEAF_ROWS + 1, sizeof(Cut)), np.uint8)
    splits.columns, splits.rows, splits.cuts = matrix_of(columns), <int64_t*>address_of(rows), <Cut*>address_of(cuts)
    copy.splits, copy.x = splits, matrix_of(x)
    copy.run(ceil_div(n, COPY_ROWS), threads)

    job.splits = splits
    job.task_rows = max(LEAF_ROWS, min(TASK_ROWS, n if threads == 1 else n // (3 * threads)))
    splits.root = Span(0, job.split_spans([(0, n)], threads)[0], n)
    return columns, rows, cuts
