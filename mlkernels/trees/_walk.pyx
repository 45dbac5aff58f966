"""Prediction. Many walks, each of one row down one tree, take a step in turn, so that none waits for memory.

A task has a block of rows that stays in cache, and takes the trees in order: one at a time, or several
if the rows are few. A small tree is not walked: a panel of rows meets each of its splits in SIMD.
"""

from cython cimport final, floating
from libc.math cimport INFINITY, isnan, nextafterf
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport lower_bound

from .._core._arrays cimport Rows, SparseRows, address_of, item_bytes, rows_from, rows_of, transposed, value_at
from .._core._jobs cimport Job, Worker, ceil_div, even_share, take, threads_for
from .._core._table cimport Fork, Panels, Size, prefetch, table
from ._nodes cimport FEATURE_BITS, IS_CATEGORICAL, MISSING_GOES_RIGHT, PackedNode


cdef enum:
    MOST_WALKS = 256
    PLAIN_STEPS = 5  # between weeding out the walks that have ended
    MOST_FORKS = 64
    BLOCK_BYTES = 1 << 19  # of rows and their sums


ctypedef const PackedNode* NodeAt


cdef struct Walk:
    const PackedNode* node
    Size row  # where it starts in a dense table, or its number in a sparse one
    Size number


cdef void step_plainly(Walk* walks, Size count, const floating* x) noexcept nogil:
    """Where nothing is missing or categorical. A walk that has ended stays put, with no branch."""
    cdef Size i, moves
    cdef const PackedNode* node
    for i in range(count):
        node = walks[i].node
        moves = ~node.feature >> 31
        node += (node.link + (x[walks[i].row + (node.feature & FEATURE_BITS & moves)] > node.threshold)) & moves
        prefetch(node)
        walks[i].node = node


cdef inline double sparse_value(const SparseRows* x, Size row, int64_t feature) noexcept nogil:
    cdef int64_t* end = <int64_t*>x.columns + x.starts[row + 1]
    cdef int64_t* found = lower_bound(<int64_t*>x.columns + x.starts[row], end, feature)
    return x.values[found - <int64_t*>x.columns] if found < end and found[0] == feature else 0


