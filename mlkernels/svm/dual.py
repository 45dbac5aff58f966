"""Each kind of SVM as the problem that `_solver.pyx` solves, and its solution as support vectors."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._core._jobs import threads_for
from .._core.machine import require_memory
from .._core.progress import Watcher
from .._core.types import Doubles, Indices
from ._solver import solve
from .kernels import Side

VARIABLES_AT_ONCE = 2**20
MOST_STEPS = 30_000_000  # of one problem, and 1,000 for each row, where the caller sets no limit


class Status(enum.IntEnum):
    CONVERGED = 0
    OUT_OF_STEPS = 1
    STALLED = 2
    OVERFLOWED = 3


class Dual(NamedTuple):
    """There are one or two variables for each row; `values` has their start, and then the solution."""

    rows: Indices
    lows: Doubles
    highs: Doubles
    targets: Doubles
    values: Doubles


class Settings(NamedTuple):
    tol: float
    max_iter: int  # or -1
    cache_size: float  # in MB
    shrinking: bool
    n_jobs: int | None
    watcher: Watcher = None


class Solution(NamedTuple):
    """In LIBSVM's layout. Without classes, all support vectors count as the first of two."""

    support: Indices
    n_support: Indices
    dual_coef: Doubles
    intercept: Doubles
    n_iter: Indices
    status: Status


def solve_all(
    side: Side, duals: list[Dual], has_groups: bool, settings: Settings
) -> tuple[list[Doubles], Doubles, Indices]:
    """Each problem's values, levels and (status, steps)."""
    joined = Dual(*(np.concatenate(arrays) for arrays in zip(*duals, strict=True)))
    sizes = [len(dual.rows) for dual in duals]
    ends, values_per_row = list(itertools.accumulate(sizes)), side.rows.size / side.rows.shape[0]
    most_steps = MOST_STEPS + 1000 * max(sizes) if settings.max_iter < 0 else min(settings.max_iter, 2**62)
    options = has_groups, settings.shrinking, settings.tol, most_steps, settings.cache_size * 2**20
    threads = threads_for(0.3 * sum(size * size for size in sizes) * (4 + values_per_row / 8), settings.n_jobs)
    levels, outcomes = solve(side.gram(), joined, np.array([0, *ends], np.int64), options, threads, settings.watcher)
    if (outcomes[:, 0] == Status.OVERFLOWED).any() or not np.isfinite(levels).all():
        raise ValueError("The dual coefficients or intercepts are not finite: the kernel overflows. Scale X down")
    return [joined.values[start:end] for start, end in itertools.pairwise([0, *ends[:-1], None])], levels, outcomes


def filled(room: Doubles, total: float) -> Doubles:
    """The total, poured into the first variables."""
    poured: Doubles = np.clip(total - (room.cumsum() - room), 0, room)
    return poured


def pair_dual(first: Indices, second: Indices, costs: Doubles, nu: float | None) -> Dual:
    rows, signs = np.concatenate([first, second]), np.empty(len(first) + len(second))
    signs[: len(first)], signs[len(first) :] = 1, -1
    bounds, zeros = signs * costs[rows], np.zeros(len(rows))
    if nu is None:
        return Dual(rows, np.minimum(bounds, 0), np.maximum(bounds, 0), signs, zeros)
    half = nu * costs[rows].sum() / 2
    if half > min(costs[first].sum(), costs[second].sum()):
        raise ValueError(f"specified nu is infeasible: {nu} is over twice the share of the smaller class of some pair")
    start = np.concatenate([filled(costs[first], half), -filled(costs[second], half)])
    return Dual(rows, np.minimum(bounds, 0), np.maximum(bounds, 0), zeros, start)


def batches(members: list[Indices]) -> Iterator[list[tuple[int, int]]]:
    batch, size = [], 0
    for i, j in itertools.combinations(range(len(members)), 2):
        batch.append((i, j))
        size += len(members[i]) + len(members[j]) + 100
        if size > VARIABLES_AT_ONCE or i == len(members) - 2:
            yield batch
            batch, size = [], 0


