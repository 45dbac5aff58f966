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
    entrants = k * (1 + math.log(n_rows / k))  # rows that are among the nearest for a while
    costs = {}
    if width <= WIDEST_TREE and metric.kind not in (Kind.cosine, Kind.inner_product):
        per_row = (1.2 + 4 * term * width) * (1 + min(2, n_rows * width / 2**20))
        rows_met = min(n_rows, (40 + 3 * k) * (2.1 if metric.kind is Kind.manhattan else 1.8) ** (width - 1))
        build = 30_000 + n_rows * math.log2(n_rows) * (1 + 0.25 * width)
        costs[Method.KD_TREE] = Cost(build, 40 * k + rows_met * per_row, per_row)
    if width <= WIDEST_SCREEN and metric.kind in SCREENED_KINDS:
        ranking = 25 + 0.2 * width
        fixed = 500 + 15 * entrants + k * ranking
        build = 60_000 + 100 * width + n_rows * (40 + 0.4 * width)
        if HAS_BYTE_PRODUCT:
            costs[Method.BYTE_SCREEN] = Cost(build, fixed + n_rows * (0.07 + 0.0025 * width + reading / 4), ranking)
        costs[Method.FLOAT_SCREEN] = Cost(1.3 * build, fixed + n_rows * (0.07 + 0.01 * width + reading), ranking)
    entering = 10 if k <= 32 else 35
    costs[Method.SCAN] = Cost(0, entering * entrants + n_rows * (0.3 + term * width + 1.5 * reading), 0)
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
    # Real data often has few intrinsic dimensions, so a tree that is cheap beside the search is worth a try.
    tree = costs.get(Method.KD_TREE)
    if tree and chain[0] is not Method.KD_TREE and tree.build < 0.2 * n_queries * costs[chain[0]].query:
        chain.insert(0, Method.KD_TREE)

    attempts = []
    for method, successor in itertools.pairwise(chain):
        cost, next_query = costs[method], costs[successor].query
        credit = (builds[successor] + 0.05 * n_queries * next_query + next_query) / cost.waste
        spare = next_query if method is Method.KD_TREE else max(next_query - cost.query, 0.1 * next_query)
        share = spare / (cost.waste * n_rows)
        attempts.append(Attempt(method, n_queries * min(cost.query, next_query), credit, share))
    return (*attempts, Attempt(Method.SCAN, n_queries * costs[Method.SCAN].query))


def sparse_plan(n_rows: int, n_stored: int, n_queries: int) -> tuple[Attempt, ...]:
    return (Attempt(Method.INVERTED_INDEX, n_queries * (n_rows + 0.05 * n_stored)),)
