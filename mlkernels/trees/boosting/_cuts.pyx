"""The best cut of one feature, from the running sums of its histogram."""

from libc.string cimport memset
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair

from ..._core._table cimport Choice, table


# A category with less than this many average rows' hessian always goes right, and the others' means shrink by as much.
cdef double LEAST_SUPPORT = 10

ctypedef pair[double, int] Category


cdef void improve_cut(Cut* best, Size number, const Feature* feature, const Sums* running, Judge* judge) noexcept nogil:
    """A tie stays with the cut that came first."""
    cdef int n_bins = feature.n_bins
    cdef Sums missing = minus(running[n_bins], running[n_bins - 1])
    judge.direction = feature.direction
    if feature.is_categorical:
        improve_by_categories(best, number, n_bins, running, judge)
        return
    cdef Choice choice = table.choose_cut(judge[0], running, n_bins, Sums(0, 0))
    if choice.score > best.score:
        best.score, best.feature, best.bin, best.left = choice.score, number, choice.at, running[choice.at]
        best.missing_goes_left = False
    if not missing.tally:
        return
    choice = table.choose_cut(judge[0], running, n_bins - 1, missing)
    if choice.score > best.score:
        # Empty bins go to the side of the missing values, here as above.
        while choice.at < n_bins - 2 and running[choice.at + 1].tally == running[choice.at].tally:
            choice.at += 1
        best.score, best.feature, best.bin, best.missing_goes_left = choice.score, number, choice.at, True
        best.left = plus(running[choice.at], missing)


cdef void improve_by_categories(
    Cut* best, Size number, int n_bins, const Sums* running, const Judge* judge
) noexcept nogil:
    """In order of their mean gradients (Fisher, 1958), up to half go left from either end. Missing is a category."""
    cdef Sums[256] own, taken
    cdef Category[256] order
    cdef Choice choice
    cdef int i, bin, from_end, length, count = 0, bits = judge.count_bits
    cdef double hessian, least = LEAST_SUPPORT * (judge.total.tally >> bits) / count_of(judge.total, bits)
    for bin in range(n_bins + 1):
        own[bin] = minus(running[bin], running[bin - 1]) if bin else running[0]
        hessian = own[bin].tally >> bits
        if hessian >= least:
            order[count] = Category(own[bin].gradient / (hessian + LEAST_SUPPORT * judge.unit_hessian), bin)
            count += 1
    if count < 2:
        return
    sort(order, order + count)
    memset(taken, 0, (count + 32) // 2 * sizeof(Sums))
    for from_end in range(2):
        length = (count + 1) // 2 - from_end
        for i in range(length):
            taken[i] = plus(taken[i - 1] if i else Sums(0, 0), own[order[count - 1 - i if from_end else i].second])
        choice = table.choose_cut(judge[0], taken, length, Sums(0, 0))
        if choice.score > best.score:
            best.score, best.feature, best.bin, best.left = choice.score, number, 0, taken[choice.at]
            memset(best.subset, 0, sizeof(best.subset))
            for i in range(choice.at + 1):
                bin = order[count - 1 - i if from_end else i].second
                best.subset[bin // 64] |= <uint64_t>1 << bin % 64
            best.missing_goes_left = best.subset[n_bins // 64] >> n_bins % 64 & 1
