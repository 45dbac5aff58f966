"""DecisionTreeClassifier and DecisionTreeRegressor, and what forests share with them."""

import numbers
from typing import Any

import numpy as np
from sklearn import tree
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from .._core.checks import as_rows, as_weights
from ..trees.growing import CLASSIFYING, REGRESSING, Grown, Limits, as_limits, as_targets, grow_trees
from . import _private
from ._adapter import NO_NEGATIVE_WEIGHTS, Method, Requirement, accelerates, requires

LIMITS = [name for name in Limits._fields if name != "is_random"]  # scikit-learn names them alike


def suits_poisson(model: Any, X: Any, y: Any, *_: Any, **__: Any) -> bool:
    return bool(model.criterion != "poisson" or (np.min(y) >= 0 and np.max(y) > 0))


GROWABLE: tuple[Requirement, ...] = (
    (lambda model, *_, **__: model.criterion in CLASSIFYING + REGRESSING, "the criterion is not supported"),
    (lambda model, *_, **__: model.monotonic_cst is None, "there are monotonic constraints"),
    NO_NEGATIVE_WEIGHTS,
    (suits_poisson, "y does not suit the Poisson criterion"),
)


def limits_of(model: Any, shape: tuple[int, int]) -> Limits:
    return as_limits(shape, model.splitter, **{name: getattr(model, name) for name in LIMITS})


def fill(model: Any, grown: Grown, n_features: int, limits: Limits, classes: list[Any] | None) -> Any:
    """Gives an estimator the state that fitting would."""
    n_nodes, n_outputs, _ = grown.values.shape
    n_classes = np.array([1] * n_outputs if classes is None else [len(each) for each in classes], np.intp)
    model.n_features_in_, model.n_outputs_ = n_features, n_outputs
    model.max_features_ = model.max_features if type(model.max_features) is int else limits.max_features
    if classes is not None:
        model.classes_, model.n_classes_ = (classes[0], n_classes[0]) if n_outputs == 1 else (classes, n_classes)
    model.tree_ = _private.Tree(n_features, n_classes, n_outputs)
    state = {"max_depth": grown.depth, "node_count": n_nodes, "values": grown.values}
    model.tree_.__setstate__({**state, "nodes": grown.nodes.view(_private.NODE_DTYPE)})
    if model.ccp_alpha:
        model._prune_tree()
    return model


@requires(*GROWABLE)
def fit(stock: Method, model: Any, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
    model._validate_params()
    # An integer is the seed itself, as it is for a forest's tree.
    is_seed = isinstance(model.random_state, numbers.Integral)
    seed = int(model.random_state) if is_seed else check_random_state(model.random_state).randint(2**31 - 1)
    if check_input:
        checks = (
            {"dtype": np.float32, "accept_sparse": "csc", "ensure_all_finite": False},
            {"ensure_2d": False, "dtype": None},
        )
        X, y = validate_data(model, X, y, validate_separately=checks)
        model._compute_missing_values_in_feature_mask(X)
    rows, y = as_rows(X, "X", allow_nan=True)[0], np.atleast_1d(y)
    if len(y) != rows.shape[0]:
        raise ValueError(f"Number of labels={len(y)} does not match number of samples={rows.shape[0]}")
    y, classes = y.reshape(len(y), -1), None
    weights = None if sample_weight is None else _private.checked_weights(sample_weight, X, dtype=np.float64)
    if is_classifier(model):
        check_classification_targets(y)
        if model.class_weight is not None:
            weights = compute_sample_weight(model.class_weight, y) * (1 if weights is None else weights)
        found = [np.unique(column, return_inverse=True) for column in y.T]
        classes, y = [each[0] for each in found], np.stack([each[1] for each in found], axis=1)
    targets, limits = as_targets(np.asarray(y, np.float64), model.criterion), limits_of(model, rows.shape)
    weights = as_weights(weights, len(y))
    [grown] = grow_trees(rows, targets, limits, [seed], lambda _: weights, lambda _, grown: grown, None)
    return fill(model, grown, rows.shape[1], limits, classes)


@accelerates(fit=fit)
class DecisionTreeClassifier(tree.DecisionTreeClassifier):
    """scikit-learn's `DecisionTreeClassifier`, grown by our splitter."""


@accelerates(fit=fit)
class DecisionTreeRegressor(tree.DecisionTreeRegressor):
    """scikit-learn's `DecisionTreeRegressor`, grown by our splitter."""
