"""Kernels from their definitions, and the optimality conditions of the dual."""

import numpy as np


def kernel_matrix(X, Y, kernel, gamma, degree=3, coef0=0.0):
    X, Y = np.asarray(X, np.float64), np.asarray(Y, np.float64)
    if kernel == "rbf":
        return np.exp(-gamma * np.array([((x - Y) ** 2).sum(axis=1) for x in X]))
    inner = gamma * X @ Y.T + coef0
    return {"linear": X @ Y.T, "poly": inner**degree, "sigmoid": np.tanh(inner)}[kernel]


def gap(slopes, values, lows, highs):
    """The highest slope that can rise, minus the lowest that can fall."""
    assert (lows <= values).all()
    assert (values <= highs).all()
    return slopes[values < highs].max(initial=-np.inf) - slopes[values > lows].min(initial=np.inf)


def coefficients(support, dual_coef, n_rows):
    return np.bincount(support, dual_coef[0], n_rows)


def classifier_gap(K, y, values, costs):
    signs = np.where(y, 1, -1)
    assert abs(values.sum()) <= 1e-10 * abs(values).sum()
    return gap(signs - K @ values, values, np.minimum(signs * costs, 0), np.maximum(signs * costs, 0))


def regressor_gap(K, y, values, costs, epsilon):
    errors, zeros = y - K @ values, np.zeros(len(y))
    parts = np.append(values.clip(min=0), values.clip(max=0))
    return gap(
        np.append(errors - epsilon, errors + epsilon),
        parts,
        np.append(zeros, zeros - costs),
        np.append(zeros + costs, zeros),
    )
