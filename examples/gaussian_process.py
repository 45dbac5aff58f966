"""Regression with a Gaussian process, and its error band, on `kernel_matrix`."""

from functools import partial

import numpy as np
from common import new_figure, report, save, steps
from scipy.linalg import cho_solve, cholesky, solve_triangular

import mlkernels

NOISE = 0.3


def curve(x):
    return np.sin(x[:, 0]) + np.sin(2.3 * x[:, 0]) / 2


def fitted(gamma):
    """The log of the evidence, and what prediction needs."""
    kernel = partial(mlkernels.kernel_matrix, gamma=gamma)
    root = cholesky(kernel(x) + NOISE**2 * np.eye(len(x)), lower=True)
    weights = cho_solve((root, True), y)
    return -y @ weights / 2 - np.log(root.diagonal()).sum(), kernel, root, weights


rng = np.random.default_rng(0)
x = rng.uniform(0, 10, (steps(400, 100), 1))
x = x[abs(x[:, 0] - 6) > 1]  # a gap, over which the band must widen
y = curve(x) + NOISE * rng.standard_normal(len(x))
_, kernel, root, weights = max(map(fitted, np.geomspace(0.05, 20, 12)), key=lambda found: found[0])

grid = np.linspace(-1, 11, 500)[:, None]
between = kernel(x, grid)
mean, deviation = weights @ between, np.sqrt(1 - (solve_triangular(root, between, lower=True) ** 2).sum(axis=0))
report("share of the true curve inside the 95% band", np.mean(abs(mean - curve(grid)) < 1.96 * deviation))

figure, ax = new_figure()
ax.fill_between(grid[:, 0], mean - 1.96 * deviation, mean + 1.96 * deviation, alpha=0.3, label="95% band")
ax.plot(x, y, "k.", markersize=2)
ax.plot(grid, np.c_[mean, curve(grid)], label=["mean", "truth"])
ax.legend()
save(figure, "gaussian_process")
