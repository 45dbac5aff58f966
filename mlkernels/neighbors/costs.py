"""The cost model: which engines to try, in what order, and when to give one up.

Every engine gives the same answer, so a poor estimate costs only time. Times are nanoseconds on one
core with AVX-512; other CPUs are slower at everything in about the same proportion.
"""

import enum
import functools
import itertools
import math
from typing import NamedTuple

from .._core._table import HAS_BYTE_PRODUCT
from .metrics import Kind, Metric

WIDEST_TREE = 16
WIDEST_SCREEN = 65536  # integer sums and the rounding bound both hold up to here
SCREENED_KINDS = {Kind.euclidean, Kind.cosine, Kind.inner_product}


class Method(enum.Enum):
    KD_TREE = enum.auto()
    BYTE_SCREEN = enum.auto()
    FLOAT_SCREEN = enum.auto()
    SCAN = enum.auto()
    INVERTED_INDEX = enum.auto()


class Cost(NamedTuple):
    build: float
    query: float  # each, on data that suits the method
    waste: float  # of one exact distance computed in vain


class Attempt(NamedTuple):
    """A method, with the waste at which the next one becomes cheaper: see `Search`."""

    method: Method
    nanoseconds: float
    credit: float = math.inf
    share: float = 0.0


def dense_costs(n_rows: int, width: int, metric: Metric, n_queries: int, k: int) -> dict[Method, Cost]:
    """In order of preference: each method copes with data that defeats those before it."""
    term = 0.04 if metric.kind is not Kind.minkowski else 0.4 if metric.p.is_integer() else 1.2
    reading = 0.1 * width / min(n_queries, 240)  # of a row of float32, which a batch shares
    selecting = 10 * k * (1 + math.log(n_rows / k))
    costs = {}
    if width <= WIDEST_TREE and metric.p >= 1 and metric.kind not in (Kind.cosine, Kind.inner_product):
        per_row = 0.6 + 3 * term * width
        rows_met = min(n_rows, (40 + 3 * k) * 1.55 ** (width - 1))
        build = 15_000 + n_rows * math.log2(n_rows) * (0.8 + 0.15 * width)
        costs[Method.KD_TREE] = Cost(build, 2 * selecting / math.log(3 * n_rows / k) + rows_met * per_row, per_row)
    if width <= WIDEST_SCREEN and metric.kind in SCREENED_KINDS:
        ranking = 8 + 0.2 * width
        fixed = 500 + selecting + 2 * k * ranking
        build = 40_000 + 100 * width + n_rows * (15 + 0.25 * width)
        if HAS_BYTE_PRODUCT:
            costs[Method.BYTE_SCREEN] = Cost(build, fixed + n_rows * (0.04 + 0.0025 * width + reading / 4), ranking)
        costs[Method.FLOAT_SCREEN] = Cost(1.3 * build, fixed + n_rows * (0.04 + 0.01 * width + reading), ranking)
    costs[Method.SCAN] = Cost(0, selecting + n_rows * (0.25 + term * width + 1.5 * reading), 0)
    return costs


@functools.lru_cache(maxsize=256)
def dense_plan(
    n_rows: int, width: int, metric: Metric, n_queries: int, k: int, built: frozenset[Method], reuses: int
) -> tuple[Attempt, ...]:
    """The cheapest method, then the cheapest of those after it, and so on to one that cannot fail.

    What is built now is expected to serve `reuses` calls like this one.
    """
    costs = dense_costs(n_rows, width, metric, n_queries, k)
    builds = {method: 0 if method in built else cost.build for method, cost in costs.items()}
    candidates, chain = list(costs), []
    while candidates:
        chain.append(min(candidates, key=lambda m: builds[m] / reuses + n_queries * costs[m].query))
        candidates = candidates[candidates.index(chain[-1]) + 1 :]

    attempts = []
    for method, successor in itertools.pairwise(chain):
        cost, next_query = costs[method], costs[successor].query
        credit = (builds[successor] + 0.05 * n_queries * next_query + next_query) / cost.waste
        share = max(next_query - cost.query, 0.5 * next_query) / (cost.waste * n_rows)
        attempts.append(Attempt(method, n_queries * cost.query, credit, share))
    return (*attempts, Attempt(Method.SCAN, n_queries * costs[Method.SCAN].query))


def sparse_plan(n_rows: int, n_stored: int, n_queries: int) -> tuple[Attempt, ...]:
    return (Attempt(Method.INVERTED_INDEX, n_queries * (n_rows + 0.05 * n_stored)),)
