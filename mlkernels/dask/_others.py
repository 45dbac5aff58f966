"""Search over sharded rows, forests over the workers, and prediction block by block."""

from __future__ import annotations

import copy
import functools
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import get_client

from .._core.checks import as_count, as_random_state, as_rows
from .._core.types import Doubles, Indices
from ..neighbors import queries as local
from ..trees.fitting import Forest
from ..trees.models import ForestModel
from ._blocks import own_threads
from ._table import by_rows, filled_chunks, reduce_in_order, shared, workers_of


def knn(X: Any, queries: Any, k: int, *, metric: str = "euclidean", p: float | None = None) -> tuple[Doubles, Indices]:
    """As `mlkernels.knn`, over all the rows of `X`. The queries go to every chunk, so they must fit one machine."""
    rows = by_rows(X, "X")
    if as_count(k, "k") > rows.shape[0]:
        raise ValueError(f"k is {k}, but X has only {rows.shape[0]} rows")
    asked = shared(as_rows(queries, "queries", width=rows.shape[1])[0])
    parts = [delayed(search)(chunk, first, asked, k, metric, p) for first, chunk in filled_chunks(rows)]
    found: tuple[Doubles, Indices] = reduce_in_order(parts, functools.partial(best_of, k))
    return found


def search(rows: Any, first: int, queries: Any, k: int, metric: str, p: float | None) -> tuple[Doubles, Indices]:
    distances, numbers = local.knn(rows, queries, min(k, rows.shape[0]), metric=metric, p=p, n_jobs=own_threads())
    return distances, first + numbers


def best_of(k: int, *parts: Any) -> tuple[Any, ...]:
    """The parts are in order of their rows, so a stable sort keeps ties so."""
    found = [np.hstack(each) for each in zip(*parts, strict=True)]
    order = np.argsort(found[0], kind="stable")[:, :k]
    return tuple(np.take_along_axis(each, order, axis=1) for each in found)


def fit_forest(X: Any, y: Any, n_estimators: int = 100, criterion: str = "gini", **options: Any) -> ForestModel:
    """The forest of `mlkernels.fit_forest`, with some trees grown on each worker. Each must hold all of `X`."""
    client, n_trees = get_client(), as_count(n_estimators, "n_estimators")
    options["random_state"] = as_random_state(options.get("random_state"))
    data = client.compute(delayed((by_rows(X, "X"), y, options.pop("sample_weight", None))))
    plan = functools.partial(planned, n_trees, criterion, options)
    places = [address for address, worker in workers_of(client).items() for _ in range(worker["nthreads"])][:n_trees]
    shares = np.array_split(np.arange(n_trees), len(places))
    groves = [
        client.submit(grow, plan, data, share.tolist(), workers=[place], allow_other_workers=True, pure=False)
        for place, share in zip(places, shares, strict=True)
    ]
    model: ForestModel = client.submit(assemble, plan, data, *groves, pure=False).result()
    return model


def planned(n_trees: int, criterion: str, options: dict[str, Any], X: Any, y: Any, weights: Any) -> Forest:
    """Every task draws the same seeds."""
    return Forest(X, y, n_trees, criterion, sample_weight=weights, n_jobs=own_threads(), **copy.deepcopy(options))


def grow(plan: Any, data: Any, numbers: list[int]) -> Any:
    return plan(*data).grow(numbers, None)


def assemble(plan: Any, data: Any, *groves: Any) -> Any:
    return plan(*data).model([tree for grove in groves for tree in grove])


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """A lazy Dask array of what a method of one of our models, or estimators, gives for each row."""
    if not isinstance(X, da.Array) or X.ndim != 2 or np.isnan(X.shape[1]):
        X = by_rows(X, "X")
    X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    empty = np.asarray(getattr(model, method)(np.zeros((1, X.shape[1]), X.dtype)))[:0]
    function = functools.partial(predict_block, method, empty)
    axes = "ij"[: empty.ndim]
    sizes = {"j": empty.shape[1]} if empty.ndim == 2 else {}
    return da.blockwise(function, axes, shared(model), None, X, "ik", new_axes=sizes, concatenate=True, meta=empty)


def predict_block(method: str, empty: Any, model: Any, rows: Any) -> Any:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(own_threads(), "openmp"):
        return getattr(model, method)(rows) if rows.shape[0] else empty