def classify(side: Side, labels: Indices, costs: Doubles, nu: float | None, settings: Settings) -> Solution:
    """One problem for each pair of classes, each of which has rows with a cost. With nu, a cost is a weight."""
    order = np.flatnonzero(costs > 0)
    order = order[np.argsort(labels[order], kind="stable")]
    spans = list(itertools.starmap(slice, itertools.pairwise([0, *np.bincount(labels[order]).cumsum().tolist()])))
    members, k, n_pairs = [order[span] for span in spans], len(spans), math.comb(len(spans), 2)
    require_memory(16 * (k - 1) * len(order) + 32 * n_pairs, f"one against one for {k} classes")
    coefficients, all_outcomes = np.zeros((k - 1, len(order))), []
    intercepts: list[float] = []
    for pairs in batches(members):
        watcher = part_of(settings.watcher, len(intercepts), len(pairs), n_pairs)
        duals = [pair_dual(members[i], members[j], costs, nu) for i, j in pairs]
        solutions, levels, outcomes = solve_all(side, duals, nu is not None, settings._replace(watcher=watcher))
        for (i, j), values, (level, other_level) in zip(pairs, solutions, levels.tolist(), strict=True):
            margin = 1.0 if nu is None else (other_level - level) / 2
            if margin == 0:
                raise ValueError("The dual coefficients or intercepts are not finite: nu leaves no margin. Raise it")
            coefficients[j - 1, spans[i]] = values[: len(members[i])] / margin
            coefficients[i, spans[j]] = values[len(members[i]) :] / margin
            intercepts.append(level if nu is None else (level + other_level) / 2 / margin)
        all_outcomes.append(outcomes)
    outcomes, is_support = np.concatenate(all_outcomes), coefficients.any(axis=0)
    n_support = np.bincount(labels[order[is_support]], minlength=k)
    dual_coef = np.ascontiguousarray(coefficients[:, is_support])
    return Solution(
        order[is_support], n_support, dual_coef, np.array(intercepts), outcomes[:, 1], Status(outcomes[:, 0].max())
    )


def part_of(watcher: Watcher, done: int, size: int, total: int) -> Watcher:
    return None if watcher is None else lambda share: watcher((done + share * size) / total)


def regress(side: Side, y: Doubles, costs: Doubles, epsilon: float, nu: float | None, settings: Settings) -> Solution:
    rows = np.flatnonzero(costs > 0)
    costs, zeros, centre = costs[rows], np.zeros(len(rows)), np.median(y[rows])
    y = y[rows] - centre  # or its offset would drown the slopes in rounding
    start, epsilon = (zeros, epsilon) if nu is None else (filled(costs, nu * costs.sum() / 2), 0)
    dual = Dual(
        rows,
        np.append(zeros, -costs),
        np.append(costs, zeros),
        np.append(y - epsilon, y + epsilon),
        np.append(start, -start),
    )
    [values], [levels], [outcome] = solve_all(side, [dual], nu is not None, settings)
    return single(
        rows, values.reshape(2, -1).sum(axis=0), centre + (levels[0] if nu is None else levels.mean()), outcome
    )


def enclose(side: Side, weights: Doubles, nu: float, settings: Settings) -> Solution:
    """The one-class SVM."""
    rows = np.flatnonzero(weights > 0)
    weights, zeros = weights[rows], np.zeros(len(rows))
    dual = Dual(rows, zeros, weights, zeros, filled(weights, nu * weights.sum()))
    [values], [levels], [outcome] = solve_all(side, [dual], False, settings)
    return single(rows, values, levels[0], outcome)


def single(rows: Indices, values: Doubles, intercept: float, outcome: Indices) -> Solution:
    support = rows[values != 0]
    return Solution(
        support,
        np.array([len(support), 0]),
        values[None, values != 0],
        np.array([intercept]),
        outcome[1:],
        Status(outcome[0]),
    )


def why_unconverged(status: Status, max_iter: int) -> str:
    if status is Status.OUT_OF_STEPS and max_iter >= 0:
        return f"Solver terminated early (max_iter={max_iter}). Scaling the features may let it converge sooner."
    cause = "rounding hides its progress" if status is Status.STALLED else f"it has taken over {MOST_STEPS:,} steps"
    return f"The solver stopped short of tol, because {cause}. This usually means unscaled features or too large a C."
