"""The one problem that every SVM comes down to. Each variable b belongs to a row, and to one of two groups:

    minimise  b^T K b / 2 - targets^T b   with  low <= b <= high,  and each group's sum as it was at the start.

A variable's *slope* is its target minus (K b) at its row. The *gap* of a group is the highest slope
that can rise minus the lowest that can fall, and the solver stops, as LIBSVM does, when both gaps are
below the tolerance on all rows.

Each round optimises a working set: the worst offenders, and the last round's variables that ended
between their bounds. Then the rows of those that moved update (K b), all in one product. When that has
taken long enough, rows that look settled are set aside until the others have converged.
"""

import numpy as np

from .._core._jobs import together
from .._core.machine import memory_limit
from .._core._outputs import aligned_empty

from cpython.ref cimport PyObject
from cython cimport final
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport nth_element, sort

from .._core._arrays cimport address_of
from .._core._jobs cimport Arena, Job, Worker, measuring_arena, round_up, take
from .._core._table cimport Size, table
from ..neighbors._best cimport Neighbor
from ._gram cimport Gram
from ._rows cimport MOST_WORKING, KernelRows
from ._smo cimport Subproblem, optimise

cdef double KEPT_SHARE = 0.75  # of a working set, at most
cdef double GAP_SHARE = 0.15  # of the gap, to which a round narrows that of its working set
cdef double SHRINK_PAYBACK = 6
cdef double[2] BARS = [INFINITY, 0]  # by whether a variable can move; a branch would be mispredicted


cdef enum Status:  # as in dual.py
    CONVERGED, OUT_OF_STEPS, STALLED, OVERFLOWED


# Variable v belongs to row v % n_rows. With two groups, those that cannot be positive are the second.
cdef struct Problem:
    const int64_t* rows
    const double* lows
    const double* highs
    const double* targets
    double* values
    Size n_rows, copies


cdef struct Gaps:
    double[2] highest, lowest


