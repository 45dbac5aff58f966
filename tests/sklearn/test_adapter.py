"""What holds for every estimator."""

import logging
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import sklearn.neighbors
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils._test_common.instance_generator import _get_expected_failed_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import mlkernels.sklearn
from mlkernels.sklearn import KNeighborsClassifier, _adapter, to_sklearn

X, y = load_iris(return_X_y=True)
EXPORTED = [getattr(mlkernels.sklearn, name) for name in mlkernels.sklearn.__all__]
ESTIMATORS = [cls() for cls in EXPORTED if cls in _adapter.PARENTS]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=lambda ours: _get_expected_failed_checks(to_sklearn(ours)))
def test_scikit_learn_checks(estimator, check):
    """But for those that scikit-learn excuses its own class from."""
    check(estimator)


@pytest.mark.filterwarnings("ignore:lbfgs failed")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_parameters_and_fitted_state_are_the_parents(estimator):
    ours, stock = clone(estimator).fit(X, y), to_sklearn(estimator).fit(X, y)
    next(getattr(ours, name) for name in ("predict", "kneighbors", "transform") if hasattr(ours, name))(X)
    assert type(stock).__module__.startswith("sklearn.")
    assert ours.get_params() == stock.get_params()
    assert vars(ours).keys() == vars(stock).keys()
    assert vars(pickle.loads(pickle.dumps(ours))).keys() == vars(stock).keys()


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_saved_under_the_public_name_with_a_format(estimator):
    assert b"mlkernels.sklearn._" not in pickle.dumps(clone(estimator).fit(X, y))
    with pytest.raises(ValueError, match="format 99"):
        clone(estimator).__setstate__(estimator.__getstate__() | {"_mlkernels_format": 99})


def test_plain_copy_of_a_search_runs_without_us():
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [3, 9]}).fit(X, y)
    source = "import pickle, sys; sys.modules['mlkernels'] = None; model, X = pickle.load(sys.stdin.buffer); "
    source += "print(model.predict(X).tolist())"
    printed = subprocess.check_output([sys.executable, "-c", source], input=pickle.dumps((to_sklearn(search), X)))
    assert printed.decode().strip() == str(search.predict(X).tolist())
    assert type(search.best_estimator_[-1]) is KNeighborsClassifier


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_default_fit_is_ours(estimator, caplog):
    with caplog.at_level(logging.DEBUG, "mlkernels"):
        clone(estimator).fit(X, y)
    assert re.search("fit(_full)? runs in mlkernels", caplog.text)


def test_fallback_says_why(caplog):
    with caplog.at_level(logging.INFO, "mlkernels"):
        KNeighborsClassifier().fit(X, y).predict(X)
        assert not caplog.messages
        ours = KNeighborsClassifier(metric="canberra").fit(X, y).predict(X)
    assert "KNeighborsClassifier.predict runs in scikit-learn: the metric" in caplog.text
    np.testing.assert_array_equal(ours, sklearn.neighbors.KNeighborsClassifier(metric="canberra").fit(X, y).predict(X))


def test_an_untested_version_falls_back(monkeypatch, caplog):
    monkeypatch.setattr(_adapter, "IS_TESTED", False)
    with caplog.at_level(logging.INFO, "mlkernels"):
        assert KNeighborsClassifier(1).fit(X, y).score(X, y) == 1
    assert "is untested" in caplog.text
