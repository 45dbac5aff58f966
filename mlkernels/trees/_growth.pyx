"""Grows trees: depth first, or best first if the leaves are limited.

A node's draws come from a seed of its own, and so a tree does not depend on the order in which its nodes
are split. A forest has a tree to a thread. In a single tree, the threads share the features of each large
node, and then take the subtrees below those.
"""

import heapq

import numpy as np

from .._core._jobs import together
from .._core._outputs import aligned_empty
from ._nodes import FULL_NODE

from cpython.ref cimport PyObject
from cython cimport final
from libc.float cimport DBL_EPSILON
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.atomic cimport atomic

from .._core._arrays cimport address_of
from .._core._jobs cimport Job, Worker
from .._core._random cimport random_at
from .._core._table cimport Size
from ._criteria cimport Node, describe, write_value
from ._nodes cimport FullNode
from ._ranks cimport Ranks, Sample
from ._splitter cimport CONSTANT, Cut, Splitter


cdef enum:
    SHARED_VALUES = 1 << 14  # samples x features of a node that is worth several threads
    SUBTREES_PER_THREAD = 8


cdef struct Record:
    uint64_t seed
    double threshold, impurity, weight
    int32_t start, count, depth, feature
    int32_t left  # the right child follows it; 0 in a leaf
    int32_t missing_goes_left


