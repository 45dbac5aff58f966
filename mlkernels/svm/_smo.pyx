"""Sequential minimal optimisation with second-order selection (Fan, Chen and Lin), on a kernel that is all in memory.

A step raises the variable with the highest slope, and lowers by as much another of its group.
"""

from libc.math cimport INFINITY

from .._core._table cimport Extremes, Variables, table


cdef inline void set_bars(Subproblem* p, Size i) noexcept nogil:
    p.up_bars[i] = 0 if p.values[i] < p.highs[i] else INFINITY
    p.down_bars[i] = 0 if p.values[i] > p.lows[i] else INFINITY


cdef Size optimise(Subproblem* p, double tolerance, Size most_steps) noexcept nogil:
    """Steps until no group's gap is above the tolerance, and returns how many steps that took."""
    cdef Variables variables, widest
    cdef Extremes extremes, worst
    cdef Size i, group, n_steps, up = 0, down = 0
    cdef double room_up, room_down, step = 0, least_curvature = 1e-300
    for i in range(p.starts[2]):
        set_bars(p, i)
        p.diagonal[i] = p.kernel[i * p.step + i]
        least_curvature = max(least_curvature, 1e-15 * abs(p.diagonal[i]))
    least_curvature = min(least_curvature, 1e-12)
    for n_steps in range(most_steps):
        worst = Extremes(-INFINITY, INFINITY, 0)
        for group in range(2):
            variables = Variables(p.slopes, p.up_bars, p.down_bars, p.starts[group], p.starts[group + 1])
            if variables.first < variables.end:
                extremes = table.smo_update(variables, p.kernel + up * p.step, p.kernel + down * p.step, step)
                if extremes.highest - extremes.lowest > worst.highest - worst.lowest:
                    worst, widest = extremes, variables
        if not worst.highest - worst.lowest >= tolerance:
            return n_steps
        up = worst.highest_at
        down = table.smo_partner(widest, p.kernel + up * p.step, p.diagonal, up, least_curvature)
        room_up, room_down = p.highs[up] - p.values[up], p.values[down] - p.lows[down]
        step = p.diagonal[up] + p.diagonal[down] - 2 * p.kernel[up * p.step + down]
        step = min((p.slopes[up] - p.slopes[down]) / max(step, least_curvature), room_up, room_down)
        if not step > 0:
            return n_steps
        p.values[up] = p.highs[up] if step == room_up else min(p.highs[up], p.values[up] + step)
        p.values[down] = p.lows[down] if step == room_down else max(p.lows[down], p.values[down] - step)
        set_bars(p, up)
        set_bars(p, down)
    return most_steps
