"""The exact best cut of one feature in one node, and the partition of the node by it. Each thread has a `Splitter`.

A feature's ranks become a sorted list of entries. Where it has few of them, the samples that share a
rank and a class are first added up into one cell, and the cells are in order already.
"""

import numpy as np

from .._core._outputs import aligned_empty

from cython cimport final
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport sort

from .._core._arrays cimport address_of
from .._core._jobs cimport measuring_arena, take
from .._core._random cimport random_at
from ..neighbors._best cimport Neighbor
from ._criteria cimport Scanned, scan
from ._ranks cimport find_stored
from ._sorting cimport entry_of, key_of, number_of, sort_keys


cdef enum:
    MOST_CELLS = 1 << 14
    MOST_CATEGORIES = 257  # with the missing one
    FEW_CATEGORIES = 8  # every subset of which can be tried


cdef inline bint has_bit(const uint64_t* bits, Size number) noexcept nogil:
    return bits[number // 64] >> number % 64 & 1


@final
cdef class Splitter:
    def __init__(self, Ranks ranks, targets, bint is_random):
        cdef Arena arena = measuring_arena()
        cdef Size i
        labels, values, self.targets.n_classes, self.targets.is_logarithmic = targets
        self.targets.labels, self.targets.values = <int32_t*>address_of(labels), <double*>address_of(values)
        self.ranks, self.is_random, self.targets.n_outputs = ranks, is_random, (
            values if labels is None else labels
        ).shape[1]
        self.most_cells = min(MOST_CELLS, ranks.n_rows)
        self.lay_out(&arena)
        self.memory = targets, aligned_empty((arena.used,), np.dtype(np.uint8), "the search for splits")
        arena = Arena(<uintptr_t>address_of(self.memory[1]), 0)
        self.lay_out(&arena)
        memset(self.cells, 0, self.most_cells * sizeof(Item))
        memset(self.node.index_of, -1, self.targets.n_outputs * self.targets.n_classes * sizeof(int32_t))
        for i in range(ranks.n_features):
            self.features[i] = i

    cdef void lay_out(self, Arena* arena) noexcept:
        cdef Size n = self.ranks.n_rows, d = self.ranks.n_features
        cdef Size n_sums = self.targets.n_outputs * self.targets.n_classes
        self.keys, self.stack = <uint32_t*>take(arena, n, 4), <int32_t*>take(arena, n + 1, 4)
        self.entries = <Entry*>take(arena, 2 * n + 2, sizeof(Entry))  # and the samples' scratch in a partition
        self.cells = <Item*>take(arena, self.most_cells, sizeof(Item))
        self.left, self.node.sums = <double*>take(arena, n_sums, 8), <double*>take(arena, n_sums, 8)
        self.node.index_of, self.node.present = <int32_t*>take(arena, n_sums, 4), <int32_t*>take(arena, n_sums, 4)
        self.node.items = <Item*>take(arena, n * self.targets.n_outputs, sizeof(Item))
        self.features, self.swaps = <int32_t*>take(arena, d, 4), <int32_t*>take(arena, d, 4)
        self.constant_over = <const Sample**>take(arena, 2 * d, sizeof(Sample*))

    cdef void search(self, const Node* node, Size feature, uint64_t seed, Cut* cut) noexcept nogil:
        cdef const Column* column = self.ranks.columns + feature
        cdef const Sample** known = self.constant_over + 2 * feature
        cdef const Item* items = node.items
        cdef uint32_t missing = column.missing_rank
        cdef Size i, count = node.count
        cut.gain, cut.feature, cut.threshold, cut.missing_goes_left = CONSTANT, feature, NAN, -1
        if known[0] <= node.samples and node.samples + count <= known[1]:
            return
        cdef Range span
        cdef bint fits_cells = self.targets.n_outputs == 1 and column.count + node.n_sums <= self.most_cells
        if column.width == 0 and fits_cells and not self.is_random:
            count, items = self.list_stored(node, column, &span), self.cells
        else:
            span = self.ranks.gather(feature, node.samples, count, self.keys, self.entries)
        if span.low == span.high:
            known[0], known[1] = node.samples, node.samples + node.count
            memset(self.cells, 0, count * sizeof(Item) if items == self.cells else 0)
            return
        cut.gain, self.spare = NO_CUT, self.entries + count + 1
        if self.is_random:
            span, missing = self.draw_cut(node, span, seed, cut), 2

        cdef Size n_cells = (span.high - span.low + 1) * node.n_sums
        if items != self.cells and self.targets.n_outputs == 1 and n_cells <= min(self.most_cells, count + count // 2):
            count, items = self.list_cells(node, span), self.cells
        else:
            sort_keys(self.keys, count, span.low, span.high, self.entries, self.spare)
        cdef Range drawn = Range(cut.below, cut.above)
        if column.is_categorical and not self.is_random:
            self.cut_categories(node, count, items, missing, cut)
        else:
            self.cut_ordered(node, count, items, missing, cut)
        if self.is_random and cut.above == 1:
            cut.below, cut.above = drawn.low, drawn.high
        elif self.is_random:  # only the missing values go right
            cut.below, cut.above, cut.threshold = column.missing_rank - 1, column.missing_rank, NAN
            memset(cut.right, 0, sizeof(cut.right))
        for i in range(count if items == self.cells else 0):
            self.cells[number_of(self.entries[i])] = Item(0, 0, 0, 0)

    cdef Size list_stored(self, const Node* node, const Column* column, Range* span) noexcept nogil:
        """A cell and a key for each sample that a sparse column stores, and for each sum of all the others."""
        cdef int32_t* found = <int32_t*>self.entries
        cdef Size i, count = find_stored(column, node.samples, node.count, self.keys, found)
        cdef Item* rest = self.cells + count
        cdef Item item
        span[0] = Range(column.zero_rank, column.zero_rank) if count < node.count else Range(self.keys[0], self.keys[0])
        for i in range(count):
            self.cells[i] = node.items[found[i]]
            span[0] = Range(min(span.low, self.keys[i]), max(span.high, self.keys[i]))
        if count == 0 or count == node.count:
            return count
        for i in range(node.n_sums):
            rest[i] = Item(node.sums[i], node.weight if node.n_sums == 1 else node.sums[i], i, 0)
            self.keys[count + i] = column.zero_rank
        rest.count = node.count - count
        for i in range(count):
            item = self.cells[i]
            rest[item.index].amount -= item.amount
            rest[item.index].weight -= item.weight
        return count + node.n_sums

    cdef Size list_cells(self, const Node* node, Range span) noexcept nogil:
        cdef const uint32_t* keys = self.keys
        cdef const Item* items = node.items
        cdef Item* cells = self.cells
        cdef Item* cell
        cdef Entry* entries = self.entries
        cdef Size i, _, key, number = 0, count = 0, n_sums = node.n_sums
        for i in range(node.count):
            cell = cells + (keys[i] - span.low) * n_sums + items[i].index
            cell[0] = Item(cell.amount + items[i].amount, cell.weight + items[i].weight, items[i].index, cell.count + 1)
        for key in range(span.low, <Size>span.high + 1):
            for _ in range(n_sums):
                entries[count] = entry_of(key, number)
                count, number = count + (cells[number].count != 0), number + 1
        return count

    cdef void cut_ordered(
        self, const Node* node, Size count, const Item* items, uint32_t missing, Cut* cut
    ) noexcept nogil:
        """Missing values rank last, and so go right. Then they are tried on the left, as ties with the first value."""
        cdef const Entry* entries = self.entries
        cdef Scanned found = scan(node, &self.targets, entries, count, items, self.left)
        cdef Size i, n_missing = 0
        if found.gain >= 0:
            cut.gain, cut.below, cut.above = found.gain, key_of(entries[found.last]), key_of(entries[found.last + 1])
        while key_of(entries[count - 1 - n_missing]) == missing:
            n_missing += 1
        if n_missing:
            for i in range(n_missing):
                self.spare[i] = entry_of(key_of(entries[0]), number_of(entries[count - n_missing + i]))
            memcpy(self.spare + n_missing, entries, (count - n_missing) * sizeof(Entry))
            entries, cut.missing_goes_left = self.spare, False
            found = scan(node, &self.targets, entries, count, items, self.left)
            if found.gain > cut.gain and found.gain >= 0:
                cut.gain, cut.missing_goes_left = found.gain, True
                cut.below, cut.above = key_of(entries[found.last]), key_of(entries[found.last + 1])

    cdef void cut_categories(
        self, const Node* node, Size count, const Item* items, uint32_t missing, Cut* cut
    ) noexcept nogil:
        """With one sum, the best subset is a cut of the categories in order of their means (Breiman et al.).

        With more, every subset of a few categories is tried, and of many, the cuts in order of each sum.
        """
        cdef Neighbor[MOST_CATEGORIES] means
        cdef uint32_t[MOST_CATEGORIES] places, present
        cdef double amount, weight
        cdef const Item* item
        cdef Size i, j, index, output, n_present = 0, n_outputs = self.targets.n_outputs
        for i in range(count):
            if i == 0 or key_of(self.entries[i]) != present[n_present - 1]:
                present[n_present] = key_of(self.entries[i])
                n_present += 1
        if n_present <= FEW_CATEGORIES and (node.n_sums > 1 or node.least_count > 1 or node.least_weight > 1e-300):
            for i in range(1, 1 << n_present - 1):
                for j in range(n_present):
                    places[present[j]] = i >> j & 1
                self.try_order(node, count, items, places, cut)
        else:
            for index in range(node.n_sums):
                i = 0
                for j in range(n_present):
                    amount = weight = 0
                    while i < count and key_of(self.entries[i]) == present[j]:
                        item = items + number_of(self.entries[i]) * n_outputs
                        for output in range(n_outputs):
                            amount += item[output].amount * (item[output].index == index)
                        weight, i = weight + item.weight, i + 1
                    means[j].distance, means[j].row = amount / weight, present[j]
                sort(&means[0], &means[0] + n_present)
                for j in range(n_present):
                    places[means[j].row] = j
                self.try_order(node, count, items, places, cut)
        if present[n_present - 1] == missing:
            cut.missing_goes_left = not has_bit(cut.right, missing)

    cdef void try_order(
        self, const Node* node, Size count, const Item* items, const uint32_t* places, Cut* cut
    ) noexcept nogil:
        cdef Size i, key
        for i in range(count):
            self.spare[i] = entry_of(places[key_of(self.entries[i])], number_of(self.entries[i]))
        sort(self.spare, self.spare + count)
        cdef Scanned found = scan(node, &self.targets, self.spare, count, items, self.left)
        if found.gain > cut.gain and found.gain >= 0:
            cut.gain = found.gain
            memset(cut.right, 0, sizeof(cut.right))
            for i in range(count):
                key = key_of(self.entries[i])
                cut.right[key // 64] |= <uint64_t>(places[key] > key_of(self.spare[found.last])) << key % 64

    cdef Range draw_cut(self, const Node* node, Range span, uint64_t seed, Cut* cut) noexcept nogil:
        """A threshold drawn evenly between the ends, or a random subset. Keys become 0 left, 1 right and 2 missing."""
        cdef const Column* column = self.ranks.columns + cut.feature
        cdef uint32_t* keys = self.keys
        cdef uint32_t missing = column.missing_rank, below = span.low, above = span.high
        cdef double low, high, share = (random_at(seed, 0) >> 11) * 2.0 ** -53
        cdef bint is_right
        cdef Size i
        if above == missing:
            above = below
            for i in range(node.count):
                above = max(above, 0 if keys[i] == missing else keys[i])
        if column.is_categorical:
            for i in range(5):
                cut.right[i] = random_at(seed, i)
            cut.right[above // 64] |= <uint64_t>1 << above % 64
            cut.right[below // 64] &= ~(<uint64_t>1 << below % 64)
        else:
            low = self.value_at_rank(cut.feature, node.samples, below)
            high = self.value_at_rank(cut.feature, node.samples, above)
            cut.threshold = low * (1 - share) + high * share
            cut.threshold = cut.threshold if low <= cut.threshold < high else low
            for i in range(node.count):  # closes in on the threshold, reading only a few values
                if <uint32_t>(keys[i] - below - 1) < <uint32_t>(above - below - 1) and above > below:
                    if self.ranks.value_of(cut.feature, keys[i], node.samples[i].row) <= cut.threshold:
                        below = keys[i]
                    else:
                        above = keys[i]
        cut.below, cut.above = below, above
        for i in range(node.count):
            is_right = has_bit(cut.right, keys[i]) if column.is_categorical and keys[i] != missing else keys[i] > below
            keys[i] = 2 if keys[i] == missing else is_right
        return Range(0, 2 if span.high == missing else 1)

    cdef double value_at_rank(self, Size feature, const Sample* samples, uint32_t rank) noexcept nogil:
        """Of a rank that is among the keys."""
        cdef Size i = 0
        if self.ranks.columns[feature].values == NULL:
            while self.keys[i] != rank:
                i += 1
        return self.ranks.value_of(feature, rank, samples[i].row)

    cdef Size partition(self, Sample* samples, Size count, Cut* cut) noexcept nogil:
        """Moves the left child's samples first, keeping their order, and returns how many they are.

        It completes the cut: a threshold, or the bits by category. What the node has not seen goes to the larger child.
        """
        cdef const Column* column = self.ranks.columns + cut.feature
        cdef uint32_t* keys = self.keys
        cdef Sample* right = <Sample*>self.entries
        cdef uint64_t[5] seen = [0, 0, 0, 0, 0]
        cdef uint32_t below = cut.below
        cdef Size i, n_left = 0
        cdef double low, high
        cdef Sample sample
        self.ranks.gather(cut.feature, samples, count, keys, right)
        if not column.is_categorical and isnan(cut.threshold):
            cut.threshold = INFINITY
            if cut.above != column.missing_rank:
                low, high = self.value_at_rank(cut.feature, samples, below), self.value_at_rank(
                    cut.feature, samples, cut.above
                )
                cut.threshold = low / 2 + high / 2 if low <= low / 2 + high / 2 < high else low
        if column.is_categorical or cut.missing_goes_left == 1:
            for i in range(count):
                if keys[i] == column.missing_rank:
                    keys[i] = not cut.missing_goes_left
                elif column.is_categorical:
                    seen[keys[i] // 64] |= <uint64_t>1 << keys[i] % 64
                    keys[i] = has_bit(cut.right, keys[i])
                else:
                    keys[i] = keys[i] > below
            below = 0
        for i in range(count):
            sample = samples[i]
            samples[n_left] = right[i - n_left] = sample
            n_left += keys[i] <= below
        memcpy(samples + n_left, right, (count - n_left) * sizeof(Sample))
        if cut.missing_goes_left < 0:
            cut.missing_goes_left = 2 * n_left > count
        if column.is_categorical:
            name_categories(column, seen, 2 * n_left <= count, cut.right)
        return n_left


cdef void name_categories(
    const Column* column, const uint64_t* seen, bint unseen_go_right, uint64_t* right
) noexcept nogil:
    """From a bit for each rank to one for each value."""
    cdef uint64_t[5] by_rank
    cdef Size rank, value
    memcpy(by_rank, right, sizeof(by_rank))
    memset(right, -unseen_go_right, sizeof(by_rank))
    for rank in range(column.missing_rank):
        if has_bit(seen, rank) and has_bit(by_rank, rank) != unseen_go_right:
            value = <Size>column.values[rank]
            right[value // 64] ^= <uint64_t>1 << value % 64