@final
cdef class Grower(Job):
    """Grows one tree at a time, with a splitter for each of its threads."""

    cdef object held, exported
    cdef Job owner
    cdef Worker* owners_worker
    cdef PyObject** splitters
    cdef Splitter splitter  # the first
    cdef int n_splitters
    cdef Size max_depth, max_leaves, min_split, min_leaf, max_features
    cdef double min_weight_share, min_decrease, total_weight
    cdef Sample* samples
    cdef Record* records
    cdef uint64_t* subsets
    cdef atomic[int32_t] n_records
    cdef const int32_t* subtrees  # or NULL while the tasks are features
    cdef Cut* cuts
    cdef uint64_t node_seed

    def __init__(self, Ranks ranks, targets, limits, bint has_categories, int threads):
        self.max_depth, self.max_leaves, self.min_split, self.min_leaf, self.max_features = limits[:5]
        self.min_weight_share, self.min_decrease, is_random = limits[5:]
        splitters = [Splitter(ranks, targets, is_random) for _ in range(threads)]
        most = 2 * min(ranks.n_rows, self.max_leaves, 2 ** int(min(self.max_depth, 31)))
        sizes = [ranks.n_rows * sizeof(Sample), most * sizeof(Record), 32 * most * has_categories]
        sizes.append(self.max_features * sizeof(Cut))
        arrays = [aligned_empty((size,), np.dtype(np.uint8), "a tree") if size else None for size in sizes]
        self.held = splitters, arrays, np.array([id(splitter) for splitter in splitters], np.uintp)
        self.splitter, self.splitters, self.n_splitters = splitters[0], <PyObject**>address_of(self.held[2]), threads
        self.samples, self.records = <Sample*>address_of(arrays[0]), <Record*>address_of(arrays[1])
        self.subsets, self.cuts = <uint64_t*>address_of(arrays[2]), <Cut*>address_of(arrays[3])

    cdef object grow(self, weights, uint64_t seed):
        """(nodes, their values, their subsets or None), or None if the owner has been stopped."""
        cdef const double* weight = <double*>address_of(weights)
        cdef Size count
        with nogil:
            count = self.take_samples(weight)
        self.records[0] = Record(seed, 0, 0, 0, 0, count, 0, 0, 0, 0)
        self.n_records.store(1)
        if self.max_leaves < count:
            self.grow_best_first()
        elif self.n_splitters == 1:
            with nogil:
                self.grow_below(self.splitter, 0, self.owner, self.owners_worker)
        else:
            self.grow_on_threads()
        return None if self.owner.stopping.load() else self.export()

    cdef Size take_samples(self, const double* weights) noexcept nogil:
        cdef const int32_t* labels = self.splitter.targets.labels
        cdef Size row, i, count = 0, n_outputs = self.splitter.targets.n_outputs
        cdef double total = 0
        for row in range(self.splitter.ranks.n_rows):
            self.samples[count] = Sample(
                row, 0 if labels == NULL else labels[row * n_outputs], 1 if weights == NULL else weights[row]
            )
            total += self.samples[count].weight
            count += self.samples[count].weight > 0
        self.total_weight = total
        for i in range(self.n_splitters):
            memset((<Splitter>self.splitters[i]).constant_over, 0, 2 * self.splitter.ranks.n_features * sizeof(Sample*))
        return count

    cdef void grow_below(self, Splitter splitter, int32_t root, Job job, Worker* worker) noexcept nogil:
        cdef int32_t* stack = splitter.stack
        cdef Size height = 1
        cdef Record* record
        cdef Cut cut
        stack[0] = root
        while height:
            height -= 1
            record = self.records + stack[height]
            if record.count > 256 and job.stopped(worker):
                return
            if self.find_cut(splitter, record, &cut, False, job, worker):
                self.split(splitter, record, &cut)
                stack[height], stack[height + 1] = record.left + 1, record.left
                height += 2

    cdef int grow_on_threads(self) except -1:
        cdef Cut cut
        cdef Record* record
        cdef Size largest = max(
            self.records[0].count // (SUBTREES_PER_THREAD * self.n_splitters), SHARED_VALUES // self.max_features
        )
        pending, subtrees = [0], []
        while pending and not self.owner.stopped(self.owners_worker):
            number = pending.pop()
            record = self.records + <Size>number
            if record.count <= largest:
                subtrees.append(number)
            elif self.find_cut_on_threads(record, &cut):
                with nogil:
                    self.split(self.splitter, record, &cut)
                pending += [record.left + 1, record.left]
        roots = np.array(subtrees, np.int32)
        self.subtrees = <int32_t*>address_of(roots)
        return self.run(len(roots), self.n_splitters)

    cdef int grow_best_first(self) except -1:
        cdef Cut cut
        cdef Record* record
        frontier, fresh = [], [0]
        for _ in range(self.max_leaves - 1):
            for number in fresh:
                if self.find_cut_on_threads(self.records + <Size>number, &cut):
                    heapq.heappush(frontier, (-cut.gain, number, (<char*>&cut)[:sizeof(Cut)]))
            fresh = []
            if not frontier or self.owner.stopped(self.owners_worker):
                break
            _, number, saved = heapq.heappop(frontier)
            memcpy(&cut, <char*>saved, sizeof(Cut))
            record = self.records + <Size>number
            with nogil:
                self.split(self.splitter, record, &cut)
            fresh = [record.left, record.left + 1]
        for number in fresh:
            self.open(self.splitter, self.records + <Size>number)
        return 0

    cdef bint find_cut_on_threads(self, Record* record, Cut* cut) except -1:
        cdef bint found, shares = self.n_splitters > 1 and record.count * self.max_features > SHARED_VALUES
        with nogil:
            found = self.find_cut(self.splitter, record, cut, shares, self.owner, self.owners_worker)
        if self.error is not None:
            raise self.error
        return found

    cdef bint open(self, Splitter splitter, Record* record) noexcept nogil:
        """Describes a node, and returns whether the limits let it be split."""
        cdef Node* node = &splitter.node
        node.samples, node.count = self.samples + record.start, record.count
        node.least_count, node.least_weight = self.min_leaf, max(self.min_weight_share * self.total_weight, 1e-300)
        describe(node, &splitter.targets)
        record.impurity, record.weight = node.impurity, node.weight
        return (
            node.impurity > 0 and record.depth < self.max_depth and node.weight >= 2 * node.least_weight
            and node.count >= max(self.min_split, 2 * self.min_leaf)
        )

    cdef bint find_cut(
        self, Splitter splitter, Record* record, Cut* best, bint shares, Job job, Worker* worker
    ) noexcept nogil:
        """Draws `max_features` features, and more while all are constant. The gain is in weight x impurity."""
        if not self.open(splitter, record):
            return False
        cdef int32_t* features = splitter.features
        cdef Size i, j, n_drawn = 0, n_features = splitter.ranks.n_features
        cdef double tie = 1e-12 * record.weight * record.impurity / splitter.node.gain_factor
        cdef Cut cut
        best.gain = CONSTANT
        while n_drawn < self.max_features or (best.gain == CONSTANT and n_drawn < n_features):
            if record.count > 16384 and job.stopped(worker):
                break
            j = splitter.swaps[n_drawn] = n_drawn + (
                (random_at(record.seed, n_drawn + 2) >> 32) * (n_features - n_drawn) >> 32
            )
            features[n_drawn], features[j] = features[j], features[n_drawn]
            n_drawn += 1
            if not shares or n_drawn > self.max_features:
                splitter.search(&splitter.node, features[n_drawn - 1], random_at(~record.seed, n_drawn - 1), &cut)
                keep_better(best, &cut, tie)
            elif n_drawn == self.max_features and self.search_on_threads(record.seed):
                for i in range(n_drawn):
                    keep_better(best, self.cuts + i, tie)
        for i in reversed(range(n_drawn)):
            features[i], features[splitter.swaps[i]] = features[splitter.swaps[i]], features[i]
        if best.gain < 0:
            return False
        best.gain *= splitter.node.gain_factor
        return best.gain / self.total_weight * (1 + 4 * DBL_EPSILON) >= self.min_decrease

    cdef bint search_on_threads(self, uint64_t seed) noexcept with gil:
        self.subtrees = NULL
        self.node_seed = seed
        try:
            self.run(self.max_features, self.n_splitters)
        except BaseException as error:
            self.error = error
        return self.error is None

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        if self.subtrees != NULL:
            self.grow_below(<Splitter>self.splitters[worker.thread], self.subtrees[index], self, worker)
        else:
            (<Splitter>self.splitters[worker.thread]).search(
                &self.splitter.node, self.splitter.features[index], random_at(~self.node_seed, index), self.cuts + index
            )

    cdef void split(self, Splitter splitter, Record* record, Cut* cut) noexcept nogil:
        cdef Size side, n_left = splitter.partition(self.samples + record.start, record.count, cut)
        record.left = self.n_records.fetch_add(2)
        record.feature, record.threshold, record.missing_goes_left = cut.feature, cut.threshold, cut.missing_goes_left
        if splitter.ranks.columns[cut.feature].is_categorical:
            memcpy(self.subsets + 4 * (record - self.records), cut.right, 32)
        for side in range(2):
            self.records[record.left + side] = Record(
                random_at(record.seed, side), 0, 0, 0, record.start + side * n_left,
                record.count - n_left if side else n_left, record.depth + 1, 0, 0, 0,
            )

    cdef object export(self):
        """A categorical split has NaN for its threshold. The next tree reuses the arrays, to spare page faults."""
        cdef Size n_nodes = self.n_records.load(), depth
        if self.exported is None or len(self.exported[0]) < n_nodes:
            shape = n_nodes * 9 // 8, self.splitter.targets.n_outputs, self.splitter.targets.n_classes
            self.exported = np.zeros(shape[0], FULL_NODE), aligned_empty(shape, np.dtype(np.float64), "a tree")
        nodes, values = self.exported[0][:n_nodes], self.exported[1][:n_nodes]
        subsets = None if self.subsets == NULL else np.empty((n_nodes, 4), np.uint64)
        cdef FullNode* out = <FullNode*>address_of(nodes)
        cdef double* value = <double*>address_of(values)
        cdef uint64_t* subset = <uint64_t*>address_of(subsets)
        with nogil:
            depth = self.list_nodes(out, value, subset)
            average_children(out, n_nodes, value, self.splitter.targets.n_outputs * self.splitter.targets.n_classes)
        return nodes, values, subsets, depth

    cdef Size list_nodes(self, FullNode* out, double* values, uint64_t* subsets) noexcept nogil:
        """Depth first, with the leaves' values. Returns the depth. A waiting right child's seed names its parent."""
        cdef int32_t* stack = self.splitter.stack
        cdef Size i, height = 1, depth = 0, n_values = self.splitter.targets.n_outputs * self.splitter.targets.n_classes
        cdef Record* record
        stack[0] = 0
        for i in range(self.n_records.load()):
            height -= 1
            record, depth = self.records + stack[height], max(depth, self.records[stack[height]].depth)
            if i and stack[height] % 2 == 0:
                out[record.seed].right = i
            out[i].impurity, out[i].count, out[i].weight = record.impurity, record.count, record.weight
            out[i].left, out[i].right, out[i].feature, out[i].threshold = -1, -1, -2, -2
            out[i].missing_goes_left = False
            if record.left:
                out[i].left, out[i].feature, out[i].threshold = i + 1, record.feature, record.threshold
                out[i].missing_goes_left, self.records[record.left + 1].seed = record.missing_goes_left, i
                if subsets != NULL:
                    memcpy(subsets + 4 * i, self.subsets + 4 * stack[height], 32)
                stack[height], stack[height + 1] = record.left + 1, record.left
                height += 2
            else:
                write_value(&self.splitter.targets, self.samples + record.start, record.count, values + i * n_values)
        return depth


