import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from mlkernels.sklearn import GaussianMixture, KMeans, to_sklearn

X = scale(load_wine().data)[:, :5] + 3


def assert_same_state(ours, stock, tolerance):
    for name, wanted in vars(stock).items():
        if name.endswith("_") or name == "_tol":
            np.testing.assert_allclose(getattr(ours, name), wanted, rtol=tolerance, atol=tolerance, err_msg=name)
            assert np.ndim(wanted) == 0 or isinstance(wanted, list) or getattr(ours, name).dtype == wanted.dtype


def first_rows(rows, k, random_state):
    return csr_matrix(rows)[random_state.permutation(20)[:k]].toarray()


@pytest.mark.parametrize("container", [np.asarray, csr_matrix])
@pytest.mark.parametrize(
    "options", [{}, {"init": "random"}, {"init": X[:4]}, {"init": first_rows}, {"algorithm": "elkan", "tol": 0.1}]
)
def test_kmeans_is_the_parents(dtype, container, options):
    rows, weights, model = container(X.astype(dtype)), np.arange(len(X)) % 3 + 1, KMeans(4, random_state=1, **options)
    stock, tolerance = to_sklearn(model).fit(rows, sample_weight=weights), 200 * float(np.finfo(dtype).eps)
    assert_same_state(model.fit(rows, sample_weight=weights), stock, tolerance)
    np.testing.assert_array_equal(model.predict(rows), stock.predict(rows), strict=True)
    assert model.score(rows, None, weights) == pytest.approx(stock.score(rows, None, weights), rel=tolerance)


def test_kmeans_warns_of_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(1\)"):
        KMeans(2).fit(np.ones((5, 2)))


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize(
    "options",
    [{}, {"n_init": 3, "init_params": "k-means++"}, {"max_iter": 0}, {"means_init": X[:2], "weights_init": [0.2, 0.8]}],
)
def test_mixture_is_the_parents(kind, options):
    model = GaussianMixture(2, covariance_type=kind, random_state=0, **options)
    stock = to_sklearn(model)
    np.testing.assert_array_equal(model.fit_predict(X), stock.fit_predict(X), strict=True)
    assert_same_state(model, stock, 1e-7)
    for method in "predict_proba", "score_samples", "bic":
        np.testing.assert_allclose(getattr(model, method)(X), getattr(stock, method)(X), atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_mixture_goes_on_from_given_precisions_and_warm_starts(dtype, capsys):
    precisions = np.linalg.inv([np.cov(X[:90].T), np.cov(X[90:].T)])
    model = GaussianMixture(2, precisions_init=precisions, warm_start=True, max_iter=2, random_state=0, verbose=1)
    stock = to_sklearn(model)
    for _ in range(2):
        printed = [(each.fit(X.astype(dtype)), capsys.readouterr().out)[1] for each in (model, stock)]
        assert printed[0] == printed[1]
        np.testing.assert_allclose(model.precisions_, stock.precisions_, atol=1e4 * np.finfo(dtype).eps)
    assert model.means_.dtype == model.predict_proba(X.astype(dtype)).dtype == dtype


def test_mixture_of_huge_float32_values():
    model = GaussianMixture(2, random_state=0).fit(np.float32([[0], [1e30], [10e30], [11e30]]))
    np.testing.assert_allclose(model.covariances_, 0.25e60, rtol=1e-5)


def test_inconsistent_state_is_refused():
    model = GaussianMixture(3, random_state=0).fit(X)
    model.precisions_cholesky_ = model.precisions_cholesky_[:1]
    with pytest.raises(ValueError, match="precisions_cholesky_"):
        model.predict(X)
