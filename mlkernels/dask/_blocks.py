"""What a worker does with one chunk. No answer depends on an earlier call, so a lost chunk is simply made again."""

from __future__ import annotations

import functools
import zlib
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker

from .._core._jobs import default_threads
from .._core.checks import as_shaped
from .._core.types import Doubles, Indices, Labels
from ..cluster.em import Expectation, Sample
from ..cluster.gaussians import Gaussians
from ..cluster.kmeans import assign_points, dense_rows, require_finite_sums, spread_of
from ..cluster.lloyd import Shard
from ..cluster.moments import Moments
from ..neighbors._tally import Tally
from ..neighbors.metrics import METRICS, as_points
from ..neighbors.winners import winners_for
from ..prototypes.som import moments_of


def own_threads() -> int:
    """A task's share of its worker's."""
    return max(1, default_threads() // int(get_worker().state.nthreads))


class Summary(NamedTuple):
    """The clusters of some rows. A block may have been made again, so only its labels' checksum shows a move."""

    moments: Moments
    checksum: int

    def merge(self, other: Summary) -> Summary:
        return Summary(self.moments.merge(other.moments), self.checksum + other.checksum)


class Best(NamedTuple):
    """The rows with the highest keys, highest first, and the earlier on a tie."""

    limit: int
    keys: Doubles
    numbers: Indices
    rows: Doubles

    def merge(self, other: Best) -> Best:
        order = np.argsort(-np.concatenate([self.keys, other.keys]), kind="stable")[: self.limit]
        return Best(self.limit, *(np.concatenate(pair)[order] for pair in zip(self[1:], other[1:], strict=True)))


class Block:
    """A chunk, checked. While it stays in memory it keeps its codes and bounds, which only save time."""

    def __init__(self, rows: Any, weights: Any, first: int, metric: str) -> None:
        self.points, self.first, self.metric = as_points(rows, "X", METRICS[metric], 1), first, metric
        self.count = self.points.rows.shape[0]
        self.weights = None if weights is None else as_shaped(weights, "sample_weight", (self.count,)).view(np.float64)
        require_finite_sums(self.points, self.weights, self.points.largest, "X")
        self.shards: dict[int, Shard] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.points.rows, self.weights, self.first, self.metric)

    def __sizeof__(self) -> int:
        return int(self.points.rows.size * (self.points.rows.dtype.itemsize + 1) + 32 * self.count)

    def assigned(self, centres: Doubles) -> Shard:
        k, threads = len(centres), own_threads()
        if k not in self.shards:
            self.shards = {k: Shard(winners_for(self.points, k, 10, threads), self.weights, k, threads)}
        self.shards[k].assignment.update(np.array(centres, np.float64))
        return self.shards[k]

    def census(self, centres: Doubles, moved: Indices | None = None, clusters: Any = None) -> Summary:
        """With some rows, by their global numbers, put in other clusters."""
        shard = self.assigned(centres)
        if moved is not None:
            is_own = (self.first <= moved) & (moved < self.first + self.count)
            shard.assignment.move(moved[is_own] - self.first, clusters[is_own])
        shard.tally = Tally(shard.winners, self.weights, len(centres), own_threads())  # running sums have a history
        return Summary(shard.census().moments, zlib.crc32(shard.assignment.labels.data, self.first % 2**32))

    def furthest(self, centres: Doubles, count: int) -> Best:
        return self.best(count, *self.assigned(centres).furthest(count))

    def draw(self, centres: Doubles | None, count: int, seed: int) -> Best:
        """By weight times cost, without replacement: the rows whose exponential clocks ring first."""
        keys = 1 / np.random.default_rng([seed, self.first]).standard_exponential((self.count,))
        keys *= 1 if self.weights is None else self.weights
        keys *= 1 if centres is None else assign_points(self.points, centres, own_threads()).costs()
        rows = np.argpartition(keys, -min(count, self.count))[-count:]
        rows = rows[keys[rows] > 0]
        rows = rows[np.argsort(-keys[rows])]
        return self.best(count, rows, keys[rows])

    def best(self, limit: int, rows: Indices, keys: Doubles) -> Best:
        return Best(limit, keys, self.first + rows, dense_rows(self.points.rows, rows))

    def outcome(self, centres: Doubles, wants_labels: bool) -> tuple[float, Labels]:
        assignment = self.assigned(centres).assignment
        return assignment.total_cost(self.weights), assignment.labels[: self.count * wants_labels].copy()

    def spread(self) -> Moments:
        return spread_of(winners_for(self.points, 0, 0, 1), own_threads())

    def unit_moments(self, units: Doubles) -> Moments:
        if self.metric == "manhattan":
            return moments_of(self.points, self.weights, len(units), own_threads())(units)
        return self.census(units).moments

    def expect(self, gaussians: Gaussians) -> Expectation:
        return Sample(self.points, self.weights, len(gaussians.means), gaussians.covariance_type, own_threads()).expect(
            gaussians
        )

    def cluster_moments(self, centres: Doubles, covariance_type: str) -> Moments:
        sample = Sample(self.points, self.weights, len(centres), covariance_type, own_threads())
        return sample.moments_of_clusters(self.assigned(centres).assignment.labels, centres)


def merged(*parts: Any) -> Any:
    return functools.reduce(lambda left, right: left.merge(right), parts)