@final
cdef class Solver:
    cdef KernelRows kernel
    cdef object memory
    cdef bint has_groups, shrinks
    cdef double tolerance, cache_values
    cdef Size most_steps, n_steps

    cdef Problem p
    cdef Size n_active
    cdef int32_t* active  # the problem's rows, by place
    cdef int64_t* table_rows
    cdef double* sums  # K b, by place
    cdef double* full_sums  # by row, and with them each row's total b, when rows were first set aside
    cdef double* full_totals
    cdef char* is_seen  # by place: whether the row has been computed since the cache was emptied
    cdef double spent, n_seen

    # A working variable is named by copy * n_active + place.
    cdef Subproblem sub
    cdef int32_t[MOST_WORKING] working
    cdef Size n_working, size
    cdef char* is_working
    cdef Neighbor* offenders
    cdef int32_t* places
    cdef double* factors
    cdef char* keeps

    def __init__(self, Gram gram, options, Size most_rows, Size n_solvers, int threads):
        cdef Arena arena = measuring_arena()
        self.has_groups, self.shrinks, self.tolerance, self.most_steps, cache_bytes = options
        self.kernel, self.cache_values = KernelRows(gram, threads), min(cache_bytes / 8, memory_limit() / 16, 2.0**50)
        self.lay_out(most_rows, <Size>(self.cache_values / n_solvers), &arena)
        self.memory = aligned_empty((arena.used,), np.dtype(np.uint8), "the solver's packed rows and cache")
        arena = Arena(<uintptr_t>address_of(self.memory), 0)
        self.lay_out(most_rows, <Size>(self.cache_values / n_solvers), &arena)

    cdef void lay_out(self, Size n, Size cache_values, Arena* arena) noexcept:
        cdef Size most = min(MOST_WORKING, round_up(2 * n + 16, 16))
        self.active, self.places = <int32_t*>take(arena, n, 4), <int32_t*>take(arena, max(n, most), 4)
        self.table_rows, self.offenders = <int64_t*>take(arena, n, 8), <Neighbor*>take(
            arena, 2 * n + 1, sizeof(Neighbor)
        )
        self.sums, self.factors = <double*>take(arena, n, 8), <double*>take(arena, n, 8)
        self.full_sums, self.full_totals = <double*>take(arena, n, 8), <double*>take(arena, n, 8)
        self.is_seen, self.keeps = <char*>take(arena, n, 1), <char*>take(arena, n, 1)
        self.is_working = <char*>take(arena, 2 * n, 1)
        cdef double* rows = <double*>take(arena, most * (most + 8 + 7), 8)
        self.sub.values, self.sub.lows, self.sub.highs = rows, rows + most, rows + 2 * most
        self.sub.slopes, self.sub.up_bars, self.sub.down_bars = rows + 3 * most, rows + 4 * most, rows + 5 * most
        self.sub.diagonal, self.sub.kernel = rows + 6 * most, rows + 7 * most
        self.kernel.lay_out(n, cache_values, arena)

    cdef Status solve(self, Problem p, double* levels) noexcept nogil:
        """Leaves the solution in the problem's values. A group's *level* is the slope that its free variables share."""
        cdef Gaps gaps
        cdef Status status = CONVERGED
        cdef double gap
        self.p, self.n_steps = p, 0
        self.size = min(512, max(32, p.n_rows // 32))
        memset(self.full_sums, 0, p.n_rows * sizeof(double))
        memset(self.full_totals, 0, p.n_rows * sizeof(double))
        self.activate_all()
        while status == CONVERGED and not self.kernel.owner.stopped(self.kernel.worker):
            gap = self.measure(&gaps)
            if gap < self.tolerance:
                if self.n_active == p.n_rows:
                    break
                self.activate_all()
            elif not isfinite(gap):
                status = OVERFLOWED
            elif self.n_steps >= self.most_steps:
                status = OUT_OF_STEPS
            else:
                if self.shrinks:
                    self.shrink(&gaps)
                self.select(&gaps)
                status = self.improve(gap)
        if self.n_active < p.n_rows:
            self.activate_all()
        self.find_levels(levels)
        return status

    cdef inline double total_at(self, Size row) noexcept nogil:
        return self.p.values[row] + (self.p.values[self.p.n_rows + row] if self.p.copies == 2 else 0)

    cdef inline bint group_of(self, Size v) noexcept nogil:
        return self.has_groups and self.p.highs[v] <= 0

    cdef inline bint is_free(self, Size v) noexcept nogil:
        return self.p.lows[v] < self.p.values[v] < self.p.highs[v]

    cdef inline bint has_free(self, Size row) noexcept nogil:
        return self.is_free(row) or (self.p.copies == 2 and self.is_free(self.p.n_rows + row))

    cdef inline Size variable(self, Size name) noexcept nogil:
        return self.active[name] if name < self.n_active else self.p.n_rows + self.active[name - self.n_active]

    cdef void activate(self) noexcept nogil:
        """Starts afresh on the rows that `active` lists."""
        cdef Size place
        for place in range(self.n_active):
            self.table_rows[place] = self.p.rows[self.active[place]]
        for place in range(self.n_active, round_up(self.n_active, 8)):
            self.sums[place] = 0
        memset(self.is_seen, 0, self.n_active)
        memset(self.is_working, 0, 2 * self.n_active)
        self.spent = self.n_seen = self.n_working = 0
        self.kernel.aim(self.table_rows, self.n_active)

    cdef void activate_all(self) noexcept nogil:
        """Catches every row up with what has changed since the full sums were true."""
        cdef Size row, count = 0
        self.n_active = self.p.n_rows
        for row in range(self.n_active):
            self.active[row], self.sums[row] = row, self.full_sums[row]
            self.places[count], self.factors[count] = row, self.total_at(row) - self.full_totals[row]
            self.keeps[count] = self.has_free(row)
            count += self.factors[count] != 0
        self.activate()
        self.kernel.add(self.places, self.factors, self.keeps, count, self.sums)

    cdef double measure(self, Gaps* gaps) noexcept nogil:
        """Returns the larger gap, or NaN if a slope is not finite."""
        cdef Problem p = self.p
        cdef Size copy, place, v
        cdef double slope, check = 0
        cdef double highest = -INFINITY, lowest = INFINITY, other_highest = -INFINITY, other_lowest = INFINITY
        for copy in range(p.copies):
            for place in range(self.n_active):
                v = copy * p.n_rows + self.active[place]
                slope = p.targets[v] - self.sums[place]
                check += 0 * slope
                if self.group_of(v):
                    other_highest = max(other_highest, slope - BARS[p.values[v] < p.highs[v]])
                    other_lowest = min(other_lowest, slope + BARS[p.values[v] > p.lows[v]])
                else:
                    highest = max(highest, slope - BARS[p.values[v] < p.highs[v]])
                    lowest = min(lowest, slope + BARS[p.values[v] > p.lows[v]])
        gaps.highest[0], gaps.lowest[0], gaps.highest[1], gaps.lowest[1] = highest, lowest, other_highest, other_lowest
        return max(0, highest - lowest, other_highest - other_lowest) + check

    cdef bint is_settled(self, Size place, const Gaps* gaps) noexcept nogil:
        """Whether each of a row's variables is at a bound, and pressed against it harder than any could pull."""
        cdef Size copy, v
        cdef double slope
        for copy in range(self.p.copies):
            v = copy * self.p.n_rows + self.active[place]
            slope = self.p.targets[v] - self.sums[place]
            if self.p.values[v] < self.p.highs[v] and slope >= gaps.lowest[self.group_of(v)]:
                return False
            if self.p.values[v] > self.p.lows[v] and slope <= gaps.highest[self.group_of(v)]:
                return False
        return True

    cdef void shrink(self, const Gaps* gaps) noexcept nogil:
        """Only once the rounds have cost several times what the rows that stay will cost to compute again."""
        cdef Size place, n_free = 0, n_staying = 0
        if self.n_active <= 2 * self.size or self.spent < SHRINK_PAYBACK * self.kernel.gram.cost * self.size:
            return
        for place in range(self.n_active):
            n_staying += not self.is_settled(place, gaps)
            n_free += self.has_free(self.active[place])
        if 5 * n_staying > 4 * self.n_active or self.spent < SHRINK_PAYBACK * self.kernel.gram.cost * n_free:
            return
        if self.n_active == self.p.n_rows:
            memcpy(self.full_sums, self.sums, self.n_active * sizeof(double))
            for place in range(self.n_active):
                self.full_totals[place] = self.total_at(place)
        n_staying = 0
        for place in range(self.n_active):
            if not self.is_settled(place, gaps):
                self.active[n_staying], self.sums[n_staying] = self.active[place], self.sums[place]
                n_staying += 1
        self.n_active = n_staying
        self.activate()

    cdef void select(self, const Gaps* gaps) noexcept nogil:
        """Keeps the newest free variables, in a larger set if they crowd this one, and adds the worst offenders."""
        cdef Size i, name, n_free = 0, n_names = self.p.copies * self.n_active
        cdef Size n_lists = 4 if self.has_groups else 2
        for i in range(self.n_working):
            name = self.working[i]
            self.working[n_free], self.is_working[name] = name, False
            n_free += self.is_free(self.variable(name))
        if n_free > KEPT_SHARE * self.size:
            self.size = max(self.size, min(self.size * 3 // 2, self.p.n_rows // 4, MOST_WORKING - 16))
        if n_names <= max(self.size, 128):
            for name in range(n_names):
                self.working[name] = name
            self.n_working = n_names
            return
        self.n_working = min(n_free, <Size>(KEPT_SHARE * self.size))
        for i in range(self.n_working):
            self.working[i] = self.working[n_free - self.n_working + i]
            self.is_working[self.working[i]] = True
        for i in range(n_lists):
            self.add_offenders(gaps, i // 2, 1 - 2 * (i % 2), (self.size - self.n_working) // (n_lists - i))

    cdef void add_offenders(self, const Gaps* gaps, bint group, double sign, Size count) noexcept nogil:
        """Those of a group that most want to rise, or with a negative sign, to fall."""
        cdef Problem p = self.p
        cdef const double* bounds = p.highs if sign > 0 else p.lows
        cdef double least = sign * (gaps.lowest[group] if sign > 0 else gaps.highest[group]), urge
        cdef Neighbor* offenders = self.offenders
        cdef bint may_move
        cdef Size i, copy, place, v, name, n = 0
        for copy in range(p.copies):
            for place in range(self.n_active):
                v, name = copy * p.n_rows + self.active[place], copy * self.n_active + place
                urge = sign * (p.targets[v] - self.sums[place])
                offenders[n].distance, offenders[n].row = -urge, name
                may_move = (p.values[v] != bounds[v]) & (self.group_of(v) == group) & (not self.is_working[name])
                n += (urge > least) & may_move
        if n > count:
            nth_element(offenders, offenders + count, offenders + n)
        sort(offenders, offenders + min(n, count))
        for i in range(min(n, count)):
            self.working[self.n_working], self.is_working[offenders[i].row] = offenders[i].row, True
            self.n_working += 1

    cdef Status improve(self, double gap) noexcept nogil:
        """One round on the working set. If anything moved, the status is no reason to stop."""
        cdef int32_t[MOST_WORKING] names
        cdef Subproblem* sub = &self.sub
        cdef Size i, v, count = self.gather(names), n_moved = 0
        cdef bint is_whole = self.n_working == self.p.copies * self.n_active
        sub.step = round_up(count, 16) + 8
        self.kernel.fill(self.places, count, sub.kernel, sub.step)
        self.n_steps += optimise(
            sub, self.tolerance if is_whole else max(self.tolerance, GAP_SHARE * gap),
            min(self.most_steps - self.n_steps, count * (1000 if is_whole else 20)),
        )
        for i in range(count):
            if names[i] >= 0:
                v = self.variable(names[i])
                self.offenders[n_moved].distance, self.offenders[n_moved].row = self.places[i], i
                sub.slopes[i], self.p.values[v] = sub.values[i] - self.p.values[v], sub.values[i]
                n_moved += sub.slopes[i] != 0
        self.apply(n_moved)
        return CONVERGED if n_moved else STALLED if isfinite(table.total(sub.diagonal, count)) else OVERFLOWED

    cdef Size gather(self, int32_t* names) noexcept nogil:
        """Lays the working set out by groups, with the name -1 for padding, and returns its padded size."""
        cdef Subproblem* sub = &self.sub
        cdef Size i, group, v, place, count = 0
        sub.starts[0] = 0
        for group in range(2):
            for i in range(self.n_working):
                v, place = self.variable(self.working[i]), self.working[i] % self.n_active
                if self.group_of(v) == group:
                    names[count], self.places[count], sub.values[count] = self.working[i], place, self.p.values[v]
                    sub.lows[count], sub.highs[count] = self.p.lows[v], self.p.highs[v]
                    sub.slopes[count] = self.p.targets[v] - self.sums[place]
                    count += 1
            while count % 8:
                names[count], self.places[count] = -1, self.places[0]
                sub.values[count] = sub.lows[count] = sub.highs[count] = sub.slopes[count] = 0
                count += 1
            sub.starts[group + 1] = count
        return count

    cdef void apply(self, Size n_moved) noexcept nogil:
        """Adds the moves, which the offenders list as (place, where `sub.slopes` has the move), to the sums."""
        cdef Size i, place, count = 0
        cdef double cost = self.kernel.gram.cost
        sort(self.offenders, self.offenders + n_moved)
        for i in range(n_moved):
            place = <Size>self.offenders[i].distance
            if count == 0 or place != self.places[count - 1]:
                self.places[count], self.factors[count] = place, 0
                self.keeps[count] = cost > 8 or self.has_free(self.active[place])
                # What the cache would save if it were this solver's alone: the path must not depend on threads.
                self.spent += 1 if self.is_seen[place] and self.n_seen * self.n_active < self.cache_values else cost
                self.n_seen += not self.is_seen[place]
                self.is_seen[place] = True
                count += 1
            self.factors[count - 1] += self.sub.slopes[self.offenders[i].row]
        self.kernel.add(self.places, self.factors, self.keeps, count, self.sums)

    cdef void find_levels(self, double* levels) noexcept nogil:
        """The mean slope of the free variables, or with none, the middle of the gap."""
        cdef Gaps gaps
        cdef Size group, v, count
        cdef double total
        self.measure(&gaps)
        for group in range(2):
            total = count = 0
            for v in range(self.p.copies * self.p.n_rows):
                if self.is_free(v) and self.group_of(v) == group:
                    total, count = total + self.p.targets[v] - self.sums[v % self.p.n_rows], count + 1
            if count == 0:
                total = gaps.highest[group] if isfinite(gaps.highest[group]) else 0
                total += gaps.lowest[group] if isfinite(gaps.lowest[group]) else 0
                count = max(1, (isfinite(gaps.highest[group]) != 0) + (isfinite(gaps.lowest[group]) != 0))
            levels[group] = total / count


@final
cdef class Solving(Job):
    """Many problems run one to a thread. A few run in turn, each on all threads."""

    cdef PyObject** solvers
    cdef Problem whole
    cdef const int64_t* starts
    cdef double* levels
    cdef int64_t* outcomes

    cdef void task(self, Size number, Worker* worker) noexcept nogil:
        cdef Size first = self.starts[number], at = self.whole.copies * first
        cdef Problem p = Problem(
            self.whole.rows + first, self.whole.lows + at, self.whole.highs + at, self.whole.targets + at,
            self.whole.values + at, self.starts[number + 1] - first, self.whole.copies,
        )
        (<Solver>self.solvers[worker.thread]).kernel.worker = worker
        self.outcomes[2 * number] = (<Solver>self.solvers[worker.thread]).solve(p, self.levels + 2 * number)
        self.outcomes[2 * number + 1] = (<Solver>self.solvers[worker.thread]).n_steps


def solve(Gram gram, duals, starts, options, int threads, progress):
    """Solves problems that lie end to end, in place. Returns each one's (two levels) and (status, steps)."""
    cdef Solving job = Solving.__new__(Solving)
    cdef Solver solver
    rows, lows, highs, targets, values = duals
    sizes = (starts[1:] - starts[:-1]).tolist()
    n_solvers = threads if sum([size * size for size in sizes]) >= 2 * threads * max(sizes) ** 2 else 1
    solvers = [Solver(gram, options, max(sizes), n_solvers, threads // n_solvers) for _ in range(n_solvers)]
    pointers = np.array([id(each) for each in solvers], np.uintp)
    levels, outcomes = np.empty((len(sizes), 2)), np.empty((len(sizes), 2), np.int64)
    job.whole = Problem(
        <int64_t*>address_of(rows), <double*>address_of(lows), <double*>address_of(highs),
        <double*>address_of(targets), <double*>address_of(values), 0, len(values) // len(rows),
    )
    job.solvers, job.starts = <PyObject**>address_of(pointers), <int64_t*>address_of(starts)
    job.levels, job.outcomes, job.progress = <double*>address_of(levels), <int64_t*>address_of(outcomes), progress
    for solver in solvers:
        solver.kernel.owner = job
    together(threads, lambda: job.run(len(sizes), n_solvers, solver.kernel.scratch_bytes))
    return levels, outcomes