cdef inline void keep_better(Cut* best, const Cut* cut, double tie) noexcept nogil:
    """A tie stays with the feature that was drawn first."""
    if cut.gain > best.gain + (tie if best.gain >= 0 else 0):
        best[0] = cut[0]


cdef void average_children(const FullNode* nodes, Size n_nodes, double* values, Size n_values) noexcept nogil:
    cdef Size i, j
    cdef double share, left
    for i in reversed(range(n_nodes)):
        if nodes[i].left >= 0:
            share = nodes[nodes[i].right].weight / (nodes[i + 1].weight + nodes[nodes[i].right].weight)
            for j in range(n_values):
                left = values[(i + 1) * n_values + j]
                values[i * n_values + j] = left + share * (values[nodes[i].right * n_values + j] - left)


@final
cdef class Planting(Job):
    cdef object growers, weights_of, seeds, finish, results

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        with gil:
            try:
                self.plant(index, worker)
            except BaseException as error:
                self.error = error
                self.stop()

    cdef int plant(self, Size index, Worker* worker) except -1:
        cdef Grower grower = self.growers[worker.thread]
        grower.owner, grower.owners_worker = self, worker
        try:
            if tree := grower.grow(self.weights_of(index), self.seeds[index]):
                self.results[index] = self.finish(index, tree)
        finally:
            grower.owner = None
        return 0


def grow(Ranks ranks, targets, limits, bint has_categories, seeds, weights_of, finish, int threads, progress):
    """For each seed, finish(its number, its tree). `weights_of(number)` gives a tree's row weights, or None."""
    cdef Planting job = Planting.__new__(Planting)
    n_growers = threads if len(seeds) >= threads else 1
    job.growers = [Grower(ranks, targets, limits, has_categories, threads // n_growers) for _ in range(n_growers)]
    job.weights_of, job.seeds, job.finish, job.progress = weights_of, seeds, finish, progress
    job.results = [None] * len(seeds)
    together(threads, lambda: job.run(len(seeds), n_growers))
    return job.results
