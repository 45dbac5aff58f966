"""A Dask array as blocks of rows, and reductions over them."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import Client, futures_of, get_client

from ._blocks import Block, merged

FAN = 8  # of the tree of merges
MEMORY_SHARE = 0.3  # of the cluster's, up to which the rows are kept in it


def by_rows(value: Any, name: str) -> Any:
    """A 2-D Dask array of known shape, whose chunks hold whole rows."""
    array = value.to_dask_array(lengths=True) if hasattr(value, "to_dask_array") else value
    if not isinstance(array, da.Array):
        raise TypeError(f"{name} must be a Dask array or DataFrame, not {type(value).__name__}")
    if array.ndim != 2:
        raise ValueError(f"{name} must be 2-D, with one row per sample, but its shape is {array.shape}")
    array = array.copy().compute_chunk_sizes() if math.isnan(array.size) else array
    if not array.size:
        raise ValueError(f"{name} must have at least one row and one column, but its shape is {array.shape}")
    return array.rechunk({1: -1})


def filled_chunks(array: Any) -> list[tuple[int, Any]]:
    """Each with the number of its first row."""
    pieces = zip(
        itertools.accumulate(array.chunks[0], initial=0), array.chunks[0], array.to_delayed().ravel(), strict=False
    )
    return [(first, chunk) for first, size, chunk in pieces if size]


def shared(value: Any) -> Any:
    """One copy in the graph, for all the tasks that take it."""
    return delayed(functools.partial(list, [value]), name=f"model-{uuid.uuid4().hex}", traverse=False)()[0]


def reduce_in_order(parts: Sequence[Any], merge: Callable[..., Any]) -> Any:
    """The tree depends on the number of chunks alone."""
    while len(parts) > 1:
        parts = [delayed(merge)(*parts[first : first + FAN]) for first in range(0, len(parts), FAN)]
    return get_client().compute(parts[0], optimize_graph=False).result()


def workers_of(client: Client) -> dict[str, Any]:
    workers: dict[str, Any] = client.scheduler_info(n_workers=-1)["workers"]
    return workers


class Table:
    """Rows that fit the cluster stay in it. Others are read again in each step. The weights come to average 1."""

    def __init__(self, X: Any, sample_weight: Any, metric: str) -> None:
        self.array, client = by_rows(X, "X"), get_client()
        (self.n_rows, self.width), chunks = self.array.shape, filled_chunks(self.array)
        self.mean_weight, weights = 1.0, [None] * len(chunks)
        if sample_weight is not None:
            scaled, self.mean_weight = scaled_weights(sample_weight, self.array)
            weights = [chunk for _, chunk in filled_chunks(scaled)]
        self.blocks = [
            delayed(Block)(rows, own, first, metric) for (first, rows), own in zip(chunks, weights, strict=True)
        ]
        memory = sum(worker["memory_limit"] or math.inf for worker in workers_of(client).values())
        if futures_of(self.array) or self.array.nbytes <= MEMORY_SHARE * memory:
            self.blocks = client.persist(self.blocks)

    def reduce(self, method: str, *arguments: Any, merge: Callable[..., Any] = merged) -> Any:
        """What a method of `Block` returns, merged over all blocks."""
        call = shared(operator.methodcaller(method, *arguments))
        return reduce_in_order([delayed(operator.call)(call, block) for block in self.blocks], merge)


def scaled_weights(value: Any, rows: Any) -> tuple[Any, float]:
    weights = da.asarray(np.full(rows.shape[0], value) if np.isscalar(value) else value)
    weights = weights.copy().compute_chunk_sizes() if math.isnan(weights.size) else weights
    if weights.shape != rows.shape[:1]:
        raise ValueError(f"sample_weight must have the shape {rows.shape[:1]}, not {weights.shape}")
    least, mean = da.compute(weights.min(), weights.mean(dtype=np.float64))
    if not (least >= 0 and 0 < mean < math.inf):
        raise ValueError("sample_weight must be finite, not negative, and not all zero")
    return (weights.astype(np.float64) / mean).rechunk(rows.chunks[:1]), float(mean)
