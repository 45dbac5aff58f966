"""The loop of every online rule: take a row, measure its distance to each unit, and move some of them."""

import numpy as np

from .._core._jobs import together
from .._core._outputs import aligned_empty

from .._core._arrays cimport address_of, item_bytes, read_row, rows_from
from .._core._jobs cimport Worker, ceil_div, measuring_arena, round_up, threads_for
from .._core._table cimport prefetch


cdef enum:
    VALUES_PER_THREAD = 16_000  # about 2 microseconds' work, for the one that a meeting takes


cdef class Online(Job):
    """Subclasses define `task`, which measures `task_units` units, `learn` and `result`."""

    def __init__(self, points, weights, units, n_jobs):
        """The weights average 1, or are None."""
        scales = None if points.squares is None else np.where(points.squares > 0, points.squares, np.inf) ** -0.5
        self.x, (self.n_units, self.width), self.held = rows_from(points.rows), units.shape, [points, weights, scales]
        self.weights, self.row_scales = <double*>address_of(weights), <double*>address_of(scales)
        self.row, self.last_row = <double*>self.zeros(self.width, 8), <double*>self.zeros(self.width, 8)
        self.most_threads = max(1, min(threads_for(1e9, n_jobs), units.size // VALUES_PER_THREAD))
        self.task_units = round_up(ceil_div(self.n_units, self.most_threads), 16)
        self.is_brief = units.size < 2 * VALUES_PER_THREAD

    def train(self, order, rates, times):
        """Takes these rows in turn. The rate, and the share of training that is done, run between two values each."""
        cdef double[2] rate_span = rates, time_span = times
        cdef const int64_t* rows = <int64_t*>address_of(order)
        cdef Size count = len(order)
        with nogil:
            self.follow(rows, count, rate_span, time_span)
        self.check()

    def with_crew(self, function):
        return together(self.most_threads, function)

    cdef void follow(self, const int64_t* order, Size count, const double* rates, const double* times) noexcept nogil:
        cdef Size i, j, row_bytes = self.x.dense.row_step * item_bytes(self.x.dense)
        cdef Size line_count = ceil_div(min(self.x.dense.cols * item_bytes(self.x.dense), 8192), 64)
        cdef Worker leader = Worker(0, measuring_arena())
        cdef Step step
        cdef double done
        for i in range(count):
            step.row, done = order[i], i / <double>count
            step.weight = 1 if self.weights == NULL else self.weights[step.row]
            if step.weight == 0 or (self.row_scales != NULL and self.row_scales[step.row] == 0):
                continue
            read_row(&self.x, step.row, self.row)
            for j in range(line_count + 1 if i + 2 < count else 0):
                prefetch(self.x.dense.data + order[i + 2] * row_bytes + 64 * j)
            for j in range(self.width if self.row_scales != NULL else 0):
                self.row[j] *= self.row_scales[step.row]
            self.measure()
            if self.stopping.load() or (i % 256 == 0 and self.stopped(&leader)):
                return
            step.rate = min(1, step.weight * (rates[0] + done * (rates[1] - rates[0])))
            step.time = times[0] + done * (times[1] - times[0])
            self.learn(step)
            self.row, self.last_row = self.last_row, self.row
        self.measure()  # for a rule whose moves wait for that

    cdef void measure(self) noexcept nogil:
        if self.is_brief:  # not worth a look at the clock
            self.task(0, NULL)
        else:
            self.perform(ceil_div(self.n_units, self.task_units), self.most_threads, 0)

    cdef void learn(self, Step step) noexcept nogil:
        pass

    cdef void* zeros(self, Size count, Size size) except NULL:
        """With room for a vector more."""
        self.held.append(aligned_empty((count * size + 64,), np.dtype(np.uint8), "the units"))
        self.held[-1].fill(0)
        return address_of(self.held[-1])
