"""The rules without labels. Each sets the units' rates, and a unit moves by w += rate (x - w).

That waits for the sweep that measures the next row, so the units are read once a step. They lie in strips of
eight, feature by feature.
"""

import numpy as np

from cython cimport final
from libc.math cimport pow

from .._core._arrays cimport address_of
from .._core._jobs cimport Worker, round_up
from .._core._table cimport Neighbourhood, Size, Sweep, strip_units, table
from ._online cimport Online, Step


cdef class Sweeping(Online):
    cdef object strips
    cdef Sweep sweep
    cdef Neighbourhood around  # its rate, unless 0, has yet to be spread

    def __init__(self, points, weights, units, n_jobs):
        Online.__init__(self, points, weights, units, n_jobs)
        cdef Size padded = round_up(self.n_units, strip_units)
        self.sweep.kind, self.sweep.width = points.metric.kind, self.width
        self.sweep.rates, self.sweep.distances = <double*>self.zeros(padded, 8), <double*>self.zeros(padded, 8)
        self.sweep.strips = <double*>self.zeros(padded * self.width, 8)
        self.strips = self.held[-1][:-64].view(np.float64).reshape(-1, self.width, strip_units).swapaxes(1, 2)
        self.strips[np.divmod(np.arange(self.n_units), strip_units)] = units

    def result(self):
        return np.array(self.strips.reshape(-1, self.width)[:self.n_units], order="C")

    cdef void measure(self) noexcept nogil:
        self.sweep.last, self.sweep.next = self.last_row, self.row
        Online.measure(self)
        self.around.rate = 0

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size first = index * self.task_units, end = min(first + self.task_units, self.n_units)
        if self.around.rate:
            table.spread_rate(self.around, first, end, self.sweep.rates)
        table.sweep_units(self.sweep, first, end)


@final
cdef class Mapping(Sweeping):
    """Kohonen's rule: the winner's neighbours on the grid move with it."""

    cdef double first_sigma, last_sigma

    def __init__(self, points, weights, units, n_jobs, grid, bint is_bubble, sigmas):
        Sweeping.__init__(self, points, weights, units, n_jobs)
        self.around.step, self.around.is_bubble = round_up(self.n_units, strip_units), is_bubble
        self.around.places, self.around.periods = <double*>self.zeros(3 * self.around.step, 8), grid.periods
        self.held[-1][:-64].view(np.float64).reshape(3, -1)[:, :self.n_units] = grid.places.T
        self.first_sigma, self.last_sigma = sigmas

    cdef void learn(self, Step step) noexcept nogil:
        self.around.winner, self.around.rate = table.first_least(self.sweep.distances, self.n_units), step.rate
        self.around.sigma = self.first_sigma * pow(self.last_sigma / self.first_sigma, step.time)


@final
cdef class Competing(Sweeping):
    """Only the winner moves. Under a conscience, a unit's distance counts (1 + its wins)^conscience times."""

    cdef double* wins
    cdef double* handicaps
    cdef double conscience

    def __init__(self, points, weights, units, n_jobs, wins, double conscience):
        Sweeping.__init__(self, points, weights, units, n_jobs)
        self.conscience = conscience * points.metric.p  # euclidean distances come squared
        self.held += [wins, (1 + wins) ** self.conscience]
        self.wins, self.handicaps = <double*>address_of(wins), <double*>address_of(self.held[-1])

    cdef void learn(self, Step step) noexcept nogil:
        cdef Size unit
        for unit in range(self.n_units if self.conscience else 0):
            self.sweep.distances[unit] *= self.handicaps[unit]
        unit = table.first_least(self.sweep.distances, self.n_units)
        self.sweep.rates[unit] = step.rate
        self.wins[unit] += step.weight
        if self.conscience:
            self.handicaps[unit] = pow(1 + self.wins[unit], self.conscience)
