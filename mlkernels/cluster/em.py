"""Expectation-maximisation for Gaussian mixtures, and its starts."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._core._jobs import threads_for, together
from .._core.machine import require_memory
from .._core.types import Doubles, Indices, Labels
from ..neighbors.metrics import Points
from ._gaussians import Pass
from .gaussians import Gaussians, factors_of, has_matrices
from .kmeans import Problem, dense_rows, require_finite_sums
from .moments import Moments, scatter_of

STARTS = "kmeans", "k-means++", "random", "random_from_data"
EPSILON = sys.float_info.epsilon
LEAST_WEIGHT = 10 * EPSILON  # added to each component's, so that one without rows stays defined
SHARES_AT_ONCE = 2**19


class IllDefined(ValueError):
    """A covariance that cannot be inverted."""


class Expectation(NamedTuple):
    """Of some rows under a mixture: their moments by responsibility, and their log-likelihood."""

    moments: Moments
    log_likelihood: float

    def merge(self, other: Expectation) -> Expectation:
        return Expectation(self.moments.merge(other.moments), self.log_likelihood + other.log_likelihood)


class Observed(Protocol):
    """All that the loop asks of the rows, wherever they are. Their weights average 1."""

    n_rows: int

    def expect(self, gaussians: Gaussians) -> Expectation: ...


class Estimate(NamedTuple):
    gaussians: Gaussians
    covariances: Doubles


class Run(NamedTuple):
    estimate: Estimate
    lower_bounds: list[float]  # the mean log-likelihood before each step
    converged: bool


def em(
    rows: Observed,
    estimate: Estimate,
    max_iter: int,
    tol: float,
    reg_covar: float,
    lower_bound: float = -math.inf,
    on_step: Callable[[int, float], object] | None = None,
) -> Run:
    """Steps until the mean log-likelihood changes by less than `tol`. `on_step` is given the step and the change."""
    lower_bounds = []
    for step in range(1, max_iter + 1):
        moments, log_likelihood = rows.expect(estimate.gaussians)
        estimate = maximise(moments, estimate.gaussians.covariance_type, reg_covar)
        change, lower_bound = log_likelihood / rows.n_rows - lower_bound, log_likelihood / rows.n_rows
        lower_bounds.append(lower_bound)
        if on_step:
            on_step(step, change)
        if abs(change) < tol:
            return Run(estimate, lower_bounds, True)
    return Run(estimate, lower_bounds, False)


def maximise(moments: Moments, covariance_type: str, reg_covar: float) -> Estimate:
    """The M step."""
    weights = moments.weights + LEAST_WEIGHT
    covariances = covariances_of(moments, covariance_type, reg_covar)
    factors = factors_of(covariances, covariance_type)
    if factors is None:
        raise IllDefined(
            "a component has an ill-defined empirical covariance: its rows are too few or too alike. "
            "Use fewer components, raise reg_covar, or scale the data"
        )
    return Estimate(Gaussians(covariance_type, weights / weights.sum(), moments.means, factors), covariances)


def covariances_of(moments: Moments, covariance_type: str, reg_covar: float) -> Doubles:
    weights, scatters = moments.weights + LEAST_WEIGHT, moments.scatters
    if has_matrices(covariance_type):
        covariances = scatters[0] / weights.sum() if covariance_type == "tied" else scatters / weights[:, None, None]
        np.einsum("...ii->...i", covariances)[...] += reg_covar
    else:
        covariances = scatters / weights[:, None] + reg_covar
    found: Doubles = covariances.mean(axis=1) if covariance_type == "spherical" else covariances
    return found


class Sample:
    """Rows in this process. The weights of all rows, here or elsewhere, average 1."""

    def __init__(
        self, points: Points, weights: Doubles | None, k: int, covariance_type: str, n_jobs: int | None
    ) -> None:
        self.n_rows, d = points.rows.shape
        self.points, self.k, self.covariance_type, self.n_jobs = points, k, covariance_type, n_jobs
        self.weights = weights
        self.scatter_shape = {"full": (k, d, d), "tied": (1, d, d)}.get(covariance_type, (k, d))
        require_memory(8 * 8 * math.prod(self.scatter_shape), f"fitting {covariance_type} covariances")
        require_finite_sums(points, self.weights, points.largest, "X")

    def em(self, *args: Any, **options: Any) -> Run:
        """`em` on these rows."""
        threads = threads_for(self.n_rows * (5 * self.k + 0.1 * math.prod(self.scatter_shape)), self.n_jobs)
        return together(threads, lambda: em(self, *args, **options))

    def expect(self, gaussians: Gaussians) -> Expectation:
        return self.sum_up(gaussians.over(self.points.rows, self.weights, self.n_jobs), gaussians.means)

    def sum_up(self, rows: Pass, anchors: Doubles) -> Expectation:
        """Sums around the anchors, and again around the means if they are so far off that rounding could show."""
        while True:
            log_likelihood, weights, firsts, seconds = rows.sums_around(anchors, self.scatter_shape)
            shifts = firsts / np.maximum(weights, sys.float_info.min)[:, None]
            means, scatters = anchors + shifts, seconds - scatter_of(shifts, weights, seconds.shape)
            squares, variances = seconds, scatters
            if scatters.ndim == 3:
                squares, variances = seconds.diagonal(0, 1, 2), scatters.diagonal(0, 1, 2)
                scatters = np.where(np.tri(means.shape[1], dtype=np.bool_), scatters, scatters.swapaxes(1, 2))
            lost = squares > 1e6 * variances
            if lost.any():  # but no anchor can be nearer than the rounding of the mean
                rounding = scatter_of(1e3 * EPSILON * means, weights, means.shape)
                lost &= squares > (rounding if len(lost) == self.k else rounding.sum(axis=0))
            if not lost.any():
                return Expectation(Moments(weights, means, scatters), log_likelihood)
            anchors = means

    def start(self, method: str, random: np.random.RandomState) -> Moments:
        """Takes from the stream exactly what scikit-learn takes."""
        if method == "random":
            anchors = dense_rows(self.points.rows, np.zeros(self.k, np.int64))
            return self.moments_of(lambda rows: normalised(random.uniform(size=(len(rows), self.k))), anchors)
        if method == "random_from_data":
            chances = None if self.weights is None else self.weights / self.weights.sum()
            chosen = random.choice(self.n_rows, self.k, replace=False, p=chances)
        else:
            problem = Problem(self.points, self.weights, self.k, 300, self.n_jobs)
            chosen = problem.draw_rows("k-means++", random)
        means = dense_rows(self.points.rows, chosen)
        if method != "kmeans":
            is_tied = self.covariance_type == "tied"
            return Moments(
                np.ones(self.k), means, self.spread_without(chosen) if is_tied else np.zeros(self.scatter_shape)
            )
        model = problem.best_run([means], problem.tolerance(1e-4))
        return self.moments_of_clusters(model.labels, model.centers.astype(np.float64))

    def moments_of_clusters(self, labels: Labels, centres: Doubles) -> Moments:
        components = np.arange(self.k, dtype=np.int32)
        return self.moments_of(lambda rows: 1.0 * (labels[rows.start : rows.stop, None] == components), centres)

    def spread_without(self, chosen: Indices) -> Doubles:
        """scikit-learn's tied start: the others' scatter about the origin, unless rounding would drown it."""
        weights, means, scatter = self.moments_of(
            lambda rows: np.isin(np.asarray(rows), chosen, invert=True)[:, None] * np.eye(1, self.k),
            dense_rows(self.points.rows, chosen),
        )
        offset = scatter_of(means, weights, scatter.shape)
        return scatter + offset if offset.max() < 1e8 * scatter.max() else scatter

    def moments_of(self, shares_for: Callable[[range], Doubles], anchors: Doubles) -> Moments:
        size = max(64, SHARES_AT_ONCE // self.k)
        blocks = (range(first, min(first + size, self.n_rows)) for first in range(0, self.n_rows, size))
        passes = (Pass(self.points.rows, self.weights, self.n_jobs).of_shares(b.start, shares_for(b)) for b in blocks)
        return functools.reduce(Moments.merge, (self.sum_up(rows, anchors).moments for rows in passes))


def normalised(shares: Doubles) -> Doubles:
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
