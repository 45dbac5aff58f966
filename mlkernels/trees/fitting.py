"""`fit_tree` and `fit_forest`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from .._core.checks import (
    as_array,
    as_choice,
    as_class_weights,
    as_classes,
    as_count,
    as_random_state,
    as_rows,
    as_shaped,
    as_weights,
)
from .._core.machine import require_memory
from .._core.progress import watching
from .._core.types import ArrayLike, ClassWeight, Doubles, Indices, Progress, Rows, RowsLike, Seed
from ._nodes import pack
from ._walk import walk
from .growing import CLASSIFYING, REGRESSING, Grown, as_limits, as_size, as_targets, grow_trees, shares_of
from .models import ForestModel, TreeModel, Walker, end_to_end


class Options(TypedDict, total=False):
    """What both functions take."""

    splitter: str
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: float
    min_samples_leaf: float
    max_features: float | str | None
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    sample_weight: ArrayLike | None
    class_weight: ClassWeight | Sequence[ClassWeight]
    categorical_features: ArrayLike | None
    random_state: Seed
    n_jobs: int | None


def as_categorical(value: ArrayLike | None, rows: Rows) -> list[int]:
    chosen, n_features = as_array(() if value is None else value, "categorical_features"), rows.shape[1]
    if chosen.dtype.kind == "b" and chosen.shape == (n_features,):
        chosen = np.flatnonzero(chosen)
    if chosen.ndim != 1 or (
        chosen.size and not (chosen.dtype.kind in "iu" and 0 <= chosen.min() <= chosen.max() < n_features)
    ):
        raise ValueError(f"categorical_features must be a mask or numbers of the {n_features} features, not {value!r}")
    features: list[int] = chosen.tolist()
    for feature in features:
        values = rows[:, feature] if isinstance(rows, np.ndarray) else rows.data[rows.indices == feature]
        if ((values < 0) | (values > 255) | (values % 1 > 0)).any():
            raise ValueError(
                f"feature {feature} is in categorical_features, so it must hold whole numbers from 0 to 255"
            )
    return features


class Packed(NamedTuple):
    nodes: Any
    n_nodes: int
    features: Indices  # that it uses
    importances: Doubles


class Task:
    def __init__(
        self,
        X: RowsLike,
        y: ArrayLike,
        criterion: str,
        *,
        sample_weight: ArrayLike | None = None,
        class_weight: ClassWeight | Sequence[ClassWeight] = None,
        categorical_features: ArrayLike | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        **limits: Any,
    ) -> None:
        self.rows, self.n_jobs = as_rows(X, "X", n_jobs=n_jobs, allow_nan=True)[0], n_jobs
        self.limits, self.n_rows = as_limits(self.rows.shape, **limits), self.rows.shape[0]
        self.categorical, self.random = as_categorical(categorical_features, self.rows), as_random_state(random_state)
        self.weights, given = as_weights(sample_weight, self.n_rows), as_array(y, "y")
        if given.ndim not in (1, 2) or len(given) != self.n_rows or not given.size:
            raise ValueError(f"y must have the shape ({self.n_rows},) or ({self.n_rows}, outputs), not {given.shape}")
        self.n_outputs, table = None if given.ndim == 1 else given.shape[1], given.reshape(self.n_rows, -1)
        self.classes: Any = None
        if as_choice(criterion, "criterion", CLASSIFYING + REGRESSING) in CLASSIFYING:
            table = self.number_classes(table, class_weight)
        elif class_weight is not None:
            raise ValueError(f"class_weight is for classification, but criterion is {criterion!r}")
        else:
            table = as_shaped(table, "y", table.shape)
        self.targets = as_targets(table, criterion)

    def number_classes(self, table: Any, class_weight: Any) -> Any:
        if table.dtype.kind == "f" and (table % 1 > 0).any():
            raise ValueError("y holds fractions, which are no classes; to regress, give criterion='squared_error'")
        classes, labels = zip(*(as_classes(column, "y", self.n_rows) for column in table.T), strict=True)
        self.classes = classes[0] if self.n_outputs is None else list(classes)
        if class_weight is not None:
            each = class_weight if isinstance(class_weight, list | tuple) else [class_weight] * len(classes)
            if len(each) != len(classes):
                raise ValueError(f"class_weight must have an entry for each of {len(classes)} outputs, not {len(each)}")
            factors = np.prod(
                [as_class_weights(*one)[one[2]] for one in zip(each, classes, labels, strict=True)], axis=0
            )
            self.weights = as_weights(
                factors * (1 if self.weights is None else self.weights), self.n_rows, "class_weight"
            )
        return np.stack(labels, axis=1)

    def grow_from(
        self, seeds: list[int], weights_of: Callable[[int], Doubles | None], progress: Progress
    ) -> list[Packed]:
        def finish(number: int, tree: Grown) -> Packed:
            shares = tree.importances(self.rows.shape[1])
            return Packed(pack(*tree[:3]), len(tree.nodes), np.flatnonzero(shares), shares[shares > 0])

        with watching(progress, len(seeds), "tree") as watcher:
            return grow_trees(
                self.rows, self.targets, self.limits, seeds, weights_of, finish, self.n_jobs, self.categorical, watcher
            )

    def fields(self, trees: Sequence[Packed]) -> list[Any]:
        """Those of a `ForestModel`."""
        total, n_nodes = np.zeros(self.rows.shape[1]), sum(tree.n_nodes for tree in trees)
        for tree in trees:
            total[tree.features] += tree.importances
        return [*end_to_end([tree.nodes for tree in trees]), n_nodes, self.n_outputs, self.classes, shares_of(total)]

    def seeds(self, count: int) -> list[int]:
        seeds: list[int] = self.random.randint(2**63, size=count, dtype=np.uint64).tolist()
        return seeds


def fit_tree(X: RowsLike, y: ArrayLike, criterion: str = "gini", **options: Unpack[Options]) -> TreeModel:
    """A decision tree, each of whose splits is the exact best over all thresholds.

    Parameters
    ----------
    X, y
        Dense or sparse rows, in which NaN is a missing value; and one target for each, or a row of them.
    criterion
        "gini" or "entropy" to classify, and "squared_error" or "poisson" to regress.
    splitter
        "best", or "random" for one random threshold on each feature that is tried.
    max_depth, max_leaf_nodes, min_samples_split, min_samples_leaf, max_features
    min_weight_fraction_leaf, min_impurity_decrease, sample_weight, class_weight
        As in scikit-learn.
    categorical_features
        A mask, or the numbers, of features that hold whole numbers from 0 to 255. They are split by subsets.
    random_state
        Orders the features in each node. Equal gains go to the first.
    """
    task = Task(X, y, criterion, **options)
    return TreeModel(*task.fields(task.grow_from(task.seeds(1), lambda _: task.weights, None)))


def fit_forest(
    X: RowsLike,
    y: ArrayLike,
    n_estimators: int = 100,
    criterion: str = "gini",
    *,
    bootstrap: bool = True,
    max_samples: float | None = None,
    oob: bool = False,
    progress: Progress = None,
    **options: Unpack[Options],
) -> ForestModel:
    """A random forest. The other arguments are those of `fit_tree`.

    Parameters
    ----------
    max_features
        "sqrt" by default to classify, and all to regress. None is plain bagging.
    bootstrap, max_samples
        Each tree draws this many rows, or this share of them, in proportion to their weights.
        `bootstrap=False` with `splitter="random"` gives extra trees.
    oob
        Fills `oob_prediction` with each row's probabilities, or mean, from the trees that did not draw it.
        It is NaN for a row that all drew.
    """
    forest = Forest(X, y, n_estimators, criterion, bootstrap=bootstrap, max_samples=max_samples, oob=oob, **options)
    return forest.model(forest.grow(range(n_estimators), progress))


class Forest(Task):
    """Each tree has a seed of its own, so any of them can be grown anywhere."""

    def __init__(
        self,
        X: RowsLike,
        y: ArrayLike,
        n_estimators: int,
        criterion: str,
        *,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob: bool = False,
        **options: Any,
    ) -> None:
        options.setdefault("max_features", "sqrt" if criterion in CLASSIFYING else None)
        if not bootstrap and (oob or max_samples is not None):
            raise ValueError("oob and max_samples need bootstrap=True")
        super().__init__(X, y, criterion, **options)
        require_memory(1000 * as_count(n_estimators, "n_estimators"), "that many trees")
        self.tree_seeds, self.bootstrap, self.oob = self.seeds(n_estimators), bootstrap, oob
        self.n_draws = (
            self.n_rows if max_samples is None else as_size(max_samples, "max_samples", self.n_rows, 1, round)
        )
        self.chances = None if self.weights is None else shares_of(self.weights)

    def counts_of(self, seed: int) -> Doubles:
        drawn = np.random.default_rng(seed).choice(self.n_rows, self.n_draws, p=self.chances)
        return np.bincount(drawn, minlength=self.n_rows).astype(np.float64)

    def grow(self, numbers: Sequence[int], progress: Progress) -> list[Packed]:
        seeds = [self.tree_seeds[number] for number in numbers]
        return self.grow_from(seeds, lambda at: self.counts_of(seeds[at]) if self.bootstrap else self.weights, progress)

    def model(self, trees: Sequence[Packed]) -> ForestModel:
        model = ForestModel(*self.fields(trees))
        if self.oob:
            model._keep(oob_prediction=model._shaped(self.out_of_bag(model._walker)))
        return model

    def out_of_bag(self, walker: Walker) -> Doubles:
        rows, is_plain = walker.checked(self.rows, self.n_jobs)
        sums, votes = np.zeros((self.n_rows, walker.n_values)), np.zeros((self.n_rows, 1))
        for root, seed in zip(walker.roots[:, None], self.tree_seeds, strict=True):
            if len(chosen := np.flatnonzero(self.counts_of(seed) == 0)):
                found = np.empty((len(chosen), walker.n_values))
                walk(walker.nodes, root, rows, is_plain, chosen, None, found, None, self.n_jobs)
                sums[chosen] += found
                votes[chosen] += 1
        return sums / np.where(votes, votes, np.nan)
