import pickle

import numpy as np
import pytest
from scipy import sparse

from mlkernels import BoostingModel, fit_boosting, fit_forest

from ..helpers import BAD_TABLES, DISGUISES, assert_same, assert_same_on_any_threads, extra_megabytes, reloaded
from ..oracles import boosting as oracle

STUMP = {"max_iter": 1, "learning_rate": 1, "min_samples_leaf": 1, "max_leaf_nodes": 2}


def problem(n_rows=400, width=5, seed=0, levels=7):
    rng = np.random.default_rng(seed)
    X = rng.integers(levels, size=(n_rows, width)) / levels
    y = X[:, 0] * X[:, 1] + np.sin(5 * X[:, 2]) + 0.3 * rng.standard_normal(n_rows)
    X[rng.random(n_rows) < 0.2, 1] = np.nan
    return X, y


def classes_of(y, count):
    return np.searchsorted(np.quantile(y, np.arange(1, count) / count), y)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["squared_error", "poisson", "gamma", 2, 4])
def test_first_trees_are_the_oracles(kind, seed):
    X, y = problem(300 + 37 * seed, seed=seed)
    loss, y = (kind, np.exp(y)) if isinstance(kind, str) else ("log_loss", classes_of(y, kind))
    weights, l2 = np.random.default_rng(seed).uniform(0.1, 3, len(y)), 0.7 * seed
    shape = {"max_leaf_nodes": 9, "min_samples_leaf": 12, "l2_regularization": l2}
    model = fit_boosting(X, y, loss, max_iter=3, learning_rate=0.3, sample_weight=weights, **shape)
    expected = oracle.boost(X, y, loss, weights, 3, 0.3, 9, 12, l2)
    np.testing.assert_allclose(model.decision_function(X), expected.squeeze(), atol=1e-10)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"loss": "absolute_error"}, [2, 30]),
        ({"loss": "quantile", "quantile": 0.45}, [1.9, 29]),
        ({"loss": "absolute_error", "sample_weight": [1, 1, 3, 5, 1, 1]}, [3, 20]),
    ],
)
def test_a_leaf_takes_the_quantile(options, expected):
    model = fit_boosting([[0]] * 3 + [[1]] * 3, [1, 2, 3, 20, 30, 700], **STUMP, **options)
    np.testing.assert_allclose(model.predict([[0], [1]]), expected)


def test_categories_split_by_subset_and_unknown_ones_go_with_the_larger_side():
    x = np.repeat([0, 1, 2, 3, 200], 50)[:, None]
    model = fit_boosting(x, x[:, 0] % 2, "squared_error", categorical_features=[0], **STUMP)
    rows = np.array([[0], [1], [2], [3], [200], [7], [np.nan], [1.5], [-1], [257], [np.inf]])
    for held in rows, np.tile(rows, (9, 1)), np.tile(rows, (9, 1)).astype(np.float32):
        np.testing.assert_allclose(model.predict(held)[:11], [0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    "x",
    [
        [5, 5, 5, np.nan, np.nan],
        [1, 1, 1, np.inf, np.inf],
        [-np.inf] * 3 + [np.inf] * 2,
        [-np.inf] * 3 + [0, 0],
        [1, 1, 1, 1 + 2e-16, 1 + 2e-16],
        [1e308] * 3 + [1.7e308] * 2,
        np.float32([1, 1, 1, 1 + 1e-7, 1 + 1e-7]),
        np.float32([1e-45] * 3 + [3e-45] * 2),
    ],
)
def test_any_two_values_can_be_parted(x):
    X, y = np.tile(x, 8)[:, None], [0, 0, 0, 1, 1] * 8
    model = fit_boosting(X, y, "squared_error", **STUMP)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-12)
    np.testing.assert_allclose(model.predict(X[:5]), y[:5], atol=1e-12)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1, 1e9), (1e90, 0), (1e-90, 0)])
def test_a_step_takes_two_leaves_at_any_scale(scale, offset):
    x = np.arange(100.0)[:, None]
    y = (x[:, 0] > 29) * scale + offset
    model = fit_boosting(x, y, "squared_error", **STUMP | {"max_leaf_nodes": None})
    assert len(model.nodes) == 3
    np.testing.assert_allclose(model.predict(x), y, rtol=0, atol=1e-6 * scale)
    np.testing.assert_allclose(model.predict([[np.nan]]), y[-1])  # the larger child


