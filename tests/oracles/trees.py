"""Impurity from its definition, and the best split by trying them all."""

import itertools

import numpy as np
from scipy.special import xlogy


def impurity(y, weights, criterion):
    """Of rows x outputs."""
    if criterion in ("gini", "entropy"):
        shares = np.array([np.bincount(column.astype(int), weights, 9) for column in y.T]) / weights.sum()
        return (shares * (1 - shares) if criterion == "gini" else -xlogy(shares, shares) / np.log(2)).sum(axis=1).mean()
    mean = np.average(y, 0, weights)
    if criterion == "poisson" and not mean.all():
        return np.inf
    return np.average((y - mean) ** 2 if criterion == "squared_error" else xlogy(y, y / mean), 0, weights).mean()


def cost(y, weights, goes_left, criterion):
    return sum(weights[side].sum() * impurity(y[side], weights[side], criterion) for side in (goes_left, ~goes_left))


def splits(column, is_categorical):
    """Which rows go left, for every split of one feature."""
    values, is_missing = np.unique(column[~np.isnan(column)]), np.isnan(column)
    if is_categorical:
        lefts = [
            np.isin(column, subset)
            for size in range(len(values) + 1)
            for subset in itertools.combinations(values, size)
        ]
    else:
        lefts = [column <= value for value in values]
    return lefts + [left | is_missing for left in lefts if is_missing.any()]


def least_cost(X, y, weights, criterion, min_samples_leaf=1, least_weight=0, categorical=()):
    """Infinity if no split is allowed."""
    lefts = (left for feature, column in enumerate(X.T) for left in splits(column, feature in categorical))
    return min(
        (
            cost(y, weights, left, criterion)
            for left in lefts
            if min(left.sum(), (~left).sum()) >= min_samples_leaf
            and min(weights[left].sum(), weights[~left].sum()) >= least_weight
        ),
        default=np.inf,
    )
