"""The rounds of boosting, and when to stop them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._core._jobs import threads_for, together
from ..._core.checks import as_count, as_number, to_csr
from ..._core.machine import require_memory
from ..._core.types import Doubles, Indices, Rows
from ..growing import UNLIMITED
from ._bins import Bins
from ._booster import Booster
from .losses import Loss

Tree = NDArray[np.void]  # of BOOSTED_NODE

MOST_ROWS = 2**28  # a bin's count and hessian share 62 bits


class Limits(NamedTuple):
    max_leaf_nodes: int
    max_depth: int
    min_samples_leaf: int
    max_features: int
    l2_regularization: float


class Part(NamedTuple):
    """The rows of a table that train, or that validate, with their own targets and weights."""

    table: Rows
    chosen: Indices | None
    y: Doubles
    weights: Doubles | None

    def only(self, chosen: Indices) -> Part:
        return Part(self.table, chosen, self.y[chosen], None if self.weights is None else self.weights[chosen])

    def rows(self) -> Any:
        return self.table if self.chosen is None else self.table[self.chosen]

    def all_weights(self) -> Doubles:
        return np.ones(len(self.y)) if self.weights is None else self.weights


def as_limits(
    n_features: int,
    max_leaf_nodes: int | None,
    max_depth: int | None,
    min_samples_leaf: int,
    max_features: float,
    l2_regularization: float,
) -> Limits:
    return Limits(
        UNLIMITED if max_leaf_nodes is None else min(as_count(max_leaf_nodes, "max_leaf_nodes", 2), UNLIMITED),
        UNLIMITED if max_depth is None else min(as_count(max_depth, "max_depth"), UNLIMITED),
        min(as_count(min_samples_leaf, "min_samples_leaf"), MOST_ROWS),
        math.ceil(as_number(max_features, "max_features", 0, 1, above=True) * n_features),
        as_number(l2_regularization, "l2_regularization", 0),
    )


def has_stalled(scores: Sequence[float], patience: int, tol: float) -> bool:
    """Whether none of the last scores is higher, by `tol`, than the one before them."""
    return len(scores) > patience and not max(scores[-patience:]) > scores[-patience - 1] + tol


class Boosting:
    """A fit under way. `raw` holds classes x rows: the training rows, and then those that validate."""

    def __init__(
        self,
        parts: Sequence[Part],
        edges: Sequence[Doubles],
        is_categorical: NDArray[np.bool_],
        directions: NDArray[np.int8],
        loss: Loss,
        limits: Limits,
        start: Doubles,
        n_jobs: int | None,
    ) -> None:
        """`start` is rows x classes, or one row for all."""
        n_train, n_rows, n_classes = len(parts[0].y), sum(len(part.y) for part in parts), start.shape[-1]
        if n_rows > MOST_ROWS or sum(map(len, edges)) + len(edges) >= 2**32:
            raise ValueError(f"boosting takes at most 2**28 rows and 2**32 bins, but X has {n_rows} rows")
        if directions[is_categorical].any():
            raise ValueError("Categorical features cannot have monotonic constraints.")
        require_memory(24 * n_rows * n_classes, f"the predictions and gradients of {n_classes} classes")
        self.threads = threads_for(3 * n_classes * (n_train * len(edges) + 8 * sum(map(len, edges))), n_jobs)
        # Whole trees need no meetings between the threads, but the last few must not leave many idle.
        n_growers = self.threads if -n_classes % self.threads <= n_classes // 5 else 1
        bins = Bins(edges, sources_of(parts), is_categorical, directions, self.threads // n_growers, n_jobs)

        self.raw = np.empty((n_classes, n_rows))
        self.raw.T[:] = start
        y = np.concatenate([part.y for part in parts])
        is_weighted = any(part.weights is not None for part in parts)
        weights = np.concatenate([part.all_weights() for part in parts]) if is_weighted else None
        self._totals = [part.all_weights().sum() if is_weighted else len(part.y) for part in parts]
        self._booster = Booster(bins, n_train, self.raw, y, weights, loss, limits, self.threads, n_growers)

    def run(
        self,
        n_rounds: int,
        learning_rate: float,
        random: np.random.Generator,
        wants_losses: bool,
        should_stop: Callable[[list[Tree], list[float]], bool],
    ) -> None:
        """Before the first round, and after each, `should_stop` gets the new trees and each part's mean loss."""

        def boost() -> None:
            trees: list[Tree] = []
            for done in range(n_rounds + 1):
                sums = self._booster.measure(wants_losses) if wants_losses or done < n_rounds else None
                losses = [loss / total for loss, total in zip(sums or (), self._totals, strict=False)]
                if should_stop(trees, losses) or done == n_rounds:
                    return
                trees = self._booster.boost(learning_rate, int(random.bit_generator.random_raw()))

        together(self.threads, boost)


def sources_of(parts: Sequence[Part]) -> list[tuple[Rows, Indices | None]]:
    """Dense rows are read in place. Sparse ones are stacked."""
    if isinstance(parts[0].table, np.ndarray):
        return [(x if isinstance(x, np.ndarray) else x.toarray(), chosen) for x, chosen, *_ in parts]
    from scipy.sparse import vstack

    return [(parts[0].table if len(parts) == 1 else to_csr(vstack([to_csr(part.rows()) for part in parts])), None)]
