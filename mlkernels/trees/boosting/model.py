"""Fitted boosted trees."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.checks import as_choice
from ..._core.saving import Model, public
from ..._core.scores import count_scores, labels_of, probabilities
from ..._core.types import Doubles, Indices, RowsLike
from .._nodes import FULL_NODE, pack
from ..models import Walker, end_to_end
from .losses import LOSSES


def bits_of(words: Any) -> Any:
    return np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=1, bitorder="little").view(bool)


def words_of(bits: Any) -> Any:
    return np.packbits(bits, axis=1, bitorder="little").view(np.uint32)


def pack_rounds(
    columns: dict[str, NDArray[Any]],
    values: Doubles,
    goes_right: NDArray[np.bool_],
    sizes: Sequence[int],
    n_values: int,
) -> tuple[NDArray[np.void], Indices]:
    """Packs trees that lie end to end, a round's together. `columns` are fields of `FULL_NODE`.

    A split whose threshold is NaN is categorical, and has a row of 256 in `goes_right`.
    """
    nodes, subsets = np.zeros(len(values), FULL_NODE), np.zeros((len(values), 8), np.uint32)
    for name, column in columns.items():
        nodes[name] = column
    subsets[np.isnan(nodes["threshold"])] = words_of(goes_right)
    values, ends = np.array(values), np.cumsum(sizes).tolist()
    spans = map(slice, [0, *ends], ends)
    packed, roots = end_to_end([pack(nodes[span], values[span], subsets[span].view(np.uint64)) for span in spans])
    outputs = np.repeat(np.arange(len(roots)) % n_values, np.diff(roots, append=len(packed)))
    packed["feature"] -= outputs * (packed["feature"] < 0)
    return packed, roots


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class BoostingModel(Model):
    """What `fit_boosting` found. A raw prediction is the baseline plus a leaf of each tree.

    `classes` is None for regression. With early stopping, `train_loss` and `validation_loss` hold the mean
    loss before the first round and after each; otherwise they are empty.
    """

    nodes: NDArray[np.void]
    roots: Indices
    baseline: Doubles
    loss: str
    classes: Any
    feature_importances: Doubles
    train_loss: Doubles
    validation_loss: Doubles
    _walker: Walker = field(init=False)

    def __post_init__(self) -> None:
        is_classifier = as_choice(self.loss, "loss", LOSSES) == "log_loss"
        n_values = count_scores(self.classes if is_classifier else None)
        walker = Walker(self.nodes, self.roots, len(self.feature_importances), n_values, self.baseline)
        self._keep(nodes=walker.nodes, _walker=walker)

    @property
    def n_rounds(self) -> int:
        return len(self.roots) // len(self.baseline)

    @property
    def n_iter(self) -> int:
        """What `max_iter` limits, as in the other models."""
        return self.n_rounds

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> NDArray[Any]:
        """The most probable class, and the first of those on a tie; or the target."""
        return self._decided(self._walker.predict(X, n_jobs))

    def predict_proba(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """Rows x classes."""
        return self._probable(self._walker.predict(X, n_jobs))

    def decision_function(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """The raw predictions: rows x classes if there are more than two, and otherwise one for each row."""
        raw = self._walker.predict(X, n_jobs)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    def staged_predict(self, X: RowsLike, *, n_jobs: int | None = None) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        return map(self._decided, self._walker.stages(X, n_jobs))

    def staged_predict_proba(self, X: RowsLike, *, n_jobs: int | None = None) -> Iterator[Doubles]:
        """`predict_proba` after each round."""
        return map(self._probable, self._walker.stages(X, n_jobs))

    def __repr__(self) -> str:
        return f"<BoostingModel of {self.n_rounds} rounds, {self.loss}>"

    def _decided(self, raw: Doubles) -> NDArray[Any]:
        if self.loss != "log_loss":
            return np.exp(raw[:, 0]) if self.loss in ("poisson", "gamma") else raw[:, 0]
        return labels_of(raw, self.classes)

    def _probable(self, raw: Doubles) -> Doubles:
        if self.loss != "log_loss":
            raise TypeError("a model that regresses has no probabilities; fit with loss='log_loss'")
        return probabilities(raw) if len(self.classes) > 1 else np.ones_like(raw)
