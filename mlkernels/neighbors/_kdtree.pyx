"""Search in a kd-tree, for few dimensions and any Minkowski metric.

A node gathers about three levels of binary cuts, so that one SIMD pass measures the boxes of all its
children. They are visited nearest first, until the next one is beyond the query's limit.
"""

import math

import numpy as np

from libc.stdint cimport INT64_MAX, int64_t, uint16_t, uint64_t

from .._core._arrays cimport address_of, block_of, contiguous_matrix, value_at
from .._core._jobs cimport Arena, Job, Worker, ceil_div, take, threads_for
from .._core._table cimport Matrix, Metric, Query, Size, box_fan, count_bits, table
from ._best cimport Best, offer_chosen
from ._kdsplit cimport LEAF_ROWS, Cut, Span, Splits, cut_of, half_of, is_leaf, split_to_leaves
from ._search cimport Batch, Engine, Search


cdef enum:
    LEVEL_RATIO = 8  # between the largest spans of successive levels; uneven cuts still fit box_fan
    TASK_NODES = 64
    LOCATE_QUERIES = 2048
    IN_FLIGHT = 16
    CELL_ROWS = 256  # queries are sorted by the span of this size that they fall in
    WORTH_SORTING = 1 << 16  # values in the tree: a smaller one stays in cache anyway


# A child is a leaf or, by its number, another node.
cdef struct Child:
    Size first, count
    Size node  # 0 for a leaf
    int64_t lowest_row


cdef struct Node:
    Size n_children
    Child[box_fan] children


cdef struct Tree:
    Splits splits
    Node* nodes
    double* boxes  # for each node and feature: the children's lows, then their highs
    Size n_nodes


cdef inline double* boxes_of(const Tree* tree, Size node) noexcept nogil:
    return tree.boxes + node * tree.splits.columns.rows * 2 * box_fan


cdef Size gather(Tree* tree, Span span) noexcept nogil:
    """Makes a node of a span and returns its number. Without `tree.nodes` it only counts."""
    cdef Span[box_fan] spans
    cdef Size i, largest, child, count = 1, number = tree.n_nodes, most_rows = LEAF_ROWS
    while most_rows * LEVEL_RATIO < span.last - span.first:
        most_rows *= LEVEL_RATIO
    spans[0] = span
    while count < box_fan:
        largest = 0
        for i in range(count):
            if spans[i].last - spans[i].first > spans[largest].last - spans[largest].first:
                largest = i
        if spans[largest].last - spans[largest].first <= most_rows:
            break
        spans[count] = half_of(&tree.splits, spans[largest], True)
        spans[largest] = half_of(&tree.splits, spans[largest], False)
        count += 1

    tree.n_nodes += 1
    for i in range(count):
        child = 0 if is_leaf(spans[i]) else gather(tree, spans[i])
        if tree.nodes != NULL:
            tree.nodes[number].n_children = count
            tree.nodes[number].children[i] = Child(spans[i].first, spans[i].last - spans[i].first, child, INT64_MAX)
    return number


cdef void enclose(Tree* tree, Size node, bint leaves) noexcept nogil:
    """Finds the boxes of a node's leaves, or of its other children from the boxes of theirs."""
    cdef Size i, j, d = tree.splits.columns.rows
    cdef double* boxes = boxes_of(tree, node)
    cdef Child* child
    cdef int64_t lowest
    for i in range(tree.nodes[node].n_children):
        child, lowest = &tree.nodes[node].children[i], INT64_MAX
        if leaves != (child.node == 0):
            continue
        if leaves:
            table.row_ranges(block_of(tree.splits.columns, 0, child.first, d, child.count), boxes + i, box_fan)
            for j in range(child.first, child.first + child.count):
                lowest = min(lowest, tree.splits.rows[j])
        else:
            table.row_ranges(contiguous_matrix(boxes_of(tree, child.node), d, 2 * box_fan, True), boxes + i, box_fan)
            for j in range(tree.nodes[child.node].n_children):
                lowest = min(lowest, tree.nodes[child.node].children[j].lowest_row)
        child.lowest_row = lowest
    if not leaves:  # unused places repeat the first box, and so widen no range
        for j in range(2 * d):
            for i in range(tree.nodes[node].n_children, box_fan):
                boxes[j * box_fan + i] = boxes[j * box_fan]


cdef class EncloseLeaves(Job):
    cdef Tree* tree

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size node
        for node in range(index * TASK_NODES, min((index + 1) * TASK_NODES, self.tree.n_nodes)):
            enclose(self.tree, node, True)


cdef struct Walk:
    const Tree* tree
    Metric metric
    Query query
    Best* best
    Size wasted


cdef void visit(Walk* walk, Size number) noexcept nogil:
    cdef const Node* node = &walk.tree.nodes[number]
    cdef const Child* child
    cdef double[box_fan] distances
    cdef uint64_t unvisited = (1 << node.n_children) - 1
    cdef int nearest
    table.distances_to_boxes(
        walk.metric, walk.query, boxes_of(walk.tree, number), walk.tree.splits.columns.rows, distances
    )
    while True:
        nearest = table.nearest_box(distances, unvisited, walk.query.limit)
        if nearest < 0:
            return
        unvisited ^= 1 << nearest
        child = &node.children[nearest]
        if distances[nearest] == walk.query.limit and child.lowest_row > walk.best.last_row:
            continue  # it could only tie, and would lose
        if child.node:
            visit(walk, child.node)
        else:
            scan_leaf(walk, child)


