import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from mlkernels import fit_forest, fit_tree
from mlkernels._core.checks import as_rows
from mlkernels.trees.growing import as_limits, as_targets, grow_trees

from ..conftest import examples
from ..helpers import BAD_TABLES, DISGUISES, assert_same, assert_same_on_any_threads, extra_megabytes, reloaded
from ..oracles import trees as oracle

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]


def column(*values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def random_problem(rng, n_rows, criterion, n_outputs):
    X = np.stack([rng.normal(size=n_rows).round(1), rng.integers(5, size=n_rows), rng.random(n_rows) + 1e9], axis=1)
    X[:, 2] *= rng.random(n_rows) < rng.choice([0.02, 0.5])
    X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
    y = (np.nan_to_num(X[:, :1] + X[:, 1:2]) + rng.normal(size=(n_rows, n_outputs))).clip(0, rng.choice([1, 5]))
    return (
        X,
        y if criterion == "squared_error" else np.ceil(y),
        rng.integers(4, size=n_rows) * rng.choice([1, 0.37]) + np.eye(1, n_rows)[0],
    )


@examples(120)
@given(seed=st.integers(0, 2**32))
def test_every_split_is_the_best(seed):
    rng = np.random.default_rng(seed)
    criterion, n_rows = rng.choice(CRITERIA), rng.choice([20, 60, 400])
    X, y, weights = random_problem(rng, n_rows, criterion, rng.choice([1, 1, 2]))
    least_count, share, categorical = (
        rng.choice([1, 1, 3]),
        rng.choice([0, 0, 0.051]),
        [1] if rng.random() < 0.3 else [],
    )
    limits = as_limits(
        X.shape, max_depth=3 if n_rows > 99 else 6, min_samples_leaf=least_count, min_weight_fraction_leaf=share
    )
    table = as_rows(csr_array(X) if rng.random() < 0.4 else X, "X", allow_nan=True)[0]
    [tree] = grow_trees(
        table, as_targets(y, criterion), limits, [seed], lambda _: weights, lambda _, tree: tree, None, categorical
    )

    pending = [(0, 0, np.flatnonzero(weights))]
    while pending:
        number, depth, rows = pending.pop()
        node, here = tree.nodes[number], (y[rows], weights[rows])
        assert (node["count"], node["weight"]) == pytest.approx((len(rows), weights[rows].sum()))
        if criterion in CRITERIA[2:]:
            np.testing.assert_allclose(tree.values[number, :, 0], np.average(y[rows], 0, weights[rows]), atol=1e-12)
        best = oracle.least_cost(X[rows], *here, criterion, least_count, share * weights.sum(), categorical)
        if node["left"] < 0:
            assert depth == limits.max_depth or best == np.inf or (y[rows] == y[rows[0]]).all()
            continue
        assert node["impurity"] == pytest.approx(oracle.impurity(*here, criterion))
        values = X[rows, node["feature"]]
        goes_left = values <= node["threshold"]
        if node["feature"] in categorical:
            goes_left = (
                int(tree.subsets[number, 0]) >> np.nan_to_num(values).astype(object).astype(int).astype(object) & 1 == 0
            )
        goes_left = np.where(np.isnan(values), node["missing_goes_left"], goes_left).astype(bool)
        assert oracle.cost(*here, goes_left, criterion) == pytest.approx(best, rel=1e-9, abs=1e-9)
        pending += [(node["left"], depth + 1, rows[goes_left]), (node["right"], depth + 1, rows[~goes_left])]


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("criterion", CRITERIA[:3])
def test_rows_walk_to_the_leaves_that_they_grew(rng, dtype, splitter, container, criterion):
    X, y, _ = random_problem(rng, 6000, criterion, 2)
    X = container(np.c_[X, rng.permutation(6000), rng.integers(256, size=6000)].astype(dtype))
    model = fit_tree(X, y, criterion, splitter=splitter, categorical_features=[1, 4], max_features=2, random_state=0)
    np.testing.assert_array_equal(model.predict(X), y)
    assert len(np.unique(model.apply(X))) == (model.n_nodes + 1) // 2


def test_float64_thresholds():
    model = fit_tree(column(*range(10)) + 1.7e9, np.arange(10) >= 5)
    assert model.predict(column(1700000004.5, np.nextafter(1700000004.5, 2e9))).tolist() == [False, True]


@pytest.mark.parametrize(
    "pair", [(1, np.nextafter(np.float32(1), np.float32(2))), (1e-30, 2e-30), (2e38, 3e38), (-0.0, 1e-45)]
)
def test_close_and_extreme_values_can_be_split(pair, dtype):
    X = column(*pair, dtype=dtype)
    assert fit_tree(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_the_widest_float64_values_can_be_split():
    X = column(-1.7e308, 1e308, 1.7e308, 5e-324, 0, -0.0)
    for splitter in "best", "random":
        assert fit_tree(X, [0, 1, 2, 3, 4, 4], splitter=splitter).predict(X).tolist() == [0, 1, 2, 3, 4, 4]


@pytest.mark.parametrize(("scale", "offset", "weight"), [(1e-12, 0, 1), (1, 1e9, 1), (1, 0, 1e-200), (1e90, 0, 1e90)])
def test_a_step_at_any_scale(scale, offset, weight):
    X, y = column(*range(40)), (np.arange(40) >= 13) * scale + offset
    model = fit_tree(X, y, "squared_error", sample_weight=weight)
    assert model.n_nodes == 3
    assert_same(model.predict(X), y.astype(float))


def test_missing_values():
    X = column(5, 5, 5, np.nan, np.nan)
    assert fit_tree(X, [0, 0, 0, 1, 1]).predict_proba(X[2:4]).tolist() == [[1, 0], [0, 1]]
    for y in [0, 0, 0, 1], [1, 0, 0, 0]:
        assert fit_tree(column(0, 1, 2, 3), y).predict(column(np.nan)).tolist() == [0]


@pytest.mark.parametrize("n_categories", [4, 200])
def test_categories_are_split_by_subsets(n_categories):
    X = column(*range(n_categories), 0).repeat(5, axis=0)
    model = fit_tree(X, X[:, 0] % 2, categorical_features=[True])
    assert model.n_nodes == 3
    assert model.predict(column(0, 1, 2, 3, 201, 1.5, 1e9, np.nan)).tolist() == [0, 1, 0, 1, 0, 0, 0, 0]


def test_equal_columns_are_equally_important(rng):
    x = rng.normal(size=(300, 1))
    model = fit_forest(x.repeat(5, axis=1), np.sin(9 * x[:, 0]) > 0, 200, max_features=None, random_state=0)
    np.testing.assert_allclose(model.feature_importances, 0.2, atol=0.03)


def test_hard_labels_are_fitted_exactly():
    assert fit_tree([[0, 0], [0, 1], [1, 0], [1, 1]], list("abba")).predict([[0, 1], [1, 1]]).tolist() == ["b", "a"]
    X, y = column(*range(5000)), np.arange(5000) % 2
    assert_same(pickle.loads(pickle.dumps(fit_tree(X, y))).predict(X), y)


@pytest.mark.parametrize(("X", "y"), [([[1]], [7]), ([[1], [2]], [7, 7]), ([[1], [1], [1]], [7, 7, 8])])
def test_one_leaf(X, y):
    model = fit_tree(X, y)
    assert (model.n_nodes, model.predict([[0]]).tolist(), model.feature_importances.tolist()) == (1, [7], [0])


def test_best_first_takes_the_largest_gains():
    X, y = column(*range(6)), [0, 1, 10, 10, 100, 104]
    assert fit_tree(X, y, "squared_error", max_leaf_nodes=4).predict(X).tolist() == [0.5, 0.5, 10, 10, 100, 104]
    assert fit_tree(X, y, "squared_error", min_impurity_decrease=1.4).predict(X).tolist() == [
        0.5,
        0.5,
        10,
        10,
        102,
        102,
    ]


def test_class_weights():
    model = fit_tree(np.zeros((4, 1)), list("aaab"), class_weight={"b": 9})
    assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]
    assert fit_tree(np.zeros((4, 1)), list("aaab"), class_weight="balanced").predict_proba([[0]]).tolist() == [
        [0.5, 0.5]
    ]


def test_out_of_bag_rows_are_unseen(rng):
    X = rng.normal(size=(1000, 2))
    y = np.c_[X[:, 0] > 0, rng.integers(3, size=1000)]
    model = fit_forest(X, y, 60, oob=True, random_state=0)
    easy, noise = (
        (shares.argmax(axis=1) == labels).mean() for shares, labels in zip(model.oob_prediction, y.T, strict=True)
    )
    assert easy > 0.98
    assert abs(noise - 1 / 3) < 0.05
    assert (model.predict(X) == y).mean() > 0.99


@pytest.mark.parametrize(
    "options", [{}, {"max_leaf_nodes": 50}, {"splitter": "random"}, {"criterion": "squared_error"}]
)
@pytest.mark.parametrize("n_trees", [1, 8])
def test_same_bits_on_any_threads(rng, options, n_trees):
    X, y, weights = random_problem(rng, 20_000, "gini", 1)

    def fit_and_predict():
        model = fit_forest(X, y[:, 0], n_trees, sample_weight=weights, max_features=2, random_state=0, **options)
        return model.nodes.view(np.uint8), model.feature_importances, model.predict(X)

    assert_same_on_any_threads(fit_and_predict)


@pytest.mark.parametrize("disguise", DISGUISES)
def test_input_as_people_hold_it(rng, disguise):
    X, y = rng.normal(size=(200, 4)), rng.normal(size=200)
    models = [fit_forest(table, y, 3, "squared_error", random_state=0) for table in (X, DISGUISES[disguise](X))]
    assert_same(models[1].predict(DISGUISES[disguise](X)), models[0].predict(X))


@pytest.mark.parametrize("table", sorted(BAD_TABLES.keys() - {"NaN"}))
def test_bad_tables(table):
    for call in lambda X: fit_tree(X, [0, 1, 1]), fit_tree(np.eye(2), [0, 1]).predict:
        with pytest.raises((ValueError, TypeError), match="X"):
            call(BAD_TABLES[table])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("y", value) for value in ([0, 1], [0, 1, np.nan], [0.5, 1, 2], np.zeros((3, 0)))),
        *((name, 0) for name in ("n_estimators", "max_depth", "min_samples_leaf", "max_features", "max_samples")),
        *(("categorical_features", value) for value in ([0], [2], [True], "a")),
        ("X", [[np.nan, 0], [np.inf, 0], [0, 0]]),
        ("max_leaf_nodes", 1),
        ("min_samples_split", 1.5),
        ("sample_weight", [0, 0, 0]),
        ("class_weight", {0: 0, 1: 0}),
        ("criterion", "best"),
        ("splitter", "gini"),
        ("max_dept", 3),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        fit_forest(**{"X": [[0, 0], [299, 1], [2, 2]], "y": [0, 1, 1], name: value})


def test_saved_model(rng, tmp_path):
    X = rng.normal(size=(2000, 4))
    model = fit_forest(X, rng.integers(26, size=2000), 5, min_samples_leaf=5, random_state=0)
    assert len(pickle.dumps(model)) <= 64 * model.n_nodes
    for copy in reloaded(model, tmp_path):
        assert_same(copy.predict_proba(X), model.predict_proba(X))
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    sound = model.nodes
    for name, value in ("link", 0), ("link", 10**8), ("feature", 4), ("feature", -27):
        vars(model)["nodes"] = sound.copy()
        model.nodes[name][0] = value
        with pytest.raises(ValueError, match="nodes"):
            pickle.loads(pickle.dumps(model))


def test_memory():
    setup = "X = rng.standard_normal((200_000, 50), np.float32)"
    assert extra_megabytes(setup, "mlkernels.fit_forest(X, X[:, 0] > 0, 2, n_jobs=2)") < 2 * 38
