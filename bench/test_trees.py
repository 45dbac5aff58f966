"""Races for trees and forests of 50 full trees, through the estimators. An answer is the score on other rows."""

from functools import partial

import numpy as np
import pytest

import mlkernels

from .datasets import fashion, fashion_labels, flights, gaussian, iris, labelled_letter
from .race import Race, estimators, fit

N_TREES = 50


def split(X, y, count, test_count=20_000):
    return X[:count], y[:count], X[-test_count:], y[-test_count:]


def fashions():
    return fashion("train", 30_000), fashion_labels("train", 30_000), fashion("t10k"), fashion_labels("t10k")


def delays(count, test_count=20_000):
    X, minutes = flights()
    return split(X, minutes > 15, count, test_count)


def one_hot_delays():
    from sklearn.preprocessing import OneHotEncoder

    X, minutes = flights()
    return split(
        OneHotEncoder(dtype=np.float32).fit_transform(X[:30_000, [0, 1, 2, 3, 5, 7, 8]]), minutes[:30_000] > 15, 10_000
    )


def gaussians(count=100_000, are_labels=True):
    X = gaussian(count + 20_000, 32)
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2])
    return split(X, y > 0 if are_labels else y, count)


def letters():
    return split(*labelled_letter(), 16_000, 4000)


def irises():
    return iris() * 2


def predict(count, load, options, X, y, rows, labels):
    model = load()(**options).fit(X, y)
    return lambda: partial(lambda _: model.score(rows, labels), model.predict(rows[:count]))


def fit_ydf(X, y, rows, labels):
    import ydf

    ydf.verbose(0)
    options = {"max_depth": -1, "min_examples": 1, "compute_oob_performances": False, "winner_take_all": False}
    learner, table = ydf.RandomForestLearner(label="y", num_trees=N_TREES, **options), {"x": X, "y": y.astype(int)}
    return lambda: partial(
        lambda model: np.mean(model.predict_class({"x": rows}).astype(int) == labels), learner.train(table)
    )


def predict_with_function(X, y, rows, labels):
    model = mlkernels.fit_forest(X, y, 100, random_state=0)
    return lambda: partial(lambda _: np.mean(model.predict(rows) == labels), model.predict(rows[:1]))


def as_good(ours, theirs):
    """At most half a point worse."""
    return theirs > ours - 0.005


def race(group, name, data, use=fit, kind="RandomForestClassifier", ours=None, peers=(), **options):
    is_forest = not kind.startswith("DecisionTree")
    settings = {"random_state": 0, **({"n_estimators": N_TREES, "n_jobs": -1} if is_forest else {}), **options}
    sides = {
        library: partial(use, load, settings)
        for library, load in estimators("ensemble" if is_forest else "tree", kind).items()
    }
    sides = {library: side for library, side in sides.items() if is_forest or library != "intelex"}
    adapter = sides.pop("ours")
    return Race(
        group,
        name,
        data,
        ours or adapter,
        sides | dict(peers),
        as_good,
        as_answer=lambda score: score(),
        reference="scikit-learn",
    )


MAIN, MORE, YDF = "forests", "trees, other uses", {"ydf": fit_ydf}
RACES = [
    race(MAIN, "fit fashion 30000x784", fashions),
    race(MAIN, "fit flights 200000x10", partial(delays, 200_000), peers=YDF),
    race(MAIN, "fit Gaussian 100000x32", gaussians, peers=YDF),
    race(MAIN, "predict 100000 flights", partial(delays, 100_000, 100_000), partial(predict, 100_000)),
    race(MAIN, "predict one row of letter", letters, partial(predict, 1)),
    race(MORE, "one tree, Gaussian 100000x32", gaussians, kind="DecisionTreeClassifier"),
    race(MORE, "regression, Gaussian 10000x32", partial(gaussians, 10_000, False), kind="RandomForestRegressor"),
    race(MORE, "extra trees, letter 16000x16", letters, kind="ExtraTreesClassifier"),
    race(MORE, "entropy, letter 16000x16", letters, criterion="entropy"),
    race(MORE, "iris 150x4", irises),
    race(MORE, "one-hot flights, 10000 sparse rows", one_hot_delays),
    race(MORE, "depth 5, flights 200000x10", partial(delays, 200_000), max_depth=5),
    race(
        MORE,
        "one row of letter, 100 trees, function",
        letters,
        partial(predict, 1),
        ours=predict_with_function,
        n_estimators=100,
    ),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
