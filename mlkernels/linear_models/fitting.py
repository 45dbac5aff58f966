"""`fit_linear`, and its model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.checks import (
    as_choice,
    as_count,
    as_number,
    as_random_state,
    as_rows,
    as_shaped,
    mean_one,
    targets_and_weights,
)
from .._core.matmul import project
from .._core.progress import watching
from .._core.saving import Model, public
from .._core.scores import count_scores, labels_of, probabilities
from .._core.types import ArrayLike, ClassWeight, Doubles, Floats, Progress, Rows, RowsLike, Seed
from .lbfgs import solve_by_lbfgs
from .problem import Problem
from .solvers import solve_by_descent, solve_directly

SOLVERS = {"log_loss": ["lbfgs"], "squared_error": ["direct", "lbfgs", "sgd"], "perceptron": ["sgd"], "hinge": ["sgd"]}
MOST_DIRECT_FEATURES = 2000


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(Model):
    """What `fit_linear` found. `coef` has a row for each of three or more classes, and otherwise one."""

    coef: Floats
    intercept: Floats
    loss: str
    classes: Any = None
    n_iter: int = 0
    converged: bool = True

    def __post_init__(self) -> None:
        as_choice(self.loss, "loss", SOLVERS)
        n_scores = count_scores(self.classes)
        self._keep(
            coef=as_shaped(self.coef, "coef", (n_scores, None)),
            intercept=as_shaped(self.intercept, "intercept", (n_scores,)),
        )

    def decision_function(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """The scores: rows x classes if there are more than two, and otherwise one for each row."""
        scores = self._scores(X, n_jobs)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> NDArray[Any]:
        """The class with the highest score, and the first of those on a tie; or the target."""
        scores = self._scores(X, n_jobs)
        return scores[:, 0] if self.classes is None else labels_of(scores, self.classes)

    def predict_proba(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """Rows x classes."""
        if self.loss != "log_loss":
            raise TypeError(f"a model of the loss {self.loss!r} has no probabilities; fit with loss='log_loss'")
        return probabilities(self._scores(X, n_jobs))

    def __repr__(self) -> str:
        return f"<LinearModel of {self.coef.shape[0]} x {self.coef.shape[1]}, {self.loss}>"

    def _scores(self, X: RowsLike, n_jobs: int | None) -> Doubles:
        scores = project(as_rows(X, "X", width=self.coef.shape[1], n_jobs=n_jobs)[0], self.coef, None, n_jobs)
        scores += self.intercept
        return scores


def as_table(X: RowsLike, n_jobs: int | None) -> tuple[Rows, float]:
    rows, largest = as_rows(X, "X", n_jobs=n_jobs)
    if largest > 1e100:
        raise ValueError("X holds a value beyond 1e100, at which sums of squares overflow; scale it down")
    return rows, largest


def fit_linear(
    X: RowsLike,
    y: ArrayLike,
    loss: str = "log_loss",
    *,
    solver: str = "auto",
    alpha: float | None = None,
    fit_intercept: bool = True,
    max_iter: int | None = None,
    tol: float = 1e-4,
    learning_rate: float = 0.01,
    momentum: float = 0.0,
    shuffle: bool = True,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> LinearModel:
    """Minimises the weighted mean loss + alpha |coef|² / 2 on a dense or sparse `X`. Intercepts are not penalised.

    Parameters
    ----------
    loss, solver
        "log_loss" is logistic or softmax regression, by "lbfgs". "squared_error", half the square, is least squares or
        ridge: "direct" for dense rows, "lbfgs", or "sgd", which is ADALINE. "perceptron" and "hinge" take "sgd".
    alpha
        By default 1 over the total weight for "log_loss" and "hinge", which is scikit-learn's C=1; and otherwise 0.
    max_iter, tol
        At most 1,000 steps of L-BFGS, which stops when no gradient is above `tol`; or 20 passes of "sgd".
    learning_rate, momentum, shuffle, random_state
        For "sgd". The rate is constant.
    class_weight
        A factor on the weights of each class's rows: a mapping, or "balanced".
    """
    (rows, largest), solvers = as_table(X, n_jobs), SOLVERS[as_choice(loss, "loss", SOLVERS)]
    (n_rows, width), is_dense = rows.shape, isinstance(rows, np.ndarray)
    if as_choice(solver, f"solver, for {loss},", ["auto", *solvers]) == "auto":
        solver = solvers[loss == "squared_error" and not (is_dense and width <= MOST_DIRECT_FEATURES)]
    if solver == "direct" and not is_dense:
        raise ValueError("solver 'direct' needs dense rows; 'lbfgs' takes sparse ones")
    targets, classes, weights = targets_and_weights(y, n_rows, loss != "squared_error", sample_weight, class_weight)
    if classes is not None and len(classes) < 2:
        raise ValueError(f"y must hold two classes or more, but it holds only {classes[0]!r}")
    if alpha is None:
        alpha = (loss in ("log_loss", "hinge")) / (n_rows if weights is None else weights.sum())
    n_scores = count_scores(classes)
    weights = mean_one(weights)
    problem = Problem(
        rows, largest, targets, weights, loss, n_scores, as_number(alpha, "alpha", 0), bool(fit_intercept), n_jobs
    )
    max_iter = (20 if solver == "sgd" else 1000) if max_iter is None else as_count(max_iter, "max_iter")
    with watching(progress, max_iter, "step") as watcher:
        if solver == "direct":
            found = solve_directly(problem)
        elif solver == "lbfgs":
            found = solve_by_lbfgs(problem, None, max_iter, as_number(tol, "tol", 0), watcher)
        else:
            order: Any = as_random_state(random_state).permutation if shuffle else np.arange
            rates = as_number(learning_rate, "learning_rate", 0, above=True), as_number(momentum, "momentum", 0, 1)
            found = solve_by_descent(problem, *rates, max_iter, order, watcher)
    return LinearModel(found.coef, found.intercept, loss, classes, found.n_iter, found.converged)
