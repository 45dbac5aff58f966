"""Boosted trees, from our nodes to scikit-learn's and back."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..trees.boosting._booster import BOOSTED_NODE
from ..trees.boosting.model import bits_of, pack_rounds, words_of
from ..trees.boosting.rounds import Tree
from ..trees.models import Walker
from . import _private
from ._adapter import derived

OUR_NAMES = {
    "value": "value",
    "count": "count",
    "feature_idx": "feature",
    "num_threshold": "threshold",
    "missing_go_to_left": "missing_goes_left",
    "gain": "gain",
    "depth": "depth",
    "bin_threshold": "bin",
    "is_categorical": "is_categorical",
}


def to_predictors(trees: Sequence[Tree], mapper: Any) -> list[Any]:
    ours = np.frombuffer(b"".join(trees), BOOSTED_NODE)  # type: ignore[arg-type]
    nodes, sizes = np.zeros(len(ours), _private.PREDICTOR_NODE), [len(tree) for tree in trees]
    for name, our_name in OUR_NAMES.items():
        nodes[name] = ours[our_name]
    nodes["is_leaf"], nodes["left"], nodes["right"] = ours["left"] < 0, ours["left"].clip(0), ours["right"].clip(0)

    # A category is its bin's number. The missing values' bin is the last there, and here follows the others.
    at, ends = np.flatnonzero(ours["is_categorical"]), np.cumsum([0, *sizes])
    firsts = np.searchsorted(at, ends)
    nodes["bitset_idx"][at] = np.arange(len(at)) - np.repeat(firsts[:-1], np.diff(firsts))
    goes_left, n_bins = bits_of(ours["subset"][at]), mapper.n_bins_non_missing_[ours["feature"][at], None]
    raw = goes_left & (np.arange(256) < n_bins)
    binned = raw.copy()
    binned[:, mapper.missing_values_bin_idx_] = (goes_left & ~raw).any(axis=1)
    subsets = words_of(binned), words_of(raw)
    return [
        _private.TreePredictor(nodes[start:end], *(each[first:last] for each in subsets))
        for (start, end), (first, last) in zip(*map(itertools.pairwise, (ends.tolist(), firsts.tolist())), strict=True)
    ]


def walker_of(model: Any) -> Walker:
    arrays = [model._baseline_prediction, model._bin_mapper.n_bins_non_missing_]
    arrays += [tree.nodes for trees in model._predictors for tree in trees]
    if model.is_categorical_ is not None:
        arrays += [tree.raw_left_cat_bitsets for trees in model._predictors for tree in trees]
    return derived(model, arrays, None, lambda: to_walker(model))


def to_walker(model: Any) -> Walker:
    predictors, n_values = [tree for trees in model._predictors for tree in trees], model.n_trees_per_iteration_
    nodes, sizes = (
        np.frombuffer(b"".join(tree.nodes.tobytes() for tree in predictors), _private.PREDICTOR_NODE),
        [len(tree.nodes) for tree in predictors],
    )
    is_leaf = nodes["is_leaf"] > 0
    is_categorical = (nodes["is_categorical"] > 0) & ~is_leaf
    splits, subsets = nodes[is_categorical], [tree.raw_left_cat_bitsets for tree in predictors]
    firsts = np.repeat(np.cumsum([0, *map(len, subsets[:-1])]), sizes)[is_categorical]
    goes_left = bits_of(np.concatenate(subsets)[firsts + splits["bitset_idx"]])
    is_known = np.arange(256) < model._bin_mapper.n_bins_non_missing_[splits["feature_idx"], None]
    columns = {
        "left": np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        "right": nodes["right"],
        "feature": nodes["feature_idx"],
        "threshold": np.where(is_categorical, np.nan, nodes["num_threshold"]),
        "missing_goes_left": nodes["missing_go_to_left"],
    }
    goes_right = np.where(is_known, ~goes_left, splits["missing_go_to_left"][:, None] == 0)
    packed = pack_rounds(columns, nodes["value"], goes_right, sizes, n_values)
    return Walker(*packed, model._n_features, n_values, model._baseline_prediction[0])
