"""One round of boosting: a tree for each class from the loss's slopes, and then the slopes afresh."""

import numpy as np

from ..._core._outputs import aligned_empty

from cpython.ref cimport PyObject
from cython cimport final
from libc.math cimport isfinite
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..._core._arrays cimport address_of
from ..._core._jobs cimport Job, Worker, ceil_div
from ..._core._random cimport random_at
from ..._core._table cimport GAMMA, LOGISTIC, PINBALL, POISSON, SOFTMAX, SQUARED, Loss, Predictions, Size, Slopes, table
from ._bins cimport Bins, Feature
from ._grower cimport Grower, Node
from ._quantiles cimport LeafQuantiles


cdef enum:
    BLOCK_ROWS = 4096


# A node of a finished tree. They are listed depth first, and a leaf has no children (-1).
cdef struct BoostedNode:
    double value, threshold, gain
    uint64_t[4] subset  # of the bins that go left
    int32_t left, right, feature, bin, count, depth, missing_goes_left, is_categorical


BOOSTED_NODE = np.dtype(
    [("value", "f8"), ("threshold", "f8"), ("gain", "f8"), ("subset", "u8", 4)]
    + [(name, "i4") for name in "left right feature bin count depth missing_goes_left is_categorical".split()]
)
LOSS_KINDS = {
    "squared_error": SQUARED, "absolute_error": PINBALL, "quantile": PINBALL, "poisson": POISSON, "gamma": GAMMA,
    "log_loss": LOGISTIC,
}


@final
cdef class Measuring(Job):
    """The slopes of all rows, and their totals and the loss for each block."""

    cdef Loss loss
    cdef Predictions all
    cdef Slopes* slopes
    cdef Slopes* totals
    cdef double* losses
    cdef Size n_train
    cdef bint wants_values

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size past = index - ceil_div(self.n_train, BLOCK_ROWS)
        cdef Size first = index * BLOCK_ROWS if past < 0 else self.n_train + past * BLOCK_ROWS
        cdef Predictions block = self.all
        cdef Slopes* totals = self.totals + index * block.n_classes
        block.count = min(BLOCK_ROWS, (self.n_train if past < 0 else block.count) - first)
        block.raw, block.targets = block.raw + first, block.targets + first
        if block.weights != NULL:
            block.weights += first
        memset(totals, 0, block.n_classes * sizeof(Slopes))
        self.losses[index] = table.measure_loss(self.loss, block, self.wants_values, self.slopes + first, totals)


