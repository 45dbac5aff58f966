"""`fit_boosting`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.checks import (
    as_array,
    as_classes,
    as_count,
    as_number,
    as_random_state,
    as_rows,
    as_shaped,
    as_weights,
    targets_and_weights,
)
from ..._core.progress import watching
from ..._core.scores import count_scores
from ..._core.types import ArrayLike, ClassWeight, Doubles, Indices, Progress, Rows, RowsLike, Seed
from ..fitting import as_categorical
from ..growing import shares_of
from ._booster import BOOSTED_NODE
from .binning import find_edges
from .losses import Loss, as_loss
from .model import BoostingModel, bits_of, pack_rounds
from .rounds import Boosting, Part, Tree, as_limits, has_stalled


def fit_boosting(
    X: RowsLike,
    y: ArrayLike,
    loss: str = "log_loss",
    *,
    quantile: float | None = None,
    learning_rate: float = 0.1,
    max_iter: int = 100,
    max_leaf_nodes: int | None = 31,
    max_depth: int | None = None,
    min_samples_leaf: int = 20,
    l2_regularization: float = 0.0,
    max_features: float = 1.0,
    max_bins: int = 255,
    categorical_features: ArrayLike | None = None,
    monotonic_cst: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
    early_stopping: bool = False,
    validation_fraction: float = 0.1,
    X_val: RowsLike | None = None,
    y_val: ArrayLike | None = None,
    sample_weight_val: ArrayLike | None = None,
    n_iter_no_change: int = 10,
    tol: float = 1e-7,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> BoostingModel:
    """Gradient-boosted trees, grown best leaf first on binned features.

    Parameters
    ----------
    X, y
        Dense or sparse rows, in which NaN is a missing value and infinity an ordinary one; and a target for each.
    loss
        "log_loss" to classify. To regress, "squared_error", "absolute_error", "poisson", "gamma", or "quantile",
        which needs `quantile`.
    learning_rate, max_iter, max_leaf_nodes, max_depth, min_samples_leaf, l2_regularization
    max_features, max_bins, sample_weight, class_weight
        As in scikit-learn's `HistGradientBoostingClassifier`.
    categorical_features
        A mask, or the numbers, of features that hold whole numbers from 0 to 255. They are split by subsets.
    monotonic_cst
        For each feature, 1 if the prediction may only rise with it, -1 if it may only fall, and otherwise 0.
    early_stopping, validation_fraction
        Holds this share of the rows out, of each class alike, and stops when their loss has not fallen by `tol`
        in `n_iter_no_change` rounds. All the rounds until then are kept.
    X_val, y_val, sample_weight_val
        Rows to stop by instead. Giving them turns early stopping on.
    """
    rows, objective = as_rows(X, "X", n_jobs=n_jobs, allow_nan=True, allow_inf=True)[0], as_loss(loss, quantile)
    limits = as_limits(rows.shape[1], max_leaf_nodes, max_depth, min_samples_leaf, max_features, l2_regularization)
    rate, n_rounds = as_number(learning_rate, "learning_rate", 0, above=True), as_count(max_iter, "max_iter")
    patience, tol = as_count(n_iter_no_change, "n_iter_no_change"), as_number(tol, "tol", 0)
    if as_count(max_bins, "max_bins", 2) > 255:
        raise ValueError(f"max_bins must be at most 255, not {max_bins}")
    random = np.random.default_rng(as_random_state(random_state).randint(2**63, dtype=np.uint64))

    targets, classes, weights = targets_and_weights(y, rows.shape[0], loss == "log_loss", sample_weight, class_weight)
    if classes is None:
        objective.check(targets, "y")
    whole, n_values = Part(rows, None, targets, weights), count_scores(classes)
    directions, categories = as_directions(monotonic_cst, rows, n_values), as_categories(categorical_features, rows)
    if X_val is not None or y_val is not None:
        parts = [whole, as_validation(X_val, y_val, sample_weight_val, rows.shape[1], classes, objective)]
    else:
        parts = hold_out(whole, validation_fraction, classes is not None, random) if early_stopping else [whole]

    train = parts[0]
    edges = find_edges(rows, train.chosen, train.weights, max_bins, int(random.integers(2**32)), n_jobs)
    edges = [categories.get(feature, each) for feature, each in enumerate(edges)]
    is_categorical = np.isin(np.arange(len(edges)), list(categories))
    baseline = objective.baseline(train.y, train.weights, n_values)
    trees: list[Tree] = []
    scores: tuple[list[float], list[float]] = [], []

    def should_stop(new: list[Tree], losses: list[float]) -> bool:
        trees.extend(new)
        for own, mean in zip(scores, losses, strict=False):
            own.append(-mean)
        if watcher:
            watcher(len(trees) / (n_values * n_rounds))
        return has_stalled(scores[1], patience, tol)

    with watching(progress, n_rounds, "round") as watcher:
        boosting = Boosting(parts, edges, is_categorical, directions, objective, limits, baseline, n_jobs)
        boosting.run(n_rounds, rate, random, len(parts) > 1, should_stop)
    nodes, roots, importances = assemble(trees, categories, len(edges), n_values)
    return BoostingModel(nodes, roots, baseline, loss, classes, importances, *-np.array(scores))


def as_validation(X: Any, y: Any, sample_weight: Any, width: int, classes: Any, loss: Loss) -> Part:
    if X is None or y is None:
        raise ValueError("X_val and y_val must be given together")
    rows = as_rows(X, "X_val", width=width, allow_nan=True, allow_inf=True)[0]
    weights = as_weights(sample_weight, rows.shape[0], "sample_weight_val")
    if classes is None:
        loss.check(targets := as_shaped(y, "y_val", (rows.shape[0],)).view(np.float64), "y_val")
        return Part(rows, None, targets, weights)
    own, labels = as_classes(y, "y_val", rows.shape[0])
    if unknown := set(own.tolist()) - set(classes.tolist()):
        raise ValueError(f"y_val holds {unknown}, which y does not")
    return Part(rows, None, np.searchsorted(classes, own)[labels].astype(np.float64), weights)


def as_directions(value: ArrayLike | None, rows: Rows, n_values: int) -> NDArray[np.int8]:
    directions = np.zeros(rows.shape[1]) if value is None else as_array(value, "monotonic_cst")
    if directions.shape != rows.shape[1:] or not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must hold -1, 0 or 1 for each of {rows.shape[1]} features, not {value!r}")
    if n_values > 1 and directions.any():
        raise ValueError(f"monotonic_cst is for regression or two classes, but there are {n_values}")
    return directions.astype(np.int8)


def as_categories(value: ArrayLike | None, rows: Rows) -> dict[int, Doubles]:
    """For each categorical feature, the values that it holds."""
    categories = {}
    for feature in as_categorical(value, rows):
        column = rows[:, feature] if isinstance(rows, np.ndarray) else rows[:, [feature]].toarray()
        held = np.flatnonzero(np.bincount(column[~np.isnan(column)].astype(np.uint8), minlength=1))
        if len(held) > 255:
            raise ValueError(f"feature {feature} has 256 categories, but boosting takes at most 255")
        categories[feature] = held.astype(np.float64) if len(held) else np.zeros(1)
    return categories


def hold_out(whole: Part, fraction: float, by_class: bool, random: np.random.Generator) -> list[Part]:
    """Evenly spaced through a shuffled order, in which each class is together."""
    fraction, order = as_number(fraction, "validation_fraction", 0, 1, above=True), random.permutation(len(whole.y))
    if by_class:
        order = order[np.argsort(whole.y[order].astype(np.min_scalar_type(int(whole.y.max()))), kind="stable")]
    is_held = np.empty(len(order), bool)
    is_held[order] = np.diff(np.floor(np.arange(len(order) + 1) * fraction + 0.5)) > 0
    parts = [whole.only(np.flatnonzero(~is_held)), whole.only(np.flatnonzero(is_held))]
    if not all(part.all_weights().any() for part in parts):
        raise ValueError(f"validation_fraction={fraction} of {len(order)} rows leaves none with weight on one side")
    return parts


def assemble(
    trees: Sequence[Tree], categories: dict[int, Doubles], n_features: int, n_values: int
) -> tuple[NDArray[np.void], Indices, Doubles]:
    """Packed nodes, roots and importances. A category that training never saw goes with the missing values."""
    nodes = np.frombuffer(b"".join(trees), BOOSTED_NODE)  # type: ignore[arg-type]
    splits = nodes[nodes["is_categorical"] > 0]
    bins_go_left = bits_of(splits["subset"])
    goes_right = np.repeat(splits["missing_goes_left"][:, None] == 0, 256, axis=1)
    for feature, held in categories.items():
        own = np.flatnonzero(splits["feature"] == feature)
        goes_right[np.ix_(own, held.astype(np.intp))] = ~bins_go_left[own, : len(held)]
    columns = {name: nodes[name] for name in ("left", "right", "feature", "missing_goes_left")}
    columns["threshold"] = np.where(nodes["is_categorical"], np.nan, nodes["threshold"])
    gains = np.bincount(nodes["feature"], nodes["gain"] * (nodes["left"] >= 0), n_features).astype(np.float64)
    return *pack_rounds(columns, nodes["value"], goes_right, [len(tree) for tree in trees], n_values), shares_of(gains)
