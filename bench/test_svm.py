"""Races for SVMs, through the estimators and in float64. An answer is the score on other rows."""

from functools import partial

import numpy as np
import pytest

import mlkernels

from .datasets import fashion, fashion_labels, flights, iris, labelled_letter, standardised, tfidf
from .race import Race, estimators, fit

TEST_ROWS = 2000


def split(X, y, count):
    return X[:count], y[:count], X[-TEST_ROWS:], y[-TEST_ROWS:]


def fashions(count, test_count=TEST_ROWS):
    test = fashion("t10k", test_count).astype(np.float64), fashion_labels("t10k", test_count)
    return fashion("train", count).astype(np.float64), fashion_labels("train", count), *test


def letters():
    X, y = labelled_letter()
    return split(standardised(X), y, 16_000)


def delays(count, are_labels=True):
    X, minutes = flights()
    return split(standardised(X), minutes > 15 if are_labels else minutes / minutes.std(), count)


def texts():
    X = tfidf(12_000)
    return split(X, mlkernels.kmeans(X, 4, metric="cosine", random_state=0).labels, 10_000)


def irises():
    return iris() * 2


def predict(n_rows, load, options, X, y, rows, labels):
    model = load()(**options).fit(X, y)
    return lambda: partial(lambda found: np.mean(found == labels[:n_rows]), model.predict(rows[:n_rows]))


def race(group, name, data, use=fit, kind="SVC", **options):
    sides = {library: partial(use, load, options) for library, load in estimators("svm", kind).items()}
    name = ", ".join([name, *(f"{key}={value}" for key, value in options.items())])
    return Race(
        group, name, data, sides.pop("ours"), sides, lambda a, b: abs(a - b) < 0.005, as_answer=lambda score: score()
    )


MAIN, MORE = "SVM", "SVM, other uses"
RACES = [
    race(MAIN, "fit fashion 10000x784", partial(fashions, 10_000), C=10),
    race(MAIN, "predict 5000 rows with it", partial(fashions, 10_000, 5000), partial(predict, 5000), C=10),
    race(MAIN, "fit letter 16000x16", letters, C=10),
    race(MAIN, "fit flights 30000x10", partial(delays, 30_000), C=1),
    race(MORE, "fit iris 150x4", irises),
    race(MORE, "fit flights 4000x10", partial(delays, 4000), C=1000),
    race(MORE, "fit letter 16000x16", letters, kernel="linear"),
    race(MORE, "fit fashion 10000x784", partial(fashions, 10_000), kernel="linear"),
    race(MORE, "fit letter 16000x16, NuSVC", letters, kind="NuSVC", nu=0.1),
    race(MORE, "fit flights 12000x10, SVR", partial(delays, 12_000, False), kind="SVR"),
    race(MORE, "fit TF-IDF, 10000 rows", texts),
    race(MORE, "predict one row of letter", letters, partial(predict, 1), C=10),
    race("SVM, large", "fit fashion 60000x784", partial(fashions, 60_000), C=10),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
