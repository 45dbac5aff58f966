"""Builds a kd-tree over a copy of the data that is stored by column.

A node is cut at the median of a sample, along the sample's widest axis. Searches rely only on each
child's tight bounding box, so any cut is correct and none needs an exact median.
"""

import math

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX, int32_t
from libcpp.algorithm cimport nth_element

from .._core._arrays cimport address_of, block_of, matrix_of, value_at
from .._core._jobs cimport Job, Worker, ceil_div, threads_for
from .._core._table cimport table


cdef enum:
    MOST_SAMPLES = 255
    SWAP_BLOCK = 256
    COPY_ROWS = 4096
    TASK_ROWS = 1 << 17  # at most, in a subtree that one task builds


cdef struct Cut:
    Size axis
    double value  # the left child gets what is <= this


cdef Cut choose_cut(const Matrix* columns, Size first, Size last) noexcept nogil:
    cdef double[MOST_SAMPLES] sample
    cdef Size i, axis, size = min(MOST_SAMPLES, 9 + (last - first) // 256), step = (last - first) // size
    cdef double value, low, high, widest = -1
    cdef Cut cut = Cut(0, 0)
    for axis in range(columns.rows):
        low, high = INFINITY, -INFINITY
        for i in range(size):
            value = value_at(columns, axis, first + i * step)
            low, high = min(low, value), max(high, value)
        if high - low > widest:
            widest, cut = high - low, Cut(axis, high)
    for i in range(size):
        sample[i] = value_at(columns, cut.axis, first + i * step)
    nth_element(&sample[0], &sample[size // 2], &sample[size])
    if sample[size // 2] < cut.value or widest == 0:
        return Cut(cut.axis, sample[size // 2])
    # Most of the sample is at its highest value, so cut just below that.
    low = -INFINITY
    for i in range(size):
        low = max(low, sample[i]) if sample[i] < cut.value else low
    return Cut(cut.axis, low)


cdef Size partition(Tree* tree, floating* columns, Cut cut, Size first, Size last) noexcept nogil:
    """Lists misplaced points a block at a time, without branches, and swaps them in pairs in every column."""
    cdef int32_t[SWAP_BLOCK] too_high, too_low
    cdef Size stride = tree.columns.row_step, n_high = 0, n_low = 0, high_at = 0, low_at = 0, i, count, axis
    cdef Size middle = first + table.count_at_most(block_of(tree.columns, cut.axis, first, 1, last - first), cut.value)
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
        for axis in range(tree.columns.rows):
            swap_pairs(columns + axis * stride + left_block, too_high + high_at,
                       columns + axis * stride + right_block, too_low + low_at, count)
        swap_pairs(tree.rows + left_block, too_high + high_at, tree.rows + right_block, too_low + low_at, count)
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


cdef Size split(Tree* tree, Size first, Size last) noexcept nogil:
    """Splits one node, and returns its middle."""
    cdef Cut cut = choose_cut(&tree.columns, first, last)
    cdef Size middle, fewest = max(FEWEST_LEAF_ROWS, (last - first) // 16)
    if tree.columns.is_double:
        middle = partition(tree, <double*>tree.columns.data, cut, first, last)
    else:
        middle = partition(tree, <float*>tree.columns.data, cut, first, last)
    # Equal values can make a cut lopsided. Moving the middle bounds the depth.
    middle = (first + last) // 2 if middle == last else min(max(middle, first + fewest), last - fewest)
    tree.nodes[slot_of(Subtree(first, middle, last))].axis = cut.axis
    return middle


cdef void grow(Tree* tree, Subtree subtree) noexcept nogil:
    """Splits the children of a split node, and so on down to the leaves."""
    cdef Subtree child
    cdef int right
    for right in range(2):
        child = child_of(tree, subtree, right)
        if not is_leaf(child):
            child.middle = split(tree, child.first, child.last)
            tree.nodes[slot_of(subtree)].middles[right] = child.middle
            grow(tree, child)
    enclose(tree, subtree)


cdef void enclose(Tree* tree, Subtree subtree) noexcept nogil:
    """Finds the boxes of a node's children, from their points or from their own children's boxes."""
    cdef Node* node = &tree.nodes[slot_of(subtree)]
    cdef Size i, axis, d = tree.columns.rows
    cdef Subtree child
    cdef double* box
    cdef int right
    for right in range(2):
        child, box = child_of(tree, subtree, right), box_of(tree, subtree, right)
        if is_leaf(child):
            node.lowest_rows[right] = INT64_MAX
            for i in range(child.first, child.last):
                node.lowest_rows[right] = min(node.lowest_rows[right], tree.rows[i])
            table.row_ranges(block_of(tree.columns, 0, child.first, d, child.last - child.first), box, box + d)
            continue
        node.lowest_rows[right] = min(tree.nodes[slot_of(child)].lowest_rows[0], tree.nodes[slot_of(child)].lowest_rows[1])
        for axis in range(d):
            box[axis] = min(box_of(tree, child, 0)[axis], box_of(tree, child, 1)[axis])
            box[d + axis] = max(box_of(tree, child, 0)[d + axis], box_of(tree, child, 1)[d + axis])
    node.left_end, node.right_start = box_of(tree, subtree, 0)[d + node.axis], box_of(tree, subtree, 1)[node.axis]


cdef class CopyByColumn(Job):
    cdef Tree* tree
    cdef Matrix x

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size row, first = index * COPY_ROWS, last = min(first + COPY_ROWS, self.x.rows)
        for row in range(first, last):
            self.tree.rows[row] = row
        if self.x.is_double:
            copy_by_column(self.x, <double*>self.tree.columns.data, self.tree.columns.row_step, first, last)
        else:
            copy_by_column(self.x, <float*>self.tree.columns.data, self.tree.columns.row_step, first, last)


cdef void copy_by_column(Matrix x, floating* columns, Size stride, Size first, Size last) noexcept nogil:
    cdef Size row, axis
    for axis in range(x.cols):
        for row in range(first, last):
            columns[axis * stride + row] = (<const floating*>x.data)[row * x.row_step + axis]


cdef class SplitLevel(Job):
    """Splits each of some subtrees once. Those small enough for one task are built to the leaves."""

    cdef Tree* tree
    cdef Subtree* subtrees
    cdef Size task_rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Subtree* subtree = &self.subtrees[index]
        if not is_leaf(subtree[0]):
            subtree.middle = split(self.tree, subtree.first, subtree.last)
            if subtree.last - subtree.first <= self.task_rows:
                grow(self.tree, subtree[0])


cdef void link_top(Tree* tree, Subtree subtree, dict middles, Size task_rows) except *:
    """Links and encloses the nodes that were split a level at a time."""
    cdef Subtree child
    if subtree.last - subtree.first <= task_rows:
        return
    for right in range(2):
        child = child_of(tree, subtree, right)
        child.middle = tree.nodes[slot_of(subtree)].middles[right] = middles[child.first, child.last]
        link_top(tree, child, middles, task_rows)
    enclose(tree, subtree)


cdef object build_tree(Tree* tree, object x, object n_jobs):
    cdef CopyByColumn copy = CopyByColumn.__new__(CopyByColumn)
    cdef SplitLevel job = SplitLevel.__new__(SplitLevel)
    cdef Size n = len(x), d = x.shape[1], n_slots = n // FEWEST_LEAF_ROWS + 1
    cdef int threads = threads_for(n * math.log2(n) * (0.5 + 0.15 * d), n_jobs)
    # Tiles read a leaf in whole panels, so the columns are padded.
    columns = np.empty((d, n + LEAF_ROWS), x.dtype)
    columns[:, n:] = 0
    arrays = columns, np.empty(n, np.int64), np.empty(n_slots * sizeof(Node), np.uint8), np.empty(n_slots * 4 * d)
    tree.columns, tree.rows = matrix_of(columns), <int64_t*>address_of(arrays[1])
    tree.nodes, tree.boxes = <Node*>address_of(arrays[2]), <double*>address_of(arrays[3])
    copy.tree, copy.x = tree, matrix_of(x)
    copy.run(ceil_div(n, COPY_ROWS), threads)

    job.tree = tree
    job.task_rows = max(LEAF_ROWS, min(TASK_ROWS, n if threads == 1 else n // (3 * threads)))
    middles, level = {}, [(0, 0, n)]
    while level:
        subtrees = np.array(level, np.intp)
        job.subtrees = <Subtree*>address_of(subtrees)
        job.run(len(level), threads)
        level = []
        for first, middle, last in subtrees.tolist():
            middles[first, last] = middle
            if last - first > job.task_rows:
                level += [(first, 0, middle), (middle, 0, last)]
    tree.root = Subtree(0, middles[0, n], n)
    link_top(tree, tree.root, middles, job.task_rows)
    return arrays