@final
cdef class Booster(Job):
    """Its tasks are the classes. If those are too few to share, one grower has all the threads."""

    cdef object held, growers, losses, totals, trees
    cdef PyObject** grower_of
    cdef Measuring measuring
    cdef LeafQuantiles quantiles
    cdef Slopes* class_totals
    cdef double* raw
    cdef double learning_rate
    cdef int most_threads
    cdef uint64_t seed
    cdef Size n_rows, n_classes, n_train_blocks

    def __init__(self, Bins bins, Size n_train, raw, targets, weights, loss, limits, int threads, int n_growers):
        """`raw` is classes x rows, and is kept up to date."""
        self.n_classes, self.n_rows = raw.shape
        self.n_train_blocks, self.most_threads = ceil_div(n_train, BLOCK_ROWS), threads
        self.growers = [Grower(bins, n_train, limits, threads // n_growers, n_growers) for _ in range(n_growers)]
        slopes = aligned_empty((*raw.shape, 2), np.dtype(np.float64), "the gradients")
        self.held = raw, targets, weights, slopes, np.array([id(grower) for grower in self.growers], np.uintp)
        self.raw, self.grower_of = <double*>address_of(raw), <PyObject**>address_of(self.held[-1])
        self.losses = np.empty(self.n_train_blocks + ceil_div(self.n_rows - n_train, BLOCK_ROWS))
        self.totals = np.empty((len(self.losses), self.n_classes, 2))

        cdef Measuring job = Measuring.__new__(Measuring)
        job.loss = Loss(SOFTMAX if self.n_classes > 1 else LOSS_KINDS[loss.name], loss.slopes[0], loss.slopes[1])
        job.all = Predictions(
            self.raw, <double*>address_of(targets), <double*>address_of(weights), self.n_rows, self.n_classes,
            self.n_rows,
        )
        job.slopes, job.totals = <Slopes*>address_of(slopes), <Slopes*>address_of(self.totals)
        job.losses, job.n_train, self.measuring = <double*>address_of(self.losses), n_train, job
        if job.loss.kind == PINBALL:
            self.quantiles = LeafQuantiles(self.growers[0], raw, targets, weights, slopes, loss.quantile)

    def measure(self, bint wants_values):
        """Readies the next round. Returns the weighted sums of the loss on the training and the validation rows."""
        self.measuring.wants_values = wants_values
        self.measuring.run(len(self.losses), min(self.most_threads, self.n_rows * self.n_classes // BLOCK_ROWS))
        if wants_values:
            return self.losses[:self.n_train_blocks].sum(), self.losses[self.n_train_blocks:].sum()

    def boost(self, double learning_rate, uint64_t seed):
        """The `BOOSTED_NODE`s of each class's tree."""
        totals = self.totals[:self.n_train_blocks].sum(axis=0)
        self.class_totals, self.learning_rate, self.seed = <Slopes*>address_of(totals), learning_rate, seed
        for k in range(self.n_classes):
            if not isfinite(self.class_totals[k].gradient + self.class_totals[k].hessian):
                raise ValueError("the predictions have overflowed; lower learning_rate, or scale y and the weights")
        self.trees = [None] * self.n_classes
        self.run(self.n_classes, len(self.growers))
        for job in [*self.growers, self.quantiles or self]:
            (<Job>job).check()
        return self.trees

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        self.add_tree(<Grower>self.grower_of[worker.thread], index, worker)

    cdef void add_tree(self, Grower grower, Size k, Worker* worker) noexcept nogil:
        cdef Size i
        cdef Node* node
        grower.grow(
            self.measuring.slopes + k * self.n_rows, self.class_totals[k], random_at(self.seed, k), self, worker
        )
        if self.stopping.load():
            return
        cdef double unit = grower.units.gradient / grower.units.hessian
        for i in range(grower.n_nodes):
            node = grower.nodes + i
            node.value *= unit
            node.gain = node.gain * unit * grower.units.gradient if node.gain > 0 else -1
        if self.quantiles is not None:
            self.quantiles.refit()
        for i in range(grower.n_nodes):
            grower.nodes[i].value *= 1 if grower.nodes[i].left else self.learning_rate
        grower.add_leaves(self.raw + k * self.n_rows)
        with gil:
            try:
                self.trees[k] = np.empty(grower.n_nodes, BOOSTED_NODE)
                list_nodes(grower, <BoostedNode*>address_of(self.trees[k]))
            except MemoryError:
                self.fail_to_allocate()


cdef void list_nodes(Grower grower, BoostedNode* out) noexcept nogil:
    """The grower has no more use for its nodes' leaf numbers: they hold each subtree's size, and then its place."""
    cdef Node* nodes = grower.nodes
    cdef Node* node
    cdef BoostedNode* listed
    cdef const Feature* feature
    cdef Size i
    for i in reversed(range(grower.n_nodes)):
        nodes[i].leaf = 1 + nodes[nodes[i].left].leaf + nodes[nodes[i].left + 1].leaf if nodes[i].left else 1
    nodes[0].leaf = 0
    memset(out, 0, grower.n_nodes * sizeof(BoostedNode))
    for i in range(grower.n_nodes):
        node, listed = nodes + i, out + nodes[i].leaf
        listed.value, listed.gain, listed.depth, listed.left, listed.right = node.value, node.gain, node.depth, -1, -1
        listed.count = node.total.tally & (1 << grower.count_bits) - 1
        if node.left:
            listed.left, listed.right = node.leaf + 1, node.leaf + 1 + nodes[node.left].leaf
            nodes[node.left].leaf, nodes[node.left + 1].leaf = listed.left, listed.right
            feature = grower.bins.features + node.cut.feature
            listed.feature, listed.bin, listed.is_categorical = node.cut.feature, node.cut.bin, feature.is_categorical
            listed.missing_goes_left = node.cut.missing_goes_left
            if feature.is_categorical:
                listed.subset = node.cut.subset
            else:
                listed.threshold = feature.edges[node.cut.bin]
