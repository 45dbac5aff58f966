"""Races for `matmul`, against NumPy's own BLAS."""

import numpy as np
import pytest

import mlkernels

from .race import Race


def product(m, k, n, orders="CC", dtype=np.float32, stack=()):
    """`orders` gives the layouts of A and B; with "T", B is the transpose of A."""

    def matrix(rng, rows, cols, order):
        if order == "F":
            return matrix(rng, cols, rows, "C").swapaxes(-1, -2)
        return rng.standard_normal((*stack, rows, cols), dtype)

    def data():
        rng = np.random.default_rng(0)
        a = matrix(rng, m, k, orders[0])
        return a, a.T if orders[1] == "T" else matrix(rng, k, n, orders[1])

    def work(a, b):
        operations = (1 if orders[1] == "T" else 2) * a.size * n
        large = sum(x.nbytes for x in (a, b) if x.nbytes > 2**25)  # the rest may stay in cache
        return {a.dtype.name: operations, "memory": large}

    a, b = (
        "Aᵀ" if orders[0] == "F" else "A",
        {"C": "B", "F": "Bᵀ", "T": "Aᵀ" if orders[0] == "C" else "A"}[orders[1]],
    )
    name = f"{a} {b}, {''.join(f'{size} of ' for size in stack)}{m}x{k}x{n}{', f64' * (dtype is np.float64)}"
    return Race(
        "matmul",
        name,
        data,
        lambda a, b: lambda: mlkernels.matmul(a, b),
        {"NumPy": lambda a, b: lambda: a @ b},
        lambda ours, theirs: np.allclose(ours, theirs, atol=1e-5 * k),
        work,
    )


RACES = [
    product(2048, 2048, 2048),
    product(2048, 2048, 2048, dtype=np.float64),
    product(1000, 1000, 1000, "FC"),
    product(1000, 1000, 1000, "CF", np.float64),
    product(256, 256, 256),
    product(100, 100, 100),
    product(8, 8, 8),
    product(1, 4096, 4096),
    product(1, 4096, 4096, "CF"),
    product(1, 768, 768),
    product(1, 768, 3072, "CF"),
    product(1, 256, 256, dtype=np.float64),
    product(100_000, 100, 1, dtype=np.float64),
    product(8, 768, 3072),
    product(32, 768, 3072, "CF"),
    product(20_000, 784, 10),
    product(100_000, 32, 8),
    product(4000, 16, 4000, "CF"),
    product(784, 20_000, 784, "FT"),
    product(128, 64, 128, "CF", stack=(96,)),
    product(4, 4, 4, stack=(10_000,)),
]


@pytest.mark.parametrize("race", RACES, ids=str)
def test_race(race, run_race):
    run_race(race)
