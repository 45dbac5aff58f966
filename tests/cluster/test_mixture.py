import math
import pickle

import numpy as np
import pytest
import sklearn.mixture
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax

from mlkernels import MixtureModel, gaussian_mixture

from ..helpers import BAD_TABLES, DISGUISES, assert_same, assert_same_on_any_threads, extra_megabytes, reloaded
from ..oracles import cluster as oracle


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def kind(request):
    return request.param


def blobs(rng, rows, width, k=4):
    mixing = np.eye(width) + rng.normal(size=(width, width)) / (2 * width**0.5)
    return rng.normal(size=(rows, width)) @ mixing + rng.normal(size=(k, width))[rng.integers(k, size=rows)]


def parameters(model):
    return model.weights, model.means, model.covariances


@pytest.mark.parametrize(("rows", "width", "k"), [(30, 1, 2), (3000, 3, 9), (700, 13, 3), (900, 37, 2)])
def test_steps_are_the_oracles(rng, dtype, kind, rows, width, k):
    X, weights = blobs(rng, rows, width).astype(dtype), rng.random(rows) * 1e-20
    start = gaussian_mixture(X, k, covariance_type=kind, max_iter=0, random_state=0)
    model = gaussian_mixture(X, k, init=start, max_iter=4, tol=0, sample_weight=weights)
    X64, expected = X.astype(np.float64), parameters(start)
    for found in model.lower_bounds:
        bound, *expected = oracle.em_step(X64, *expected, kind, weights)
        assert found == pytest.approx(bound, rel=1e-12)
    for found, wanted in zip(parameters(model), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-11)

    logs = oracle.joint_logs(X64, *parameters(model), kind)
    np.testing.assert_allclose(model.score_samples(X), logsumexp(logs, axis=1), rtol=1e-11)
    np.testing.assert_allclose(model.predict_proba(X), softmax(logs, axis=1), atol=1e-11)
    assert_same(model.predict(X), logs.argmax(axis=1))


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
def test_a_seed_gives_scikit_learns_model(rng, kind, init):
    X, options = blobs(rng, 600, 3), {"covariance_type": kind, "n_init": 2, "random_state": 3}
    ours = gaussian_mixture(X, 3, init=init, **options)
    stock = sklearn.mixture.GaussianMixture(3, init_params=init, **options).fit(X)
    for found, wanted in zip(parameters(ours), (stock.weights_, stock.means_, stock.covariances_), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-8)
    assert (ours.n_iter, ours.converged) == (stock.n_iter_, True)
    assert (ours.bic(X), ours.aic(X), ours.score(X)) == pytest.approx((stock.bic(X), stock.aic(X), stock.score(X)))


def test_the_likelihood_never_falls(rng, kind):
    X = blobs(rng, 2000, 5) + 1e6
    model = gaussian_mixture(X, 6, covariance_type=kind, init="random", max_iter=60, tol=0, reg_covar=0, random_state=0)
    assert np.diff(model.lower_bounds).min() > -1e-12
    assert model.lower_bounds[-1] > model.lower_bounds[0]


def test_a_weight_is_a_number_of_copies(rng, kind):
    X, counts = blobs(rng, 200, 3), rng.integers(4, size=200)
    start = gaussian_mixture(X, 2, covariance_type=kind, max_iter=1, random_state=0)
    weighted, copies = gaussian_mixture(X, 2, init=start, sample_weight=counts), X.repeat(counts, axis=0)
    np.testing.assert_allclose(weighted.covariances, gaussian_mixture(copies, 2, init=start).covariances, rtol=1e-10)
    assert weighted.bic(X, counts) == pytest.approx(weighted.bic(copies))


def test_far_from_the_origin(kind):
    X = np.array([[-1], [1], [29999], [30001]], np.float32)
    model = gaussian_mixture(X, 2, covariance_type=kind, random_state=0)
    np.testing.assert_allclose(model.covariances, 1 + 1e-6, rtol=1e-12)


def test_a_start_far_from_the_rows(kind):
    covariances = np.ones({"full": (1, 1, 1), "spherical": (1,)}.get(kind, (1, 1)))
    model = gaussian_mixture(
        [[0.1], [0.3]], init=MixtureModel([1], [[1e12]], covariances, kind), max_iter=1, reg_covar=0
    )
    assert (model.means.item(), model.covariances.item()) == pytest.approx((0.2, 0.01), rel=1e-12)


