import itertools

import numpy as np
import pytest
from scipy import sparse

from mlkernels import LVQModel, chow_rule, fit_lvq, fit_reject_rule, rejection_curve

from ..helpers import BAD_TABLES, assert_same, assert_same_on_any_threads, reloaded
from ..oracles import prototypes as oracle

RNG = np.random.default_rng(0)
y = RNG.integers(3, size=150)
X, WEIGHTS = RNG.standard_normal((150, 6)) + y[:, None] * np.eye(1, 6), RNG.integers(4, size=150) / 2
ALGORITHMS = "lvq1", "olvq1", "lvq2.1", "lvq3", "glvq", "gmlvq"
RULES = [pair for pair in itertools.product(ALGORITHMS, ["euclidean", "manhattan"]) if pair != ("gmlvq", "manhattan")]


@pytest.mark.parametrize("counts", [[1, 1, 1], [2, 30, 41]])
@pytest.mark.parametrize(("algorithm", "metric"), RULES)
def test_each_rule_follows_the_plain_loop(algorithm, metric, counts):
    init, labels = X[: sum(counts)] * 0.9, np.repeat([0, 1, 2], counts)
    options = {"algorithm": algorithm, "metric": metric, "max_iter": 3, "learning_rate": 0.1, "shuffle": False}
    model = fit_lvq(X, y, counts, init=init, sample_weight=WEIGHTS, **options)
    prototypes, omega = oracle.lvq(X, y, WEIGHTS, init, labels, algorithm, 3, 0.1, metric)
    np.testing.assert_allclose(model.prototypes, prototypes, atol=1e-11)
    assert_same([model.prototype_labels, init], [labels, X[: sum(counts)] * 0.9])
    if algorithm == "gmlvq":
        np.testing.assert_allclose(model.relevance_matrix, omega.T @ omega, atol=1e-12)
        nearest = np.linalg.norm((X[:, None] - prototypes) @ omega.T, axis=2).argmin(axis=1)
        assert_same([model.predict(X), model.predict(sparse.csr_array(X))], [labels[nearest]] * 2)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("width", [3, 100])
def test_winners_that_float32_cannot_tell_apart(metric, width):
    rng = np.random.default_rng(0)
    rows = rng.choice([-1, 1], (150, 1)) + 1e-7 * rng.standard_normal((150, width))
    model = fit_lvq(rows, y, 7, init=rows[:21], metric=metric, max_iter=1, shuffle=False)
    expected = oracle.lvq(rows, y, np.ones(150), rows[:21], np.repeat([0, 1, 2], 7), "lvq1", 1, 0.05, metric)[0]
    np.testing.assert_allclose(model.prototypes, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("conscience", [0, 0.7])
def test_competitive_learning_follows_the_plain_loop(conscience):
    model = fit_lvq(X, None, 9, init=X[:9] * 3, conscience=conscience, sample_weight=WEIGHTS, shuffle=False)
    expected = oracle.lvq(X, None, WEIGHTS, X[:9] * 3, None, "lvq1", 10, 0.05, "euclidean", conscience)[0]
    np.testing.assert_allclose(model.prototypes, expected, atol=1e-12)


def test_a_conscience_revives_dead_units():
    init = np.vstack([X[0], X[1:4] + 20])
    used = [len(set(fit_lvq(X, None, 4, init=init, conscience=each, random_state=0).predict(X))) for each in (0, 1)]
    assert used == [1, 4]


@pytest.mark.parametrize(("label", "moved"), [("a", 1.5), ("b", 0.5)])
def test_only_the_winner_moves_and_a_tie_goes_to_the_first(label, moved):
    options = {"init": [[1], [3]], "learning_rate": 0.25, "max_iter": 1, "shuffle": False, "sample_weight": [1, 0]}
    assert fit_lvq([[2], [9]], [label, "ba"[label == "b"]], **options).prototypes.tolist() == [[moved], [3]]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_xor_from_any_seed(algorithm):
    corners = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 25, axis=0)
    rows, labels = corners + 0.08 * RNG.standard_normal((100, 2)), corners.sum(axis=1) % 2
    for seed in range(30):
        assert_same(fit_lvq(rows, labels, 2, algorithm=algorithm, random_state=seed).predict(rows), labels)


