"""LogisticRegression."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._core.checks import as_classes, as_shaped, as_weights, mean_one
from .._core.scores import count_scores
from ..linear_models.fitting import as_table
from ..linear_models.lbfgs import solve_by_lbfgs
from ..linear_models.problem import Problem
from . import _private
from ._adapter import NO_NEGATIVE_WEIGHTS, NUMPY_ONLY, Method, accelerates, requires


def is_ridge_by_lbfgs(model: Any, *_: Any, **__: Any) -> bool:
    model._validate_params()
    return bool((model.solver, model.l1_ratio, model.dual) == ("lbfgs", 0, False) and model.max_iter)


@requires(
    (is_ridge_by_lbfgs, "the solver is not lbfgs, or the penalty not L2"),
    (lambda model, *_, **__: model.penalty == "deprecated" and model.n_jobs is None, "a deprecated parameter is set"),
    (
        lambda model, *_, **__: not (model.verbose or getattr(model, "_skl_callbacks", None)),
        "verbose or callbacks are on",
    ),
    NO_NEGATIVE_WEIGHTS,
    NUMPY_ONLY,
)
def fit(stock: Method, model: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    rows, y = validate_data(model, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
    classes, labels = as_classes(y, "y", len(y))
    check_classification_targets(y if y.dtype.kind == "O" or 2 * len(classes) > len(y) else classes.repeat(2))
    if len(classes) < 2:
        return stock(model, X, y, sample_weight)  # which refuses
    weights = None if sample_weight is None else _private.checked_weights(sample_weight, rows, dtype=np.float64)
    if model.class_weight is not None:
        factors = compute_class_weight(model.class_weight, classes=classes, y=y, sample_weight=weights)[labels]
        weights = factors if weights is None else factors * weights
    weights, n_scores, start = as_weights(weights, len(y)), count_scores(classes), None
    alpha = 0 if math.isinf(model.C) else 1 / (model.C * (len(y) if weights is None else weights.sum()))
    if model.warm_start and hasattr(model, "coef_"):
        start = as_shaped(model.coef_, "coef_", (n_scores, rows.shape[1])), model.intercept_
    data = *as_table(rows, None), labels.astype(np.float64), mean_one(weights)
    problem = Problem(*data, "log_loss", n_scores, alpha, model.fit_intercept, None)
    found = solve_by_lbfgs(problem, start, model.max_iter, model.tol, None)
    if not found.converged:
        message = f"lbfgs failed to converge after {found.n_iter} iteration(s); raise max_iter"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    model.classes_, model.n_iter_ = classes, np.array([found.n_iter], np.int32)
    model.coef_, model.intercept_ = found.coef.astype(rows.dtype), found.intercept.astype(rows.dtype)
    return model


@accelerates(fit=fit)
class LogisticRegression(linear_model.LogisticRegression):
    """scikit-learn's `LogisticRegression`, on the passes of `mlkernels.fit_linear`."""