@pytest.mark.parametrize(("X", "y"), [([[1]], [3]), (np.eye(50), [3] * 50), (np.full((50, 1), np.nan), [3] * 49 + [4])])
def test_nothing_to_split(X, y):
    model = fit_boosting(X, y, max_iter=2, min_samples_leaf=2)
    assert model.predict(X).tolist() == [3] * len(y)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "log_loss"])
def test_monotonic_constraints_hold(loss):
    X, y = problem(2000, 3, levels=30)
    model = fit_boosting(X, y > 0 if loss == "log_loss" else y, loss, monotonic_cst=[1, 0, -1], max_iter=30)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 30)] * 3, indexing="ij"), -1)
    raw = model.decision_function(grid.reshape(-1, 3)).reshape(30, 30, 30)
    assert np.diff(raw, axis=0).min() >= -1e-14
    assert np.diff(raw, axis=2).max() <= 1e-14
    assert np.ptp(raw, axis=2).max() > 0.5


@pytest.mark.parametrize(
    ("shape", "n_classes", "options"),
    [
        ((140_000, 4), 2, {"early_stopping": True}),
        ((3000, 70), 3, {"max_features": 0.3}),
        ((20_000, 20), 7, {"categorical_features": [3]}),
        ((20_000, 5), 0, {"loss": "quantile", "quantile": 0.8}),
    ],
)
def test_same_bits_on_any_threads(shape, n_classes, options):
    X, y = problem(*shape, levels=300)
    X[:, 3] = X[:, 0] * 100 // 1
    y = classes_of(y, n_classes) if n_classes else y
    assert_same_on_any_threads(lambda: fit_boosting(X, y, max_iter=4, random_state=0, **options).decision_function(X))


def test_leaves_that_outnumber_the_histograms_kept():
    """A copy of a feature never wins a tie, so 4,000 of them change only how many histograms there is room for."""
    X, y = problem(1000, 3, levels=1000)
    options = {"max_iter": 1, "max_leaf_nodes": None, "min_samples_leaf": 5}
    wide = np.tile(X.astype(np.float32), 1400)
    narrow = fit_boosting(wide[:, :3], y, "squared_error", **options)
    assert_same(fit_boosting(wide, y, "squared_error", **options).nodes, narrow.nodes)


def test_one_feature_in_twenty_is_tried_by_a_twentieth_of_the_stumps():
    X = np.random.default_rng(0).standard_normal((500, 20))
    options = {"max_iter": 2000, "learning_rate": 1e-4, "max_features": 0.05, "random_state": 0}
    model = fit_boosting(X, X[:, 0], "squared_error", **STUMP | options)
    assert 60 < np.bincount(model.nodes["feature"][model.roots] % 2**29).min() <= 100
    assert model.feature_importances[0] > 0.7


def test_early_stopping_follows_the_validation_loss():
    (X, y), (X_val, y_val) = problem(600), problem(5000, seed=1)
    y, y_val, weights = classes_of(y, 3), classes_of(y_val, 3), np.arange(5000) % 3
    model = fit_boosting(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weights, n_iter_no_change=4)
    stages = list(model.staged_predict_proba(X_val))
    losses = [np.average(-np.log(chances[np.arange(5000), y_val]), weights=weights) for chances in stages]
    np.testing.assert_allclose(model.validation_loss[1:], losses, rtol=1e-12)
    assert np.argmin(losses) == model.n_rounds - 5 == model.n_iter - 5
    assert_same(stages[-1], model.predict_proba(X_val))
    assert_same(list(model.staged_predict(X))[2], fit_boosting(X, y, max_iter=3).predict(X))
    assert 10 < fit_boosting(X, y, early_stopping=True, random_state=0).n_rounds < 100


def test_class_weights_are_sample_weights():
    X, y = problem()
    labels = np.where(y > 0, "high", "low")
    by_class = fit_boosting(X, labels, class_weight={"low": 3}, max_iter=5)
    assert_same(by_class.nodes, fit_boosting(X, labels, sample_weight=np.where(y > 0, 1, 3), max_iter=5).nodes)


