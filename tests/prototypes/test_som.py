import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import sparse

from mlkernels import SOMModel, fit_som, plot_components, plot_labels, plot_u_matrix

from ..helpers import BAD_TABLES, DISGUISES, assert_same, assert_same_on_any_threads, extra_megabytes, reloaded
from ..oracles import prototypes as oracle

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.standard_normal((120, 5)) + 0.5, RNG.integers(4, size=120) / 2
GRIDS = [
    ((7,), "rectangular", True),
    ((5, 9), "rectangular", False),
    ((3, 5), "hexagonal", False),
    ((4, 3), "hexagonal", True),
    ((2, 3, 4), "rectangular", True),
    ((3, 3, 2), "hexagonal", False),
]
ALGORITHMS = pytest.mark.parametrize("algorithm", ["batch", "online"])


@ALGORITHMS
@pytest.mark.parametrize("neighborhood", ["gaussian", "bubble"])
@pytest.mark.parametrize(("number", "grid"), list(enumerate(GRIDS)))
def test_training_follows_the_plain_loop(algorithm, neighborhood, number, grid):
    (shape, topology, toroidal), metric = grid, list(oracle.METRICS)[number % 3]
    # Under a bubble, two units of a batch map can become equal, and then rounding picks the winner.
    n_epochs = 1 if (algorithm, neighborhood) == ("batch", "bubble") else 3
    init, distances = X[: np.prod(shape)] + 0.1, oracle.grid_distances(*grid)
    layout = {"topology": topology, "toroidal": toroidal, "neighborhood": neighborhood, "metric": metric}
    schedule = {"algorithm": algorithm, "max_iter": n_epochs, "sigma": (2, 0.6), "learning_rate": 0.3, "shuffle": False}
    model = fit_som(X, shape, init=init, sample_weight=WEIGHTS, **layout, **schedule)
    expected = oracle.som(X, WEIGHTS, init, distances, algorithm, n_epochs, (2, 0.6), 0.3, neighborhood, metric)
    np.testing.assert_allclose(model.centers, expected, atol=1e-11)
    assert_same(model.adjacent_pairs(), np.argwhere(np.triu(np.isclose(distances, 1))))


def test_a_hexagonal_3x5_grid_has_30_adjacent_pairs():
    assert len(fit_som(X, (3, 5), topology="hexagonal").adjacent_pairs()) == 30


def test_one_batch_step_by_hand():
    h, model = np.exp(-0.5), fit_som([[0], [10]], (1, 2), init=[[1], [9]], sigma=1, max_iter=1)
    np.testing.assert_allclose(model.centers[:, 0], [10 * h / (1 + h), 10 / (1 + h)])


@pytest.mark.parametrize("sigma", [0.001, 0])
def test_a_tiny_sigma_is_a_k_means_step_and_idle_units_stay(sigma):
    model = fit_som([[0], [2], [10]], 3, init=[[0], [50], [9]], sigma=sigma, max_iter=1)
    assert model.centers.tolist() == [[1], [50], [10]]


@ALGORITHMS
@pytest.mark.parametrize("init", ["pca", "sample"])
def test_equal_rows_give_equal_units(algorithm, init):
    assert fit_som([[0.1, 7]] * 4, (3, 3), algorithm=algorithm, init=init).centers.tolist() == [[0.1, 7]] * 9


def test_measures_by_hand():
    model, rows = SOMModel([[0], [8], [2]], (1, 3)), [[1], [0], [7], [30]]
    assert model.predict(rows).tolist() == [0, 0, 1, 1]
    assert model.transform(rows)[0].tolist() == [1, 7, 1]
    assert model.quantization_error(rows) == 6
    assert model.topographic_error(rows) == 0.5
    assert model.topographic_error(rows, [1, 2, 1, 0]) == 0.75
    assert SOMModel(model.centers, 3, toroidal=True).topographic_error(rows) == 0
    assert model.hits(rows).tolist() == [[2, 2, 0]]
    assert model.u_matrix().tolist() == [[8, 7, 6]]
    assert model.majority_labels([*rows, [9]], list("baccb")).tolist() == [["a", "c", None]]
    assert SOMModel([[1, 0], [3, 4]], 2, metric="cosine").u_matrix() == pytest.approx([0.4, 0.4])
    assert SOMModel([[1, 0], [3, 4]], 2, metric="manhattan").u_matrix().tolist() == [6, 6]


