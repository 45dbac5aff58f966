"""KMeans."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from .._core._jobs import default_threads
from .._core.checks import as_weights, is_sparse
from .._core.types import Doubles
from ..cluster.kmeans import Problem, assign
from ..neighbors.metrics import METRICS, as_points
from . import _private
from ._adapter import NO_NEGATIVE_WEIGHTS, Method, accelerates, checked_input, is_fitted, requires

INPUT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


def weights_of(sample_weight: Any, X: Any) -> Doubles | None:
    return None if sample_weight is None else as_weights(_private.checked_weights(sample_weight, X), X.shape[0])


def starts_of(model: Any, problem: Problem, X: Any) -> Iterator[Doubles]:
    random = check_random_state(model.random_state)
    for _ in range(model._n_init):
        if isinstance(model.init, str):
            start = problem.draw_start(model.init, random)
        else:
            given, origin = model.init, 0
            if callable(given):  # scikit-learn shows it centred rows
                origin = 0 if is_sparse(X) else X.mean(axis=0)
                given = given(X - origin, model.n_clusters, random_state=random)
            given = check_array(given, dtype=X.dtype)
            model._validate_center_shape(X, given)
            start = problem.as_start(given + origin, "init")
        yield start


@requires(NO_NEGATIVE_WEIGHTS, (lambda model, *_, **__: not model.verbose, "verbose is on"))
def fit(stock: Method, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    model._validate_params()
    X = validate_data(model, X, **INPUT)
    tol, model.tol = model.tol, 0  # or the check would copy X, to find its variance
    try:
        model._check_params_vs_input(X)
    finally:
        model.tol = tol
    points = as_points(X, "X", METRICS["euclidean"], None)
    problem = Problem(points, weights_of(sample_weight, X), model.n_clusters, model.max_iter, None)
    model._tol, model._n_threads = problem.tolerance(tol), default_threads()
    found = problem.best_run(starts_of(model, problem, X), model._tol)

    n_found = np.count_nonzero(np.bincount(found.labels))
    if n_found < model.n_clusters:
        message = f"Number of distinct clusters ({n_found}) found smaller than n_clusters ({model.n_clusters})."
        warnings.warn(f"{message} {_private.DUPLICATES}", ConvergenceWarning, stacklevel=3)
    model.cluster_centers_, model.labels_, model.inertia_ = found.centers, found.labels, found.inertia
    model.n_iter_, model._n_features_out = found.n_iter, model.n_clusters
    return model


@requires(is_fitted("cluster_centers_"))
def predict(stock: Method, model: Any, X: Any) -> Any:
    return assign(checked_input(model, X, **INPUT), model.cluster_centers_, "euclidean", None).labels


@requires(is_fitted("cluster_centers_"), NO_NEGATIVE_WEIGHTS)
def score(stock: Method, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    X = checked_input(model, X, **INPUT)
    return -assign(X, model.cluster_centers_, "euclidean", None).total_cost(weights_of(sample_weight, X))


@accelerates(fit=fit, predict=predict, score=score)
class KMeans(cluster.KMeans):
    """scikit-learn's `KMeans`, on the steps of `mlkernels.kmeans`."""
