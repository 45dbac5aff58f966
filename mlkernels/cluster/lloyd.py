"""Lloyd's algorithm: give each row to its nearest centre, move each centre to its rows' mean, and repeat."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from .._core._reductions import row_squares, squared_shifts
from .._core.types import Doubles, Indices
from ..neighbors._assignment import Assignment
from ..neighbors._tally import Tally
from ..neighbors._winners import Winners
from ..neighbors.metrics import Kind
from .moments import Moments


class Census(NamedTuple):
    """The clusters of some rows, and how many of the rows have changed cluster."""

    moments: Moments
    moved: int

    def merge(self, other: Census) -> Census:
        return Census(self.moments.merge(other.moments), self.moved + other.moved)


class Clustered(Protocol):
    """All that the loop asks of the rows, wherever they are."""

    def assign(self, centres: Doubles) -> Census:
        """Gives each row to its nearest centre."""

    def refill(self, clusters: Indices) -> Census:
        """Gives each of these clusters one of the rows that are furthest from their centres."""


class Shard:
    """Rows in this process, for one run of the loop."""

    def __init__(self, winners: Winners, weights: Doubles | None, n_clusters: int, n_jobs: int | None) -> None:
        self.winners, self.weights = winners, weights
        self.assignment = Assignment(winners, True, n_jobs)
        self.tally = Tally(winners, weights, n_clusters, n_jobs)

    def assign(self, centres: Doubles) -> Census:
        self.assignment.update(centres)
        return self.census()

    def refill(self, clusters: Indices) -> Census:
        rows = self.furthest(len(clusters))[0]
        self.assignment.move(rows, clusters[: len(rows)])
        return self.census()

    def furthest(self, count: int) -> tuple[Indices, Doubles]:
        """Up to this many rows that could hold a centre, and their costs, highest first."""
        costs, count = self.assignment.costs(), min(count, len(self.assignment.labels))
        for factors in self.weights, self.winners.row_scales:
            if factors is not None:  # a row with no weight, or no direction, could not
                costs[factors == 0] = 0
        rows = np.flatnonzero(costs >= max(np.partition(costs, -count)[-count], self.least_real_cost()))
        rows = rows[np.argsort(-costs[rows], kind="stable")[:count]]
        return rows, costs[rows]

    def census(self) -> Census:
        weights, means, scatters, moved = self.tally.update(self.assignment.labels, self.winners.centres)
        return Census(Moments(weights, means, scatters), moved)

    def least_real_cost(self) -> float:
        """A lower cost may be only the rounding of a mean of equal rows, which no move would end."""
        points = self.winners.points
        if points.metric.kind is Kind.cosine:
            return 1e-14
        return max(sys.float_info.min, 0 if isinstance(points.rows, np.ndarray) else (1e-11 * points.largest) ** 2)


def lloyd(
    rows: Clustered,
    centres: Doubles,
    max_iter: int,
    tolerance: float,
    is_cosine: bool,
    n_jobs: int | None,
    on_step: Callable[[int], object] | None = None,
) -> tuple[Doubles, int]:
    """The last centres and the number of steps, once no row moves or the squared shifts sum to `tolerance` or less."""
    for step in range(1, max_iter + 1):
        moments, moved = rows.assign(centres)
        if on_step:
            on_step(step)
        if not moments.weights.all():
            moments, refilled = rows.refill(np.flatnonzero(moments.weights == 0))
            moved += refilled
        before, centres = centres, directions(moments.means, centres) if is_cosine else moments.means
        if not moved or (tolerance and squared_shifts(before, centres, n_jobs).sum() <= tolerance):
            break
    return centres, step


def directions(vectors: Doubles, fallback: Doubles) -> Doubles:
    """Unit rows, and `fallback` in place of a row of zeros."""
    lengths = np.sqrt(row_squares(vectors, 1))[:, None]
    return np.divide(vectors, lengths, out=fallback.copy(), where=lengths > 0)
