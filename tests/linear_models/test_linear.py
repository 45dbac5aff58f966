import numpy as np
import pytest
from scipy import sparse
from sklearn import decomposition, linear_model

from mlkernels import fit_linear, pca
from mlkernels.sklearn import PCA, LogisticRegression

from ..helpers import BAD_TABLES, DISGUISES, assert_same, assert_same_on_any_threads, reloaded


def problem(n_rows=300, width=6, n_classes=2):
    rng = np.random.default_rng(width)
    X = rng.standard_normal((n_rows, width)).clip(0) * rng.uniform(0.3, 3, width)
    scores = (X - X.mean(axis=0)) @ rng.standard_normal((width, n_classes)) / width**0.5 + rng.gumbel(
        size=(n_rows, n_classes)
    )
    return X, scores.argmax(axis=1), scores[:, 0], rng.integers(4, size=n_rows) / 2


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csc_array])
@pytest.mark.parametrize(
    ("shape", "fit_intercept"), [((300, 1, 2), True), ((700, 6, 14), False), ((900, 70, 3), True), ((40, 90, 2), True)]
)
def test_logistic_regression_reaches_newtons_optimum(form, shape, fit_intercept):
    X, y, _, weights = problem(*shape)
    model = fit_linear(form(X), y, tol=1e-9, sample_weight=weights, fit_intercept=fit_intercept)
    oracle = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, fit_intercept=fit_intercept).fit(
        X, y, weights
    )
    np.testing.assert_allclose(
        model.predict_proba(form(X)), oracle.predict_proba(X), atol=2e-3 if form is np.float32 else 1e-5
    )
    assert model.converged


@pytest.mark.parametrize(
    ("form", "solver"), [(np.asarray, "direct"), (np.asarray, "lbfgs"), (sparse.csr_array, "auto")]
)
@pytest.mark.parametrize(("alpha", "fit_intercept"), [(0, True), (0.3, True), (0.3, False)])
def test_least_squares_and_ridge(form, solver, alpha, fit_intercept):
    X, _, y, weights = problem()
    model = fit_linear(
        form(X),
        y,
        "squared_error",
        solver=solver,
        alpha=alpha,
        fit_intercept=fit_intercept,
        tol=1e-10,
        sample_weight=weights,
    )
    oracle = linear_model.Ridge(alpha * weights.sum(), solver="svd", fit_intercept=fit_intercept).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), oracle.predict(X), atol=1e-6)


def test_repeated_and_constant_columns_far_from_the_origin():
    x = np.arange(10.0)
    model = fit_linear(np.c_[x + 1e9, x, np.full(10, 0.1)], 3 * x + 1, "squared_error")
    np.testing.assert_allclose(model.coef, [[1.5, 1.5, 0]], atol=1e-12)


@pytest.mark.parametrize("width", [6, 70])
def test_logistic_regression_far_from_the_origin(width):
    X, y, *_ = problem(width=width)
    X = np.float32(X * 4 // 1)
    np.testing.assert_allclose(fit_linear(X + 2**20, y).coef, fit_linear(X, y).coef, atol=1e-3)


def plain_descent(X, y, weights, loss, n_scores, alpha, momentum):
    w, v = np.zeros((2, n_scores, X.shape[1] + 1))
    for row in np.tile(np.flatnonzero(weights), 3):
        x, slopes = np.append(X[row], 1), np.zeros(n_scores)
        scores, margin = w @ x, loss == "hinge"
        if loss == "squared_error":
            slopes[0] = scores[0] - y[row]
        elif n_scores == 1:
            slopes[0] = (sign := 1 - 2 * y[row]) * (-sign * scores[0] <= margin)
        else:
            rival = np.where(np.arange(n_scores) == y[row], -np.inf, scores).argmax()
            slopes[[y[row], rival]] = np.array([-1, 1]) * (scores[y[row]] - scores[rival] <= margin)
        v = momentum * v - 0.01 * (
            weights[row] / weights.mean() * np.outer(slopes, x) + alpha * w * (np.arange(len(x)) < X.shape[1])
        )
        w = w + v
    return w


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("alpha", "momentum"), [(0.01, 0), (9, 0), (0.1, 0.7)])
@pytest.mark.parametrize(
    ("loss", "n_classes"), [("squared_error", 2), ("perceptron", 2), ("perceptron", 4), ("hinge", 2), ("hinge", 3)]
)
def test_online_rules_follow_the_plain_loop(form, alpha, momentum, loss, n_classes):
    X, labels, values, weights = problem(n_classes=n_classes)
    X, y = X + np.eye(1, 6) * X[::-1], values if loss == "squared_error" else labels
    weights = weights * np.linspace(1, 2, len(y))
    model = fit_linear(
        form(X), y, loss, solver="sgd", alpha=alpha, momentum=momentum, max_iter=3, shuffle=False, sample_weight=weights
    )
    expected = plain_descent(X, y, weights, loss, len(model.coef), alpha, momentum)
    np.testing.assert_allclose(np.c_[model.coef, model.intercept], expected, atol=1e-11)


def test_the_perceptron_stops_once_it_separates():
    model = fit_linear([[0, 0], [0, 1], [1, 0], [1, 1]], list("nnny"), "perceptron", learning_rate=1, shuffle=False)
    assert (model.predict([[0, 1], [1, 1]]).tolist(), model.converged, model.n_iter < 20) == (["n", "y"], True, True)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("shape", "k"), [((300, 40), 3), ((300, 6), 6), ((20, 50), 4)])
