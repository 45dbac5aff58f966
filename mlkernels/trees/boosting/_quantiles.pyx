"""The pinball loss has no curvature, so each leaf takes the quantile of its residuals in place of a Newton step."""

from cython cimport final
from libc.math cimport INFINITY
from libcpp.algorithm cimport nth_element

from ..._core._arrays cimport address_of
from ..._core._jobs cimport Worker
from ..._core._table cimport Size
from ._cuts cimport count_of
from ._grower cimport Node, Segment, bound_children


cdef double interpolated_quantile(Residual* residuals, Size count, double quantile) noexcept nogil:
    cdef double place = quantile * (count - 1), above = INFINITY
    cdef Size i, below = <Size>place
    nth_element(residuals, residuals + below, residuals + count)
    if place == below:
        return residuals[below].first
    for i in range(below + 1, count):
        above = min(above, residuals[i].first)
    return residuals[below].first + (place - below) * (above - residuals[below].first)


cdef double weighted_quantile(Residual* residuals, Size count, double quantile) noexcept nogil:
    """The least residual that has this share of the weight at or below it."""
    cdef double wanted = quantile * weight_of(residuals, count), lower
    cdef Size half
    while count > 1:
        half = count // 2
        nth_element(residuals, residuals + half, residuals + count)
        lower = weight_of(residuals, half)
        if lower >= wanted:
            count = half
        else:
            residuals, count, wanted = residuals + half, count - half, wanted - lower
    return residuals[0].first


cdef inline double weight_of(const Residual* residuals, Size count) noexcept nogil:
    cdef double total = 0
    cdef Size i
    for i in range(count):
        total += residuals[i].second
    return total


@final
cdef class LeafQuantiles(Job):
    def __init__(self, Grower grower, raw, targets, weights, room, double quantile):
        """The arrays are borrowed. `room` has two numbers for each row."""
        self.grower, self.quantile, self.residuals = grower, quantile, <Residual*>address_of(room)
        self.raw, self.targets = <double*>address_of(raw), <double*>address_of(targets)
        self.weights = <double*>address_of(weights)

    cdef void refit(self) noexcept nogil:
        self.perform(self.grower.n_nodes, min(self.grower.most_threads, self.grower.n_train // 1000), 0)
        keep_monotonic(self.grower)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Node* node = self.grower.nodes + index
        if node.left:
            return
        cdef const Segment* segments = self.grower.segments + node.leaf * self.grower.n_shards
        cdef Residual* residuals = self.residuals
        cdef Size i, row, shard, first, count = 0
        for shard in range(self.grower.n_train_shards):  # past the rows of the leaves to its left
            residuals += segments[shard].start - self.grower.first_row_of(shard)
        for shard in range(self.grower.n_train_shards):
            first = self.grower.first_row_of(shard)
            for i in range(segments[shard].start, segments[shard].end):
                row = first + self.grower.rows[i]
                residuals[count] = Residual(
                    self.targets[row] - self.raw[row], 1 if self.weights == NULL else self.weights[row]
                )
                count += residuals[count].second > 0
        if self.weights == NULL:
            node.value = interpolated_quantile(residuals, count, self.quantile)
        elif count:
            node.value = weighted_quantile(residuals, count, self.quantile)


cdef void keep_monotonic(Grower grower) noexcept nogil:
    """Bounds the new values as growth bounded the old: by the middle of the means on the two sides of a cut."""
    cdef Node* nodes = grower.nodes
    cdef Node* children
    cdef Size i
    cdef bint is_constrained = False
    cdef double share
    for i in range(grower.n_nodes):
        is_constrained |= nodes[i].left and grower.bins.features[nodes[i].cut.feature].direction
    if not is_constrained:
        return
    for i in reversed(range(grower.n_nodes)):
        if nodes[i].left:
            children = nodes + nodes[i].left
            share = <double>count_of(children.total, grower.count_bits) / count_of(nodes[i].total, grower.count_bits)
            nodes[i].value = share * children[0].value + (1 - share) * children[1].value
    for i in range(grower.n_nodes):
        if nodes[i].left:
            bound_children(nodes + i, nodes + nodes[i].left, grower.bins.features[nodes[i].cut.feature].direction)
        elif i:
            nodes[i].value = min(max(nodes[i].value, nodes[i].low), nodes[i].high)
