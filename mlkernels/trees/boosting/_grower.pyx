"""Grows one tree, best leaf first, from histograms of its slopes.

The slopes are rounded to fixed point, so their sums are exact in any order: threads may share the rows as they like,
and a child's histogram is exactly its parent's less its sibling's.

Rows lie in shards that are partitioned apart. A shard's numbers take 16 bits, and its data stays in one core's
cache. Validation rows have shards too, which are partitioned but never counted.
"""

import numpy as np

from ..._core._outputs import aligned_empty

from cython cimport final
from libc.math cimport INFINITY, frexp, ldexp
from libc.string cimport memset
from libcpp.algorithm cimport pop_heap, push_heap

from ..._core._arrays cimport address_of
from ..._core._jobs cimport ceil_div, round_up
from ..._core._random cimport random_at
from ..._core._table cimport rows_ahead, table
from ._bins cimport Feature
from ._cuts cimport count_of, improve_cut, minus, plus


cdef extern from * nogil:
    """
    template <class Node>
    struct ByGain {
        const Node* nodes;
        bool operator()(int a, int b) const { return nodes[a].gain < nodes[b].gain; }
    };
    """
    cdef cppclass ByGain[T]:
        const T* nodes


cdef enum:
    MOST_SHARD_ROWS = 1 << 16
    HISTOGRAM_BYTES = 128 << 20  # for all the growers of a fit
    UPDATES_PER_THREAD = 4000  # of a bin; less work than this is not worth passing on

cdef double LEAST_HESSIAN = 1e-3  # of a leaf


cdef void* allocate(Grower grower, Size count, Size item_bytes, bint cleared=False) except NULL:
    grower.held.append(aligned_empty((count * item_bytes + 256,), np.dtype(np.uint8), "a tree"))
    if cleared:
        grower.held[-1].fill(0)
    return address_of(grower.held[-1])


cdef inline double unit_for(double total, int bits) noexcept nogil:
    """A power of two, in which the total is below 2^bits."""
    cdef int exponent
    frexp(total, &exponent)
    return ldexp(1, max(exponent - bits, -1000))