def test_pca_is_the_svd(form, shape, k):
    X = problem(*shape)[0]
    model, oracle = pca(form(X), k), decomposition.PCA(k, svd_solver="full").fit(X)
    tolerance = 1e-3 if form is np.float32 else 1e-9
    np.testing.assert_allclose(model.transform(form(X)), oracle.transform(X), atol=tolerance)
    np.testing.assert_allclose(model.explained_variance_ratio, oracle.explained_variance_ratio_, atol=tolerance)
    np.testing.assert_allclose(model.inverse_transform(np.eye(k)), oracle.inverse_transform(np.eye(k)), atol=tolerance)


@pytest.mark.parametrize(("scale", "offset"), [(1, 2**20), (1e30, 0), (1e-30, 0)])
def test_pca_of_float32_at_any_place_and_scale(scale, offset):
    model = pca(np.float32([[-3, -4], [0, 0], [3, 4]]) * np.float32(scale) + offset, 1)
    np.testing.assert_allclose(
        [*model.components[0], model.explained_variance[0]], [0.6, 0.8, 25 * scale**2], rtol=1e-6
    )


@pytest.mark.parametrize("count", [None, 2, 0.7])
def test_the_pca_estimator(count):
    ours, stock = (kind(count, whiten=True).fit(problem()[0]) for kind in (PCA, decomposition.PCA))
    for name in vars(stock):
        if name.endswith("_"):
            np.testing.assert_allclose(getattr(ours, name), getattr(stock, name), atol=1e-10, err_msg=name)


def test_the_logistic_estimator():
    X, y, _, weights = problem(n_classes=3)
    options = {"C": 0.2, "class_weight": "balanced", "tol": 1e-9, "max_iter": 999, "warm_start": True}
    ours, stock = (kind(**options).fit(X, y, weights) for kind in (LogisticRegression, linear_model.LogisticRegression))
    np.testing.assert_allclose(ours.decision_function(X), stock.decision_function(X), atol=1e-5)
    assert ours.set_params(tol=1e-5).fit(X, y, weights).n_iter_ <= 1


@pytest.mark.parametrize(("width", "form"), [(9, np.float32), (60, np.float32), (60, sparse.csr_array)])
def test_same_bits_on_any_threads(width, form):
    X, y, *_ = problem(20_000, width, 3)
    X = form(X)
    assert_same_on_any_threads(lambda: (fit_linear(X, y, max_iter=4).coef, pca(X, 2).components))


@pytest.mark.parametrize("disguise", DISGUISES)
def test_input_as_people_hold_it(disguise):
    X, y, *_ = problem()
    np.testing.assert_allclose(fit_linear(DISGUISES[disguise](X), y).coef, fit_linear(X, y).coef, rtol=1e-12)


@pytest.mark.parametrize("name", BAD_TABLES)
def test_bad_tables_are_refused(name):
    for call in lambda X: fit_linear(X, [0, 1, 0]), lambda X: pca(X, 1):
        with pytest.raises((ValueError, TypeError), match="X"):
            call(BAD_TABLES[name])


@pytest.mark.parametrize(
    "options",
    [
        {"y": [1, 1, 1]},
        {"y": [0, 0.5, 1]},
        {"loss": "huber"},
        {"solver": "direct"},
        {"alpha": -1},
        {"learning_rate": 100, "loss": "squared_error", "solver": "sgd", "max_iter": 999},
    ],
    ids=str,
)
def test_bad_arguments_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit_linear(**{"X": [[0], [1], [2]], "y": [0, 1, 0]} | options)


def test_saved_models(tmp_path):
    X, y, *_ = problem()
    models = fit_linear(X, y), pca(X, 2)
    for linear, components in reloaded(models, tmp_path):
        assert_same([linear.predict(X), components.transform(X)], [models[0].predict(X), models[1].transform(X)])


@pytest.mark.parametrize("shape", [(300, 6), (30, 400)])
def test_sparse_rows_and_weights_take_the_same_path(shape):
    X, y, _, weights = problem(*shape)
    counts = (2 * weights).astype(int)
    expected = fit_linear(X.repeat(counts, axis=0), y.repeat(counts)).coef
    np.testing.assert_allclose(fit_linear(sparse.csr_array(X), y, sample_weight=counts).coef, expected, atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_classes", "fit_intercept"), [(2, True), (5, True), (5, False)])
def test_rare_classes_and_outliers_take_few_steps(form, n_classes, fit_intercept, rng):
    X, weights = rng.standard_t(1.5, (4000, 6)), rng.integers(3, size=4000)
    y = np.searchsorted([0, 2, 30, 60][: n_classes - 1], X[:, :3].sum(axis=1) + rng.normal(0, 0.1, 4000))
    model = fit_linear(form(X), y, tol=1e-8, sample_weight=weights, fit_intercept=fit_intercept)
    oracle = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=1000, fit_intercept=fit_intercept)
    np.testing.assert_allclose(model.coef, oracle.fit(X, y, weights).coef_, atol=1e-3)
    np.testing.assert_allclose(model.intercept, oracle.intercept_, atol=1e-2)
    assert model.n_iter < 150


@pytest.mark.parametrize("labels", [[False, True], np.uint8([200, 3, 7]), [999, 0], [-1, 1], [5, 2**40]])
def test_many_whole_labels_keep_their_values(labels):
    y = np.resize(labels, 1200)
    X = y[:, None] == np.asarray(labels)
    assert_same(fit_linear(X, y).predict(X), y)


@pytest.mark.parametrize("class_weight", ["balanced", {1: 5}])
def test_class_weights_are_scikit_learns(class_weight):
    X, y, _, _ = problem(n_classes=3)
    oracle = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, class_weight=class_weight).fit(X, y)
    np.testing.assert_allclose(fit_linear(X, y, tol=1e-9, class_weight=class_weight).coef, oracle.coef_, atol=1e-5)
