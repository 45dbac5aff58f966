import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import AdaBoostClassifier, BaggingRegressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.tree import export_graphviz

from mlkernels.sklearn import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    to_sklearn,
)

DIGITS, LABELS = load_digits(return_X_y=True)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 3))
Y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + RNG.normal(0, 0.3, 900)
WEIGHTS = RNG.uniform(0.5, 2, 900)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (DecisionTreeClassifier(class_weight="balanced"), np.digitize(Y, [-1, 0.5])),
        (DecisionTreeClassifier(criterion="entropy"), np.c_[Y > 0, np.digitize(X[:, 2], [-1, 1])]),
        (DecisionTreeRegressor(ccp_alpha=0.01), Y),
        (DecisionTreeRegressor(criterion="poisson"), np.c_[np.exp(Y), Y**2]),
    ],
)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_without_ties_the_tree_is_the_parents(model, y, missing):
    rows = np.where(np.random.default_rng(1).random(X.shape) < missing, np.nan, X)
    model.set_params(max_depth=4, min_samples_leaf=30)
    ours, stock = (each.fit(rows, y, WEIGHTS).tree_.__getstate__() for each in (model, to_sklearn(model)))
    assert ours["max_depth"] == stock["max_depth"]
    np.testing.assert_allclose(ours["values"], stock["values"], atol=1e-12)
    for name in (
        "left_child",
        "right_child",
        "feature",
        "threshold",
        "impurity",
        "n_node_samples",
        "weighted_n_node_samples",
    ):
        np.testing.assert_allclose(ours["nodes"][name], stock["nodes"][name], atol=1e-7, err_msg=name)


@pytest.mark.parametrize(
    "cls", [RandomForestClassifier, ExtraTreesClassifier, RandomForestRegressor, ExtraTreesRegressor]
)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_forests_predict_what_their_trees_do(cls, n_outputs):
    y = np.c_[np.digitize(Y, [-1, 0, 1]), Y > 0][:, :n_outputs].squeeze()
    model, rows = cls(7, min_samples_leaf=3, random_state=0).fit(X, y), np.where(X > 1.5, np.nan, X)
    for method in {"predict", "predict_proba"} & set(dir(model)):
        found, wanted = (getattr(each, method)(rows) for each in (model, to_sklearn(model)))
        np.testing.assert_array_equal(
            *(np.hstack(x) if isinstance(x, list) else x for x in (found, wanted)), strict=True
        )
    model.estimators_ = model.estimators_[:2]
    np.testing.assert_array_equal(model.predict(X), to_sklearn(model).predict(X))


@pytest.mark.parametrize("class_weight", [None, "balanced", "balanced_subsample"])
def test_bootstraps_and_scores_are_the_parents(class_weight):
    model = RandomForestClassifier(60, oob_score=True, max_samples=0.8, class_weight=class_weight, random_state=0)
    stock = to_sklearn(model).fit(DIGITS, LABELS)
    assert model.fit(DIGITS, LABELS).oob_score_ == pytest.approx(stock.oob_score_, abs=0.012)
    for ours, theirs in zip(model.estimators_, stock.estimators_, strict=True):
        assert (type(ours), ours.get_params(), vars(ours).keys()) == (
            type(theirs),
            theirs.get_params(),
            vars(theirs).keys(),
        )
        np.testing.assert_allclose(ours.tree_.value[0], theirs.tree_.value[0])


def test_a_warm_start_grows_the_same_forest():
    warm = RandomForestRegressor(3, warm_start=True, random_state=0).fit(X, Y)
    warm.predict(X)
    cold = RandomForestRegressor(8, random_state=0).fit(X, Y)
    np.testing.assert_array_equal(warm.set_params(n_estimators=8).fit(X, Y).predict(X), cold.predict(X))


def test_other_tools_work_on_our_trees():
    rows = np.c_[X, np.zeros(900)]
    forest = RandomForestRegressor(10, random_state=0).fit(rows, X[:, 0])
    assert permutation_importance(forest, rows, X[:, 0], random_state=0).importances_mean.argmax() == 0
    curve = partial_dependence(forest, rows, [0], method="recursion")
    np.testing.assert_allclose(curve["average"][0], curve["grid_values"][0], atol=0.05)
    assert "x[0] <=" in export_graphviz(forest.estimators_[0], max_depth=1)
    assert AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), random_state=0).fit(X, Y > 0).score(X, Y > 0) > 0.85
    assert BaggingRegressor(DecisionTreeRegressor(), random_state=0).fit(X, Y).score(X, Y) > 0.9


@pytest.mark.parametrize("n_rows", [1, 900])
@pytest.mark.parametrize("fields", [["children_left", "children_right"], ["feature"]])
def test_a_damaged_tree_is_refused(n_rows, fields):
    model = RandomForestRegressor(2, random_state=0).fit(X, Y)
    for field in fields:
        getattr(model.estimators_[1].tree_, field)[0] = 10**6
    with pytest.raises(ValueError, match="nodes"):
        model.predict(X[:n_rows])


@pytest.mark.parametrize("n_rows", [1, 900])
def test_trees_that_are_edited_between_predictions(n_rows):
    model, rows = RandomForestRegressor(3, random_state=0).fit(X, Y), X[:n_rows]
    first, second, third = (each.tree_ for each in model.estimators_)
    other_side = -9 if rows[0, second.feature[0]] < second.threshold[0] else 9
    for array, place, value in (first.value, ..., 7), (second.threshold, 0, other_side), (third.children_left, 0, -1):
        before = model.predict(rows)
        array[place] = value
        assert (model.predict(rows) != before).any()
        np.testing.assert_allclose(model.predict(rows), to_sklearn(model).predict(rows), rtol=1e-14)


@pytest.mark.parametrize("cls", [RandomForestClassifier, RandomForestRegressor])
def test_a_row_gets_the_same_bits_alone(cls):
    rows = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
    model = cls(7, min_samples_leaf=2, random_state=0).fit(rows, np.c_[Y, -Y].round())
    predict = getattr(model, "predict_proba", model.predict)
    alone = np.concatenate([predict(row[None]) for row in rows[:40]], axis=-2)
    np.testing.assert_array_equal(alone, np.array(predict(rows))[..., :40, :])
