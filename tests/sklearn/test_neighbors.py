import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError

from mlkernels.sklearn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, to_sklearn

from ..helpers import assert_same

METRICS = [
    {},
    {"p": 1},
    {"p": 3},
    {"p": np.inf},
    {"metric": "cosine"},
    {"metric": "l1", "algorithm": "ball_tree"},
    {"metric_params": {"w": np.arange(1.0, 7)}},
]


@pytest.fixture
def tables(rng):
    return rng.normal(size=(300, 6)), rng.normal(size=(40, 6))


def both(estimator, *data):
    stock = to_sklearn(estimator).fit(*data)
    return estimator.fit(*data), stock


@pytest.mark.parametrize("options", METRICS, ids=str)
def test_searches_match_scikit_learn(options, tables):
    X, queries = tables
    ours, stock = both(NearestNeighbors(radius=0.3 if options.get("metric") == "cosine" else 2.5, **options), X)
    for held in (queries, None):
        np.testing.assert_allclose(ours.kneighbors(held), stock.kneighbors(held), rtol=1e-9)
        assert_same(ours.kneighbors(held, 2, False), stock.kneighbors(held, 2, False))
        assert_same(*(model.radius_neighbors(held, sort_results=True)[1] for model in (ours, stock)))
        assert (ours.radius_neighbors_graph(held) != stock.radius_neighbors_graph(held)).nnz == 0


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("outputs", [(), (3,)])
@pytest.mark.parametrize("container", [np.asarray, csr_array, pd.DataFrame])
def test_predictions_match_scikit_learn(weights, outputs, container, tables, rng):
    X, queries = map(container, tables)
    y = rng.integers(4, size=(300, *outputs))
    ours, stock = both(KNeighborsClassifier(6, weights=weights), X, np.array(list("dcba"))[y])
    assert_same(ours.predict(queries), stock.predict(queries))
    assert_same(ours.predict(None), stock.predict(None))
    np.testing.assert_allclose(ours.predict_proba(queries), stock.predict_proba(queries), rtol=1e-9)
    ours, stock = both(KNeighborsRegressor(weights=weights), X, y)
    np.testing.assert_allclose(ours.predict(queries), stock.predict(queries), rtol=1e-9)


def test_a_tied_vote_goes_to_the_first_class():
    assert KNeighborsClassifier(2).fit([[0], [2]], ["b", "a"]).predict([[1]]) == ["a"]


def test_a_row_takes_all_the_weight_for_itself(rng):
    X, y = (rng.normal(size=(200, 30)) + 1000).astype(np.float32), rng.normal(size=200)
    assert_same(KNeighborsRegressor(weights="distance").fit(X, y).predict(X), y)


def test_refitting_sees_new_values_in_the_same_array(rng):
    X = rng.normal(size=(3000, 3))
    model = NearestNeighbors(n_neighbors=1).fit(X)
    model.kneighbors(X)
    X[:] = X[::-1].copy()
    assert_same(model.fit(X).kneighbors(X)[1].ravel(), np.arange(3000))


def test_saved_model_predicts_alike(tables, tmp_path):
    X, queries = tables
    model = KNeighborsClassifier().fit(X, X[:, 0] > 0)
    expected = model.predict_proba(queries)
    joblib.dump(model, tmp_path / "model")
    for loaded in (pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")):
        assert_same(loaded.predict_proba(queries), expected)


@pytest.mark.parametrize("name", ["_y", "_fit_X"])
def test_a_short_array_raises(name, tables):
    X, queries = tables
    model = KNeighborsClassifier().fit(X, X[:, 0] > 0)
    setattr(model, name, getattr(model, name)[:3])
    with pytest.raises((ValueError, IndexError)):
        model.predict(queries)


def test_errors_are_scikit_learns(tables):
    X, queries = tables
    with pytest.raises(NotFittedError):
        KNeighborsClassifier().predict(queries)
    with pytest.raises(ValueError, match="n_neighbors = 14, n_samples_fit = 13"):
        NearestNeighbors().fit(X[:13]).kneighbors(queries, 14)
    with pytest.raises(ValueError, match="not valid"):
        NearestNeighbors(metric="cosine", algorithm="kd_tree").fit(X)
    with pytest.raises(ValueError, match="zero weights"):
        KNeighborsClassifier(weights=np.zeros_like).fit(X, X[:, 0] > 0).predict(queries)
