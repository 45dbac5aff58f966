"""Picks the engine that finds each row's nearest centre."""

import numpy as np

from .._core._table import HAS_BYTE_PRODUCT
from ._dense_winners import DenseWinners
from ._sparse_winners import SparseWinners
from ._winners import Winners
from .metrics import Points


def winners_for(points: Points, n_centres: int, passes: int, n_jobs: int | None) -> Winners:
    """An engine that suits about this many passes over the rows, each with this many centres."""
    if not isinstance(points.rows, np.ndarray):
        return SparseWinners(points)
    n_rows, width = points.rows.shape
    # A screen takes some 40 microseconds to set up, and works on 64 rows at a time.
    screens = n_rows >= 8 and passes * n_rows * n_centres * (3 + 0.15 * width) > 40_000
    # Coding a row as bytes costs as much as scoring it against a hundred centres in float32.
    in_bytes = HAS_BYTE_PRODUCT and width >= 24 and passes * (n_centres + 8) >= 150
    return DenseWinners(points, screens, in_bytes, n_jobs)
