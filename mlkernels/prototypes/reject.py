"""The reject option: when a classifier should answer "don't know"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.checks import as_array, as_floats, as_number, as_shaped
from .._core.saving import Model, public
from .._core.types import ArrayLike, Doubles, Floats

MOST_THRESHOLDS = 1024  # that are tried for each of two reliabilities


@public("mlkernels")
@dataclass(frozen=True, eq=False)
class RejectRule(Model):
    """What `fit_reject_rule` found: a threshold for each reliability, and the mean cost on the validation rows."""

    thresholds: Doubles
    cost: float

    def accepts(self, reliabilities: ArrayLike) -> NDArray[np.bool_]:
        """Whether each row's reliabilities are all above their thresholds."""
        return np.asarray((as_columns(reliabilities, len(self.thresholds)) > self.thresholds).all(axis=1))


def as_columns(value: ArrayLike, width: int | None = None) -> Floats:
    array = as_floats(value, "reliabilities")
    return as_shaped(array[:, None] if array.ndim == 1 else array, "reliabilities", (None, width))


def as_errors(is_correct: ArrayLike, n_rows: int) -> NDArray[np.bool_]:
    flags = as_array(is_correct, "is_correct")
    if flags.shape != (n_rows,) or not np.isin(flags, (0, 1)).all():
        raise ValueError(f"is_correct must hold True or False for each of {n_rows} rows")
    return ~flags.astype(bool)


def as_costs(error_cost: float, reject_cost: float) -> tuple[float, float]:
    return as_number(error_cost, "error_cost", 0, above=True), as_number(reject_cost, "reject_cost", 0)


def fit_reject_rule(
    reliabilities: ArrayLike, is_correct: ArrayLike, *, error_cost: float = 1.0, reject_cost: float
) -> RejectRule:
    """The thresholds that cost least on validation rows, where a right answer costs nothing.

    `reliabilities` has one or two for each row, as from `LVQModel.reliabilities`. Of equal rules, the one with the
    lowest thresholds wins. With two, and over 1,024 errors, the thresholds come from that many quantiles.
    """
    columns, (error_cost, reject_cost) = as_columns(reliabilities), as_costs(error_cost, reject_cost)
    if columns.shape[1] > 2:
        raise ValueError(f"reliabilities must have one or two columns, not {columns.shape[1]}")
    errors, candidates = as_errors(is_correct, len(columns)), []
    for column in columns.T:  # a threshold gains only by passing an error
        values = np.unique(column[errors])[::-1]
        step = 1 if columns.shape[1] == 1 else -(-len(values) // MOST_THRESHOLDS) or 1
        candidates.append(np.append(-np.inf, values[::step][::-1]))
    cells = tuple(np.searchsorted(each, column) - 1 for each, column in zip(candidates, columns.T, strict=True))
    counts: Any = np.zeros((2, *map(len, candidates)), np.int64)
    np.add.at(counts, (errors.astype(np.intp), *cells), 1)
    for axis in range(1, counts.ndim):  # of the right and wrong answers that each rule accepts
        counts = np.flip(np.flip(counts, axis).cumsum(axis), axis)
    costs = error_cost * counts[1] + reject_cost * (len(errors) - counts.sum(axis=0))
    best = np.unravel_index(costs.argmin(), costs.shape)
    return RejectRule(
        np.array([each[at] for each, at in zip(candidates, best, strict=True)]), float(costs[best]) / len(errors)
    )


def chow_rule(probabilities: ArrayLike, *, error_cost: float = 1.0, reject_cost: float) -> NDArray[np.bool_]:
    """Whether to accept each row's likeliest class: if its expected cost is at most that of rejecting.

    No rule costs less, if the probabilities (rows x classes) are the true ones.
    """
    chances, costs = as_shaped(probabilities, "probabilities", (None, None), None), as_costs(error_cost, reject_cost)
    if chances.min() < 0 or abs(chances.sum(axis=1) - 1).max() > 1e-3:
        raise ValueError("probabilities must not be negative, and each row must sum to 1")
    return np.asarray(chances.max(axis=1) >= 1 - costs[1] / costs[0])


def rejection_curve(reliabilities: ArrayLike, is_correct: ArrayLike) -> tuple[Doubles, Doubles, Doubles]:
    """(share of rows rejected, error among the others, threshold), as the threshold on one reliability rises.

    A row is rejected if its reliability is at most the threshold.
    """
    values, ranks, counts = np.unique(as_columns(reliabilities, 1)[:, 0], return_inverse=True, return_counts=True)
    errors = np.bincount(ranks, as_errors(is_correct, len(ranks)))
    accepted, wrong = counts[::-1].cumsum()[::-1], errors[::-1].cumsum()[::-1]
    return 1 - accepted / len(ranks), wrong / accepted, np.append(-np.inf, values[:-1])