@final
cdef class Grower(Job):
    def __init__(self, Bins bins, Size n_train, limits, int threads, int n_growers):
        self.bins, self.n_train, self.most_threads, self.held = bins, n_train, threads, []
        self.max_leaves, self.max_depth, self.min_leaf, self.max_features, self.l2 = limits
        self.max_leaves = max(1, min(self.max_leaves, n_train // self.min_leaf, 2 ** int(min(self.max_depth, 31))))
        self.count_bits = int(n_train).bit_length()
        self.shard_rows = ceil_div(n_train, round_up(ceil_div(n_train, MOST_SHARD_ROWS), threads))
        self.n_train_shards = ceil_div(n_train, self.shard_rows)
        self.n_shards = self.n_train_shards + ceil_div(bins.n_rows - n_train, self.shard_rows)

        self.rows = <uint16_t*>allocate(self, bins.n_rows + rows_ahead, sizeof(uint16_t), True)
        self.spare = <uint16_t*>allocate(self, threads * self.shard_rows, sizeof(uint16_t))
        self.counted = <Sums*>allocate(self, threads * bins.n_counted, sizeof(Sums), True)
        self.has_counted = <uint8_t*>allocate(self, threads, 1, True)
        self.shard_totals = <Sums*>allocate(self, self.n_train_shards, sizeof(Sums))
        self.segments = <Segment*>allocate(self, self.max_leaves * self.n_shards, sizeof(Segment))
        self.cuts = <Cut*>allocate(self, 2 * bins.n_bands, sizeof(Cut))
        self.is_drawn = <uint8_t*>allocate(self, 2 * bins.n_features, 1)
        memset(self.is_drawn, True, 2 * bins.n_features)
        self.nodes = <Node*>allocate(self, 2 * self.max_leaves, sizeof(Node))
        self.frontier = <int32_t*>allocate(self, self.max_leaves, sizeof(int32_t))

        cdef Size i, pitch = round_up(bins.n_slots, 4)
        self.n_free = min(self.max_leaves, HISTOGRAM_BYTES // (n_growers * pitch * <Size>sizeof(Sums)))
        cdef Sums* histograms = <Sums*>allocate(self, (self.n_free + 1) * pitch, sizeof(Sums))
        self.free_histograms = <Histogram*>allocate(self, self.n_free, sizeof(Histogram))
        for i in range(self.n_free):
            self.free_histograms[i] = histograms + i * pitch
        self.loan = histograms + self.n_free * pitch

    cdef void grow(self, Slopes* slopes, Slopes totals, uint64_t seed, Job owner, Worker* worker) noexcept nogil:
        """`totals` are of the slopes' magnitudes. The slopes are used up. If either job stops, so is the grower."""
        cdef Size i, n_waiting = 0, n_seen = 0
        cdef ByGain[Node] by_gain
        by_gain.nodes, self.seed = self.nodes, seed
        plant(self, slopes, totals)
        while not (self.stopping.load() or owner.stopped(worker)):
            for i in range(n_seen, self.n_nodes):
                if self.nodes[i].gain > 0:
                    self.frontier[n_waiting] = i
                    n_waiting += 1
                    push_heap(self.frontier, self.frontier + n_waiting, by_gain)
            n_seen = self.n_nodes
            if not n_waiting or is_full(self):
                for i in range(n_waiting):
                    release(self, self.nodes + self.frontier[i])
                return
            pop_heap(self.frontier, self.frontier + n_waiting, by_gain)
            n_waiting -= 1
            split(self, self.nodes + self.frontier[n_waiting])
        owner.stop()

    cdef void add_leaves(self, double* raw) noexcept nogil:
        """Adds each leaf's value to the predictions of its rows."""
        self.raw = raw
        run_stage(self, ADDING, self.n_shards, self.bins.n_rows)

    cdef Size first_row_of(self, Size shard) noexcept nogil:
        if shard < self.n_train_shards:
            return shard * self.shard_rows
        return min(self.n_train + (shard - self.n_train_shards) * self.shard_rows, self.bins.n_rows)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        if self.stage == SEARCHING:
            search_band(self, index, worker.thread)
            return
        if self.stage == ADDING:
            add_to_shard(self, index)
            return
        if self.stage == FIXING:
            open_shard(self, index)
        elif self.stage == SPLITTING:
            partition_shard(self, index, worker.thread)
        cdef Size band
        if self.bins.shares_rows and self.counted_node != NULL and index < self.n_train_shards:
            self.has_counted[worker.thread] = True
            for band in range(self.bins.n_bands):
                count_segment(self, band, index, worker.thread)


cdef inline void run_stage(Grower self, Stage stage, Size n_tasks, double updates) noexcept nogil:
    self.stage = stage
    self.perform(n_tasks, <int>min(self.most_threads, updates / UPDATES_PER_THREAD), 0)


cdef inline bint is_full(Grower self) noexcept nogil:
    return self.n_nodes >= 2 * self.max_leaves - 1


cdef inline bint may_split(Grower self, const Node* node) noexcept nogil:
    return (
        count_of(node.total, self.count_bits) >= 2 * self.min_leaf and node.depth < self.max_depth and not is_full(self)
    )


cdef inline double updates_for(Grower self, const Node* node) noexcept nogil:
    return 0 if node == NULL else <double>count_of(node.total, self.count_bits) * self.bins.n_features


cdef void plant(Grower self, Slopes* slopes, Slopes totals) noexcept nogil:
    """The root's own value is 0: the baseline has taken its place."""
    cdef Node* root = self.nodes
    cdef Size shard
    self.slopes = slopes
    self.units = Slopes(unit_for(totals.gradient, 50), unit_for(totals.hessian, min(50, 62 - self.count_bits)))
    cdef double one = 1 / self.units.hessian
    self.judge = Judge(
        Sums(0, 0), self.count_bits, 0, one, min(self.l2 * one, 1e100), self.min_leaf, max(1, LEAST_HESSIAN * one), 0, 0
    )
    memset(root, 0, sizeof(Node))
    root.total.tally, root.low, root.high, root.gain, self.n_nodes = self.n_train, -INFINITY, INFINITY, -1, 1
    self.counted_node = root if may_split(self, root) else NULL
    run_stage(self, FIXING, self.n_shards, self.bins.n_rows + self.bins.shares_rows * updates_for(self, root))
    root.total = Sums(0, 0)
    for shard in range(self.n_train_shards):
        root.total = plus(root.total, self.shard_totals[shard])
    search(self, NULL)


cdef void split(Grower self, Node* parent) noexcept nogil:
    cdef Cut* cut = &parent.cut
    cdef const Feature* feature = self.bins.features + cut.feature
    cdef Node* children = self.nodes + self.n_nodes
    cdef int bin
    add_children(self, parent)
    cdef Size surplus = 2 * count_of(cut.left, self.count_bits) - count_of(parent.total, self.count_bits)
    if not feature.has_missing:
        cut.missing_goes_left = surplus > 0
    for bin in range(feature.n_bins):
        self.goes_left[bin] = cut.subset[bin // 64] >> bin % 64 & 1 if feature.is_categorical else bin <= cut.bin
    self.goes_left[feature.n_bins] = cut.missing_goes_left

    cdef Node* smaller = children + (surplus >= 0)
    cdef Node* larger = children + (surplus < 0)
    cdef bint derives = parent.histogram != NULL and may_split(self, larger)
    self.parent, self.counted_node = parent, smaller if derives or may_split(self, smaller) else NULL
    cdef double updates = self.bins.shares_rows * updates_for(self, self.counted_node)
    run_stage(self, SPLITTING, self.n_shards, updates + count_of(parent.total, self.count_bits))
    if derives:
        larger.histogram = parent.histogram
        parent.histogram = NULL
    release(self, parent)
    search(self, larger if derives else NULL)
    if not derives and may_split(self, larger):
        self.counted_node = larger
        run_stage(self, COUNTING, self.n_train_shards * self.bins.shares_rows, updates_for(self, larger))
        search(self, NULL)


cdef void add_children(Grower self, Node* parent) noexcept nogil:
    cdef Node* children = self.nodes + self.n_nodes
    cdef Node* child
    cdef int side
    for side in range(2):
        child = children + side
        memset(child, 0, sizeof(Node))
        child.total = minus(parent.total, parent.cut.left) if side else parent.cut.left
        child.depth, child.gain = parent.depth + 1, -1
        child.value = -child.total.gradient / ((child.total.tally >> self.count_bits) + self.judge.l2)
    bound_children(parent, children, self.bins.features[parent.cut.feature].direction)
    children[0].leaf, children[1].leaf, parent.left = parent.leaf, (self.n_nodes + 1) // 2, self.n_nodes
    self.n_nodes += 2


cdef inline void release(Grower self, Node* node) noexcept nogil:
    if node.histogram != NULL and node.histogram != self.loan:
        self.free_histograms[self.n_free] = node.histogram
        self.n_free += 1
    node.histogram = NULL


cdef void search(Grower self, Node* derived) noexcept nogil:
    """Finds the cuts of the counted node, and of a sibling that holds their parent's histogram."""
    cdef Node* node = self.counted_node
    cdef Size side, band
    if node == NULL or self.stopping.load():
        return
    node.histogram = self.free_histograms[self.n_free - 1] if self.n_free else self.loan
    self.n_free, self.derived_node = max(0, self.n_free - 1), derived
    for side in range(2 if self.max_features < self.bins.n_features else 0):
        draw_features(self, random_at(self.seed, 2 * (node - self.nodes) + side), side)
    cdef double updates = 4 * self.bins.n_slots + (not self.bins.shares_rows) * updates_for(self, node)
    run_stage(self, SEARCHING, self.bins.n_bands, updates)
    memset(self.has_counted, False, self.most_threads)
    for side in range(0 if self.stopping.load() else 1 + (derived != NULL)):
        node = derived if side else self.counted_node
        node.cut = self.cuts[side]
        for band in range(1, self.bins.n_bands):
            if self.cuts[2 * band + side].score > node.cut.score:
                node.cut = self.cuts[2 * band + side]
        if node.cut.score + node.total.gradient * node.value > 1e-13 * abs(node.cut.score):  # more than rounding
            node.gain = node.cut.score + node.total.gradient * node.value
        if node.gain < 0 or node.histogram == self.loan:
            release(self, node)


cdef void draw_features(Grower self, uint64_t seed, Size side) noexcept nogil:
    """Each in turn, with the chance that leaves just `max_features`."""
    cdef Size i, wanted = self.max_features, n_features = self.bins.n_features
    for i in range(n_features):
        self.is_drawn[2 * i + side] = <Size>((random_at(seed, i) >> 32) * (n_features - i) >> 32) < wanted
        wanted -= self.is_drawn[2 * i + side]


cdef void open_shard(Grower self, Size shard) noexcept nogil:
    cdef Size i, first = self.first_row_of(shard), count = self.first_row_of(shard + 1) - first
    cdef uint16_t* rows = self.rows + first
    for i in range(count):
        rows[i] = i
    self.segments[shard] = Segment(first, first + count)
    if shard < self.n_train_shards:
        self.shard_totals[shard] = table.fix_slopes(self.slopes + first, count, self.units, self.count_bits)


cdef void partition_shard(Grower self, Size shard, int thread) noexcept nogil:
    cdef Segment* left = self.segments + self.parent.leaf * self.n_shards + shard
    cdef Size middle = left.start + self.bins.partition(
        self.parent.cut.feature, self.goes_left, self.first_row_of(shard), self.rows + left.start,
        left.end - left.start, self.spare + thread * self.shard_rows,
    )
    self.segments[self.nodes[self.parent.left + 1].leaf * self.n_shards + shard] = Segment(middle, left.end)
    left.end = middle


cdef inline void count_segment(Grower self, Size band, Size shard, int thread) noexcept nogil:
    cdef Segment segment = self.segments[self.counted_node.leaf * self.n_shards + shard]
    self.bins.count(
        band, self.first_row_of(shard), <Sums*>self.slopes, self.rows + segment.start, segment.end - segment.start,
        self.counted + thread * self.bins.n_counted,
    )


cdef void search_band(Grower self, Size band, int thread) noexcept nogil:
    cdef Size number, side, shard, first = band * self.bins.band_features
    cdef Feature* feature
    cdef Node* node
    cdef Judge judge = self.judge
    cdef Cut[2] best
    for shard in range(0 if self.bins.shares_rows else self.n_train_shards):
        count_segment(self, band, shard, thread)
    best[0].score = best[1].score = -INFINITY
    for number in range(first, min(first + self.bins.band_features, self.bins.n_features)):
        feature = self.bins.features + number
        finish_histograms(self, feature, thread)
        for side in range(1 + (self.derived_node != NULL)):
            node = self.derived_node if side else self.counted_node
            if self.is_drawn[2 * number + side] and may_split(self, node):
                judge.total, judge.low, judge.high = node.total, node.low, node.high
                improve_cut(best + side, number, feature, node.histogram + feature.first_slot, &judge)
    self.cuts[2 * band], self.cuts[2 * band + 1] = best[0], best[1]


cdef inline void finish_histograms(Grower self, Feature* feature, int thread) noexcept nogil:
    """Merges what the threads have counted of one feature, and leaves their bins empty."""
    cdef Size bin, other, size = feature.n_bins + 1, pitch = self.bins.n_counted
    cdef Sums* merged = self.counted + thread * pitch + feature.counted_at
    cdef Sums* counted
    cdef Sums zeros = self.counted_node.total
    for other in range(self.most_threads):
        if other != thread and self.has_counted[other]:
            counted = merged + (other - thread) * pitch
            for bin in range(size):
                merged[bin], counted[bin] = plus(merged[bin], counted[bin]), Sums(0, 0)
    if self.bins.slots != NULL:
        for bin in range(size):
            zeros = minus(zeros, merged[bin])
        merged[feature.zero_bin] = plus(merged[feature.zero_bin], zeros)
    cdef Sums* running = self.counted_node.histogram + feature.first_slot
    cdef Sums* sibling = NULL
    if self.derived_node != NULL:
        sibling = self.derived_node.histogram + feature.first_slot
    table.accumulate_bins(merged, size, running, sibling)
    if self.n_nodes == 1:  # every grower finds the same
        feature.has_missing = running[size - 1].tally != running[size - 2].tally


cdef void add_to_shard(Grower self, Size shard) noexcept nogil:
    cdef double* raw = self.raw + self.first_row_of(shard)
    cdef const uint16_t* rows = self.rows
    cdef Segment segment
    cdef Size i, number
    cdef double value
    for number in range(self.n_nodes):
        if not self.nodes[number].left:
            segment, value = self.segments[self.nodes[number].leaf * self.n_shards + shard], self.nodes[number].value
            for i in range(segment.start, segment.end):
                raw[rows[i]] += value
