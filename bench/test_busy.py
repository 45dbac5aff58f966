"""How much longer each family takes while every core also has a process that spins. Twice is its fair share."""

import contextlib
import functools
import os
import subprocess
import sys

import numpy as np
import pytest

import mlkernels

from .datasets import china, gaussian, labelled_letter, standardised
from .race import turn
from .test_trees import delays, gaussians


def repeated(count, function, *args, **options):
    return lambda: [function(*args, **options) for _ in range(count)]


IMAGES, FILTERS = gaussian(8, 64 * 56 * 56).reshape(8, 64, 56, 56), gaussian(64, 64 * 9).reshape(64, 64, 3, 3)
TOKENS = gaussian(96 * 128, 64).reshape(8, 12, 128, 64)
CALLS = {
    "boosting": lambda: repeated(1, mlkernels.fit_boosting, *delays(300_000)[:2]),
    "boosting, 128 features": lambda: repeated(1, mlkernels.fit_boosting, gaussian(20_000, 128), np.arange(20_000) % 2),
    "boosting, 26 classes": lambda: repeated(1, mlkernels.fit_boosting, *labelled_letter(), max_iter=40),
    "kNN": lambda: repeated(2, mlkernels.knn, gaussian(100_000, 128), gaussian(5000, 128), 10),
    "k-means": lambda: repeated(1, mlkernels.kmeans, china(), 64, tol=0, random_state=0),
    "mixture": lambda: repeated(1, mlkernels.gaussian_mixture, china()[::10], 16, tol=0, max_iter=200, random_state=0),
    "SVC": lambda: repeated(1, mlkernels.fit_svc, standardised(delays(12_000)[0]), delays(12_000)[1]),
    "tree": lambda: repeated(1, mlkernels.fit_tree, *gaussians()[:2]),
    "forest": lambda: repeated(1, mlkernels.fit_forest, *labelled_letter()),
    "100 convolutions": lambda: repeated(100, mlkernels.conv2d, IMAGES, FILTERS, padding=1),
    "200 attentions": lambda: repeated(200, mlkernels.attention, TOKENS, TOKENS, TOKENS),
}


@contextlib.contextmanager
def busy_cores():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


@pytest.mark.parametrize("name", CALLS)
def test_on_a_busy_machine(name, benchmark):
    timed = functools.partial(turn, CALLS[name](), 1)
    quiet = np.median([timed() for _ in range(3)])
    with busy_cores():
        benchmark.pedantic(timed, rounds=3)
    busy = benchmark.stats.stats.median
    print(f"\n| {name} | {quiet * 1e3:.0f} ms | {busy * 1e3:.0f} ms | {busy / quiet:.1f} |")
