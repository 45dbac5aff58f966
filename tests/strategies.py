"""Tables that are hard for a screen, a tree or a tie-break."""

import numpy as np
from hypothesis import strategies as st


def _outlier(rng, shape):
    x = rng.normal(size=shape)
    x[rng.integers(len(x))] *= 1e18
    return x


KINDS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "small integers": lambda rng, shape: rng.integers(-2, 3, shape),
    "tenths": lambda rng, shape: rng.integers(0, 9, shape) / 10,
    "duplicates": lambda rng, shape: rng.normal(size=(4, shape[1]))[rng.integers(4, size=shape[0])],
    "far away": lambda rng, shape: rng.integers(0, 50, shape) + 2.0**20,
    "tight clusters": lambda rng, shape: rng.integers(3, size=(shape[0], 1)) * 1e3 + rng.normal(0, 1e-3, shape),
    "uneven columns": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-4, 4, shape[1]),
    "uneven rows": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-30, 30, (shape[0], 1)),
    "mostly zero": lambda rng, shape: rng.random(shape) * (rng.random(shape) < 0.15),
    "sorted": lambda rng, shape: rng.random(shape).cumsum(0),
    "huge": lambda rng, shape: rng.normal(size=shape) * 1e30,
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-30,
    "one outlier": _outlier,
}
DTYPES = st.sampled_from([np.float32, np.float64])


@st.composite
def rows_and_queries(draw, widest=80):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.sampled_from([2, 17, 64, 65, 300, 1500]))
    n_queries, width = draw(st.integers(1, 30)), draw(st.integers(1, widest))
    table = KINDS[draw(st.sampled_from(sorted(KINDS)))](rng, (n_rows + n_queries, width))
    chosen = rng.permutation(len(table))
    rows, queries = table[np.sort(chosen[:n_rows])], table[chosen[n_rows - 1 : -1]]  # one query is a row
    return rows.astype(draw(DTYPES)), queries.astype(draw(DTYPES))
