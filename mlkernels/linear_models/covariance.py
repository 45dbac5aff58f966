"""Means and covariances of dense rows, without a centred copy of them all."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from .._core._jobs import parallel_map, threads_for
from .._core.machine import require_memory
from .._core.matmul import matmul
from .._core.types import Doubles, Floats

BLOCK_VALUES, MOST_PARTS, PARTS_BYTES = 2**20, 16, 2**25


def covariance_of(
    rows: Floats, weights: Doubles | None, dtype: Any, n_jobs: int | None, targets: Doubles | None = None
) -> tuple[Doubles, Doubles]:
    """The mean, and the mean product of deviations. Any targets are a last column.

    Blocks are multiplied in `dtype`, around the mean of some rows, and added up in float64.
    """
    n_rows, width = len(rows), rows.shape[1] + (targets is not None)
    n_parts = max(1, min(MOST_PARTS, PARTS_BYTES // (8 * width**2), rows.size // BLOCK_VALUES))
    n_parts -= n_parts % 2 * (n_parts > 1)
    require_memory(8 * (n_parts + 4) * width**2, "the covariance")
    some = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    some, step = some[:: len(some) // 256 + 1], max(512, BLOCK_VALUES // width)
    anchor = np.append(
        rows[some].mean(axis=0, dtype=np.float64), [] if targets is None else targets[some].mean()
    ).astype(dtype)
    part_jobs = 1 if n_parts > 1 else n_jobs

    def products_of(part: int) -> Doubles:
        """A column of ones gives the total weight and the sums too."""
        end, total = n_rows * (part + 1) // n_parts, np.zeros((width + 1, width + 1))
        room = np.empty((min(step, n_rows), width + 1), dtype)
        for first in range(n_rows * part // n_parts, end, step):
            span, block = slice(first, min(first + step, end)), room[: end - first]
            np.subtract(rows[span], anchor[: rows.shape[1]], out=block[:, : rows.shape[1]])
            block[:, -1] = 1
            if targets is not None:
                block[:, -2] = targets[span] - anchor[-1]
            if weights is not None:
                block *= np.sqrt(weights[span, None])
            total += matmul(block.T, block, n_jobs=part_jobs)
        return total

    products = functools.reduce(operator.iadd, parallel_map(products_of, n_parts, threads_for(rows.size, n_jobs)))
    products /= products[-1, -1]
    return anchor + products[-1, :-1], products[:-1, :-1] - np.outer(products[-1, :-1], products[-1, :-1])


def safe_type(rows: Any, largest: float) -> Any:
    """The rows' own, unless their squares could leave float32's range."""
    return rows.dtype if 1e-10 < largest < 1e15 else np.float64
