"""What every solver is given, and what it returns. Each minimises the weighted mean loss + alpha |coef|^2 / 2."""

from __future__ import annotations

from typing import NamedTuple

from .._core.types import Doubles, Rows


class Problem(NamedTuple):
    """The weights, if any, average 1. Two classes, like a regression, have one score."""

    rows: Rows
    largest: float
    targets: Doubles
    weights: Doubles | None
    loss: str
    n_scores: int
    alpha: float
    fit_intercept: bool
    n_jobs: int | None


class Solution(NamedTuple):
    coef: Doubles  # classes x features
    intercept: Doubles
    n_iter: int
    converged: bool
