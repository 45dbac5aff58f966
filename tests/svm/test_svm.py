import dataclasses
import pickle

import numpy as np
import pytest
import sklearn.svm
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array

from mlkernels import fit_one_class_svm, fit_svc, fit_svr, kernel_matrix
from mlkernels.svm import dual

from ..conftest import examples
from ..helpers import BAD_TABLES, DISGUISES, assert_same, assert_same_on_any_threads, extra_megabytes, reloaded
from ..oracles import svm as oracle

KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def column(*values):
    return np.array(values, float)[:, None]


def problem(rng, rows, width=5):
    X = rng.normal(size=(rows, width))
    return X, X[:, 0] * X[:, -1] + np.sin(3 * X[:, 0]) + rng.normal(0, 0.3, rows)


def values_of(model, n_rows):
    return oracle.coefficients(model.support, model.dual_coef, n_rows)


def solution(model):
    return model.support, model.dual_coef, model.intercept


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("density", [1, 0.05, 0.0005])
def test_kernel_matrix(rng, dtype, kernel, density):
    X, Y = (random_array((rows, int(37 / density**0.7)), density=density, rng=rng, dtype=dtype) for rows in (101, 300))
    options = {"kernel": kernel, "gamma": 0.3, "degree": 5, "coef0": -0.7}
    expected = oracle.kernel_matrix(X.toarray(), Y.toarray(), **options)
    for left in X, X.toarray():
        for right in Y, Y.toarray():
            np.testing.assert_allclose(kernel_matrix(left, right, **options), expected, rtol=1e-11, atol=1e-14)
    square = kernel_matrix(Y, **options)
    assert_same(square, square.T)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_rbf_of_clusters_far_apart(rng, container):
    X = np.pad(rng.normal(size=(40, 2)) + 1e9 * rng.integers(-1, 2, (40, 1)), ((0, 0), (0, 30)))
    np.testing.assert_allclose(kernel_matrix(container(X), gamma=1), oracle.kernel_matrix(X, X, "rbf", 1), atol=1e-14)


@examples(60)
@given(seed=st.integers(0, 2**32))
def test_the_gap_is_within_tol_on_all_rows(seed):
    rng = np.random.default_rng(seed)
    (X, y), kernel = (
        problem(rng, rng.choice([9, 140, 700]), rng.choice([1, 4, 150])),
        rng.choice([*KERNELS, "precomputed"]),
    )
    X *= rng.random(X.shape) < rng.choice([1, 1, 0.05])
    K = oracle.kernel_matrix(X, X, kernel.replace("precomputed", "rbf"), 0.5 / X.shape[1], 2, 0.5)
    C, weights, labels = (
        rng.choice([0.1, 1, 30]),
        rng.integers(3, size=len(X)) + (np.arange(len(X)) < 9),
        y > np.median(y),
    )
    options = {"kernel": kernel, "gamma": 0.5 / X.shape[1], "degree": 2, "coef0": 0.5, "sample_weight": weights}
    options |= {
        "tol": rng.choice([1e-3, 1e-6]),
        "cache_size": rng.choice([0.001, 0.1, 1e6]),
        "shrinking": rng.random() < 0.8,
    }
    rows, tol = K if kernel == "precomputed" else csr_array(X) if rng.random() < 0.5 else X, options["tol"] * 1.001

    model = fit_svc(rows, labels, C=C, **options)
    assert oracle.classifier_gap(K, labels, values_of(model, len(X)), C * weights) < tol
    np.testing.assert_allclose(model.decision_function(rows), K @ values_of(model, len(X)) + model.intercept, atol=1e-9)
    model = fit_svr(rows, y, C=C, **options)
    assert oracle.regressor_gap(K, y, values_of(model, len(X)), C * weights, 0.1) < tol
    values = values_of(fit_one_class_svm(rows, nu=0.3, **options), len(X))
    assert oracle.gap(-K @ values, values, 0, weights) < tol
    assert values.sum() == pytest.approx(0.3 * weights.sum())


@pytest.mark.parametrize(
    ("fit", "stock", "options"),
    [
        (fit_svc, sklearn.svm.SVC, {"C": 3, "class_weight": {True: 2}}),
        (fit_svc, sklearn.svm.NuSVC, {"nu": 0.45}),
        (fit_svr, sklearn.svm.SVR, {"C": 3, "epsilon": 0.2}),
        (fit_svr, sklearn.svm.NuSVR, {"C": 3, "nu": 0.4}),
        (lambda X, y, **options: fit_one_class_svm(X, **options), sklearn.svm.OneClassSVM, {"nu": 0.2}),
    ],
)
def test_the_objective_is_libsvms(rng, fit, stock, options):
    (X, y), weights = problem(rng, 1000), rng.uniform(0.5, 2, 1000)
    y = y > 0 if fit is fit_svc else y
    ours, theirs = fit(X, y, tol=1e-6, sample_weight=weights, **options), stock(tol=1e-6, **options).fit(X, y, weights)
    K = oracle.kernel_matrix(X, X, "rbf", ours.gamma)

    def objective(values):
        linear = {"SVC": abs(values).sum(), "SVR": y @ values - 0.2 * abs(values).sum(), "NuSVR": y @ values}
        return values @ K @ values / 2 - linear.get(stock.__name__, 0)

    expected = objective(oracle.coefficients(theirs.support_, theirs.dual_coef_, 1000))
    assert objective(values_of(ours, 1000)) == pytest.approx(expected, rel=1e-5 if stock is sklearn.svm.NuSVC else 1e-7)
    decide = getattr(theirs, "decision_function", theirs.predict)
    np.testing.assert_allclose(ours.decision_function(X), decide(X), atol=2e-4)


