"""Search in a kd-tree, for few dimensions and any Minkowski metric with p >= 1.

A child is skipped if its box is beyond the query's limit. The distance to a box is folded in the
same order as that to a point, and rounding is monotonic, so the bound holds for the computed values.
"""

import numpy as np

from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport int64_t, uint64_t

from .._core._arrays cimport address_of, block_of, value_at
from .._core._jobs cimport Arena, Job, Worker, ceil_div, take
from .._core._table cimport EUCLIDEAN, MANHATTAN, MINKOWSKI, Matrix, Metric, Query, Size, table
from ._best cimport Best, offer
from ._kdbuild cimport LEAF_ROWS, Node, Subtree, Tree, box_of, build_tree, child_of, is_leaf, slot_of
from ._search cimport Batch, Engine, Search


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)


cdef enum:
    CELL_ROWS = 512  # queries are sorted by the subtree of this size that they fall in
    LOCATE_QUERIES = 2048
    WORTH_SORTING = 1 << 16  # values in the tree: a smaller one stays in cache anyway


cdef struct Walk:
    const Tree* tree
    Metric metric
    double blur  # differences below this may vanish when raised to the metric's power
    Query query
    Best* best
    Size wasted


cdef inline bint is_right_nearer(const Node* node, double value) noexcept nogil:
    cdef double to_left = value - node.left_end, to_right = node.right_start - value
    if to_left == to_right:  # as among equal points, where the lowest rows win
        return node.lowest_rows[1] < node.lowest_rows[0]
    return to_right < to_left


cdef inline double distance_to_box(const Walk* walk, const double* box) noexcept nogil:
    """At most the computed distance to any point in it."""
    cdef Size axis, d = walk.tree.columns.rows
    cdef double value, gap, total = 0
    for axis in range(d):
        value = walk.query.values[axis]
        gap = value - min(max(value, box[axis]), box[d + axis])
        if walk.metric.kind == EUCLIDEAN:
            total += gap * gap
        elif walk.metric.kind == MANHATTAN:
            total += abs(gap)
        else:
            total = max(total, abs(gap))
    if walk.metric.kind == MINKOWSKI:
        return total * (1 - 1e-12) - walk.blur
    return sqrt(total) if walk.metric.kind == EUCLIDEAN else total


cdef inline bint may_improve(const Walk* walk, Subtree parent, bint right) noexcept nogil:
    if walk.best.limit == INFINITY:
        return True
    cdef double distance = distance_to_box(walk, box_of(walk.tree, parent, right))
    if distance == walk.best.limit:
        return walk.tree.nodes[slot_of(parent)].lowest_rows[right] < walk.best.last_row
    return distance < walk.best.limit


cdef void visit(Walk* walk, Subtree subtree) noexcept nogil:
    cdef const Node* node
    cdef double value, gap
    cdef bint near
    while not is_leaf(subtree):
        node = &walk.tree.nodes[slot_of(subtree)]
        value = walk.query.values[node.axis]
        near = is_right_nearer(node, value)
        if may_improve(walk, subtree, near):
            visit(walk, child_of(walk.tree, subtree, near))
        gap = value - node.left_end if near else node.right_start - value
        if gap * (1 - 1e-12) - walk.blur > walk.best.limit or not may_improve(walk, subtree, not near):
            return
        subtree = child_of(walk.tree, subtree, not near)
    scan_leaf(walk, subtree)


cdef inline void scan_leaf(Walk* walk, Subtree leaf) noexcept nogil:
    cdef double[LEAF_ROWS] distances
    cdef Size i, count = leaf.last - leaf.first
    walk.query.limit = walk.best.limit
    cdef uint64_t within = table.distances_to_columns(
        walk.metric, walk.query, block_of(walk.tree.columns, 0, leaf.first, walk.tree.columns.rows, count), distances
    )
    walk.wasted += count
    while within:
        i = lowest_bit(within)
        walk.wasted -= offer(walk.best, distances[i], walk.tree.rows[leaf.first + i])
        within &= within - 1


cdef class Locate(Job):
    """Numbers the cell that each query falls in."""

    cdef const Tree* tree
    cdef Matrix queries
    cdef int64_t* cells

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size query
        cdef Subtree subtree
        cdef const Node* node
        for query in range(index * LOCATE_QUERIES, min((index + 1) * LOCATE_QUERIES, self.queries.rows)):
            subtree = self.tree.root
            while subtree.last - subtree.first > CELL_ROWS:
                node = &self.tree.nodes[slot_of(subtree)]
                subtree = child_of(self.tree, subtree, value_at(&self.queries, query, node.axis) > node.left_end)
            self.cells[query] = subtree.first


cdef class KdTree(Engine):
    cdef Tree tree
    cdef object arrays

    def __init__(self, reference, n_jobs):
        Engine.__init__(self, reference)
        self.arrays = build_tree(&self.tree, reference.rows, n_jobs)
        self.batch_size = 252

    cdef object visiting_order(self, Search search, int threads):
        """Neighbouring queries go together, and find the same leaves in cache."""
        if self.n_rows * self.n_features < WORTH_SORTING or search.dense.rows * CELL_ROWS < 4 * self.n_rows:
            return None
        cdef Locate job = Locate.__new__(Locate)
        cells = np.empty(search.n_queries, np.int64)
        job.tree, job.queries, job.cells = &self.tree, search.dense, <int64_t*>address_of(cells)
        job.run(ceil_div(search.n_queries, LOCATE_QUERIES), threads)
        # NumPy sorts 16-bit keys by radix.
        return (cells // ceil_div(self.n_rows, 1 << 16)).astype(np.uint16).argsort(kind="stable")

    cdef void measure(self, Search search, Size n_queries, Arena* arena) noexcept:
        take(arena, self.n_features, sizeof(double))

    cdef void answer(self, Search search, Batch* batch, Worker* worker) noexcept nogil:
        cdef double* widened = <double*>take(&worker.scratch, self.n_features, sizeof(double))
        cdef Size i, accounted = 0
        cdef Walk walk
        walk.tree, walk.metric, walk.wasted = &self.tree, self.metric, 0
        walk.blur = pow(2, -1020 / self.metric.p) if self.metric.p < INFINITY else 0
        for i in range(batch.count):
            walk.best = &batch.best[i]
            walk.query = search.query_for(walk.best, widened)
            visit(&walk, self.tree.root)
            if walk.wasted > 1 << 16 or i + 1 == batch.count:
                search.account(walk.wasted, (i + 1 - accounted) * self.n_rows)
                walk.wasted, accounted = 0, i + 1
                if search.stopped(worker):
                    return
