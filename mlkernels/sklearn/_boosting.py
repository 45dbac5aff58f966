"""Histogram gradient boosting."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import train_test_split
from sklearn.utils import check_consistent_length, check_random_state

from .._core.checks import as_weights
from .._core.types import Doubles
from ..trees.boosting.binning import find_edges
from ..trees.boosting.losses import Loss
from ..trees.boosting.rounds import Boosting, Part, Tree, as_limits
from . import _private
from ._adapter import NO_NEGATIVE_WEIGHTS, NUMPY_ONLY, UNFITTED, Method, Requirement, accelerates, requires
from ._boosted_input import preprocessed
from ._boosted_trees import to_predictors, walker_of


def has_our_loss(model: Any, *_: Any, **__: Any) -> bool:
    model._validate_params()
    return isinstance(model.loss, str)


def has_rounds_to_add(model: Any, *_: Any, X_val: Any = None, y_val: Any = None, **__: Any) -> bool:
    is_consistent = (X_val is None) == (y_val is None) and (X_val is None or model.early_stopping is not False)
    return is_consistent and not (is_warm(model) and model.max_iter <= model.n_iter_)


def is_warm(model: Any) -> bool:
    return bool(model.warm_start and model._is_fitted())


def as_part(model: Any, rows: Any, y: Any, sample_weight: Any, encode: Callable[[Any], Doubles]) -> Part:
    y = encode(_private.checked_targets(y, estimator=model))
    check_consistent_length(rows, y)
    weights = None if sample_weight is None else _private.checked_weights(sample_weight, rows, dtype=np.float64)
    return Part(rows, None, y, weights)


def split(model: Any, whole: Part) -> list[Part]:
    sides = train_test_split(
        np.arange(len(whole.y)),
        test_size=model.validation_fraction,
        stratify=whole.y if is_classifier(model) else None,
        random_state=model._random_seed,
    )
    return [whole.only(side) for side in sides]


def fit_bins(model: Any, train: Part, categories: Any) -> list[Doubles]:
    """Sets the bin mapper, and returns the edges as our bins take them."""
    mapper = model._bin_mapper = _private.BinMapper(
        n_bins=model.max_bins + 1,
        is_categorical=model._is_categorical_remapped,
        known_categories=categories,
        random_state=model._random_seed,
        n_threads=_private.effective_threads(),
    )
    edges = find_edges(train.table, train.chosen, train.weights, model.max_bins, int(model._random_seed), None)
    pairs = list(zip(edges, categories or [None] * len(edges), strict=True))
    mapper.is_categorical_ = np.array([held is not None for _, held in pairs], np.uint8)
    mapper.missing_values_bin_idx_ = model.max_bins
    mapper.bin_thresholds_ = [tops[:-1].copy() if held is None else held for tops, held in pairs]
    mapper.n_bins_non_missing_ = np.array([len(tops if held is None else held) for tops, held in pairs], np.uint32)
    return [tops if held is None or not len(held) else held for tops, held in pairs]


def scoring_check(model: Any, parts: list[Part], raw: Doubles) -> Callable[[], bool]:
    """Early stopping by a scorer. A named one is handed the raw predictions, and any other predicts from bins."""
    model._scorer, is_named = check_scoring(model, model.scoring), model.scoring in get_scorer_names()
    binned = [np.ascontiguousarray(model._bin_mapper.transform(part.rows())) for part in parts]
    *few, chosen = model._get_small_trainset(binned[0], parts[0].y, parts[0].weights, model._random_seed)
    held_out = (binned[1], parts[1].y, parts[1].weights) if len(parts) > 1 else (None, None, None)
    train, rest = np.split(raw.T, [len(parts[0].y)])
    return lambda: model._check_early_stopping_scorer(*few, *held_out, *((train[chosen], rest) if is_named else ()))


def add_rounds(model: Any, parts: list[Part], edges: list[Doubles], directions: Any) -> None:
    loss, n_values = Loss(model.loss, model.quantile if model.loss == "quantile" else 0.5), model.n_trees_per_iteration_
    if was_warm := is_warm(model):
        start = np.vstack([walker_of(model).predict(part.rows(), None) for part in parts])
    else:
        start = model._baseline_prediction = loss.baseline(parts[0].y, parts[0].weights, n_values)[None]
        model._predictors, model._scorer, model.train_score_, model.validation_score_ = [], None, [], []
    scores = model.train_score_, model.validation_score_ = list(model.train_score_), list(model.validation_score_)
    limits = as_limits(
        len(edges),
        model.max_leaf_nodes,
        model.max_depth,
        model.min_samples_leaf,
        model.max_features,
        model.l2_regularization,
    )
    boosting = Boosting(parts, edges, model._bin_mapper.is_categorical_ > 0, directions, loss, limits, start, None)
    by_loss = model.do_early_stopping_ and model.scoring == "loss"
    by_scorer = scoring_check(model, parts, boosting.raw) if model.do_early_stopping_ and not by_loss else None
    pending: list[Tree] = []

    def keep_trees() -> None:
        predictors = to_predictors(pending, model._bin_mapper)
        model._predictors += [predictors[first : first + n_values] for first in range(0, len(pending), n_values)]
        pending.clear()

    def should_stop(trees: list[Tree], losses: list[float]) -> bool:
        pending.extend(trees)
        if was_warm and not trees:
            return False
        if by_scorer:
            keep_trees()
            return by_scorer()
        for own, mean in zip(scores, losses, strict=False):
            own.append(-mean)
        return bool(by_loss and model._should_stop(scores[len(parts) - 1]))

    model._in_fit = True
    try:
        n_rounds = model.max_iter - len(model._predictors)
        boosting.run(n_rounds, model.learning_rate, model._feature_subsample_rng, by_loss, should_stop)
    finally:
        del model._in_fit
        keep_trees()
        model.train_score_, model.validation_score_ = map(np.asarray, scores)


@requires(
    (has_our_loss, "the loss is an object"),
    (has_rounds_to_add, "there is no round to add, or the arguments conflict"),
    (lambda model, *_, **__: model.interaction_cst is None, "interaction_cst is set"),
    (lambda model, *_, **__: not model.verbose, "verbose is on"),
    NO_NEGATIVE_WEIGHTS,
    NUMPY_ONLY,
)
def fit(
    stock: Method,
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> Any:
    rows, categories = preprocessed(model, X, reset=True)
    whole = as_part(model, rows, y, sample_weight, model._encode_y)
    if sample_weight is not None:
        model._fitted_with_sw = True
    parts = [whole._replace(weights=as_weights(model._finalize_sample_weight(whole.weights, whole.y), len(rows)))]
    if X_val is not None:
        parts.append(as_part(model, preprocessed(model, X_val)[0], y_val, sample_weight_val, model._encode_y_val))
    if not is_warm(model):
        random = check_random_state(model.random_state)
        model._random_seed = random.randint(2**32 - 1, dtype="u8")
        model._feature_subsample_rng = np.random.default_rng(random.randint(2**32 - 1, dtype="u8"))
    model._validate_parameters()
    directions = _private.checked_directions(model, model.monotonic_cst)
    if model.is_categorical_ is not None:  # those features come first
        directions = directions[np.argsort(~model.is_categorical_, kind="stable")]
    model._n_features, model._loss = rows.shape[1], model._get_loss(sample_weight=parts[0].weights)
    model.do_early_stopping_ = len(rows) > 10_000 if model.early_stopping == "auto" else model.early_stopping
    model._use_validation_data = model.validation_fraction is not None or X_val is not None
    if not model.do_early_stopping_:
        del parts[1:]
    elif model._use_validation_data and X_val is None:
        parts = split(model, parts[0])
    add_rounds(model, parts, fit_bins(model, parts[0], categories), directions)
    return model


PREDICTABLE: tuple[Requirement, ...] = (
    (lambda model, *_, **__: model._is_fitted(), UNFITTED),
    (lambda model, *_, **__: not hasattr(model, "_in_fit"), "it is being scored as it grows"),
    NUMPY_ONLY,
)


@requires(*PREDICTABLE)
def raw_predict(stock: Method, model: Any, X: Any, n_threads: int | None = None) -> Doubles:
    return walker_of(model).predict(preprocessed(model, X)[0], n_threads)


@requires(*PREDICTABLE)
def staged_raw_predict(stock: Method, model: Any, X: Any) -> Iterator[Doubles]:
    return walker_of(model).stages(preprocessed(model, X)[0], None)


@accelerates(fit=fit, _raw_predict=raw_predict, _staged_raw_predict=staged_raw_predict)
class HistGradientBoostingClassifier(ensemble.HistGradientBoostingClassifier):
    """scikit-learn's `HistGradientBoostingClassifier`, grown and walked by our kernels."""


@accelerates(fit=fit, _raw_predict=raw_predict, _staged_raw_predict=staged_raw_predict)
class HistGradientBoostingRegressor(ensemble.HistGradientBoostingRegressor):
    """scikit-learn's `HistGradientBoostingRegressor`, grown and walked by our kernels."""