cdef inline bint goes_right(const PackedNode* node, double value) noexcept nogil:
    """A value that cannot be a category counts as missing."""
    cdef bint missing_goes_right = node.feature & MISSING_GOES_RIGHT != 0
    cdef uint64_t bits
    if not node.feature & IS_CATEGORICAL:
        return (value > node.threshold) | (isnan(value) != 0) & missing_goes_right
    if not (0 <= value < 256 and value == <int>value):
        return missing_goes_right
    memcpy(&bits, &node[node.link + 2 + <int>value // 64].threshold, 8)
    return bits >> <int>value % 64 & 1


cdef void step_carefully(Walk* walks, Size count, const Rows* x) noexcept nogil:
    cdef Size i, feature
    cdef const PackedNode* node
    cdef double value
    for i in range(count):
        node = walks[i].node
        feature = node.feature & FEATURE_BITS
        if x.dense.data == NULL:
            value = sparse_value(&x.sparse, walks[i].row, feature)
        else:
            value = value_at(&x.dense, 0, walks[i].row + feature)
        walks[i].node = node + node.link + goes_right(node, value)


cdef int32_t list_forks(const PackedNode* root, int32_t at, Fork* forks, Size* count) noexcept nogil:
    """Parents first, and returns the leftmost leaf. In a tree that is too large, the count passes `MOST_FORKS`."""
    cdef const PackedNode* node = root + at
    cdef Fork* fork = forks + count[0]
    cdef Size i
    count[0] += node.feature >= 0
    if node.feature < 0 or count[0] > MOST_FORKS:
        return at
    fork.feature, fork.threshold, fork.narrow_threshold = node.feature & FEATURE_BITS, node.threshold, node.threshold
    if fork.narrow_threshold > fork.threshold:
        fork.narrow_threshold = nextafterf(fork.narrow_threshold, -INFINITY)
    fork.missing_goes_right, fork.is_categorical = node.feature & MISSING_GOES_RIGHT, node.feature & IS_CATEGORICAL
    for i in range(4 * fork.is_categorical):
        memcpy(fork.subset + i, &node[node.link + 2 + i].threshold, 8)
    fork.left = list_forks(root, at + node.link, forks, count)
    fork.right = list_forks(root, at + node.link + 1, forks, count)
    return fork.left


@final
cdef class Walking(Job):
    cdef Rows x
    cdef const PackedNode* nodes
    cdef const int64_t* roots
    cdef const int64_t* chosen
    cdef const double* baseline
    cdef double* sums
    cdef int64_t* leaves
    cdef Size n_rows, n_trees, n_values, task_rows
    cdef bint is_plain, may_descend

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, row, tree = 0, first = index * self.task_rows, end = min(first + self.task_rows, self.n_rows)
        cdef Size rows = even_share(end - first, MOST_WALKS, 1), trees = MOST_WALKS // rows
        cdef Panels panels = Panels(NULL, 0)
        for row in range(first, end if self.baseline != NULL else 0):
            for i in range(self.n_values):
                self.sums[row * self.n_values + i] = self.baseline[i]
        if self.sums != NULL and self.baseline == NULL:
            memset(self.sums + first * self.n_values, 0, (end - first) * self.n_values * sizeof(double))
        while tree < self.n_trees and not (tree and self.stopped(worker)):
            if self.may_descend and self.descend(first, end, tree, &panels, worker):
                tree += 1
                continue
            row = first
            while row < end:
                self.walk(row, min(rows, end - row), tree, min(trees, self.n_trees - tree))
                row += rows
            tree += trees
        for i in range(first * self.n_values, end * self.n_values if self.baseline == NULL else 0):
            self.sums[i] /= self.n_trees

    cdef bint descend(self, Size first, Size end, Size tree, Panels* panels, Worker* worker) noexcept nogil:
        """Returns whether the tree was small enough. The first that is packs the rows."""
        cdef Fork[MOST_FORKS + 1] forks
        cdef int32_t[MOST_WALKS] leaves
        cdef NodeAt[MOST_WALKS] ends
        cdef const PackedNode* root = self.nodes + self.roots[tree]
        cdef Size i, panel, n_forks = 0, item = item_bytes(self.x.dense), width = table.panel_bytes // item
        cdef int32_t first_leaf = list_forks(root, 0, forks, &n_forks)
        cdef bint is_double = self.x.dense.is_double
        if n_forks > MOST_FORKS:
            return False
        if panels.data == NULL:
            panels[0] = table.pack(
                transposed(rows_of(self.x.dense, first, end - first)), is_double, <char*>take(&worker.scratch, 0, 0)
            )
        for panel in range(ceil_div(end - first, width)):
            table.descend(forks, n_forks, first_leaf, panels.data + panel * panels.panel_step * item, is_double, leaves)
            for i in range(width):
                ends[i] = root + leaves[i]
            self.record(ends, first + panel * width, min(width, end - first - panel * width), tree, 1)
        return True

    cdef void walk(self, Size first_row, Size n_rows, Size first_tree, Size n_trees) noexcept nogil:
        cdef Walk[MOST_WALKS] walks
        cdef NodeAt[MOST_WALKS] ends
        cdef Walk walk
        cdef Size i, _, tree, row, left, count = 0, row_step = 1 if self.x.dense.data == NULL else self.x.dense.row_step
        for tree in range(first_tree, first_tree + n_trees):
            for row in range(first_row, first_row + n_rows):
                i = row if self.chosen == NULL else self.chosen[row]
                walks[count] = Walk(self.nodes + self.roots[tree], i * row_step, count)
                count += 1
        while count:
            for _ in range(PLAIN_STEPS if self.is_plain else 0):
                if self.x.dense.is_double:
                    step_plainly(walks, count, <double*>self.x.dense.data)
                else:
                    step_plainly(walks, count, <float*>self.x.dense.data)
            left = 0
            for i in range(count):
                walk = walks[left] = walks[i]
                ends[walk.number] = walk.node
                left += walk.node.feature >= 0
            count = left
            if not self.is_plain:
                step_carefully(walks, count, &self.x)
        self.record(ends, first_row, n_rows, first_tree, n_trees)

    cdef void record(
        self, const NodeAt* ends, Size first_row, Size n_rows, Size first_tree, Size n_trees
    ) noexcept nogil:
        cdef Size tree, row, n_values = self.n_values
        cdef const PackedNode* node
        cdef double* sums
        for tree in range(first_tree, first_tree + n_trees):
            if self.leaves != NULL:
                for row in range(n_rows):
                    self.leaves[(first_row + row) * self.n_trees + tree] = ends[row] - self.nodes - self.roots[tree]
            else:
                sums = self.sums + first_row * n_values
                for row in range(n_rows):
                    node = ends[row]
                    sums[~node.feature] += node.threshold
                    while node.link:
                        node += node.link
                        sums[~node.feature] += node.threshold
                    sums += n_values
            ends += n_rows


def walk(nodes, roots, x, bint is_plain, chosen, baseline, sums, leaves, n_jobs):
    """For the chosen rows, or all, fills either `leaves` or `sums`. The nodes are sound.

    The leaves' values are added to the baseline, or averaged if that is None.
    """
    cdef Walking job = Walking.__new__(Walking)
    job.nodes, job.roots, job.n_trees = <PackedNode*>address_of(nodes), <int64_t*>address_of(roots), len(roots)
    job.x, job.chosen, job.baseline = rows_from(x), <int64_t*>address_of(chosen), <double*>address_of(baseline)
    job.sums, job.leaves = <double*>address_of(sums), <int64_t*>address_of(leaves)
    job.n_rows, job.n_values = (len(leaves), 0) if sums is None else sums.shape
    job.is_plain = is_plain and job.x.dense.data != NULL
    job.may_descend = chosen is None and job.n_rows >= 16 and 0 < job.x.dense.cols <= min(16 * job.n_trees, 4096)
    cdef int threads = threads_for(20.0 * job.n_rows * job.n_trees, n_jobs)
    cdef Size x_bytes = job.x.dense.cols * item_bytes(job.x.dense) or 256
    cdef Size most_rows = max(64, BLOCK_BYTES // (8 * job.n_values + x_bytes))
    job.task_rows = ceil_div(job.n_rows, threads * ceil_div(job.n_rows, threads * most_rows))
    job.run(ceil_div(job.n_rows, job.task_rows), threads, job.may_descend * (job.task_rows + 64) * x_bytes)
