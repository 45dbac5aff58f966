"""The rules of LVQ. Prototypes lie class by class. One moves towards a row of its class, and away from any other.

A step moves two at most, so a float32 shadow of them is cheap to keep. It screens them for the winner, and float64
decides any close call.
"""

import numpy as np

from cython cimport final
from libc.math cimport INFINITY, cosh, sqrt
from libc.stdint cimport int64_t

from .._core._arrays cimport address_of, contiguous_matrix, transposed
from .._core._jobs cimport Worker, round_up
from .._core._table cimport MANHATTAN, Matrix, Metric, Query, Shadow, Size, table
from ._online cimport Online, Step


cdef enum:
    LEAST_WIDTH_BY_UNIT = 96  # from which a unit's sum fills enough vectors to pay for adding up their lanes

cdef double GLVQ_STEEPNESS = 2


cdef class Labelled(Online):
    cdef object units
    cdef Matrix prototypes
    cdef Metric metric
    cdef Shadow shadow
    cdef float* row_shadow
    cdef float* scores
    cdef int64_t* listed
    cdef float floor
    cdef const int64_t* labels
    cdef const int64_t* starts  # of each class's prototypes

    def __init__(self, points, weights, units, n_jobs, labels, starts, settings, state):
        Online.__init__(self, points, weights, units, n_jobs)
        self.units, self.metric = np.array(units, np.float64, order="C"), Metric(points.metric.kind, points.metric.p)
        self.prototypes = contiguous_matrix(address_of(self.units), self.n_units, self.width, True)
        self.labels, self.starts = <int64_t*>address_of(labels), <int64_t*>address_of(starts)
        anchor = np.sort(self.units, axis=0)[self.n_units // 2].copy()
        self.held += [labels, starts, state, anchor]

        self.shadow.anchor, self.shadow.width = <double*>address_of(anchor), self.width
        self.shadow.scale = 1 / max(points.largest, abs(anchor).max(), 1e-300)
        self.shadow.is_manhattan = self.metric.kind == MANHATTAN
        self.shadow.is_by_unit = self.width >= min(LEAST_WIDTH_BY_UNIT, 8 * self.n_units)
        self.shadow.pitch = round_up(self.width if self.shadow.is_by_unit else self.n_units, 16)
        self.shadow.values = <float*>self.zeros(round_up(self.n_units, 16) * round_up(self.width, 16), 4)
        self.row_shadow, self.scores = <float*>self.zeros(self.width, 4), <float*>self.zeros(self.n_units, 4)
        self.listed = <int64_t*>self.zeros(self.n_units, 8)
        for unit in range(self.n_units):
            self.move(unit, 0)
        self.prepare(settings, state)

    def prepare(self, settings, state):
        """`state` is whatever else the rule learns, and is changed in place."""

    def result(self):
        return self.units

    cdef void measure(self) noexcept nogil:
        cdef float square = table.move_and_cast(self.shadow, self.row, NULL, 0, self.row_shadow, 1)
        self.floor = 2.0 ** -21 * sqrt(square * (self.width if self.shadow.is_manhattan else 1)) + 1e-19 * self.width
        Online.measure(self)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size first = index * self.task_units
        table.score_shadows(
            self.shadow, self.row_shadow, first, min(first + self.task_units, self.n_units), self.scores
        )

    cdef double distance(self, int64_t unit) noexcept nogil:
        cdef double found
        table.distances_to_rows(self.metric, Query(self.row, 0, INFINITY), self.prototypes, NULL, &unit, 1, &found)
        return found

    cdef inline Size nearest(self, Size first, Size end) noexcept nogil:
        """Of these, but for any whose score has been made infinite."""
        cdef Size i, count = table.list_least(self.shadow, self.scores + first, end - first, self.floor, self.listed)
        cdef Size best = first + self.listed[0] if count else first
        cdef double distance, least = INFINITY
        for i in range(count if count > 1 else 0):
            distance = self.distance(first + self.listed[i])
            if distance < least:
                least, best = distance, first + self.listed[i]
        return best

    cdef inline void move(self, Size unit, double rate) noexcept nogil:
        cdef Size pitch = self.shadow.pitch
        table.move_and_cast(
            self.shadow, row_of(self.prototypes, unit), self.row, rate,
            self.shadow.values + (unit * pitch if self.shadow.is_by_unit else unit),
            1 if self.shadow.is_by_unit else pitch,
        )

    cdef inline double sign(self, Size unit, Size row) noexcept nogil:
        return 2 * ((self.starts[self.labels[row]] <= unit) & (unit < self.starts[self.labels[row] + 1])) - 1


@final
cdef class Lvq1(Labelled):
    cdef void learn(self, Step step) noexcept nogil:
        cdef Size unit = self.nearest(0, self.n_units)
        self.move(unit, self.sign(unit, step.row) * step.rate)


@final
cdef class Olvq1(Labelled):
    """Each prototype has its own rate, which keeps all its rows equally important, and never passes the first."""

    cdef double* own_rates
    cdef double first_rate

    def prepare(self, settings, state):
        self.own_rates, self.first_rate = <double*>address_of(state), settings.learning_rate

    cdef void learn(self, Step step) noexcept nogil:
        cdef Size unit = self.nearest(0, self.n_units)
        cdef double rate = self.sign(unit, step.row) * min(1, self.own_rates[unit] * step.weight)
        self.move(unit, rate)
        self.own_rates[unit] = min(self.own_rates[unit] / (1 + rate), self.first_rate)


@final
cdef class Lvq3(Labelled):
    """The nearest two move if just one is right and the row is near their border. LVQ2.1 has an epsilon of 0."""

    cdef double least_ratio, epsilon

    def prepare(self, settings, state):
        self.least_ratio = (1 - settings.window) / (1 + settings.window)
        self.epsilon = settings.epsilon if settings.algorithm == "lvq3" else 0

    cdef void learn(self, Step step) noexcept nogil:
        cdef Size first = self.nearest(0, self.n_units)
        self.scores[first] = INFINITY
        cdef Size second = self.nearest(0, self.n_units)
        cdef double sign = self.sign(first, step.row)
        if sign != self.sign(second, step.row):
            if self.distance(first) > self.least_ratio * self.distance(second):
                self.move(first, sign * step.rate)
                self.move(second, -sign * step.rate)
        elif sign > 0 and self.epsilon and second != first:
            self.move(first, self.epsilon * step.rate)
            self.move(second, self.epsilon * step.rate)


# The nearest prototype of the row's class, and the nearest of another, with their rates.
cdef struct Rivals:
    Size[2] units
    double[2] rates
    double total  # of their distances, which are squared if euclidean; 0 if nothing is to move


cdef class Glvq(Labelled):
    """Sato and Yamada's descent on a sigmoid of mu = (right - wrong) / (right + wrong), for those two distances.

    The gradient is multiplied by right + wrong, which frees the rate from the scale of the data.
    """

    cdef void learn(self, Step step) noexcept nogil:
        cdef Rivals rivals = self.rivals(step)
        cdef int side
        for side in range(2 if rivals.total else 0):
            self.move(rivals.units[side], rivals.rates[side])

    cdef inline Rivals rivals(self, Step step) noexcept nogil:
        cdef Rivals found
        cdef Size unit, first = self.starts[self.labels[step.row]], end = self.starts[self.labels[step.row] + 1]
        found.units[0] = self.nearest(first, end)
        for unit in range(first, end):
            self.scores[unit] = INFINITY
        found.units[1] = self.nearest(0, self.n_units)
        cdef double right = self.distance(found.units[0]), wrong = self.distance(found.units[1])
        if not self.shadow.is_manhattan:
            right, wrong = right * right, wrong * wrong
        found.total = 0 if first <= found.units[1] < end else right + wrong
        cdef double rate = step.rate / cosh(GLVQ_STEEPNESS * (right - wrong) / found.total) ** 2
        found.rates[0], found.rates[1] = rate * (wrong / found.total), -rate * (right / found.total)
        return found


@final
cdef class Gmlvq(Glvq):
    """GLVQ under the distance |Omega (x - w)|^2, descending on Omega too (Schneider, Biehl and Hammer).

    Omega keeps a norm of 1. Every distance changes with it, so each step takes a whole product, and no shadow.
    """

    cdef Matrix omega, apart, projected
    cdef double* squares
    cdef char* panels
    cdef double relevance_rate

    def prepare(self, settings, state):
        cdef Size k = self.n_units, d = self.width
        self.most_threads, self.task_units, self.relevance_rate = 1, k, settings.relevance_rate
        self.is_brief, self.omega = (k + 8) * d * d < 1e6, contiguous_matrix(address_of(state), d, d, True)
        self.apart = contiguous_matrix(self.zeros(k * d, 8), k, d, True)
        self.projected = contiguous_matrix(self.zeros(k * d, 8), k, d, True)
        self.squares, self.panels = <double*>self.zeros(k, 8), <char*>self.zeros(d * round_up(d, 32), 8)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size unit, j, d = self.width
        cdef const double* row = self.row
        cdef const double* prototypes = row_of(self.prototypes, 0)
        cdef double* apart = row_of(self.apart, 0)
        for unit in range(self.n_units):
            for j in range(d):
                apart[unit * d + j] = row[j] - prototypes[unit * d + j]
        table.multiply(self.apart, table.pack(transposed(self.omega), True, self.panels), self.projected, False)
        table.row_squares(self.projected, self.squares)
        for unit in range(self.n_units):
            self.scores[unit] = self.squares[unit] * self.shadow.scale * self.shadow.scale

    cdef double distance(self, int64_t unit) noexcept nogil:
        return sqrt(self.squares[unit])

    cdef void learn(self, Step step) noexcept nogil:
        cdef Rivals rivals = self.rivals(step)
        cdef Size side, i, unit, d = self.width
        cdef double factor, square
        if not rivals.total:
            return
        for side in range(2):  # w += rate Omega' Omega (x - w)
            unit = rivals.units[side]
            for i in range(d):
                factor = rivals.rates[side] * row_of(self.projected, unit)[i]
                table.add_products(row_of(self.prototypes, unit), factor, row_of(self.omega, i), d)
        for side in range(2):  # Omega -= rate Omega (x - w) (x - w)' / (right + wrong)
            unit = rivals.units[side]
            for i in range(d):
                factor = -self.relevance_rate * rivals.rates[side] * row_of(self.projected, unit)[i] / rivals.total
                table.add_products(row_of(self.omega, i), factor, row_of(self.apart, unit), d)
        table.row_squares(self.omega, self.last_row)  # which no rule of LVQ needs
        square = table.total(self.last_row, d)
        table.add_products(row_of(self.omega, 0), 1 / sqrt(square) - 1, row_of(self.omega, 0), d * d)


cdef inline double* row_of(Matrix x, Size row) noexcept nogil:
    return <double*>x.data + row * x.row_step


RULES = {"lvq1": Lvq1, "olvq1": Olvq1, "lvq2.1": Lvq3, "lvq3": Lvq3, "glvq": Glvq, "gmlvq": Gmlvq}
