import numpy as np
import pytest
from scipy.sparse import csr_matrix, issparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from mlkernels.sklearn import SVC, SVR, NuSVC, NuSVR, OneClassSVM, to_sklearn

RAW, y = load_wine(return_X_y=True)
X = scale(RAW)


@pytest.mark.parametrize("cls", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed", "two classes"])
def test_the_state_is_the_parents(cls, form):
    rows = {"sparse": csr_matrix(X), "precomputed": np.exp(X @ X.T / 13)}.get(form, X)
    targets, weights = y > 0 if form == "two classes" else y, np.arange(len(y)) % 3 + 1.0
    model = cls(tol=1e-8, kernel="precomputed" if form == "precomputed" else "rbf")
    stock = to_sklearn(model).fit(rows, targets, weights)
    model.fit(rows, targets, weights)
    for name, wanted in vars(stock).items():
        found = getattr(model, name)
        assert type(found) is type(wanted), name
        if hasattr(wanted, "shape"):
            assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), name
            if "iter" not in name:
                found, wanted = (np.asarray(x.toarray() if issparse(x) else x, float) for x in (found, wanted))
                np.testing.assert_allclose(found, wanted, atol=1e-4, err_msg=name)
    for method in {"decision_function", "predict"} & set(dir(model)):
        expected = getattr(to_sklearn(model), method)(rows * 0.9)
        np.testing.assert_allclose(getattr(model, method)(rows * 0.9).astype(float), expected, atol=1e-10)


def test_inside_searches_and_calibration():
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.05, 10]})
    scores = [each.fit(RAW, y).cv_results_["mean_test_score"] for each in (to_sklearn(search), search)]
    np.testing.assert_array_equal(*scores)
    calibrated = CalibratedClassifierCV(SVC(), ensemble=False)
    np.testing.assert_allclose(
        *(each.fit(X, y).predict_proba(X) for each in (to_sklearn(calibrated), calibrated)), atol=1e-2
    )


def test_max_iter():
    with pytest.warns(ConvergenceWarning, match="max_iter=5"):
        model = SVC(max_iter=5).fit(X, y)
    assert (model.fit_status_, model.n_iter_.max()) == (1, 5)


@pytest.mark.parametrize("container", [np.asarray, csr_matrix])
def test_no_support_vectors_and_a_new_fit(container):
    model = SVR().fit(container(X), np.full(len(X), 5))
    assert model.predict(container(X[:1])).tolist() == [5]
    assert model.fit(container(X), y).score(container(X), y) > 0.9


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("name", ["support_vectors_", "_dual_coef_", "_intercept_"])
def test_arrays_that_are_edited_between_predictions(form, name):
    model = SVR().fit(form(X), y)
    before, array = model.predict(form(X)), getattr(model, name)
    (array.data if issparse(array) else array).flat[0] += 1
    assert (model.predict(form(X)) != before).any()
    np.testing.assert_allclose(model.predict(form(X)), to_sklearn(model).predict(form(X)), atol=1e-12)
