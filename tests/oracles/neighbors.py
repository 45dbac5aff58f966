"""Brute force in float64, a feature at a time."""

import numpy as np


def distances(queries, rows, metric="euclidean", p=None):
    queries, rows = np.asarray(queries, np.float64), np.asarray(rows, np.float64)
    term = {
        "euclidean": lambda q, x: (q - x) ** 2,
        "minkowski": lambda q, x: abs(q - x) ** p,
        "cosine": np.multiply,
        "inner_product": np.multiply,
    }.get(metric, lambda q, x: abs(q - x))
    fold = np.maximum if metric == "chebyshev" else np.add
    sums = np.zeros((len(queries), len(rows)))
    for q, x in zip(queries.T, rows.T, strict=True):
        sums = fold(sums, term(q[:, None], x))
    if metric == "cosine":
        lengths = np.sqrt(np.outer(sum(queries.T**2), sum(rows.T**2)))
        return np.clip(1 - sums / np.where(lengths > 0, lengths, np.inf), 0, 2)
    if metric == "minkowski":
        return sums ** (1 / p)
    return np.sqrt(sums) if metric == "euclidean" else -sums if metric == "inner_product" else sums


def ranked(rows, queries, metric, p):
    matrix = distances(rows if queries is None else queries, rows, metric, p)
    if queries is None:
        np.fill_diagonal(matrix, np.nan)  # sorts last, and is within no radius
    order = matrix.argsort(kind="stable")
    return np.take_along_axis(matrix, order, 1), order


def knn(rows, queries, k, metric="euclidean", p=None):
    matrix, order = ranked(rows, queries, metric, p)
    return matrix[:, :k], order[:, :k]


def within(rows, queries, radius, metric="euclidean", p=None):
    matrix, order = ranked(rows, queries, metric, p)
    inside = matrix <= np.reshape(radius, (-1, 1))
    return [[row[keep] for row, keep in zip(table, inside, strict=True)] for table in (matrix, order)]
