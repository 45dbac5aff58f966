"""Races for logistic regression, to scikit-learn's default tolerance, and PCA. An answer is the objective."""

from functools import partial

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import mlkernels

from .datasets import fashion, fashion_labels, iris, labelled_letter, passages, standardised, tfidf
from .race import Race, estimators
from .test_trees import delays


def objective(model, X, y):
    coef = getattr(model, "coef", getattr(model, "coef_", None))
    chances = model.predict_proba(X)[np.arange(len(y)), np.unique(y, return_inverse=True)[1]]
    return -np.log(chances, dtype=float).mean() + (coef.astype(float) ** 2).sum() / (2 * len(y))


def logistic(load, X, y):
    model = load()(max_iter=5000)
    return lambda: partial(objective, model.fit(X, y), X, y)


def on_one_blas_thread(side, *data):
    """NumPy's and SciPy's thread pools spin against each other, so this is often the quicker."""
    call = side(*data)  # which loads the libraries
    return ThreadpoolController().wrap(limits=1, user_api="blas")(call)


def with_function(X, y):
    return lambda: partial(objective, mlkernels.fit_linear(X, y), X, y)


def components(load, X):
    model = load()(min(50, X.shape[1] // 2))
    return lambda: partial(lambda fitted: 1 - fitted.explained_variance_ratio_.sum(), model.fit(X))


def race(group, name, data, use=logistic, ours=None):
    loads = estimators("linear_model", "LogisticRegression") if use is logistic else estimators("decomposition", "PCA")
    sides = {library: partial(use, load) for library, load in loads.items()}
    adapter = sides.pop("ours")
    sides |= {f"{library}, 1 BLAS thread": partial(on_one_blas_thread, side) for library, side in sides.items()}
    return Race(
        group,
        name,
        data,
        ours or adapter,
        sides,
        lambda ours, theirs: theirs < 1.005 * ours,
        as_answer=lambda found: found(),
        reference="scikit-learn",
    )


def texts(n_classes):
    initials = np.unique(list(passages(12_000))[1], return_inverse=True)[1]
    return tfidf(12_000), initials % n_classes


def scaled_delays():
    X, y = delays(300_000)[:2]
    return standardised(X), y


MAIN, MORE = "logistic regression", "linear models, other uses"
RACES = [
    race(MAIN, "fashion 60000x784, 10 classes", lambda: (fashion("train"), fashion_labels("train"))),
    race(MAIN, "TF-IDF 12000, 8 classes", partial(texts, 8)),
    race(MAIN, "flights f64 300000x10, scaled", scaled_delays),
    race(MORE, "TF-IDF 12000, 2 classes", partial(texts, 2)),
    race(MORE, "letter f64 20000x16, 26 classes", labelled_letter),
    race(
        MORE,
        "function, fashion 10000x784, 2 classes",
        lambda: (fashion("t10k"), fashion_labels("t10k") < 3),
        ours=with_function,
    ),
    race(MORE, "iris 150x4", iris),
    race(MORE, "PCA, fashion 60000x784", lambda: (fashion("train"),), components),
    race(MORE, "PCA, flights f64 300000x10", lambda: scaled_delays()[:1], components),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