@pytest.mark.parametrize("value", [0, 0.1, 1e9 / 7])
@pytest.mark.parametrize("init", ["kmeans", "random"])
def test_constant_data(kind, value, init):
    model = gaussian_mixture(np.full((50, 3), value), 2, covariance_type=kind, init=init, random_state=0)
    np.testing.assert_allclose(oracle.as_matrices(model.covariances, kind, 2, 3), [1e-6 * np.eye(3)] * 2, atol=1e-18)


def test_rows_far_out():
    model = MixtureModel([0.5, 0.5], [[0], [1]], [1, 1], "spherical")
    assert model.score_samples([[10001]]) == pytest.approx(math.log(0.5 / math.sqrt(2 * math.pi)) - 5e7, rel=1e-15)
    assert model.predict_proba([[10001]]).tolist() == [[0, 1]]
    assert model.predict_proba([[1e200]]).sum() == 1


def test_samples_have_the_models_moments(rng, kind):
    model = gaussian_mixture(blobs(rng, 500, 3), 2, covariance_type=kind, random_state=0)
    rows, labels = model.sample(100_000, random_state=0)
    np.testing.assert_allclose(np.bincount(labels) / 100_000, model.weights, atol=0.01)
    for j, covariance in enumerate(oracle.as_matrices(model.covariances, kind, 2, 3)):
        np.testing.assert_allclose(rows[labels == j].mean(axis=0), model.means[j], atol=0.05)
        np.testing.assert_allclose(np.cov(rows[labels == j].T), covariance, atol=0.08)


@pytest.mark.parametrize("disguise", [*DISGUISES.values(), csr_array], ids=[*DISGUISES, "sparse"])
def test_input_as_people_hold_it(rng, disguise):
    X, options = blobs(rng, 300, 4), {"init": "random", "random_state": 0}
    assert_same(parameters(gaussian_mixture(disguise(X), 3, **options)), parameters(gaussian_mixture(X, 3, **options)))


def test_same_bits_on_any_threads(rng, kind):
    X = blobs(rng, 9000, 11)

    def fit_and_score():
        model = gaussian_mixture(X, 5, covariance_type=kind, max_iter=3, random_state=0)
        return *parameters(model), model.score_samples(X)

    assert_same_on_any_threads(fit_and_score)


@pytest.mark.parametrize("table", BAD_TABLES)
def test_bad_tables(table):
    for call in gaussian_mixture, gaussian_mixture(np.eye(2)).predict:
        with pytest.raises((ValueError, TypeError), match="X"):
            call(BAD_TABLES[table])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("n_components", 5),
        ("covariance_type", "round"),
        ("init", "best"),
        ("init", MixtureModel([1], [[0]], [[[1]]])),
        ("reg_covar", -1),
        ("reg_covar", 0),
        ("sample_weight", [1, 2]),
        ("max_iter", -1),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        gaussian_mixture(np.eye(4, 5), **{name: value})


@pytest.mark.parametrize("covariance", [[[1, 1], [1, 1]], [[1, 0.5], [0, 1]], [[1]], [[1, 0], [0, np.nan]]])
def test_bad_covariances(covariance):
    with pytest.raises(ValueError, match="covariances"):
        MixtureModel([1], [[0, 0]], covariance, "tied")


def test_covariances_too_large_for_memory():
    with pytest.raises(MemoryError):
        gaussian_mixture(csr_array((10, 10**6)), 2)


def test_saved_model(rng, kind, tmp_path):
    X = blobs(rng, 200, 3)
    model = gaussian_mixture(X, 3, covariance_type=kind, random_state=0)
    for copy in reloaded(model, tmp_path):
        assert_same(copy.predict_proba(X), model.predict_proba(X))
    vars(model)["means"] = model.means[:2]
    with pytest.raises(ValueError, match="weights"):
        pickle.loads(pickle.dumps(model))


def test_no_matrix_of_responsibilities():
    setup = "X = rng.random((100_000, 2)); mlkernels.gaussian_mixture(X[:9])"
    assert extra_megabytes(setup, "mlkernels.gaussian_mixture(X, 200, max_iter=1)") < 25
