from libc.stdint cimport int64_t

from .._core._table cimport Matrix, Size


cdef enum:
    LEAF_ROWS = 64  # at most: a leaf's hits fit one 64-bit mask
    FEWEST_LEAF_ROWS = 16


# Points first to last of the tree's order. Unless it is a leaf, its children meet at `middle`.
cdef struct Subtree:
    Size first, middle, last


cdef struct Node:
    Size axis
    double left_end, right_start  # of the children, along the axis
    Size[2] middles  # of the children
    int64_t[2] lowest_rows


cdef struct Tree:
    Matrix columns  # one row per feature, one column per point
    int64_t* rows  # of each point in the data
    Node* nodes
    double* boxes  # for each node and child: lows, then highs
    Subtree root


cdef inline bint is_leaf(Subtree subtree) noexcept nogil:
    return subtree.last - subtree.first <= LEAF_ROWS


cdef inline Size slot_of(Subtree subtree) noexcept nogil:
    """Middles are a leaf apart or more, so they number the nodes, and threads need share no counter."""
    return <size_t>subtree.middle // FEWEST_LEAF_ROWS


cdef inline Subtree child_of(const Tree* tree, Subtree parent, bint right) noexcept nogil:
    cdef Size middle = tree.nodes[slot_of(parent)].middles[right]
    return Subtree(parent.middle if right else parent.first, middle, parent.last if right else parent.middle)


cdef inline double* box_of(const Tree* tree, Subtree parent, bint right) noexcept nogil:
    return tree.boxes + (2 * slot_of(parent) + right) * 2 * tree.columns.rows


# Fills in the tree, and returns the arrays that it points into.
cdef object build_tree(Tree* tree, object x, object n_jobs)
