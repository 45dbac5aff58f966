"""Races for the neighbours family. Building the index is timed, except for one query at a time."""

from functools import partial

import numpy as np
import pytest

import mlkernels

from .datasets import china, fashion, gaussian, letter, tfidf
from .race import Race


def stock():
    from sklearn.neighbors import NearestNeighbors

    return partial(NearestNeighbors, n_jobs=-1)


def intelex():
    from sklearnex.neighbors import NearestNeighbors

    return partial(NearestNeighbors, n_jobs=-1)


def adapter():
    from mlkernels.sklearn import NearestNeighbors

    return NearestNeighbors


def estimator(load, X, queries, k, metric):
    model = load()(n_neighbors=k, metric=metric)
    return lambda: model.fit(X).kneighbors(queries)[0]


def function(X, queries, k, metric):
    return lambda: mlkernels.knn(X, queries, k, metric=metric)[0]


def faiss_flat(X, queries, k, metric):
    import faiss

    return lambda: np.sqrt(faiss.knn(np.asarray(queries, np.float32), np.asarray(X, np.float32), k)[0].clip(0))


def pykdtree(X, queries, k, metric):
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(X).query(queries, k)[0].reshape(-1, k)


def same_distances(ours, theirs):
    """Lenient enough for peers that expand the square in float32."""
    return np.allclose(ours, theirs, rtol=1e-3, atol=1e-3 * np.mean(ours))


def screening(X, queries, k, metric):
    return {"int8": 2 * X.size * len(queries), "memory": X.nbytes}


def scanning(X, queries, *_):
    return {"float64": 2 * X.size * len(queries)}


STOCK = {"scikit-learn": partial(estimator, stock)}
BOTH = {**STOCK, "intelex": partial(estimator, intelex)}
WIDE = {**BOTH, "faiss": faiss_flat}
NARROW = {**BOTH, "pykdtree": pykdtree}


def nearest(group, name, tables, peers, work=None, k=10, metric="euclidean", ours=function):
    return Race(group, name, lambda: (*tables(), k, metric), ours, peers, same_distances, work)


def fashions():
    return fashion("train"), fashion("t10k", 2000)


def gaussians(rows, queries, width, dtype=np.float32):
    return lambda: (gaussian(rows, width, dtype), gaussian(queries, width, dtype, seed=1))


def split(load, count):
    def tables():
        table = load()
        return table[:-count], table[-count:]

    return tables


def within(load, X, queries, radius):
    model = load()(radius=radius)
    return lambda: np.array([len(found) for found in model.fit(X).radius_neighbors(queries)[1]])


def our_within(X, queries, radius):
    return lambda: np.array([len(found) for found in mlkernels.NeighborIndex(X).query_radius(queries, radius)[1]])


def radius_race(name, tables, radius, work=None):
    def same_counts(ours, theirs):
        return abs(ours - theirs).sum() <= 1e-3 * ours.sum()

    peers = {"scikit-learn": partial(within, stock)}
    return Race(MORE, name, lambda: (*tables(), radius), our_within, peers, same_counts, work)


def prepared(load, X, queries, k, metric):
    model = load()(n_neighbors=k, n_jobs=None).fit(X)
    return lambda: model.kneighbors(queries)[0]


def our_prepared(X, queries, k, metric):
    index = mlkernels.NeighborIndex(X)
    return lambda: index.query(queries, k)[0]


def one_query(name, tables, ours=our_prepared):
    return nearest(MORE, f"one query, {name}", tables, {"scikit-learn": partial(prepared, stock)}, ours=ours)


def matrix_race(name, tables, metric, group="pairwise_distances"):
    def ours(X, Y):
        return lambda: mlkernels.pairwise_distances(X, Y, metric=metric)[:50].copy()

    def theirs(X, Y):
        from sklearn.metrics import pairwise_distances

        return lambda: pairwise_distances(X, Y, metric=metric)[:50].copy()

    return Race(group, name, tables, ours, {"scikit-learn": theirs}, same_distances)


MAIN, MORE = "kNN, k=10", "Neighbours, other uses"
LETTERS, TEXTS = split(letter, 4000), split(partial(tfidf, 14_000), 2000)
THROUGH_ADAPTER = partial(estimator, adapter)

RACES = [
    nearest(MAIN, "fashion 60000x784, 2000 queries", fashions, WIDE, screening),
    nearest(MAIN, "Gaussian 100000x128, 5000", gaussians(100_000, 5000, 128), WIDE, screening),
    nearest(MAIN, "letter f64 16000x16, 4000", LETTERS, WIDE | NARROW, screening),
    nearest(MAIN, "Gaussian f64 1000000x3, 100000", gaussians(10**6, 10**5, 3, np.float64), NARROW),
    nearest(MORE, "k=1, Gaussian 100000x128, 5000", gaussians(100_000, 5000, 128), WIDE, screening, k=1),
    nearest(MORE, "k=1000, Gaussian 100000x128, 2000", gaussians(100_000, 2000, 128), WIDE, screening, k=1000),
    nearest(
        MORE,
        "manhattan, Gaussian 50000x64, 1000",
        gaussians(50_000, 1000, 64),
        BOTH,
        scanning,
        metric="manhattan",
    ),
    nearest(
        MORE,
        "cosine, Gaussian 40000x384, 2000",
        gaussians(40_000, 2000, 384),
        BOTH,
        screening,
        metric="cosine",
    ),
    nearest(MORE, "sparse cosine, TF-IDF 12000, 2000", TEXTS, STOCK, metric="cosine"),
    nearest(MORE, "sparse euclidean, TF-IDF 12000, 2000", TEXTS, STOCK),
    nearest(MORE, "china f64 253280x3, 20000", split(china, 20_000), NARROW),
    nearest(MORE, "Gaussian 200000x8, 10000", gaussians(200_000, 10_000, 8), NARROW),
    nearest(MORE, "estimator, fashion 60000x784, 2000", fashions, BOTH, screening, ours=THROUGH_ADAPTER),
    nearest(MORE, "estimator, f64 150x4, 50", gaussians(150, 50, 4, np.float64), BOTH, ours=THROUGH_ADAPTER),
    radius_race("radius 4.5, fashion 60000x784, 2000", fashions, 4.5, lambda *data: screening(*data, None)),
    radius_race("radius 0.1, Gaussian f64 300000x3, 30000", gaussians(300_000, 30_000, 3, np.float64), 0.1),
    one_query("f64 1000x3", gaussians(1000, 1, 3, np.float64)),
    one_query("letter f64 19999x16", split(letter, 1)),
    one_query("Gaussian 100000x128", gaussians(100_000, 1, 128)),
    one_query("estimator, 2000x64", gaussians(2000, 1, 64), partial(prepared, adapter)),
    matrix_race("euclidean, letter f64 16000x16, 4000", LETTERS, "euclidean"),
    matrix_race("euclidean, Gaussian 3000x784, 3000", gaussians(3000, 3000, 784), "euclidean"),
    matrix_race("cosine, Gaussian 3000x384, 3000", gaussians(3000, 3000, 384), "cosine"),
    matrix_race("manhattan, Gaussian 3000x64, 3000", gaussians(3000, 3000, 64), "manhattan"),
    matrix_race("sparse cosine, TF-IDF 12000, 2000", TEXTS, "cosine"),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
