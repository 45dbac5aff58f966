"""Each family again, on tables and shapes unlike those of its own races: small and middling, in both types."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from . import test_attention as attention
from . import test_boosting as boosting
from . import test_cluster as cluster
from . import test_convolution as convolution
from . import test_linear as linear
from . import test_neighbors as neighbors
from . import test_prototypes as prototypes
from . import test_svm as svm
from . import test_trees as trees
from .datasets import mlbench, standardised

# From the Statlog project (Michie, Spiegelhalter and Taylor), and Gorman and Sejnowski's sonar echoes.
TABLES = {
    "sonar f64 208x60": ("Sonar", "Class", np.float64),
    "DNA 3186x180": ("DNA", "Class", np.float32),
    "satellite f64 6435x36": ("Satellite", "classes", np.float64),
    "shuttle 58000x9": ("Shuttle", "Class", np.float32),
}


def parts(name):
    """Shuffled and standardised: four fifths of the rows and their labels, and then the rest."""
    *source, dtype = TABLES[name]
    X, y = mlbench(*source)
    order = np.random.default_rng(0).permutation(len(X))
    X, y, count = standardised(X)[order].astype(dtype), y[order], len(X) * 4 // 5
    return X[:count], y[:count], X[count:], y[count:]


def from_one_start(load, X, k):
    model = load()(k, init=cluster.start(X, k))
    return lambda: model.fit(X).inertia_


def learners(name):
    group, data = f"other data, {name}", partial(parts, name)

    def rows():
        return data()[0]

    def as_accurate(ours, theirs):
        """On so few rows, two seeds of one library differ by as much."""
        return theirs > ours - 0.5 / len(data()[2]) ** 0.5

    return [
        neighbors.nearest(group, "kNN", lambda: data()[::2], neighbors.WIDE, k=5),
        neighbors.matrix_race("pairwise_distances", lambda: (rows()[:5000], None), "euclidean", group),
        cluster.through_estimators(group, "k-means", rows, 12, from_one_start),
        cluster.mixture(group, "mixture", rows, 5, "diag"),
        svm.race(group, "SVC", data),
        svm.race(group, "SVC, predict", data, partial(svm.predict, None)),
        replace(trees.race(group, "forest", data), agrees=as_accurate),
        replace(trees.race(group, "forest, predict", data, partial(trees.predict, None)), agrees=as_accurate),
        boosting.race(group, "boosting", data),
        prototypes.map_race(group, "SOM", rows, (8, 12), sigma=(1.2, 0.19)),
        linear.race(group, "logistic regression", lambda: data()[:2]),
        linear.race(group, "PCA", lambda: (rows(),), linear.components),
    ]


Layer, Case = convolution.Layer, attention.Case
LAYERS = [
    Layer(3, 16, 32, 20),
    Layer(5, 20, 50, 12, 100),
    Layer(3, 320, 320, 32, 2),
    Layer(1, 40, 240, 28, 4),
    Layer(11, 3, 96, 227, 2, stride=4),
]
DOUBLE = Layer(3, 24, 48, 40, 4, dtype=np.float64)
CASES = [
    Case(1, 6, 20, 64),
    Case(32, 8, 16, 16),
    Case(2, 16, 77, 48, is_causal=True),
    Case(1, 16, 577, 72),
    Case(8, 14, 700, 64, kv_heads=2, decodes=True),
    Case(4, 4, 100, 24, dtype="float64"),
]
RACES = [
    *(race for name in TABLES for race in learners(name)),
    *convolution.through_each_interface("other layers", LAYERS),
    convolution.race("other layers, float64", DOUBLE, convolution.ours_in_torch("NCHW"), convolution.in_torch("NCHW")),
    *(attention.race("other attention", case) for case in CASES),
    *(attention.race("other attention, through torch", case, attention.OURS_IN_TORCH) for case in CASES),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
