"""`fit_svc`, `fit_svr` and `fit_one_class_svm`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypedDict, Unpack

import numpy as np

from .._core.checks import as_class_weights, as_classes, as_count, as_number, as_shaped, as_weights
from .._core.progress import watching
from .._core.types import ArrayLike, ClassWeight, Doubles, Progress, RowsLike
from . import dual
from .kernels import Kind, Side, as_function, as_table
from .models import OneClassModel, SVCModel, SVRModel


class Options(TypedDict, total=False):
    """What all three functions take; `Task` has the defaults."""

    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    sample_weight: ArrayLike | None
    tol: float
    max_iter: int
    cache_size: float
    shrinking: bool
    n_jobs: int | None
    progress: Progress


class Task:
    def __init__(
        self,
        X: RowsLike,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        sample_weight: ArrayLike | None = None,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200,
        shrinking: bool = True,
        n_jobs: int | None = None,
        progress: Progress = None,
    ) -> None:
        self.rows, self.progress = as_table(X, "X", n_jobs), progress
        self.function, self.n_rows = as_function(kernel, gamma, degree, coef0, self.rows), self.rows.shape[0]
        if self.function.kind is Kind.precomputed and self.rows.shape[1] != self.n_rows:
            raise ValueError(f"X must be square if it is a precomputed kernel, but its shape is {self.rows.shape}")
        weights = as_weights(sample_weight, self.n_rows)
        self.weights: Doubles = np.ones(self.n_rows) if weights is None else weights
        limits = as_number(tol, "tol", 0, above=True), as_count(max_iter, "max_iter", -1)
        self.settings = dual.Settings(
            *limits, as_number(cache_size, "cache_size", 0, above=True), bool(shrinking), n_jobs
        )

    def solve(
        self, n_problems: int, solver: Callable[[Side, dual.Settings], dual.Solution], sign: int = 1
    ) -> list[Any]:
        """The fields of a `KernelModel`."""
        side, (kind, *parameters) = Side(self.function, self.rows, self.settings.n_jobs), self.function
        with watching(self.progress, n_problems, "problem") as watcher:
            found = solver(side, self.settings._replace(watcher=watcher))
        if found.status:
            warnings.warn(dual.why_unconverged(found.status, self.settings.max_iter), RuntimeWarning, stacklevel=3)
        vectors = np.empty((0, 0)) if kind is Kind.precomputed else self.rows[found.support]
        arrays = vectors, found.support, found.n_support, sign * found.dual_coef, sign * found.intercept
        return [*arrays, self.rows.shape[1], kind.name, *parameters, found.n_iter, not found.status]


def as_nu(nu: float | None) -> float | None:
    return None if nu is None else as_number(nu, "nu", 0, 1, above=True)


def fit_svc(
    X: RowsLike,
    y: ArrayLike,
    *,
    C: float = 1.0,
    nu: float | None = None,
    class_weight: ClassWeight = None,
    **options: Unpack[Options],
) -> SVCModel:
    """A support vector classifier, one against one if there are several classes.

    Parameters
    ----------
    C, nu
        The cost of a violated margin; or, if `nu` is given, the least share of rows that become support vectors.
    class_weight
        Factors for the weights, by class, or "balanced". A class that is left with no weight is left out.
    kernel, gamma, degree, coef0
        As for `kernel_matrix`, with gamma "scale" by default. With "precomputed", `X` is the kernel matrix.
    sample_weight
        Multiplies each row's cost.
    tol, max_iter
        The largest violation of optimality that may remain, 1e-3 by default; and the most steps, or -1.
    cache_size, shrinking
        The megabytes of kernel rows to keep, 200 by default; and whether to set settled rows aside.
    n_jobs, progress
        Progress counts pairs of classes.
    """
    task, C, nu = Task(X, **options), as_number(C, "C", 0, above=True), as_nu(nu)
    classes, labels = as_classes(y, "y", task.n_rows)
    costs = task.weights * as_class_weights(class_weight, classes, labels)[labels] * (1 if nu else C)
    is_present = np.bincount(labels, costs > 0) > 0
    if is_present.sum() < 2:
        raise ValueError(f"y must hold two classes or more with weight, but it holds {is_present.sum()}")
    classes, labels, k = classes[is_present], is_present.cumsum()[labels] - 1, int(is_present.sum())
    fields = task.solve(
        k * (k - 1) // 2, lambda side, how: dual.classify(side, labels, costs, nu, how), -1 if k == 2 else 1
    )
    return SVCModel(*fields, classes)  # type: ignore[call-arg]


def fit_svr(
    X: RowsLike,
    y: ArrayLike,
    *,
    C: float = 1.0,
    epsilon: float = 0.1,
    nu: float | None = None,
    **options: Unpack[Options],
) -> SVRModel:
    """Support vector regression. Errors within `epsilon` are free; if `nu` is given, it sets that width instead.

    The other arguments are those of `fit_svc`.
    """
    task, epsilon, nu = Task(X, **options), as_number(epsilon, "epsilon", 0), as_nu(nu)
    targets, costs = (
        np.asarray(as_shaped(y, "y", (task.n_rows,)), np.float64),
        task.weights * as_number(C, "C", 0, above=True),
    )
    return SVRModel(*task.solve(1, lambda side, how: dual.regress(side, targets, costs, epsilon, nu, how)))


def fit_one_class_svm(X: RowsLike, *, nu: float = 0.5, **options: Unpack[Options]) -> OneClassModel:
    """A boundary that leaves at most the share `nu` of the rows outside. The other arguments are those of `fit_svc`."""
    task, nu = Task(X, **options), as_number(nu, "nu", 0, 1, above=True)
    return OneClassModel(*task.solve(1, lambda side, how: dual.enclose(side, task.weights, nu, how)))
