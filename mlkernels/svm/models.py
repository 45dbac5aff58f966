"""Fitted support vector machines."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.checks import as_count, as_floats
from .._core.machine import require_memory
from .._core.saving import Model, public
from .._core.types import Doubles, Indices, Rows, RowsLike
from ._expansion import Decisions, Packed
from .kernels import Function, Kind, Side, as_function, as_table


class Machine:
    """Support vectors, checked against their coefficients and packed for prediction."""

    def __init__(
        self, function: Function, width: int, vectors: Any, support: Any, n_support: Any, dual_coef: Any, intercept: Any
    ) -> None:
        counts, rows = np.asarray(n_support, np.int64), np.array(support, np.int64)
        self.coefficients = np.array(as_floats(dual_coef, "dual_coef"), np.float64, order="C")
        self.intercepts = np.array(as_floats(intercept, "intercept"), np.float64)
        k, n = counts.size, rows.size
        shapes = counts.shape, rows.shape, self.coefficients.shape, self.intercepts.shape
        is_precomputed = function.kind is Kind.precomputed
        fits = (
            (rows.min(initial=0) >= 0 and rows.max(initial=0) < width)
            if is_precomputed
            else np.shape(vectors) == (n, width)
        )
        if not (
            fits
            and k > 1
            and shapes == ((k,), (n,), (k - 1, n), (k * (k - 1) // 2,))
            and 0 <= counts.min() <= counts.max() <= n == counts.sum()
        ):
            raise ValueError("the support vectors, their counts, dual_coef and intercept do not fit together")
        self.width, self.starts = width, np.append(0, counts.cumsum())
        if is_precomputed or n == 0:
            function, vectors = function._replace(kind=Kind.precomputed), np.empty((0, width))
        self.reads_rows = n > 0 or is_precomputed
        self.side = Side(
            function, as_table(vectors, "support_vectors", None) if np.shape(vectors)[0] else vectors, None
        )
        self.packed = Packed(self.side.gram(), rows if is_precomputed else np.arange(n), None)

    def decide(self, X: RowsLike, votes: bool, n_jobs: int | None) -> Any:
        """Each pair's value, which is positive for its first class; or with `votes`, the winning class."""
        rows = as_table(X, "X", n_jobs, self.width)
        require_memory(8 * rows.shape[0] * (1 if votes else len(self.intercepts)), "the decision values")
        values = None if votes else np.empty((rows.shape[0], len(self.intercepts)))
        winners = np.empty(rows.shape[0], np.int64) if votes else None
        gram = self.side.gram(rows if self.reads_rows else np.empty((rows.shape[0], 0)))
        Decisions(gram, self.packed, None).decide(
            self.coefficients, self.intercepts, self.starts, values, winners, n_jobs
        )
        return winners if votes else values


@dataclass(frozen=True, eq=False, repr=False)
class KernelModel(Model):
    """A decision value is sum(dual_coef * kernel(x, support_vectors)) + intercept.

    `support` has the rows of the training table that are support vectors. The arrays are read when the
    model first predicts, so leave them unchanged.
    """

    support_vectors: Rows
    support: Indices
    n_support: Indices
    dual_coef: Doubles
    intercept: Doubles
    n_features: int
    kernel: str
    gamma: float
    degree: int
    coef0: float
    n_iter: Indices
    converged: bool

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._machine  # noqa: B018 (checks the arrays)

    @functools.cached_property
    def _machine(self) -> Machine:
        return self._new_machine()

    def _new_machine(self) -> Machine:
        function = as_function(self.kernel, self.gamma, self.degree, self.coef0)
        arrays = self.support_vectors, self.support, self.n_support, self.dual_coef, self.intercept
        return Machine(function, as_count(self.n_features, "n_features"), *arrays)

    def decision_function(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        values: Doubles = self._machine.decide(X, False, n_jobs)
        return values[:, 0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}, {self.kernel}, with {len(self.support)} support vectors>"


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class SVRModel(KernelModel):
    """What `fit_svr` found."""

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        return self.decision_function(X, n_jobs=n_jobs)


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class OneClassModel(KernelModel):
    """What `fit_one_class_svm` found."""

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> Indices:
        """1 for a row inside the boundary, and -1 for an outlier."""
        return np.where(self.decision_function(X, n_jobs=n_jobs) > 0, 1, -1)


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class SVCModel(KernelModel):
    """What `fit_svc` found. The coefficients are laid out, and signed, as scikit-learn's are."""

    classes: NDArray[Any]

    def _new_machine(self) -> Machine:
        if np.shape(self.classes) != np.shape(self.n_support):
            raise ValueError(f"classes must have the shape {np.shape(self.n_support)}, not {np.shape(self.classes)}")
        machine = super()._new_machine()
        if len(self.classes) == 2:
            machine.coefficients, machine.intercepts = -machine.coefficients, -machine.intercepts
        return machine

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> NDArray[Any]:
        """The class that wins most pairs, and the first of those on a tie."""
        return np.asarray(self.classes)[self._machine.decide(X, True, n_jobs)]  # type: ignore[no-any-return]

    def decision_function(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """For two classes, one value a row, which is positive for the second.

        For more, one for each pair (0, 1), (0, 2), ..., (1, 2), ..., which is positive for its first class.
        """
        values: Doubles = self._machine.decide(X, False, n_jobs)
        return -values[:, 0] if len(self.classes) == 2 else values