def test_gmlvq_finds_the_feature_that_matters():
    assert fit_lvq(X, y, algorithm="gmlvq", max_iter=400, random_state=0).relevance_matrix[0, 0] > 0.6


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_class_and_fewer_rows_than_prototypes(algorithm):
    assert fit_lvq([[1, 2]], ["a"], algorithm=algorithm).prototypes.tolist() == [[1, 2]]
    assert fit_lvq([[0], [1]], [5, 7], 3, algorithm=algorithm).predict([[0], [1]]).tolist() == [5, 7]


def test_same_bits_on_any_threads_and_from_sparse_rows():
    rows = np.tile(X.clip(0), 100)
    assert_same_on_any_threads(lambda: fit_lvq(rows, y, 30, algorithm="glvq", max_iter=2, random_state=0).prototypes)
    assert_same(*(fit_lvq(x, y, 3, init="sample", random_state=0).prototypes for x in (sparse.csc_array(rows), rows)))


@pytest.mark.parametrize("name", BAD_TABLES)
def test_bad_tables_are_refused(name):
    with pytest.raises((ValueError, TypeError), match="X"):
        fit_lvq(BAD_TABLES[name], [0, 1, 0])


@pytest.mark.parametrize(
    "options",
    [
        {"prototypes_per_class": 0},
        {"prototypes_per_class": [1, 2]},
        {"prototypes_per_class": 1.5},
        {"learning_rate": -1},
        {"learning_rate": 1, "y": np.arange(150) % 8, "max_iter": 1000},
        {"algorithm": "lvq4"},
        {"metric": "manhattan", "algorithm": "gmlvq"},
        {"init": np.zeros((2, 6))},
        {"conscience": 1},
        {"y": y[1:]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bad_arguments_are_refused_by_name(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fit_lvq(**{"X": X, "y": y, "random_state": 0} | options)


def test_too_many_prototypes_are_refused_at_once():
    with pytest.raises(MemoryError):
        fit_lvq(X, y, 10**12)


def test_saved_models(tmp_path):
    model = fit_lvq(X, y, 2, algorithm="gmlvq")
    rule = fit_reject_rule(model.reliabilities(X), model.predict(X) == y, reject_cost=0.3)
    for loaded in reloaded((model, rule), tmp_path):
        assert_same(loaded[1].accepts(loaded[0].reliabilities(X)), rule.accepts(model.reliabilities(X)))


def test_reliabilities_by_hand():
    model = LVQModel([[0], [2], [10]], ["a", "a", "b"], reach=2)
    np.testing.assert_allclose(
        model.reliabilities([[0], [6], [4], [-38]]), [[1, 1], [1 / 3, 0], [0.5, 2 / 3], [0.05, 10 / 48]]
    )
    assert fit_lvq([[-3], [3]], [0, 0], learning_rate=0).reach == 3


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("reject_cost", [0, 0.5, 1.5, 5])
def test_the_fitted_rule_costs_least(width, reject_cost):
    rng = np.random.default_rng(width)
    reliabilities = rng.integers(12, size=(200, width)) / 11
    is_correct = rng.random(200) < 0.2 + reliabilities.min(axis=1)

    def cost(accepted):
        return np.where(accepted, 4 * ~is_correct, reject_cost).mean()

    least = min(
        cost((reliabilities > each).all(axis=1)) for each in itertools.product(np.arange(-1, 12) / 11, repeat=width)
    )
    rule = fit_reject_rule(reliabilities.squeeze(), is_correct, error_cost=4, reject_cost=reject_cost)
    assert rule.cost == pytest.approx(least) == cost(rule.accepts(reliabilities))


def test_chows_rule_and_the_curve_by_hand():
    assert chow_rule([[0.7, 0.3], [0.25, 0.75], [0, 1]], error_cost=4, reject_cost=1).tolist() == [False, True, True]
    curve = rejection_curve([0.9, 0.1, 0.5, 0.5], [True, False, False, True])
    np.testing.assert_allclose(curve, [[0, 0.25, 0.75], [0.5, 1 / 3, 0], [-np.inf, 0.1, 0.5]])
    with pytest.raises(ValueError, match="sum to 1"):
        chow_rule([[2, 3]], reject_cost=0.1)
    with pytest.raises(ValueError, match="is_correct"):
        rejection_curve([0.1, 0.2], [3, 1])