@pytest.mark.parametrize("options", [{}, {"early_stopping": True}, {"categorical_features": [4], "max_bins": 9}])
def test_sparse_is_dense(options):
    X, y = problem(3000, 9, levels=600)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.6, 0, X - 0.3)
    X[:, 4] = np.arange(3000) % 5
    models = [fit_boosting(rows, y > 0, max_iter=6, random_state=0, **options) for rows in (sparse.csc_array(X), X)]
    assert_same(models[0].predict_proba(sparse.coo_array(X)), models[1].predict_proba(X))


@pytest.mark.parametrize("disguise", DISGUISES)
def test_input_as_people_hold_it(disguise):
    X, y = problem()
    X = np.nan_to_num(X)
    held = DISGUISES[disguise](X)
    assert_same(
        fit_boosting(held, y > 0, max_iter=3).predict_proba(held), fit_boosting(X, y > 0, max_iter=3).predict_proba(X)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_alone_is_predicted_as_in_a_batch(dtype):
    X, y = problem(333, levels=40)
    X[:, 3] = X[:, 2] * 250 // 1
    rows, options = X.astype(dtype), {"categorical_features": [3], "min_samples_leaf": 1}
    for model in fit_boosting(X, y > 0, max_iter=9, **options), fit_forest(X, y > 0, 9, max_depth=7, **options):
        assert_same(np.vstack([model.predict_proba(row[None]) for row in rows]), model.predict_proba(rows))


@pytest.mark.parametrize("name", sorted(BAD_TABLES.keys() - {"NaN", "infinity"}))
def test_bad_tables_are_refused(name):
    with pytest.raises((ValueError, TypeError), match="X"):
        fit_boosting(BAD_TABLES[name], [0, 1, 0])


@pytest.mark.parametrize(
    "options",
    [
        {"y": [0, np.nan, 1]},
        {"y": [0, 0.5, 1]},
        {"y": [0, 1]},
        {"y": [0, 1, 2], "loss": "gamma"},
        {"y": [-1, 1, 2], "loss": "poisson"},
        {"y": [0, 1, 1e200], "loss": "squared_error"},
        {"loss": "hinge"},
        {"quantile": None, "loss": "quantile"},
        {"quantile": 1, "loss": "quantile"},
        {"sample_weight": [0, 0, 0]},
        {"class_weight": "balanced", "loss": "poisson"},
        {"categorical_features": [0], "X": [[0], [1], [300]]},
        {"monotonic_cst": [2]},
        {"monotonic_cst": [1], "y": [0, 1, 2]},
        {"max_bins": 256},
        {"max_features": 0},
        {"learning_rate": 0},
        {"max_leaf_nodes": 1},
        {"validation_fraction": 1, "early_stopping": True},
        {"y_val": [5], "X_val": [[0]]},
        {"X_val": [[0, 0]], "y_val": [0]},
        {"X_val": [[0]]},
    ],
    ids=str,
)
def test_bad_arguments_are_refused_by_name(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fit_boosting(**{"X": [[0], [1], [2]], "y": [0, 1, 0]} | options)


def test_a_fit_that_overflows_says_so():
    with pytest.raises(ValueError, match="overflowed"):
        fit_boosting(*problem(), "squared_error", learning_rate=1e30)


def test_saved_models(tmp_path):
    X, y = problem()
    model = fit_boosting(X, classes_of(y, 3), max_iter=4)
    for loaded in reloaded(model, tmp_path):
        assert_same(loaded.predict_proba(X), model.predict_proba(X))
    state = pickle.loads(pickle.dumps(model)).__getstate__()
    for damage in {"baseline": [0.0]}, {"nodes": model.nodes[:50]}, {"classes": np.arange(2)}:
        with pytest.raises(ValueError, match=r"baseline|nodes"):
            BoostingModel.__new__(BoostingModel).__setstate__(state | damage)


def test_memory_is_the_bins_and_a_few_values_a_row():
    setup = "X = rng.random((1_000_000, 20), np.float32); y = X[:, 0] + X[:, 1]"
    assert extra_megabytes(setup, "mlkernels.fit_boosting(X, y, 'squared_error', max_iter=2)") < 2 * 20 + 8 * 9