@ALGORITHMS
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e30, 0), (1, 1e9)])
def test_a_map_unfolds_over_a_sheet(algorithm, scale, offset):
    rows = np.random.default_rng(0).random((3000, 2)) * [1, 2] * scale + offset
    model = fit_som(rows, (6, 12), topology="hexagonal", algorithm=algorithm, random_state=0)
    assert model.topographic_error(rows) < 0.05
    assert model.quantization_error(rows) < 0.07 * scale  # a perfect tiling has 0.063


@ALGORITHMS
def test_same_bits_on_any_threads(algorithm):
    rows = np.random.default_rng(0).standard_normal((400, 70), np.float32)
    assert_same_on_any_threads(lambda: fit_som(rows, (30, 31), algorithm=algorithm, max_iter=2, random_state=0).centers)


@ALGORITHMS
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_sparse_is_dense(algorithm, metric):
    rows = X.clip(0) + np.eye(1, 5)
    models = [
        fit_som(x, (3, 4), algorithm=algorithm, metric=metric, random_state=0) for x in (sparse.csr_array(rows), rows)
    ]
    np.testing.assert_allclose(models[0].centers, models[1].centers, atol=1e-12)


@pytest.mark.parametrize("disguise", DISGUISES)
def test_input_as_people_hold_it(disguise):
    assert_same(fit_som(DISGUISES[disguise](X), (3, 3)).centers, fit_som(X, (3, 3)).centers)


@pytest.mark.parametrize("name", BAD_TABLES)
def test_bad_tables_are_refused(name):
    with pytest.raises((ValueError, TypeError), match="X"):
        fit_som(BAD_TABLES[name], (2, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"shape": (0, 3)},
        {"shape": ()},
        {"shape": (2, 2, 2, 2)},
        {"shape": (10**6, 10**6)},
        {"shape": (3, 4), "topology": "hexagonal", "toroidal": True},
        {"sigma": (1, -1)},
        {"sigma": (3, 2, 1)},
        {"learning_rate": -0.1},
        {"init": np.zeros((99, 5))},
        {"init": "zeros"},
        {"algorithm": "neural gas"},
        {"metric": "chebyshev"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_bad_arguments_are_refused_by_name(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        fit_som(X, **options)


def test_a_large_map_needs_no_matrix_of_all_units():
    fit = "m = mlkernels.fit_som(X, (150, 150), sigma=30, max_iter=1); m.u_matrix(); m.topographic_error(X)"
    assert extra_megabytes("X = rng.random((5000, 8)); import scipy.linalg", fit) < 50


def test_saved_models(tmp_path):
    model = fit_som(X, (4, 4), topology="hexagonal", toroidal=True, metric="cosine")
    for loaded in reloaded(model, tmp_path):
        assert_same([loaded.predict(X), loaded.u_matrix()], [model.predict(X), model.u_matrix()])


def test_plots_show_the_values_in_hexagons_that_tile():
    matplotlib.use("Agg")
    model = fit_som(X, (3, 5), topology="hexagonal")
    [cells] = plot_u_matrix(model).collections
    assert_same(np.asarray(cells.get_array()), model.u_matrix().ravel())
    corners = [set(map(tuple, path.vertices.round(9) + 0)) for path in cells.get_paths()]
    assert {len(each) for each in corners} == {6}
    assert all(len(corners[unit] & corners[other]) == 2 for unit, other in model.adjacent_pairs())
    assert plot_components(model, [4, 1], names="abcde").axes[0].get_title() == "e"
    assert [text.get_text() for text in plot_labels(model, X, X[:, 0] > 0).get_legend().texts] == ["False", "True"]
    pyplot.close("all")
