from libc.stdint cimport int64_t

from .._core._table cimport Matrix, Size


cdef enum:
    LEAF_ROWS = 64  # at most: a leaf's hits fit one 64-bit mask
    FEWEST_LEAF_ROWS = 16


# Points first to last of the tree's order. Unless it is a leaf, its halves meet at `middle`.
cdef struct Span:
    Size first, middle, last


cdef struct Cut:
    Size axis
    double value  # the first half gets what is <= this
    Size[2] middles  # of the halves


cdef struct Splits:
    Matrix columns  # one row per feature, one column per point
    int64_t* rows  # of each point in the data
    Cut* cuts
    Span root


cdef inline bint is_leaf(Span span) noexcept nogil:
    return span.last - span.first <= LEAF_ROWS


cdef inline Cut* cut_of(const Splits* splits, Span span) noexcept nogil:
    """Middles are a leaf apart or more, so they number the cuts, and threads need share no counter."""
    return splits.cuts + <size_t>span.middle // FEWEST_LEAF_ROWS


cdef inline Span half_of(const Splits* splits, Span span, bint second) noexcept nogil:
    cdef Size middle = cut_of(splits, span).middles[second]
    # Arithmetic, because a branch here would be a coin toss.
    return Span(
        span.first + second * (span.middle - span.first), middle, span.middle + second * (span.last - span.middle)
    )


# Fills in `splits`, and returns the arrays that it points into.
cdef object split_to_leaves(Splits* splits, object x, int threads)
