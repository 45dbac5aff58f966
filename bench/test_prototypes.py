"""Races for SOM and LVQ. An answer is the quantisation error, or the error on other rows."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import mlkernels

from .datasets import fashion, fashion_labels, flights, gaussian, labelled_letter, letter, standardised
from .race import Race

R_SERVER = """
library(class); folder <- commandArgs(TRUE)[1]; width <- as.integer(commandArgs(TRUE)[2])
table <- function(name, width) {
  path <- file.path(folder, name); matrix(readBin(path, "double", file.size(path) / 8), ncol = width, byrow = TRUE)
}
x <- table("X", width); y <- factor(table("y", 1))
start <- list(x = table("init", width), cl = factor(table("labels", 1)))
input <- file("stdin", "r")
while (length(readLines(input, 1))) {
  writeBin(c(t(lvq1(x, y, start, niter = 10 * nrow(x), alpha = 0.05)$x)), file.path(folder, "found")); cat("done\\n")
}
"""


def error_of(units, X):
    return mlkernels.knn(np.reshape(units, (-1, X.shape[1])), X[:20_000], 1)[0].mean()


def our_map(shape, X, **options):
    return lambda: partial(error_of, mlkernels.fit_som(X, shape, random_state=0, **options).centers, X)


def our_estimator(shape, X):
    from mlkernels.sklearn import SOM

    return lambda: partial(error_of, SOM(shape).fit(X).cluster_centers_, X)


def fastersom(shape, X):
    from fastersom import SOM

    model = SOM(*shape, n_epochs=10, init="sample", random_state=0, device="cpu")
    return lambda: partial(error_of, np.asarray(model.fit(X).weights_), X)


def minisom(shape, X):
    from minisom import MiniSom

    def train():
        options = {"decay_function": "linear_decay_to_zero", "sigma_decay_function": "inverse_decay_to_one"}
        model = MiniSom(*shape, X.shape[1], sigma=max(shape) / 4, random_seed=0, **options)
        model.random_weights_init(X)
        model.train(X, len(X), random_order=True)
        return partial(error_of, model.get_weights(), X)

    return train


def labelled(X, y, rows, labels):
    """With ten rows of each class to start from."""
    chosen = np.concatenate([np.flatnonzero(y == label)[:10] for label in np.unique(y)])
    return X.astype(np.float64), y, X[chosen].astype(np.float64), y[chosen], rows, labels


def letters():
    X, y = standardised(letter()), labelled_letter()[1]
    return labelled(X[:16_000], y[:16_000], X[16_000:], y[16_000:])


def fashions():
    return labelled(fashion("train", 10_000), fashion_labels("train", 10_000), fashion("t10k"), fashion_labels("t10k"))


def mistakes(prototypes, own_labels, rows, labels):
    return np.mean(mlkernels.LVQModel(prototypes, own_labels).predict(rows) != labels)


def our_lvq(X, y, init, *test):
    return lambda: partial(mistakes, mlkernels.fit_lvq(X, y, 10, init=init, random_state=0).prototypes, *test)


def r_lvq(X, y, init, *test):
    """R holds the data before the clock starts."""
    if not shutil.which("Rscript"):
        raise ImportError("R is missing; it comes with Debian's r-cran-class")
    folder = tempfile.TemporaryDirectory()
    for name, array in {"X": X, "y": y, "init": init, "labels": test[0]}.items():
        array.astype(np.float64).tofile(Path(folder.name, name))
    Path(folder.name, "server.R").write_text(R_SERVER)
    command = ["Rscript", Path(folder.name, "server.R"), folder.name, str(X.shape[1])]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def train():
        server.stdin.write(b"\n")
        server.stdout.readline()
        return partial(mistakes, np.fromfile(Path(folder.name, "found")).reshape(init.shape), *test)

    train()
    return train


def map_race(group, name, data, shape, ours=our_map, **options):
    """The race counts only if our error is at most 2% above the peer's."""
    peer = minisom if "algorithm" in options else fastersom
    return Race(
        group,
        name,
        lambda: (data(),),
        partial(ours, shape, **options),
        {peer.__name__: partial(peer, shape)},
        lambda ours, theirs: ours < 1.02 * theirs,
        as_answer=lambda error: error(),
    )


def lvq_race(name, data):
    return Race(
        "LVQ1",
        name,
        data,
        our_lvq,
        {"R class": r_lvq},
        lambda ours, theirs: ours < theirs + 0.01,
        as_answer=lambda e: e(),
    )


def scaled_flights():
    return standardised(flights()[0][:300_000]).astype(np.float32)


MAIN, MORE, ONLINE = "SOM", "SOM, other uses", {"algorithm": "online", "max_iter": 1}
RACES = [
    map_race(MAIN, "batch, fashion 60000x784, 20x20", partial(fashion, "train"), (20, 20)),
    map_race(MAIN, "batch, flights 300000x10, 30x30", scaled_flights, (30, 30)),
    map_race(MAIN, "online, letter f64 20000x16, 20x20", lambda: standardised(letter()), (20, 20), **ONLINE),
    map_race(MORE, "batch, letter f64, 100x100", lambda: standardised(letter()), (100, 100)),
    map_race(MORE, "batch, letter f64, 5x5", lambda: standardised(letter()), (5, 5), sigma=(1.5, 0.19)),
    map_race(
        MORE,
        "online, 5000 of letter f64, 100x100",
        lambda: standardised(letter())[:5000],
        (100, 100),
        sigma=(6, 0.7),
        **ONLINE,
    ),
    map_race(MORE, "online, letter f64, 5x5", lambda: standardised(letter()), (5, 5), **ONLINE),
    map_race(MORE, "estimator, Gaussian 50000x64, 15x25", partial(gaussian, 50_000, 64), (15, 25), our_estimator),
    lvq_race("letter f64 16000x16, 10 a class", letters),
    lvq_race("fashion f64 10000x784, 10 a class", fashions),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
