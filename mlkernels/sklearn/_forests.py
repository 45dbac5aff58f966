"""Random forests and extra trees."""

import collections
import math
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state, compute_sample_weight
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import validate_data

from .._core.checks import as_rows, as_weights, is_sparse
from .._core.types import Doubles
from ..trees._nodes import FULL_NODE, pack
from ..trees._unpacked import mean_of_leaves
from ..trees.growing import as_targets, grow_trees
from ..trees.models import Walker, end_to_end
from . import _private
from ._adapter import Method, Requirement, accelerates, derived, is_fitted, is_plain_input, requires
from ._trees import GROWABLE, fill, limits_of

NODES_PER_WALK = 50  # that could be checked for changes, in the time of one walk down a tree that is not packed


def kept_trees(model: Any) -> list[Any]:
    return model.estimators_ if model.warm_start and hasattr(model, "estimators_") else []


def is_stock_tree(kind: type) -> bool:
    return kind.__module__ == "sklearn.tree._classes"


WALKABLE: tuple[Requirement, ...] = (
    is_fitted("estimators_"),
    (
        lambda model, *_, **__: all(map(is_stock_tree, set(map(type, model.estimators_)))),
        "its trees are of another class",
    ),
)


def has_trees_to_grow(model: Any, X: Any, y: Any, *_: Any, **__: Any) -> bool:
    model._validate_params()
    is_consistent = model.bootstrap or not (model.oob_score or model.max_samples is not None)
    return bool(is_consistent and not is_sparse(y) and model.n_estimators > len(kept_trees(model)))


def bootstraps(model: Any, seeds: list[int], y: Any) -> Callable[[int], Doubles | None]:
    """scikit-learn's own draws, which it makes again for out-of-bag scores."""
    weights, streams = (
        as_weights(model._sample_weight, len(y)),
        collections.defaultdict[int, Any](np.random.RandomState),
    )

    def weights_of(number: int) -> Doubles | None:
        if not model.bootstrap:
            return weights
        random = streams[threading.get_ident()]
        random.seed(seeds[number])  # many times quicker than making another
        drawn = _private.bootstrap_rows(random, len(y), model._n_samples_bootstrap, model._sample_weight)
        counts = np.bincount(drawn, minlength=len(y)).astype(np.float64)
        if model.class_weight == "balanced_subsample":
            counts *= compute_sample_weight("balanced", y, indices=drawn)
        return counts

    return weights_of


def add_trees(model: Any, X: Any, y: Doubles) -> None:
    trees, random = kept_trees(model), check_random_state(model.random_state)
    seeds = random.randint(2**31 - 1, size=model.n_estimators).tolist()[len(trees) :]
    template = model._make_estimator(append=False)
    rows, limits = as_rows(X, "X", allow_nan=True)[0], limits_of(template, X.shape)
    classes = [np.arange(count, dtype=np.float64) for count in model.n_classes_] if is_classifier(model) else None

    def finish(number: int, grown: Any) -> Any:
        tree = object.__new__(type(template))
        vars(tree).update(vars(template), random_state=seeds[number])
        return fill(tree, grown, X.shape[1], limits, classes and [each.copy() for each in classes])

    targets = as_targets(y, model.criterion)
    model.estimators_ = trees + grow_trees(
        rows, targets, limits, seeds, bootstraps(model, seeds, y), finish, model.n_jobs
    )


