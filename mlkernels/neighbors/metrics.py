"""The metrics by name, and rows checked for use with one."""

from __future__ import annotations

import enum
import math
import numbers
import sys
from typing import Any, NamedTuple

import numpy as np

from .._core._reductions import row_squares
from .._core.checks import FLOAT32, as_choice, as_rows, to_csr
from .._core.types import Doubles, Indices, Rows, RowsLike
from ._sparse import row_sizes


class Kind(enum.IntEnum):
    """In the order of `MetricKind` in csrc/table.h."""

    euclidean = 0
    manhattan = 1
    chebyshev = 2
    minkowski = 3
    cosine = 4
    inner_product = 5
    expanded = 6  # euclidean by products, and NaN where they cancel; no user names it


class Metric(NamedTuple):
    kind: Kind
    p: float  # the power to which terms are raised


MINKOWSKI_KINDS = {1.0: Kind.manhattan, 2.0: Kind.euclidean, math.inf: Kind.chebyshev}
METRICS = {
    **{kind.name: Metric(kind, p) for p, kind in MINKOWSKI_KINDS.items()},
    "minkowski": Metric(Kind.euclidean, 2.0),
    "cosine": Metric(Kind.cosine, 2.0),
    "inner_product": Metric(Kind.inner_product, 2.0),
}
ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
METRICS |= {alias: METRICS[name] for alias, name in ALIASES.items()}


def as_metric(name: str, p: float | None) -> Metric:
    metric = METRICS[as_choice(name, "metric", METRICS)]
    if p is None:
        return metric
    if not isinstance(p, numbers.Real):
        raise TypeError(f"p must be a number, not {p!r}")
    if name != "minkowski":
        raise ValueError(f"p is for metric='minkowski', but metric is {name!r}")
    if not p > 0:
        raise ValueError(f"p must be positive, not {p}")
    return Metric(MINKOWSKI_KINDS.get(float(p), Kind.minkowski), float(p))


def largest_usable(metric: Metric, n_features: int) -> float:
    """The largest magnitude at which no sum or distance can overflow float64."""
    p = 1.0 if metric.kind is Kind.chebyshev else metric.p
    room = math.log2(sys.float_info.max) - 2
    return float(2 ** (min(room, room / p) - math.log2(n_features) / p - 1))


class Points(NamedTuple):
    """Checked rows, with what their metric needs to know of them."""

    rows: Rows
    metric: Metric
    largest: float
    squares: Doubles | None  # of the rows' lengths, for cosine
    dtype: np.dtype[Any]  # for results in the rows' own precision; sparse rows are held as float64

    def take(self, chosen: Indices) -> Points:
        rows, squares = self.rows[chosen], None if self.squares is None else self.squares[chosen]
        return self._replace(rows=rows if isinstance(rows, np.ndarray) else to_csr(rows), squares=squares)


def as_points(value: RowsLike, name: str, metric: Metric, n_jobs: int | None, width: int | None = None) -> Points:
    rows, largest = as_rows(value, name, width=width, n_jobs=n_jobs)
    if (largest > 1e100 or metric.kind is Kind.minkowski) and largest > largest_usable(metric, rows.shape[1]):
        raise ValueError(
            f"{name} holds a value of size {largest:.3g}, but {metric.kind.name} distances overflow float64 "
            f"beyond {largest_usable(metric, rows.shape[1]):.3g}; scale the data down"
        )
    squares = None
    if metric.kind is Kind.cosine:
        squares = row_squares(rows, n_jobs) if isinstance(rows, np.ndarray) else row_sizes(rows, 2)
    dtype = rows.dtype if isinstance(rows, np.ndarray) or getattr(value, "dtype", None) != FLOAT32 else FLOAT32
    return Points(rows, metric, largest, squares, dtype)