cdef inline void scan_leaf(Walk* walk, const Child* leaf) noexcept nogil:
    cdef double[LEAF_ROWS] distances
    cdef const Splits* splits = &walk.tree.splits
    cdef uint64_t within = table.distances_to_columns(
        walk.metric, walk.query, block_of(splits.columns, 0, leaf.first, splits.columns.rows, leaf.count), distances
    )
    walk.wasted += leaf.count
    if within:
        walk.wasted -= count_bits(within)
        offer_chosen(walk.best, distances, splits.rows + leaf.first, within)
        walk.query.limit = walk.best.limit


cdef class Locate(Job):
    """Finds where in the tree's order each query falls, to 16 bits: NumPy sorts those by radix."""

    cdef const Splits* splits
    cdef Matrix queries
    cdef uint16_t* places

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size group
        for group in range(LOCATE_QUERIES // IN_FLIGHT):
            self.descend(index * LOCATE_QUERIES + group * IN_FLIGHT)

    cdef void descend(self, Size first) noexcept nogil:
        """A few queries go down in step, so that their cache misses overlap."""
        cdef Span[IN_FLIGHT] spans
        cdef Size i, count = min(IN_FLIGHT, self.queries.rows - first), unit = ceil_div(self.splits.root.last, 1 << 16)
        cdef const Cut* cut
        cdef bint moved = True
        for i in range(count):
            spans[i] = self.splits.root
        while moved:
            moved = False
            for i in range(count):
                if spans[i].last - spans[i].first > CELL_ROWS:
                    cut, moved = cut_of(self.splits, spans[i]), True
                    spans[i] = half_of(self.splits, spans[i], value_at(&self.queries, first + i, cut.axis) > cut.value)
        for i in range(count):
            self.places[first + i] = spans[i].first // unit


cdef class KdTree(Engine):
    cdef Tree tree
    cdef object arrays

    def __init__(self, reference, n_jobs):
        Engine.__init__(self, reference)
        self.batch_size = 252
        cdef Tree* tree = &self.tree
        cdef EncloseLeaves job = EncloseLeaves.__new__(EncloseLeaves)
        cdef int threads = threads_for(self.n_rows * math.log2(self.n_rows) * (0.5 + 0.15 * self.n_features), n_jobs)
        cdef Size node
        split_arrays = split_to_leaves(&tree.splits, reference.rows, threads)
        with nogil:
            gather(tree, tree.splits.root)
        nodes = np.empty((tree.n_nodes, sizeof(Node)), np.uint8)
        boxes = np.empty((tree.n_nodes, self.n_features, 2 * box_fan))
        self.arrays = split_arrays, nodes, boxes
        tree.nodes, tree.boxes, tree.n_nodes = <Node*>address_of(nodes), <double*>address_of(boxes), 0
        with nogil:
            gather(tree, tree.splits.root)
        job.tree = tree
        job.run(ceil_div(tree.n_nodes, TASK_NODES), threads)
        with nogil:
            for node in reversed(range(tree.n_nodes)):  # children come after their parents
                enclose(tree, node, False)

    cdef object visiting_order(self, Search search, int threads):
        """Neighbouring queries go together, and find the same leaves in cache."""
        if self.n_rows * self.n_features < WORTH_SORTING or search.queries.dense.rows * CELL_ROWS < self.n_rows:
            return None
        cdef Locate job = Locate.__new__(Locate)
        places = np.empty(search.n_queries, np.uint16)
        job.splits, job.queries, job.places = &self.tree.splits, search.queries.dense, <uint16_t*>address_of(places)
        job.run(ceil_div(search.n_queries, LOCATE_QUERIES), threads)
        return places.argsort(kind="stable")

    cdef void measure(self, Search search, Size n_queries, Arena* arena) noexcept:
        take(arena, n_queries * self.n_features, sizeof(double))

    cdef void answer(self, Search search, Batch* batch, Worker* worker) noexcept nogil:
        cdef double* widened = <double*>take(&worker.scratch, batch.count * self.n_features, sizeof(double))
        cdef Size i, accounted = 0
        cdef Walk walk
        walk.tree, walk.metric, walk.wasted = &self.tree, self.metric, 0
        for i in range(batch.count):  # all at once, so that their cache misses overlap
            search.query_for(&batch.best[i], widened + i * self.n_features)
        for i in range(batch.count):
            walk.best, walk.query = &batch.best[i], Query(widened + i * self.n_features, 0, batch.best[i].limit)
            visit(&walk, 0)
            if walk.wasted > 1 << 16 or i + 1 == batch.count:
                search.account(walk.wasted, (i + 1 - accounted) * self.n_rows)
                walk.wasted, accounted = 0, i + 1
                if search.stopped(worker):
                    return
