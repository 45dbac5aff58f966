from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t

from ..._core._jobs cimport Job, Worker
from ..._core._table cimport Judge, Size, Slopes, Sums
from ._bins cimport Bins
from ._cuts cimport Cut


cdef struct Node:
    Sums total
    Cut cut
    double value, low, high, gain  # in the units of the sums, while it grows; a gain of -1 means no cut
    Sums* histogram  # or NULL
    int32_t left  # the right child follows it; 0 in a leaf
    int32_t depth, leaf  # the number of its segments, which its left child inherits


cdef inline void bound_children(const Node* parent, Node* children, int direction) noexcept nogil:
    """Under a monotonic feature, the two subtrees' values keep to either side of the middle of the children's."""
    cdef int side
    for side in range(2):
        children[side].low, children[side].high = parent.low, parent.high
        children[side].value = min(max(children[side].value, parent.low), parent.high)
    if direction:
        children[direction < 0].high = children[direction > 0].low = (children[0].value + children[1].value) / 2


# The rows of one leaf in one shard.
cdef struct Segment:
    int32_t start, end


cdef enum Stage:
    FIXING, SPLITTING, COUNTING, SEARCHING, ADDING


ctypedef Sums* Histogram


cdef class Grower(Job):
    cdef object held
    cdef Bins bins
    cdef int most_threads, count_bits
    cdef Size max_leaves, max_depth, min_leaf, max_features, n_train, shard_rows, n_train_shards, n_shards
    cdef double l2
    cdef uint16_t* rows
    cdef uint16_t* spare  # each thread's, as are the next two
    cdef Sums* counted
    cdef uint8_t* has_counted
    cdef Sums* shard_totals
    cdef Segment* segments
    cdef Histogram* free_histograms
    cdef Histogram loan  # for the counted node, when none is free
    cdef Size n_free
    cdef Cut* cuts
    cdef uint8_t* is_drawn
    cdef Node* nodes
    cdef Size n_nodes
    cdef int32_t* frontier

    # The tree, and the step, at hand.
    cdef Slopes* slopes
    cdef Slopes units
    cdef double* raw
    cdef uint64_t seed
    cdef Judge judge
    cdef Stage stage
    cdef Node* parent
    cdef Node* counted_node
    cdef Node* derived_node
    cdef uint8_t[256] goes_left

    cdef void grow(self, Slopes* slopes, Slopes totals, uint64_t seed, Job owner, Worker* worker) noexcept nogil
    cdef void add_leaves(self, double* raw) noexcept nogil
    cdef Size first_row_of(self, Size shard) noexcept nogil
