"""Stochastic gradient descent on a linear model, a row at a time: perceptron, hinge and ADALINE.

The coefficients are kept as scale * w, so that without momentum a step touches only a row's stored features.
"""

import numpy as np

from cython cimport final
from libc.stdint cimport int64_t

from .._core._arrays cimport Rows, address_of, contiguous_matrix, read_row, rows_from
from .._core._jobs cimport Job, Worker, take
from .._core._table cimport Matrix, Size, table


@final
cdef class Descent(Job):
    cdef object held, coef
    cdef Rows x
    cdef const double* targets
    cdef const double* weights
    cdef const int64_t* order
    cdef double* w  # classes x (features + 1); the last column, of intercepts, is not scaled
    cdef double* velocity
    cdef double* row
    cdef double* scores
    cdef double* pushes
    cdef Size n_classes, pitch, n_steps, n_updates
    cdef double margin, rate, alpha, momentum, scale  # the squared loss has a margin of -1
    cdef bint fits_intercept

    def __init__(self, rows, targets, weights, Size n_classes, margin, rate, alpha, momentum, fits_intercept):
        self.x, self.n_classes, self.pitch, self.scale = rows_from(rows), n_classes, rows.shape[1] + 1, 1
        self.margin, self.rate, self.alpha, self.momentum = margin, rate, alpha, momentum
        self.coef, velocity = np.zeros((2, n_classes, self.pitch))
        self.held, self.fits_intercept = (rows, targets, weights, velocity), fits_intercept
        self.targets, self.weights = <double*>address_of(targets), <double*>address_of(weights)
        self.w, self.velocity = <double*>address_of(self.coef), <double*>address_of(velocity)

    def epoch(self, order):
        """Returns how many rows had a gradient."""
        self.order, self.n_steps, self.n_updates = <int64_t*>address_of(order), len(order), 0
        self.run(1, 1, 8 * (self.pitch + 2 * self.n_classes) + 192)
        return self.n_updates

    def result(self):
        return self.coef[:, :-1] * self.scale, self.coef[:, -1].copy()

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, row
        self.row = <double*>take(&worker.scratch, self.pitch, 8)
        self.scores = <double*>take(&worker.scratch, self.n_classes, 8)
        self.pushes = <double*>take(&worker.scratch, self.n_classes, 8)
        for i in range(self.n_steps):
            if i % 64 == 0 and self.stopped(worker):
                return
            row = self.order[i]
            if self.weights == NULL or self.weights[row]:
                self.score(row)
                self.push(row)
                self.move(row)

    cdef inline void score(self, Size row) noexcept nogil:
        cdef Size j, at, width = self.x.width
        if self.x.dense.data != NULL:
            read_row(&self.x, row, self.row)
            table.multiply_dots(
                contiguous_matrix(self.row, 1, width, True),
                Matrix(<char*>self.w, width, self.n_classes, 1, self.pitch, True),
                contiguous_matrix(self.scores, 1, self.n_classes, True),
            )
        for j in range(self.n_classes):
            if self.x.dense.data == NULL:
                self.scores[j] = 0
                for at in range(self.x.sparse.starts[row], self.x.sparse.starts[row + 1]):
                    self.scores[j] += self.x.sparse.values[at] * self.w[j * self.pitch + self.x.sparse.columns[at]]
            self.scores[j], self.pushes[j] = self.scale * self.scores[j] + self.w[j * self.pitch + width], 0

    cdef inline void push(self, Size row) noexcept nogil:
        """Minus the rate times the loss's gradient by each score."""
        cdef double y = self.targets[row], step = self.rate * (1 if self.weights == NULL else self.weights[row])
        cdef Size j, own = 0, rival = 0
        if self.margin < 0:
            self.pushes[0] = step * (y - self.scores[0])
        elif self.n_classes == 1:
            self.pushes[0] = step * (2 * y - 1) * ((2 * y - 1) * self.scores[0] <= self.margin)
        else:
            own, rival = <Size>y, y == 0
            for j in range(self.n_classes):
                rival = j if j != own and self.scores[j] > self.scores[rival] else rival
            self.pushes[own] = step * (self.scores[own] - self.scores[rival] <= self.margin)
            self.pushes[rival] = -self.pushes[own]
        self.n_updates += self.pushes[own] != 0

    cdef inline void move(self, Size row) noexcept nogil:
        cdef Size i, j, width = self.x.width
        cdef double* w
        cdef double* v
        if not self.momentum:
            self.scale *= 1 - self.rate * self.alpha
        for j in range(self.n_classes):
            w, v = self.w + j * self.pitch, self.velocity + j * self.pitch
            if self.momentum:
                for i in range(self.pitch):
                    v[i] = self.momentum * v[i] - (self.rate * self.alpha * w[i] if i < width else 0)
                self.add_row(v, row, self.pushes[j], 1)
                table.add_products(w, 1, v, self.pitch)
                continue
            for i in range(width if self.scale < 1e-9 else 0):
                w[i] *= self.scale
            self.add_row(w, row, self.pushes[j], 1 if self.scale < 1e-9 else self.scale)
        if self.scale < 1e-9:
            self.scale = 1

    cdef inline void add_row(self, double* w, Size row, double push, double scale) noexcept nogil:
        cdef Size at
        if not push:
            return
        w[self.x.width] += push * self.fits_intercept
        if self.x.dense.data != NULL:
            table.add_products(w, push / scale, self.row, self.x.width)
            return
        for at in range(self.x.sparse.starts[row], self.x.sparse.starts[row + 1]):
            w[self.x.sparse.columns[at]] += push / scale * self.x.sparse.values[at]
