"""Chooses each feature's bins: one for each distinct value if those are few, and otherwise by quantiles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core._jobs import parallel_map, threads_for
from ..._core.checks import to_csr
from ..._core.types import Doubles, Floats, Indices, Rows

SAMPLE_ROWS = 200_000
LARGEST_EDGE = 1e300  # so that infinity has a bin of its own
TASK_FEATURES = 16  # a cache line of float32


def find_edges(
    rows: Rows, chosen: Indices | None, weights: Doubles | None, max_bins: int, seed: int, n_jobs: int | None
) -> list[Doubles]:
    """The top of each bin of each feature; the last is infinite. `weights` are those of the chosen rows."""
    n_rows, n_features = rows.shape[0] if chosen is None else len(chosen), rows.shape[1]
    if n_rows > SAMPLE_ROWS:
        chances = None if weights is None else weights / weights.sum()
        drawn = np.random.RandomState(seed).choice(n_rows, SAMPLE_ROWS, p=chances)
        chosen, weights, n_rows = np.sort(drawn if chosen is None else chosen[drawn]), None, SAMPLE_ROWS
    shares = np.linspace(0, 100, max_bins + 1)[1:-1] / 100
    if not isinstance(rows, np.ndarray):
        return [
            edges_of(*column, shares) for column in sparse_columns(rows if chosen is None else rows[chosen], weights)
        ]

    threads = threads_for(5 * n_rows * n_features - 100_000, n_jobs) if n_rows > 5000 else 1
    width = min(TASK_FEATURES, -(-n_features // threads))

    def edges_of_band(band: int) -> list[Doubles]:
        block = rows[:, band * width : (band + 1) * width]
        columns = np.array((block if chosen is None else block[chosen]).T, order="C")
        return [edges_of(column, weights, shares) for column in columns]

    return [edges for band in parallel_map(edges_of_band, -(-n_features // width), threads) for edges in band]


def sparse_columns(rows: Any, weights: Doubles | None) -> Iterator[tuple[Doubles, Doubles]]:
    """Each column's stored values and one zero, with their weights."""
    columns, weights = to_csr(rows.T), np.ones(rows.shape[0]) if weights is None else weights
    total, n_weighted = weights.sum(), np.count_nonzero(weights)
    for start, end in zip(columns.indptr[:-1].tolist(), columns.indptr[1:].tolist(), strict=True):
        own = weights[columns.indices[start:end]]
        rest = total - own.sum() if np.count_nonzero(own) < n_weighted else 0
        yield np.append(columns.data[start:end], 0), np.append(own, rest)


def edges_of(values: Floats, weights: Doubles | None, shares: Doubles) -> Doubles:
    """Halfway between the values on either side of each cut. Without weights, `values` is sorted in place."""
    if weights is None:
        values.sort()
    else:
        order = np.argsort(values)
        order = order[weights[order] > 0]
        values, weights = values[order], weights[order]
    values = values[: values.searchsorted(values.dtype.type(np.nan))]
    rises: NDArray[np.bool_] = values[1:] != values[:-1]
    if np.count_nonzero(rises) <= len(shares):
        below = np.flatnonzero(rises)
        above = below + 1
    elif weights is None:
        below, above = np.ceil(len(values) * shares).astype(np.intp) - 1, (len(values) * shares).astype(np.intp)
    else:
        running = np.cumsum(weights[: len(values)])
        below, above = (running[:-1].searchsorted(shares * running[-1], side) for side in ("left", "right"))
    low, high = values[below].astype(np.float64), values[above].astype(np.float64)
    with np.errstate(invalid="ignore"):
        middle = np.minimum(low / 2 + high / 2, LARGEST_EDGE)
    edges: Doubles = np.append(np.where((low <= middle) & (middle < high), middle, low), np.inf)
    return edges.compress(np.append(True, edges[1:] != edges[:-1]))
