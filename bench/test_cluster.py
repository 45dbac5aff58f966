"""Races for k-means, mixtures and silhouettes. Each answer is a measure of quality: lower is better."""

from functools import partial

import numpy as np
import pytest

import mlkernels

from .datasets import china, fashion, gaussian, iris, letter, principal_components, tfidf
from .race import Race, estimators

STEPS = 20
MODELS = estimators("cluster", "KMeans")
OURS = MODELS.pop("ours")


def start(X, k):
    rows = X[np.random.default_rng(0).choice(X.shape[0], k, replace=False)]
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def steps_function(X, k, init):
    return lambda: mlkernels.kmeans(X, k, init=init, max_iter=STEPS, tol=0).inertia


def steps_estimator(load, X, k, init, **options):
    model = load()(k, init=init, max_iter=STEPS, tol=0, **options)
    return lambda: model.fit(X).inertia_


def steps_faiss(X, k, init):
    import faiss

    def fit():
        model = faiss.Kmeans(X.shape[1], k, niter=STEPS, max_points_per_centroid=2**30, min_points_per_centroid=1)
        return model.train(np.asarray(X, np.float32), init_centroids=np.asarray(init, np.float32))

    return fit


def steps_superkmeans(X, k, init):
    """It takes no start, so it draws rows of its own."""
    from superkmeans import SuperKMeans

    options = {"hierarchical": False, "iters": STEPS, "sampling_fraction": 1.0, "early_termination": False}
    return lambda: (X, SuperKMeans(k, X.shape[1], **options).train(np.asarray(X, np.float32)))


def inertia_of(result):
    """For a peer that gives only (rows, centres)."""
    return (mlkernels.knn(result[1], result[0], 1)[0] ** 2).sum() if isinstance(result, tuple) else result


def as_good(ours, theirs):
    assert ours <= theirs + 0.05 * abs(theirs)
    return theirs <= ours + 0.02 * abs(ours)


SPARSE_PEERS = {name: partial(steps_estimator, load) for name, load in MODELS.items()}
STEP_PEERS = {
    **SPARSE_PEERS,
    "scikit-learn (Elkan)": partial(steps_estimator, MODELS["scikit-learn"], algorithm="elkan"),
    "faiss": steps_faiss,
    "superkmeans": steps_superkmeans,
}


def steps(group, name, load, k, peers=STEP_PEERS, ours=steps_function):
    def data():
        X = load()
        return X, k, start(X, k)

    def work(X, k, init):
        """That of plain steps, some of which the bounds skip."""
        return {"int8": 2 * X.size * k * (STEPS + 1)} if isinstance(X, np.ndarray) and X.shape[1] >= 24 else {}

    return Race(group, f"{name}, k={k}", data, ours, peers, as_good, work, inertia_of)


def whole_fit(load, X, k):
    model = load()(k, random_state=0)
    return lambda: model.fit(X).inertia_


def predict(load, X, k):
    model = load()(k, init=start(X, k), max_iter=1).fit(X[:20_000])
    model.cluster_centers_[...] = start(X, k)
    return lambda: model.predict(X).mean()


def through_estimators(group, name, load, k, use):
    peers = {peer: partial(use, model) for peer, model in MODELS.items()}
    return Race(group, f"{name}, k={k}", lambda: (load(), k), partial(use, OURS), peers, as_good)


MIXTURES = estimators("mixture", "GaussianMixture")


def mixture_estimator(load, X, kind, weights, means, precisions):
    options = {"weights_init": weights, "means_init": means, "precisions_init": precisions}
    model = load()(len(means), covariance_type=kind, max_iter=STEPS, tol=0, **options)
    return lambda: -model.fit(X).lower_bound_


def mixture_pomegranate(X, kind, weights, means, precisions):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    covariances, rows = np.linalg.inv(precisions) if kind == "full" else 1 / precisions, torch.from_numpy(X)

    def fit():
        parts = [Normal(m.copy(), c.copy(), kind) for m, c in zip(means, covariances, strict=True)]
        model = GeneralMixtureModel(parts, priors=weights.copy(), max_iter=STEPS, tol=0).fit(rows)
        return -model.log_probability(rows).mean().item()

    return fit


