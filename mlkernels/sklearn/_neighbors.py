"""NearestNeighbors, KNeighborsClassifier and KNeighborsRegressor."""

import numbers
from typing import Any

import numpy as np
from sklearn import neighbors

from .._core.checks import is_sparse
from .._core.types import Doubles
from ..neighbors.metrics import METRICS
from ..neighbors.queries import NeighborIndex
from . import _private
from ._adapter import (
    DERIVED,
    Method,
    Requirement,
    accelerates,
    accelerates_base,
    checked_input,
    derived,
    is_fitted,
    requires,
)

LARGEST_P = 16  # higher powers overflow float64 on ordinary data


def is_ours(metric: Any, options: dict[str, Any]) -> bool:
    if metric != "minkowski":
        return isinstance(metric, str) and metric in METRICS and not options
    p = options.get("p")
    is_plain = options.get("w") is None and options.keys() <= {"p", "w"}
    return is_plain and p is not None and (1 <= p <= LARGEST_P or p == np.inf)


def will_be_ours(model: Any, *_: Any, **__: Any) -> bool:
    options = {"p": model.p} if model.metric == "minkowski" else {}
    return is_ours(model.metric, options | (model.metric_params or {}))


def suits_any_algorithm(model: Any, X: Any, *_: Any, **__: Any) -> bool:
    return model.algorithm in ("auto", "brute") or not (is_sparse(X) or model.metric == "cosine")


SEARCHABLE: tuple[Requirement, ...] = (
    is_fitted("n_samples_fit_"),
    (
        lambda model, *_, **__: is_ours(model.effective_metric_, model.effective_metric_params_),
        "the metric or its parameters are not supported",
    ),
)


def index_of(model: Any) -> NeighborIndex:
    options = {"metric": model.effective_metric_, "p": model.effective_metric_params_.get("p"), "n_jobs": model.n_jobs}
    rows = model._fit_X  # held with the index, so that its id stays its own; a tree of theirs misses edits too
    return derived(model, [], (id(rows), options), lambda: (NeighborIndex(rows, **options), rows))[0]


def queries_of(model: Any, X: Any) -> Any:
    return None if X is None else checked_input(model, X, accept_sparse="csr")


@requires(
    (will_be_ours, "the metric or its parameters are not supported"),
    (suits_any_algorithm, "the algorithm does not suit the metric or the input"),
)
def fit(stock: Method, model: Any, X: Any, y: Any = None) -> Any:
    """Fits as for brute force: scikit-learn's tree would take longer to build than most searches."""
    DERIVED.pop(model, None)  # X may be the same array, with new values
    algorithm, model.algorithm = model.algorithm, "brute"
    try:
        return stock(model, X, y)
    finally:
        model.algorithm = algorithm


def has_valid_k(model: Any, X: Any = None, n_neighbors: Any = None, *_: Any, **__: Any) -> bool:
    k = model.n_neighbors if n_neighbors is None else n_neighbors
    return isinstance(k, numbers.Integral) and 1 <= int(k) <= model.n_samples_fit_ - (X is None)


VALID_K: Requirement = (has_valid_k, "n_neighbors is out of range")


@requires(*SEARCHABLE, VALID_K)
def kneighbors(
    stock: Method, model: Any, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
) -> Any:
    found = index_of(model).query(queries_of(model, X), int(n_neighbors or model.n_neighbors))
    return found if return_distance else found[1]


@requires(*SEARCHABLE)
def radius_neighbors(
    stock: Method,
    model: Any,
    X: Any = None,
    radius: Any = None,
    return_distance: bool = True,
    sort_results: bool = False,
) -> Any:
    if sort_results and not return_distance:
        return stock(model, X, radius, return_distance, sort_results)  # which refuses
    radius = model.radius if radius is None else radius
    found = index_of(model).query_radius(queries_of(model, X), radius, sort_results=sort_results)
    return found if return_distance else found[1]


def ballots(model: Any, X: Any) -> list[tuple[Any, Any, Doubles | None]]:
    """For each output: its classes, the class numbers of each query's neighbours, and their weights."""
    distances, indices = model.kneighbors(X)
    weights = _private.neighbor_weights(distances, model.weights)
    if weights is not None and not np.any(weights, axis=1).all():
        raise ValueError(_private.NO_VOTES)
    if not model.outputs_2d_:
        return [(model.classes_, model._y[indices], weights)]
    return [(classes, labels[indices], weights) for classes, labels in zip(model.classes_, model._y.T, strict=True)]


def tally(labels: Any, weights: Doubles | None, n_classes: int) -> Doubles:
    cells = labels + n_classes * np.arange(len(labels))[:, None]
    flat_weights = None if weights is None else np.ravel(weights)
    return np.bincount(cells.ravel(), flat_weights, len(labels) * n_classes).reshape(-1, n_classes).astype(float)


@requires(*SEARCHABLE)
def predict_proba(stock: Method, model: Any, X: Any) -> Any:
    votes = [tally(labels, weights, len(classes)) for classes, labels, weights in ballots(model, X)]
    shares = [table / table.sum(axis=1, keepdims=True) for table in votes]
    return shares if model.outputs_2d_ else shares[0]


@requires(*SEARCHABLE)
def predict(stock: Method, model: Any, X: Any) -> Any:
    outputs = []
    for classes, labels, weights in ballots(model, X):
        step = max(1, 2**20 // len(classes))  # there may be as many classes as rows
        blocks = (slice(start, start + step) for start in range(0, len(labels), step))
        winners = [
            tally(labels[block], None if weights is None else weights[block], len(classes)).argmax(axis=1)
            for block in blocks
        ]
        outputs.append(classes[np.concatenate(winners)])
    return np.stack(outputs, axis=1) if model.outputs_2d_ else outputs[0]


# Through these, LocalOutlierFactor, DBSCAN, TSNE and many others gain.
accelerates_base(_private.NeighborsBase, _fit=fit)
accelerates_base(_private.KNeighborsMixin, kneighbors=kneighbors)
accelerates_base(_private.RadiusNeighborsMixin, radius_neighbors=radius_neighbors)


@accelerates(_fit=fit, kneighbors=kneighbors, radius_neighbors=radius_neighbors)
class NearestNeighbors(neighbors.NearestNeighbors):
    """scikit-learn's `NearestNeighbors`, searching with `mlkernels.NeighborIndex`."""


@accelerates(_fit=fit, kneighbors=kneighbors, predict=predict, predict_proba=predict_proba)
class KNeighborsClassifier(neighbors.KNeighborsClassifier):
    """scikit-learn's `KNeighborsClassifier`, searching with `mlkernels.NeighborIndex`."""


@accelerates(_fit=fit, kneighbors=kneighbors)
class KNeighborsRegressor(neighbors.KNeighborsRegressor):
    """scikit-learn's `KNeighborsRegressor`, searching with `mlkernels.NeighborIndex`."""
