"""Fitted trees and forests."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.checks import as_count, as_rows, as_shaped
from .._core.machine import require_memory
from .._core.saving import Model, public
from .._core.types import Doubles, Indices, Rows, RowsLike
from ._nodes import PACKED_NODE, inspect
from ._walk import walk


def end_to_end(trees: Sequence[NDArray[np.void]]) -> tuple[NDArray[np.void], Indices]:
    """The nodes of packed trees, and where each tree starts."""
    nodes = np.concatenate([tree.view(np.uint8) for tree in trees]).view(PACKED_NODE)
    return nodes, np.cumsum([0] + [len(tree) for tree in trees[:-1]], dtype=np.int64)


class Walker:
    """Packed trees, end to end, that are safe to walk. Boosted ones have a baseline, and take infinite values."""

    def __init__(
        self, nodes: NDArray[np.void], roots: Indices, n_features: int, n_values: int, baseline: Doubles | None = None
    ) -> None:
        self.baseline = None if baseline is None else as_shaped(baseline, "baseline", (n_values,)).view(np.float64)
        self.nodes, self.roots = np.require(nodes, requirements=["C", "A"]).view(), np.array(roots, np.int64)
        self.nodes.flags.writeable, self.n_features, self.n_values = False, n_features, n_values
        fits = self.nodes.dtype == PACKED_NODE and self.nodes.ndim == self.roots.ndim == 1 and len(self.roots) > 0
        fits = fits and 0 <= self.roots.min() <= self.roots.max() < len(self.nodes)
        is_sound, self.has_categories = inspect(self.nodes, n_features, n_values) if fits else (False, False)
        if not is_sound:
            raise ValueError("the nodes and roots do not make trees with these features and outputs")

    def checked(self, X: RowsLike, n_jobs: int | None) -> tuple[Rows, bool]:
        """With whether no value will be missing or categorical."""
        rows, largest = as_rows(
            X, "X", width=self.n_features, n_jobs=n_jobs, allow_nan=True, allow_inf=self.baseline is not None
        )
        return rows, not (self.has_categories or math.isnan(largest))

    def predict(self, X: RowsLike, n_jobs: int | None) -> Doubles:
        """The mean of the leaves' values, or their sum with the baseline."""
        return self._sums(*self.checked(X, n_jobs), self.roots, self.baseline, n_jobs)

    def stages(self, X: RowsLike, n_jobs: int | None) -> Iterator[Doubles]:
        """The prediction after each round of boosting, which has a tree for each value."""
        rows, is_plain = self.checked(X, n_jobs)
        zeros = np.zeros(self.n_values)
        total = zeros if self.baseline is None else self.baseline
        for roots in self.roots.reshape(-1, self.n_values):
            total = total + self._sums(rows, is_plain, roots, zeros, n_jobs)
            yield total.copy()

    def _sums(
        self, rows: Rows, is_plain: bool, roots: Indices, baseline: Doubles | None, n_jobs: int | None
    ) -> Doubles:
        require_memory(8 * rows.shape[0] * self.n_values, "the predictions")
        out = np.empty((rows.shape[0], self.n_values))
        walk(self.nodes, roots, rows, is_plain, None, baseline, out, None, n_jobs)
        return out

    def leaves(self, X: RowsLike, n_jobs: int | None) -> Indices:
        rows, is_plain = self.checked(X, n_jobs)
        require_memory(8 * rows.shape[0] * len(self.roots), "the leaves")
        out = np.empty((rows.shape[0], len(self.roots)), np.int64)
        walk(self.nodes, self.roots, rows, is_plain, None, None, None, out, n_jobs)
        return out


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class ForestModel(Model):
    """What `fit_forest` found. A prediction is the mean of the trees'.

    `classes` is None for regression, and has a list entry for each output if `y` had two axes, as the
    results then have. `n_outputs` is None if it had one.
    """

    nodes: NDArray[np.void]
    roots: Indices
    n_nodes: int
    n_outputs: int | None
    classes: Any
    feature_importances: Doubles
    oob_prediction: Any = None
    _walker: Walker = field(init=False)

    def __post_init__(self) -> None:
        n_outputs = 1 if self.n_outputs is None else as_count(self.n_outputs, "n_outputs")
        n_classes = 1 if self.classes is None else max(map(len, self._classes))
        walker = Walker(self.nodes, self.roots, len(self.feature_importances), n_outputs * n_classes)
        self._keep(nodes=walker.nodes, _walker=walker)

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> NDArray[Any]:
        """The most probable class, and the first of those on a tie; or the mean target."""
        found = self._shaped(self._walker.predict(X, n_jobs))
        if self.classes is None:
            return found  # type: ignore[no-any-return]
        if self.n_outputs is None:
            return self.classes[found.argmax(axis=1)]  # type: ignore[no-any-return]
        return np.stack(
            [classes[shares.argmax(axis=1)] for classes, shares in zip(self.classes, found, strict=True)], 1
        )

    def predict_proba(self, X: RowsLike, *, n_jobs: int | None = None) -> Any:
        """Rows x classes."""
        if self.classes is None:
            raise TypeError("a model that regresses has no probabilities; fit with criterion 'gini' or 'entropy'")
        return self._shaped(self._walker.predict(X, n_jobs))

    def apply(self, X: RowsLike, *, n_jobs: int | None = None) -> Indices:
        """Rows x trees: the number of the leaf that each row ends in."""
        return self._walker.leaves(X, n_jobs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_nodes} nodes>"

    @property
    def _classes(self) -> list[NDArray[Any]]:
        return [self.classes] if self.n_outputs is None else list(self.classes)

    def _shaped(self, means: Doubles) -> Any:
        if self.n_outputs is None:
            return means[:, 0] if self.classes is None else means
        if self.classes is None:
            return means
        by_output = means.reshape(len(means), self.n_outputs, -1)
        return [by_output[:, output, : len(classes)] for output, classes in enumerate(self.classes)]


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class TreeModel(ForestModel):
    """What `fit_tree` found: a forest of one."""

    def apply(self, X: RowsLike, *, n_jobs: int | None = None) -> Indices:
        """The number of the leaf that each row ends in."""
        return super().apply(X, n_jobs=n_jobs)[:, 0]
