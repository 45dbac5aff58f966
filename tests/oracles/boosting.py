"""Gradient boosting in float64, by trying every threshold. It suits features with few distinct values."""

import itertools

import numpy as np
from scipy.special import expit, softmax


def slopes(loss, raw, y):
    if loss == "log_loss":
        chances = expit(raw) if raw.shape[1] == 1 else softmax(raw, axis=1)
        return chances - np.eye(max(2, raw.shape[1]))[y][:, -raw.shape[1] :], chances * (1 - chances)
    y = y[:, None]
    if loss == "poisson":
        return np.exp(raw) - y, np.exp(raw)
    if loss == "gamma":
        return 1 - y * np.exp(-raw), y * np.exp(-raw)
    return raw - y, np.ones_like(raw)


def baseline(loss, y, weights):
    if loss != "log_loss":
        mean = np.average(y, weights=weights)
        return np.array([mean if loss == "squared_error" else np.log(mean)])
    logs = np.log(np.bincount(y, weights))
    return logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean()


def tree_values(X, gradients, hessians, n_leaves, least_rows, l2):
    """Each row's leaf value."""

    def score(rows):
        return gradients[rows].sum() ** 2 / (hessians[rows].sum() + l2)

    def cuts(rows):
        for column, missing_goes_left in itertools.product(X[rows].T, (False, True)):
            for value in np.unique(column[~np.isnan(column)]):
                left = (column <= value) | (np.isnan(column) & missing_goes_left)
                if least_rows <= left.sum() <= len(rows) - least_rows:
                    yield score(rows[left]) + score(rows[~left]) - score(rows), rows[left], rows[~left]

    def leaf(rows):
        return rows, *max(cuts(rows), key=lambda cut: cut[0], default=(-np.inf, None, None))

    leaves = [leaf(np.arange(len(X)))]
    while len(leaves) < n_leaves:
        leaves.sort(key=lambda each: each[1])
        if len(leaves) > 1 and leaves[-1][1] <= 0:
            break
        leaves += map(leaf, leaves.pop()[2:])
    values = np.empty(len(X))
    for rows, *_ in leaves:
        values[rows] = -gradients[rows].sum() / (hessians[rows].sum() + l2)
    return values


def boost(X, y, loss, weights, n_rounds, rate, *shape):
    """The training rows' raw predictions."""
    raw = np.tile(baseline(loss, y, weights), (len(X), 1))
    for _ in range(n_rounds):
        for k, (gradients, hessians) in enumerate(zip(*(each.T for each in slopes(loss, raw, y)), strict=True)):
            raw[:, k] += rate * tree_values(X, gradients * weights, hessians * weights, *shape)
    return raw
