from libc.stdint cimport int32_t

from .._core._table cimport Size
from ._ranks cimport Sample
from ._sorting cimport Entry


cdef struct Targets:
    const int32_t* labels  # rows x outputs, or NULL for regression
    const double* values  # likewise, or NULL for classification
    Size n_outputs, n_classes  # the most classes of any output, or 1
    bint is_logarithmic


# What a sample, or several, add to a child: an amount to one of the node's sums, and a weight and a count.
cdef struct Item:
    double amount, weight
    int32_t index, count


cdef struct Node:
    const Sample* samples
    Size count
    Item* items  # one for each sample and output
    Size n_sums
    double* sums
    int32_t* index_of  # scratch, all -1 between calls: by output and class
    int32_t* present
    double weight, impurity
    double gain_factor  # from a scan's gain to the fall in weight x impurity
    Size least_count  # of a child
    double least_weight


cdef struct Scanned:
    double gain  # negative if no cut is allowed
    Size last  # the last entry of the left child


cdef void describe(Node* node, const Targets* targets) noexcept nogil
cdef Scanned scan(
    const Node* node, const Targets* targets, const Entry* entries, Size count, const Item* items, double* left
) noexcept nogil
cdef void write_value(const Targets* targets, const Sample* samples, Size count, double* out) noexcept nogil
