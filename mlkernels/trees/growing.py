"""The targets and limits of trees, checked, and the call that grows them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._core._jobs import threads_for
from .._core.checks import as_choice, as_count, as_number, to_csr
from .._core.progress import Watcher
from .._core.types import Doubles, Labels, Rows
from ._growth import grow
from ._ranks import Ranks

Result = TypeVar("Result")

CLASSIFYING, REGRESSING = ("gini", "entropy", "log_loss"), ("squared_error", "poisson")
UNLIMITED = 2**31 - 1
MOST_ROWS, MOST_FEATURES = 2**30, 2**29


class Targets(NamedTuple):
    """Rows x outputs of either class numbers or values."""

    labels: Labels | None
    values: Doubles | None
    n_classes: int
    is_logarithmic: bool


class Limits(NamedTuple):
    max_depth: int
    max_leaf_nodes: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    is_random: bool


class Grown(NamedTuple):
    nodes: NDArray[np.void]  # of FULL_NODE
    values: Doubles  # nodes x outputs x classes
    subsets: NDArray[np.uint64] | None
    depth: int

    def importances(self, n_features: int) -> Doubles:
        """Each feature's share of the fall in impurity."""
        nodes = self.nodes
        mass, splits = nodes["weight"] * nodes["impurity"], np.flatnonzero(nodes["left"] >= 0)
        falls = (mass[splits] - mass[nodes["left"][splits]] - mass[nodes["right"][splits]]).clip(min=0)
        return shares_of(np.bincount(nodes["feature"][splits], falls, n_features).astype(np.float64))


def shares_of(amounts: Doubles) -> Doubles:
    return amounts / (amounts.sum() or 1.0)


def as_targets(y: NDArray[Any], criterion: str) -> Targets:
    """From rows x outputs of class numbers, or of finite values."""
    if criterion in CLASSIFYING:
        return Targets(np.ascontiguousarray(y, np.int32), None, int(y.max()) + 1, criterion != "gini")
    if criterion == "poisson" and not (y.min() >= 0 and y.max() > 0):
        raise ValueError("y must not be negative, nor all zero, for the Poisson criterion")
    if max(y.max(), -y.min()) > 1e100:
        raise ValueError("y holds a value beyond 1e100, at which gains overflow; scale it down")
    return Targets(None, np.ascontiguousarray(y, np.float64), 1, criterion == "poisson")


def as_size(value: float, name: str, whole: int, least: int, rounded: Callable[[float], int]) -> int:
    """From a number, or a share of the whole."""
    if isinstance(value, numbers.Integral):
        return min(as_count(value, name, least), UNLIMITED)
    return max(least, rounded(as_number(value, name, 0, 1, above=True) * whole))


def as_limits(
    shape: tuple[int, ...],
    splitter: str = "best",
    max_depth: int | None = None,
    max_leaf_nodes: int | None = None,
    min_samples_split: float = 2,
    min_samples_leaf: float = 1,
    max_features: float | str | None = None,
    min_weight_fraction_leaf: float = 0.0,
    min_impurity_decrease: float = 0.0,
) -> Limits:
    n_rows, n_features = shape
    if n_rows > MOST_ROWS or n_features > MOST_FEATURES:
        raise ValueError(f"X may have at most 2**30 rows and 2**29 features, but its shape is {shape}")
    if isinstance(max_features, str):
        rule = math.sqrt if as_choice(max_features, "max_features", ("sqrt", "log2")) == "sqrt" else math.log2
        max_features = max(1, int(rule(n_features)))
    return Limits(
        UNLIMITED if max_depth is None else min(as_count(max_depth, "max_depth"), UNLIMITED),
        UNLIMITED if max_leaf_nodes is None else min(as_count(max_leaf_nodes, "max_leaf_nodes", 2), UNLIMITED),
        as_size(min_samples_split, "min_samples_split", n_rows, 2, math.ceil),
        as_size(min_samples_leaf, "min_samples_leaf", n_rows, 1, math.ceil),
        n_features
        if max_features is None
        else min(n_features, as_size(max_features, "max_features", n_features, 1, int)),
        as_number(min_weight_fraction_leaf, "min_weight_fraction_leaf", 0, 0.5),
        as_number(min_impurity_decrease, "min_impurity_decrease", 0),
        as_choice(splitter, "splitter", ("best", "random")) == "random",
    )


def grow_trees(
    rows: Rows,
    targets: Targets,
    limits: Limits,
    seeds: Sequence[int],
    weights_of: Callable[[int], Doubles | None],
    finish: Callable[[int, Grown], Result],
    n_jobs: int | None,
    categorical: Sequence[int] = (),
    watcher: Watcher = None,
) -> list[Result]:
    """Both callbacks are given a tree's number, and may be called from any thread. Some row has weight.

    The arrays that `finish` is given last only until that thread's next tree.
    """
    ranks = Ranks(rows if isinstance(rows, np.ndarray) else to_csr(rows.T), categorical, n_jobs)
    depth = min(limits.max_depth, math.log2(ranks.n_rows))
    threads = threads_for(len(seeds) * max(0, 4 * ranks.n_rows * depth * (limits.max_features + 1) - 50_000), n_jobs)
    scales = {}

    def scaled_weights(number: int) -> Doubles | None:
        """Near 1, by a power of two, since a gain multiplies four of them."""
        weights, scales[number] = weights_of(number), 1.0
        if weights is not None and not 1e-6 < (largest := weights.max()) < 1e6:
            scales[number] = math.ldexp(0.5, math.frexp(largest)[1])
            weights = weights / scales[number]
        return weights

    def unscaled(number: int, parts: tuple[Any, ...]) -> Result:
        if scales[number] != 1:
            parts[0]["weight"] *= scales[number]
        return finish(number, Grown(*parts))

    return grow(ranks, targets, limits, len(categorical) > 0, seeds, scaled_weights, unscaled, threads, watcher)
