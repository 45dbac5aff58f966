from libc.stdint cimport int32_t, int64_t, uint8_t


# A node of a grown tree, with all that is known of it. Nodes are listed depth first, and a leaf has no children (-1).
cdef struct FullNode:
    int64_t left, right, feature
    double threshold, impurity
    int64_t count
    double weight
    uint8_t missing_goes_left


# A node as prediction reads it. Its left child is `link` nodes on, and the right one follows that.
#
# A leaf has a negative `feature`, and adds `threshold` to output ~feature. If it adds to more outputs, those
# are further leaves, each `link` nodes on. A categorical split's 256 bits are the thresholds of the four
# nodes after its children, 64 to each.
cdef struct PackedNode:
    double threshold
    int32_t feature, link


cdef enum:
    MISSING_GOES_RIGHT = 1 << 30
    IS_CATEGORICAL = 1 << 29
    FEATURE_BITS = IS_CATEGORICAL - 1
