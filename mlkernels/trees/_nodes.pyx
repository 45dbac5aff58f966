"""Packs grown trees into the nodes of `_nodes.pxd`, and checks such nodes before anything walks them."""

import numpy as np

from libc.math cimport isnan
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .._core._arrays cimport address_of
from .._core._table cimport Size

FULL_NODE = np.dtype(
    [
        ("left", "i8"), ("right", "i8"), ("feature", "i8"), ("threshold", "f8"), ("impurity", "f8"), ("count", "i8"),
        ("weight", "f8"), ("missing_goes_left", "u1"),
    ],
    align=True,
)
PACKED_NODE = np.dtype([("threshold", "f8"), ("feature", "i4"), ("link", "i4")])


def pack(nodes, values, subsets):
    """From `FULL_NODE`s, each before its children, and contiguous values. A leaf's zeros are left out."""
    cdef const FullNode* full = <FullNode*>address_of(nodes)
    cdef const double* value = <double*>address_of(values)
    cdef const uint64_t* subset = <uint64_t*>address_of(subsets)
    cdef Size i, n_nodes = len(nodes), n_values = values.size // max(1, n_nodes), size
    places = np.full(n_nodes, -1, np.int64)
    cdef int64_t* place = <int64_t*>address_of(places)
    with nogil:
        size = place_nodes(full, n_nodes, value, n_values, subset != NULL, place)
    if not 0 < size < 2**31:
        raise ValueError("the nodes of a tree must each have at most one parent, which comes before them")
    packed = np.empty(size, PACKED_NODE)
    cdef PackedNode* out = <PackedNode*>address_of(packed)
    with nogil:
        for i in reversed(range(n_nodes)):
            if place[i] < 0:
                continue
            if full[i].left < 0:
                size = write_leaf(out, place[i], value + i * n_values, n_values, size)
            else:
                write_split(out, place[i], full + i, place[full[i].left], subset + 4 * i if subset != NULL else NULL)
    return packed


cdef Size place_nodes(
    const FullNode* nodes, Size n_nodes, const double* values, Size n_values, bint has_subsets, int64_t* places
) noexcept nogil:
    """Returns how many packed nodes there will be, or 0 if these are no tree."""
    cdef Size i, j, n_terms, size = 1, n_extra = 0
    cdef FullNode node
    for i in range(n_nodes):
        node = nodes[i]
        if i == 0:
            places[0] = 0
        if places[i] < 0:  # pruning has cut it off
            continue
        if node.left < 0:
            n_terms = 0
            for j in range(n_values):
                n_terms += values[i * n_values + j] != 0
            n_extra += max(0, n_terms - 1)
            continue
        if not (
            i < min(node.left, node.right) < max(node.left, node.right) < n_nodes and 0 <= node.feature <= FEATURE_BITS
        ):
            return 0
        if places[node.left] >= 0 or places[node.right] >= 0:
            return 0
        places[node.left], places[node.right] = size, size + 1
        size += 6 if has_subsets and isnan(node.threshold) else 2
    return size + n_extra if n_nodes else 0


cdef inline Size write_leaf(PackedNode* out, Size place, const double* values, Size n_values, Size end) noexcept nogil:
    """Its further terms go just before `end`, and their start is returned."""
    cdef Size j
    out[place] = PackedNode(0, -1, 0)
    for j in range(n_values):
        if values[j] != 0:
            if out[place].threshold != 0:
                end -= 1
                out[end] = out[place]
                out[end].link, out[place].link = out[place].link != 0, end - place
            out[place].threshold, out[place].feature = values[j], ~j
    return end


cdef inline void write_split(
    PackedNode* out, Size place, const FullNode* node, Size left, const uint64_t* subset
) noexcept nogil:
    cdef Size j
    out[place] = PackedNode(
        node.threshold, node.feature | MISSING_GOES_RIGHT * (not node.missing_goes_left), left - place
    )
    if subset != NULL and isnan(node.threshold):
        out[place].feature |= IS_CATEGORICAL
        for j in range(4):
            out[left + 2 + j] = PackedNode(0, -1, 0)
            memcpy(&out[left + 2 + j].threshold, subset + j, 8)


def inspect(nodes, Size n_features, Size n_values):
    """(whether every walk from any node stays within bounds and ends, whether any split is categorical)."""
    cdef const PackedNode* node = <PackedNode*>address_of(nodes)
    cdef Size i, link, size = len(nodes)
    cdef bint is_categorical, is_sound = True, has_categories = False
    with nogil:
        for i in range(size):
            link = node[i].link
            if node[i].feature < 0:
                is_sound &= ~node[i].feature < n_values and 0 <= link < size - i and node[i + link].feature < 0
            else:
                is_categorical = node[i].feature & IS_CATEGORICAL != 0
                is_sound &= node[i].feature & FEATURE_BITS < n_features and 0 < link < size - i - 1 - 4 * is_categorical
                has_categories |= is_categorical
    return is_sound, has_categories
