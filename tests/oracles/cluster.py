"""Lloyd's algorithm and EM, straight from the textbook, in float64."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal


def costs(X, centres, metric="euclidean"):
    """Rows x centres, summed in order of the features."""
    X, centres = np.asarray(X, np.float64)[:, None], np.asarray(centres, np.float64)
    if metric == "euclidean":
        return ((X - centres) ** 2).cumsum(axis=2)[..., -1]
    lengths = np.sqrt((X**2).sum(axis=2)) * np.sqrt((centres**2).sum(axis=1))
    return 1 - np.divide((X * centres).sum(axis=2), lengths, out=np.zeros_like(lengths), where=lengths > 0)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def lloyd(X, centres, steps, weights=None, metric="euclidean"):
    """No cluster may become empty."""
    X, weights = np.asarray(X, np.float64), np.ones(len(X)) if weights is None else weights
    X = unit(X) if metric == "cosine" else X
    for _ in range(steps):
        labels = costs(X, centres, metric).argmin(axis=1)
        centres = np.array([np.average(X[labels == j], 0, weights[labels == j]) for j in range(len(centres))])
    return unit(centres) if metric == "cosine" else centres


def as_matrices(covariances, kind, k, d):
    if kind in ("full", "tied"):
        return np.broadcast_to(covariances, (k, d, d))
    return np.eye(d) * np.reshape(covariances, (k, 1, -1))


def joint_logs(X, weights, means, covariances, kind):
    matrices = as_matrices(covariances, kind, *np.shape(means))
    logs = [multivariate_normal(mean, matrix).logpdf(X) for mean, matrix in zip(means, matrices, strict=True)]
    return np.log(weights) + np.reshape(logs, (len(means), -1)).T


def em_step(X, weights, means, covariances, kind, row_weights, reg_covar=1e-6):
    """(mean log-likelihood before the step, weights, means, covariances)."""
    logs = joint_logs(X, weights, means, covariances, kind)
    totals = logsumexp(logs, axis=1)
    shares = np.exp(logs - totals[:, None]) * row_weights[:, None]
    sizes = shares.sum(axis=0)
    means = shares.T @ X / sizes[:, None]
    full = np.array([(X - mean).T * share @ (X - mean) for mean, share in zip(means, shares.T, strict=True)])
    full = full / sizes[:, None, None] + reg_covar * np.eye(X.shape[1])
    diagonals = full.diagonal(0, 1, 2)
    forms = {"full": full, "tied": np.average(full, 0, sizes), "diag": diagonals, "spherical": diagonals.mean(axis=1)}
    return np.average(totals, weights=row_weights), sizes / sizes.sum(), means, forms[kind]