@requires(
    (has_trees_to_grow, "there is no tree to grow, or the arguments conflict"),
    (lambda model, *_, **__: is_stock_tree(type(model.estimator)), "its trees are of another class"),
    *GROWABLE,
    (lambda model, *_, **__: not model.verbose, "verbose is on"),
)
def fit(stock: Method, model: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
    X, y = validate_data(model, X, y, multi_output=True, accept_sparse="csc", dtype=np.float32, ensure_all_finite=False)
    model.estimator._compute_missing_values_in_feature_mask(X, estimator_name=type(model).__name__)
    weights = None if sample_weight is None else _private.checked_weights(sample_weight, X)
    if y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel() instead."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    y = y.reshape(len(y), -1)
    model._n_samples, model.n_outputs_ = y.shape
    y, factors = model._validate_y_class_weight(y, weights)
    y = np.ascontiguousarray(y, np.float64)
    model._sample_weight = factors if weights is None else weights if factors is None else weights * factors
    model._n_samples_bootstrap = (
        _private.bootstrap_size(len(y), model.max_samples, model._sample_weight) if model.bootstrap else None
    )
    if model.oob_score and (kind := type_of_target(y)) in (
        "unknown",
        "multiclass-multioutput" if is_classifier(model) else None,
    ):
        raise ValueError(f"The type of target cannot be used to compute OOB estimates. Got {kind}")
    model._validate_estimator()
    add_trees(model, X, y)
    if model.oob_score:
        model._set_oob_score_and_attributes(X, y, model.oob_score if callable(model.oob_score) else None)
    if is_classifier(model) and model.n_outputs_ == 1:
        model.n_classes_, model.classes_ = model.n_classes_[0], model.classes_[0]
    return model


def means_of(model: Any, X: Any) -> Doubles:
    """scikit-learn's trees see float32."""
    is_plain = is_plain_input(model, X) and abs(X).max() < 3e38
    rows = X.astype(np.float32, copy=False) if is_plain else model._validate_X_predict(X)
    states = [each.tree_.__getstate__() for each in model.estimators_]
    nodes, values = [state["nodes"] for state in states], [state["values"] for state in states]
    n_classes = getattr(model, "n_classes_", 1)
    shape = model.n_outputs_, int(n_classes if model.n_outputs_ == 1 else np.max(n_classes))
    if {each.shape[1:] for each in values} != {shape} or not all(map(len, nodes)):
        raise ValueError(f"every tree must have nodes, and the forest's outputs and classes, {shape}")
    if isinstance(rows, np.ndarray) and NODES_PER_WALK * len(rows) * len(nodes) < sum(map(len, nodes)):
        return mean_of_leaves(nodes, values, math.prod(shape), rows, model.n_jobs)

    def build() -> Walker:
        packed = [pack(tree.view(FULL_NODE), leaves, None) for tree, leaves in zip(nodes, values, strict=True)]
        return Walker(*end_to_end(packed), model.n_features_in_, math.prod(shape))

    return derived(model, nodes + values, model.n_features_in_, build).predict(rows, model.n_jobs)


@requires(*WALKABLE)
def predict_proba(stock: Method, model: Any, X: Any) -> Any:
    means = means_of(model, X)
    if model.n_outputs_ == 1:
        return means
    by_output = means.reshape(len(means), model.n_outputs_, -1)
    return [by_output[:, output, :count].copy() for output, count in enumerate(model.n_classes_)]


@requires(*WALKABLE)
def predict(stock: Method, model: Any, X: Any) -> Any:
    means = means_of(model, X)
    return means[:, 0] if model.n_outputs_ == 1 else means


@accelerates(fit=fit, predict_proba=predict_proba)
class RandomForestClassifier(ensemble.RandomForestClassifier):
    """scikit-learn's `RandomForestClassifier`, grown and walked by our kernels."""


@accelerates(fit=fit, predict=predict)
class RandomForestRegressor(ensemble.RandomForestRegressor):
    """scikit-learn's `RandomForestRegressor`, grown and walked by our kernels."""


@accelerates(fit=fit, predict_proba=predict_proba)
class ExtraTreesClassifier(ensemble.ExtraTreesClassifier):
    """scikit-learn's `ExtraTreesClassifier`, grown and walked by our kernels."""


@accelerates(fit=fit, predict=predict)
class ExtraTreesRegressor(ensemble.ExtraTreesRegressor):
    """scikit-learn's `ExtraTreesRegressor`, grown and walked by our kernels."""
