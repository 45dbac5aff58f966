"""Races for boosting: 100 rounds, 31 leaves, 255 bins, no early stopping. An answer is the loss on other rows."""

from functools import partial

import numpy as np
import pytest

import mlkernels

from .datasets import flights, gaussian
from .race import Race, estimators
from .test_trees import delays, letters, split


def gaussians(count, width, dtype=np.float32):
    X = gaussian(count + 20_000, width, dtype)
    return split(X, X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) > 0, count)


def minutes():
    return split(*flights(), 300_000)


def categorical_delays():
    import pandas as pd

    X, late = flights()
    frame = pd.DataFrame(X).add_prefix("x").astype(dict.fromkeys(["x5", "x7", "x8"], int))
    return split(frame.astype(dict.fromkeys(["x5", "x7", "x8"], "category")), late > 15, 300_000)


def estimator(library, regresses, **options):
    kind = "Regressor" if regresses else "Classifier"
    if library == "lightgbm":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(verbose=-1, importance_type="gain")
    if library == "xgboost":
        import xgboost

        # Its nearest to a least count of 20 rows, and otherwise the others' settings.
        shape = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "max_bin": 255, "reg_lambda": 0}
        least = 20 if regresses else 1
        return getattr(xgboost, f"XGB{kind}")(
            learning_rate=0.1, min_child_weight=least, enable_categorical=True, **shape
        )
    options = {"early_stopping": False, "random_state": 0, **options}
    return estimators("ensemble", f"HistGradientBoosting{kind}")[library]()(**options)


def loss_of(model, rows, y):
    if y.dtype.kind == "f":
        return np.mean((model.predict(rows) - y) ** 2)
    return -np.mean(np.log(model.predict_proba(rows)[np.arange(len(y)), y.astype(int)].clip(1e-15)))


def fit(library, X, y, rows, labels, **options):
    model = estimator(library, y.dtype.kind == "f", **options)
    return lambda: partial(loss_of, model.fit(X, y), rows, labels)


def predict(count, library, X, y, rows, labels):
    model = estimator(library, False).fit(X, y)
    return lambda: partial(lambda _: loss_of(model, rows, labels), model.predict_proba(rows[:count]))


def fit_with_function(X, y, rows, labels):
    return lambda: partial(loss_of, mlkernels.fit_boosting(X, y, random_state=0), rows, labels)


def race(group, name, data, use=fit, ours=None, peers=("scikit-learn", "lightgbm", "xgboost")):
    return Race(
        group,
        name,
        data,
        ours or partial(use, "ours"),
        {library: partial(use, library) for library in peers},
        lambda ours, theirs: theirs < 1.02 * ours,
        as_answer=lambda loss: loss(),
        reference="scikit-learn",
    )


MAIN, MORE, ALONE = "boosting", "boosting, other uses", ["scikit-learn"]
RACES = [
    race(MAIN, "fit flights 300000x10", partial(delays, 300_000)),
    race(MAIN, "fit Gaussian 100000x128", partial(gaussians, 100_000, 128)),
    race(MAIN, "fit letter 16000x16, 26 classes", letters),
    race(MAIN, "predict 200000 flights", partial(delays, 100_000, 200_000), partial(predict, 200_000)),
    race(MORE, "Gaussian 1000x20", partial(gaussians, 1000, 20)),
    race(MORE, "Gaussian 3000000x12", partial(gaussians, 3_000_000, 12)),
    race(MORE, "Gaussian 10000x1000", partial(gaussians, 10_000, 1000)),
    race(MORE, "regression, flights 300000x10", minutes),
    race(MORE, "pandas categoricals, flights 300000x10", categorical_delays),
    race(MORE, "predict 20000 flights with categoricals", categorical_delays, partial(predict, 20_000)),
    race(MORE, "predict one flight", partial(delays, 20_000), partial(predict, 1)),
    race(MORE, "function, Gaussian f64 40000x45", partial(gaussians, 40_000, 45, np.float64), ours=fit_with_function),
    race(
        MORE,
        "early stopping, flights 100000x10",
        partial(delays, 100_000),
        partial(fit, early_stopping=True),
        peers=ALONE,
    ),
    race(MORE, "absolute error, flights 300000x10", minutes, partial(fit, loss="absolute_error"), peers=ALONE),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