def test_one_against_one(rng, monkeypatch):
    monkeypatch.setattr(dual, "VARIABLES_AT_ONCE", 1500)
    X, y = problem(rng, 900)
    labels, calls = np.array(list("edcba"))[np.digitize(y, [-1, -0.3, 0.3, 1])], []
    ours = fit_svc(X, labels, class_weight="balanced", tol=1e-6, progress=lambda *call: calls.append(call))
    theirs = sklearn.svm.SVC(class_weight="balanced", tol=1e-6, decision_function_shape="ovo").fit(X, labels)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_same(ours.predict(X), theirs.predict(X))
    assert calls[-1] == (10, 10)


def test_by_hand():
    model = fit_svc(column(-1, 1), [0, 1], kernel="linear")
    assert (model.dual_coef.tolist(), model.decision_function(column(3, -2)).tolist()) == ([[-0.5, 0.5]], [3, -2])
    assert fit_svc(column(50, -1, 1), [0, 0, 1], sample_weight=[0, 1, 1]).support.tolist() == [1, 2]
    assert fit_svc(column(0, 1, 2), list("abc"), sample_weight=[1, 0, 1]).classes.tolist() == ["a", "c"]
    assert (abs(fit_svc(np.ones((300, 2)), np.arange(300) % 2, C=7).dual_coef) == np.full(300, 7)).all()
    line = fit_svr(column(0, 1, 2), [0, 2, 4], kernel="linear", C=100, epsilon=0.5)
    assert line.predict(column(0, 10)) == pytest.approx([0.5, 15.5])
    flat = fit_svr(column(0, 1, 2), [5, 5, 5])
    assert (len(flat.support), flat.predict(column(7)).tolist()) == (0, [5])
    assert fit_one_class_svm(column(-1, 0, 1), nu=0.1, gamma=0.1).predict(column(0, 9)).tolist() == [1, -1]


def test_a_huge_polynomial_kernel_ends():
    model = fit_svc([[1, 99999], [2, 99999]], [0, 1], kernel="poly", degree=2, gamma="auto")
    assert model.predict([[1, 99999], [2, 99999]]).tolist() == [0, 1]


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e9)])
def test_far_from_the_origin(rng, dtype, offset):
    X, y = problem(rng, 600)
    model = fit_svc(X := (X + offset).astype(dtype), y > 0)
    assert oracle.classifier_gap(oracle.kernel_matrix(X, X, "rbf", model.gamma), y > 0, values_of(model, 600), 1) < 1e-3


def test_a_fit_that_cannot_converge_says_why(rng, monkeypatch):
    X, y = problem(rng, 200)
    with pytest.warns(RuntimeWarning, match="max_iter=5"):
        model = fit_svc(X, y > 0, max_iter=5)
    assert (model.converged, model.n_iter.tolist()) == (False, [5])
    monkeypatch.setattr(dual, "MOST_STEPS", 1000)
    with pytest.warns(RuntimeWarning, match="unscaled features"):
        fit_svc(X * 1e5, y > 0, kernel="linear")
    with pytest.raises(ValueError, match="overflows"):
        fit_svc(X * 1e100, y > 0, kernel="poly", gamma=1)


@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("width", [4, 130])
def test_same_bits_on_any_threads(rng, n_classes, width):
    X, y = problem(rng, 2000, width)

    def fit_and_decide():
        model = fit_svc(X, y.argsort().argsort() * n_classes // 2000, C=20, cache_size=1)
        return *solution(model), model.decision_function(X[:333])

    assert_same_on_any_threads(fit_and_decide)


@pytest.mark.parametrize("disguise", DISGUISES)
def test_input_as_people_hold_it(rng, disguise):
    X, y = problem(rng, 200)
    assert_same(solution(fit_svr(DISGUISES[disguise](X), list(y))), solution(fit_svr(X, y)))


@pytest.mark.parametrize("table", BAD_TABLES)
def test_bad_tables(table):
    for call in fit_one_class_svm, kernel_matrix, fit_svc(np.eye(2), [0, 1]).predict:
        with pytest.raises((ValueError, TypeError), match="X"):
            call(BAD_TABLES[table])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("y", value) for value in ([0, 0, 0], [0, 1], [0, 1, np.nan])),
        *(("nu", value) for value in (0, 1.5, 0.9)),
        *(("gamma", value) for value in (-1, "wide")),
        *(("class_weight", value) for value in ("even", {2: 1}, {0: -1})),
        *((name, 0) for name in ("C", "tol", "cache_size")),
        ("sample_weight", [0, 0, 0]),
        ("kernel", "precomputed"),
        ("kernel", "cubic"),
        ("degree", -1),
        ("max_iter", -2),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        fit_svc(**{"X": np.eye(3, 4), "y": [0, 1, 1], name: value})


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_saved_model(rng, kernel, tmp_path):
    X = kernel_matrix(rng.normal(size=(60, 3)))
    model = fit_svc(X, np.arange(60) % 3, kernel=kernel)
    for copy in reloaded(model, tmp_path):
        assert_same(copy.decision_function(X), model.decision_function(X))
    damage = {"n_support": model.n_support + 1, "dual_coef": model.dual_coef[:1], "classes": [0], "n_features": 5}
    for name, value in damage.items():
        with pytest.raises(ValueError, match=r"fit together|classes"):
            pickle.loads(pickle.dumps(dataclasses.replace(model, **{name: value})))


def test_memory():
    setup = "X = rng.standard_normal((12_000, 8)); y = X[:, 0] * X[:, 1] > 0"
    assert extra_megabytes(setup, "mlkernels.fit_svc(X, y, cache_size=20)") < 45
    assert extra_megabytes(setup, "mlkernels.fit_svc(X[:500], y[:500], cache_size=1e6)") < 12