def mixture(group, name, load, k, kind, peers=None):
    def data():
        X = load()
        full = np.linalg.inv(np.cov(X.T))
        forms = {"full": [full] * k, "tied": full, "diag": [1 / X.var(axis=0)] * k, "spherical": [1 / X.var()] * k}
        return X, kind, np.full(k, 1 / k), start(X, k), np.array(forms[kind])

    def work(X, *_):
        return {"float64": STEPS * X.size * k * (X.shape[1] if kind == "full" else 3)}

    peers = {"scikit-learn": partial(mixture_estimator, MIXTURES["scikit-learn"]), **(peers or {})}
    return Race(
        group, f"{kind}, {name}, k={k}", data, partial(mixture_estimator, MIXTURES["ours"]), peers, as_good, work
    )


def default_mixture(load, X, k):
    model = load()(k, random_state=0)
    return lambda: -model.fit(X).score(X)


def whole_mixture(name, load, k):
    ours, stock = (partial(default_mixture, MIXTURES[side]) for side in ("ours", "scikit-learn"))
    return Race(
        MORE_EM, f"default fit and score, {name}, k={k}", lambda: (load(), k), ours, {"scikit-learn": stock}, as_good
    )


def stock_silhouette(X, labels):
    from sklearn.metrics import silhouette_score

    return lambda: silhouette_score(X, labels)


def silhouette(name, load):
    def data():
        X = load()
        return X, mlkernels.kmeans(X, 10, max_iter=3, random_state=0).labels

    def ours(X, labels):
        return lambda: mlkernels.silhouette(X, labels)

    return Race("silhouette", name, data, ours, {"scikit-learn": stock_silhouette}, partial(np.isclose, atol=1e-5))


def irises():
    return iris()[0]


def fashion_components():
    return principal_components(fashion("train"), 50)


MAIN, MORE, EM, MORE_EM = "k-means", "k-means, other uses", "mixtures", "mixtures, other uses"
TRAIN, POMEGRANATE = partial(fashion, "train"), {"pomegranate": mixture_pomegranate}
RACES = [
    steps(MAIN, "fashion 60000x784", TRAIN, 256),
    steps(MAIN, "Gaussian 100000x128", partial(gaussian, 100_000, 128), 1000),
    steps(MAIN, "china f64 273280x3", china, 64),
    steps(MAIN, "letter f64 20000x16", letter, 26),
    through_estimators(MAIN, "default fit, fashion", TRAIN, 100, whole_fit),
    steps(MORE, "fashion 60000x784", TRAIN, 2),
    steps(MORE, "Gaussian 1000000x8", partial(gaussian, 1_000_000, 8), 2),
    steps(MORE, "Gaussian 50000x32", partial(gaussian, 50_000, 32), 10_000, SPARSE_PEERS | {"faiss": steps_faiss}),
    steps(MORE, "TF-IDF, 15000 rows", partial(tfidf, 15_000), 20, SPARSE_PEERS),
    through_estimators(MORE, "default fit, iris 150x4", irises, 3, whole_fit),
    through_estimators(MORE, "default fit, china f64", china, 16, whole_fit),
    through_estimators(MORE, "default fit, TF-IDF", partial(tfidf, 15_000), 50, whole_fit),
    through_estimators(MORE, "predict fashion", TRAIN, 256, predict),
    through_estimators(MORE, "predict china f64", china, 64, predict),
    mixture(EM, "fashion PCA 60000x50", fashion_components, 20, "full", POMEGRANATE),
    mixture(EM, "china 273280x3", china, 16, "full", POMEGRANATE),
    mixture(EM, "fashion PCA 60000x50", fashion_components, 128, "diag", POMEGRANATE),
    mixture(MORE_EM, "letter 20000x16", letter, 26, "tied"),
    mixture(MORE_EM, "letter 20000x16", letter, 26, "spherical"),
    whole_mixture("iris 150x4", irises, 3),
    whole_mixture("Gaussian f32 10000x200", partial(gaussian, 10_000, 200), 4),
    silhouette("letter f64 20000x16", letter),
    silhouette("fashion 10000x784", partial(fashion, "t10k")),
    silhouette("TF-IDF, 15000 rows", partial(tfidf, 15_000)),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
