"""Means and covariances of dense rows, without a centred copy of them all."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from .._core._jobs import parallel_map, threads_for
from .._core._outputs import aligned_empty
from .._core.machine import require_memory
from .._core.matmul import matmul
from .._core.sampling import spaced_rows
from .._core.types import Doubles, Floats
from ._deviations import write_deviations

BLOCK_VALUES, MOST_PARTS, PARTS_BYTES = 2**16, 16, 2**25
MOST_BLOCK_ROWS = 4000


def covariance_of(
    rows: Floats, weights: Doubles | None, dtype: Any, n_jobs: int | None, targets: Doubles | None = None
) -> tuple[Doubles, Doubles]:
    """The mean, and the mean product of deviations. Any targets are a last column.

    Blocks are multiplied in `dtype`, around the mean of some rows, and added up in float64.
    """
    n_rows, width = len(rows), rows.shape[1] + (targets is not None)
    step = max(BLOCK_VALUES // width, min(8 * width, MOST_BLOCK_ROWS))  # in cache, or else worth adding to the total
    n_parts = max(1, min(MOST_PARTS, PARTS_BYTES // (8 * width**2), n_rows // step))
    n_parts -= n_parts % 2 * (n_parts > 1)
    part_jobs = 1 if n_parts > 1 else n_jobs
    require_memory(8 * (n_parts + 4) * width**2, "the covariance")
    some = spaced_rows(n_rows, weights, 256)
    means = rows[some].mean(axis=0, dtype=np.float64), [] if targets is None else targets[some].mean()
    anchor = np.append(*means).astype(dtype).astype(np.float64)

    def products_of(part: int) -> Doubles:
        """A block has a row for each feature. One more, of ones, gives the total weight and the sums too."""
        end, total = n_rows * (part + 1) // n_parts, np.zeros((width + 1, width + 1))
        room = aligned_empty((width + 1, min(step, n_rows) // 32 * 32 + 48), np.dtype(dtype))  # no power of two
        for first in range(n_rows * part // n_parts, end, step):
            span = slice(first, min(first + step, end))
            block = room[:, : span.stop - first]
            write_deviations(rows[span], anchor, block[: rows.shape[1]], part_jobs)
            block[-1] = 1
            if targets is not None:
                block[-2] = targets[span] - anchor[-1]
            if weights is not None:
                block *= np.sqrt(weights[span])
            total += matmul(block, block.T, n_jobs=part_jobs)
        return total

    products = functools.reduce(operator.iadd, parallel_map(products_of, n_parts, threads_for(rows.size, n_jobs)))
    products /= products[-1, -1]
    return anchor + products[-1, :-1], products[:-1, :-1] - np.outer(products[-1, :-1], products[-1, :-1])


def safe_type(rows: Any, largest: float) -> Any:
    """The rows' own, unless their squares could leave float32's range."""
    return rows.dtype if 1e-10 < largest < 1e15 else np.float64
