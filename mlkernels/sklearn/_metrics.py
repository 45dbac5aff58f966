"""Functions of `sklearn.metrics`. Under `install`, the estimators that call them gain too."""

import numbers
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.utils import check_X_y

import mlkernels

from ._adapter import NUMPY_ONLY, Method, Requirement, accelerates_function, requires

METRICS = "euclidean", "l2", "manhattan", "l1", "cityblock", "cosine", "chebyshev"
LEAST_KERNEL_VALUES = 10_000  # under which NumPy is as quick


def is_ours(metric: Any, options: Any) -> bool:
    return isinstance(metric, str) and metric in METRICS and not options


@requires(
    (lambda X, labels, *, metric="euclidean", **options: is_ours(metric, options), "the metric is not supported"),
    (lambda X, labels, **_: 1 < len(np.unique(labels)) < np.size(labels), "there are too few or too many clusters"),
    NUMPY_ONLY,
)
def silhouette_samples(stock: Method, X: Any, labels: Any, *, metric: str = "euclidean") -> Any:
    X, labels = check_X_y(X, labels, accept_sparse=["csr"])
    found = mlkernels.silhouette_samples(X, labels, metric=metric)
    return found.astype(np.float32) if X.dtype == np.float32 else found


NEAREST: tuple[Requirement, ...] = (
    (
        lambda X, Y, *, axis=1, metric="euclidean", metric_kwargs=None: is_ours(metric, metric_kwargs),
        "the metric is not supported",
    ),
    NUMPY_ONLY,
)


@requires(*NEAREST)
def argmin_min(stock: Method, X: Any, Y: Any, *, axis: int = 1, metric: str = "euclidean", **_: Any) -> Any:
    X, Y = metrics.pairwise.check_pairwise_arrays(X, Y)
    distances, indices = mlkernels.knn(*((Y, X) if axis else (X, Y)), 1, metric=metric)
    return indices[:, 0], distances[:, 0]


@requires(*NEAREST)
def argmin(stock: Method, X: Any, Y: Any, **options: Any) -> Any:
    return argmin_min.fast(stock, X, Y, **options)[0]


def is_large(X: Any, Y: Any = None, *_: Any, **__: Any) -> bool:
    n_rows, n_others = (
        table.shape[0] if hasattr(table, "shape") else len(table) for table in (X, X if Y is None else Y)
    )
    return bool(n_rows * n_others >= LEAST_KERNEL_VALUES and min(n_rows, n_others) >= 16)


def kernel(name: str, *parameters: str) -> Any:
    """For a function whose arguments after X and Y are these."""

    def given(args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        options = {"coef0": 1, **dict(zip(("Y", *parameters), args, strict=False)), **named}
        return {key: value for key, value in options.items() if value is not None}

    def has_plain_parameters(X: Any, *args: Any, **named: Any) -> bool:
        options = given(args, named)
        return isinstance(options.get("gamma", 1), numbers.Real) and isinstance(
            options.get("degree", 3), numbers.Integral
        )

    @requires(
        (is_large, "the matrix is small"),
        (has_plain_parameters, "gamma is an array, or the degree a float"),
        NUMPY_ONLY,
    )
    def matrix(stock: Method, X: Any, *args: Any, **named: Any) -> Any:
        options = given(args, named)
        X, Y = metrics.pairwise.check_pairwise_arrays(X, options.pop("Y", None))
        return mlkernels.kernel_matrix(X, None if Y is X else Y, kernel=name, **options).astype(X.dtype, copy=False)

    return matrix


accelerates_function(metrics.silhouette_samples, silhouette_samples)
accelerates_function(metrics.pairwise_distances_argmin_min, argmin_min)
accelerates_function(metrics.pairwise_distances_argmin, argmin)
accelerates_function(metrics.pairwise.rbf_kernel, kernel("rbf", "gamma"))
accelerates_function(metrics.pairwise.polynomial_kernel, kernel("poly", "degree", "gamma", "coef0"))
accelerates_function(metrics.pairwise.sigmoid_kernel, kernel("sigmoid", "gamma", "coef0"))
