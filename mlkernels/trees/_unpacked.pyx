"""Prediction from trees as they were grown, for so few rows that reading every node would take longer."""

from cython cimport final
from libc.math cimport isnan
from libcpp.vector cimport vector

import numpy as np

from .._core._arrays cimport address_of, matrix_of, value_at
from .._core._jobs cimport Job, Worker, threads_for
from .._core._table cimport Matrix, Size
from ._nodes cimport FullNode


cdef struct Tree:
    const FullNode* nodes
    const double* values
    Size n_nodes


cdef Size leaf_of(Tree tree, const Matrix* x, Size row) noexcept nogil:
    """Or -1, if the way leads out of the tree or back up it."""
    cdef Size child, at = 0
    cdef const FullNode* node = tree.nodes
    cdef double value
    while node.left >= 0:
        if not 0 <= node.feature < x.cols:
            return -1
        value = value_at(x, row, node.feature)
        child = node.right if (not node.missing_goes_left if isnan(value) else value > node.threshold) else node.left
        if not at < child < tree.n_nodes:
            return -1
        at, node = child, tree.nodes + child
    return at


@final
cdef class Descents(Job):
    cdef Matrix x
    cdef vector[Tree] trees
    cdef vector[Size] leaves  # trees x rows

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size row
        for row in range(self.x.rows):
            self.leaves[index * self.x.rows + row] = leaf_of(self.trees[index], &self.x, row)


def mean_of_leaves(list nodes, list values, Size n_values, x, n_jobs):
    """With the bits of `walk`. Each tree has contiguous `FULL_NODE`s, and `n_values` values for each of them."""
    cdef Descents job = Descents.__new__(Descents)
    cdef Size i, j, row, leaf, n_trees = len(nodes)
    for i in range(n_trees):
        job.trees.push_back(Tree(<FullNode*>address_of(nodes[i]), <double*>address_of(values[i]), len(nodes[i])))
    job.x = matrix_of(x)
    job.leaves.resize(n_trees * job.x.rows)
    job.run(n_trees, threads_for(200.0 * n_trees * job.x.rows, n_jobs))
    means = np.zeros((job.x.rows, n_values))
    cdef double* sums = <double*>address_of(means)
    for i in range(n_trees):
        for row in range(job.x.rows):
            leaf = job.leaves[i * job.x.rows + row]
            if leaf < 0:
                raise ValueError("the nodes of a tree must each come before their children, and split on a feature")
            for j in range(n_values):
                sums[row * n_values + j] += job.trees[i].values[leaf * n_values + j]
    for j in range(job.x.rows * n_values):
        sums[j] /= n_trees
    return means
