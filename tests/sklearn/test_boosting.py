"""scikit-learn rounds gradients to float32, so its trees are ours until two gains nearly tie."""

import logging

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import make_scorer, mean_absolute_error

from mlkernels.sklearn import HistGradientBoostingClassifier, HistGradientBoostingRegressor, to_sklearn

from ..helpers import assert_same
from ..trees.test_boosting import classes_of, problem

X, y = problem(3000, levels=2000)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 2, 3000)
SMALL = {"max_iter": 6, "max_leaf_nodes": 6, "min_samples_leaf": 60, "random_state": 0}


@pytest.fixture(autouse=True)
def no_fit_falls_back(caplog):
    with caplog.at_level(logging.INFO, "mlkernels"):
        yield
    assert not any("fit runs in" in record.message for record in caplog.get_records("call"))


def assert_like_stock(model, rows, *args, **kwargs):
    ours, stock = (each.fit(rows, *args, **kwargs) for each in (model, to_sklearn(model)))
    assert vars(ours).keys() == vars(stock).keys()
    for mine, theirs in zip(ours._bin_mapper.bin_thresholds_, stock._bin_mapper.bin_thresholds_, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-14)
    for mine, theirs in zip(np.ravel(ours._predictors), np.ravel(stock._predictors), strict=True):
        for name in mine.nodes.dtype.names:
            np.testing.assert_allclose(mine.nodes[name], theirs.nodes[name], rtol=1e-4, atol=1e-6, err_msg=name)
        assert_same(mine.raw_left_cat_bitsets.shape, theirs.raw_left_cat_bitsets.shape)
        assert_same(mine.binned_left_cat_bitsets, theirs.binned_left_cat_bitsets)
    np.testing.assert_allclose(ours.train_score_, stock.train_score_, atol=1e-6)
    np.testing.assert_allclose(ours.validation_score_, stock.validation_score_, atol=1e-6)
    assert_same(ours._raw_predict(rows), to_sklearn(ours)._raw_predict(rows))
    assert_same(list(ours.staged_predict(rows)), list(to_sklearn(ours).staged_predict(rows)))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "options",
    [
        {"l2_regularization": 30, "max_bins": 20},
        {"loss": "poisson", "max_depth": 2},
        {"loss": "gamma", "early_stopping": True},
        {"loss": "absolute_error", "max_iter": 1, "early_stopping": True},
        {"loss": "quantile", "quantile": 0.25, "max_iter": 1, "early_stopping": True, "validation_fraction": None},
        {"monotonic_cst": [1, -1, 0, 0, 0]},
        {"early_stopping": True, "scoring": "r2", "tol": 0.2, "n_iter_no_change": 2},
        {"early_stopping": True, "scoring": make_scorer(mean_absolute_error, greater_is_better=False)},
    ],
    ids=lambda options: "-".join(options),
)
def test_regressor(options, weights):
    assert_like_stock(HistGradientBoostingRegressor(**SMALL | options), X, np.exp(y), weights)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"early_stopping": True, "scoring": None}], ids=str)
def test_classifier(n_classes, options):
    labels = np.array(list("abc"))[classes_of(y, n_classes + 1).clip(max=n_classes - 1)]
    assert_like_stock(HistGradientBoostingClassifier(**SMALL | options), X, labels, WEIGHTS)


@pytest.mark.parametrize("n_rows", [900, 3000])
def test_data_frames_with_categoricals(n_rows):
    frame = pd.DataFrame(X, columns=list("vwxyz"))
    frame["w"] = pd.Categorical.from_codes(np.nan_to_num(X[:, 1] * 5, nan=-1).astype(int), list("qcbadu"))
    frame["x"] = (X[:, 2] * 9 // 1 * 1000).astype(int)
    model = HistGradientBoostingRegressor(**SMALL, categorical_features=["w", "x"], monotonic_cst={"v": 1})
    model.set_params(early_stopping=True)
    assert_like_stock(model, frame[:n_rows], y[:n_rows], X_val=frame[-700:], y_val=y[-700:])
    frame.loc[:9, "w"], frame.loc[5:20, "x"] = "u", 7
    assert_same(model.predict(frame), to_sklearn(model).predict(frame))


def test_bins_come_from_the_same_sample_of_many_rows():
    rows = np.random.default_rng(0).standard_normal((210_000, 2), np.float32)
    assert_like_stock(HistGradientBoostingRegressor(**SMALL | {"max_iter": 1}, early_stopping=False), rows, rows[:, 0])


def test_warm_start_goes_on_where_it_stopped():
    whole = HistGradientBoostingClassifier(**SMALL, early_stopping=True, max_features=0.5)
    resumed = clone(whole).set_params(max_iter=2, warm_start=True).fit(X, y > 0)
    resumed.predict(X)
    resumed.set_params(max_iter=6).fit(X, y > 0)
    assert_same(resumed.predict_proba(X), whole.fit(X, y > 0).predict_proba(X))
    assert_same(resumed.validation_score_, whole.validation_score_)


def test_leaves_that_are_edited_between_predictions():
    model = HistGradientBoostingRegressor(**SMALL).fit(X, y)
    before = model.predict(X)
    model._predictors[2][0].nodes["value"] += 1
    np.testing.assert_allclose(model.predict(X), before + 1)
