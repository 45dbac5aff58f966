"""Runs checked queries against checked rows, on the engines that the cost model picks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from .._core._jobs import threads_for
from .._core.checks import to_csr
from .._core.machine import memory_limit, require_memory
from .._core.progress import Watcher
from .._core.types import Doubles, Indices
from ._kdtree import KdTree
from ._scan import Scan
from ._screen import Screen
from ._search import Engine, MatrixSearch, NearestSearch, RadiusSearch, Search
from ._sparse import InvertedIndex
from .costs import Attempt, Method, dense_plan, sparse_plan
from .metrics import Points

AnySearch = TypeVar("AnySearch", bound=Search)

TYPICAL_K = 10  # stands in for k where it is not known


class Searcher:
    """Builds engines as it needs them, and keeps them for the `reuses` calls that it expects."""

    def __init__(self, reference: Points, n_jobs: int | None, reuses: int = 1) -> None:
        self.reference, self.n_jobs, self.reuses = reference, n_jobs, reuses
        self.n_rows, self.width = reference.rows.shape
        self.engines: dict[Method, Engine] = {}

    def prepare(self) -> None:
        self.engine(self.plan(1, min(TYPICAL_K, self.n_rows))[0].method)

    def nearest(self, queries: Points | None, k: int, watcher: Watcher = None) -> tuple[Doubles, Indices]:
        """`queries=None` stands for the reference rows, each without itself."""
        require_memory(16 * k * (queries or self.reference).rows.shape[0], "the distances and indices")
        for search, threads in self.attempts(NearestSearch, queries, k, watcher):
            if found := search.results(k, threads):
                return found
        raise AssertionError("the last engine has no budget")

    def within(
        self, queries: Points | None, radii: Doubles, watcher: Watcher = None, by_row: bool = False
    ) -> tuple[Doubles, Indices, Indices]:
        """All answers end to end, as distances and rows, and where each query's answer starts."""
        if 32 * len(radii) * self.n_rows > memory_limit() and len(radii) > 128:
            self.require_memory_for_radii(queries or self.reference, radii)
        for search, threads in self.attempts(RadiusSearch, queries, min(TYPICAL_K, self.n_rows), watcher):
            if found := search.results(radii, by_row, threads):
                return found
        raise AssertionError("the last engine has no budget")

    def require_memory_for_radii(self, queries: Points, radii: Doubles) -> None:
        """Estimates the size of the answer from a few queries."""
        sample = np.linspace(0, len(radii) - 1, max(4, min(128, 2**24 // self.n_rows)), dtype=np.int64)
        found = len(self.within(queries.take(sample), radii[sample])[0])
        require_memory(32 * found * len(radii) / len(sample), "the neighbours within this radius")

    def all_distances(self, queries: Points, watcher: Watcher = None) -> Doubles:
        require_memory(8 * queries.rows.shape[0] * self.n_rows, "the distance matrix")
        search, threads = self.exhaustive(MatrixSearch, queries, watcher)
        return search.results(threads)

    def exhaustive(self, kind: type[AnySearch], queries: Points, watcher: Watcher) -> tuple[AnySearch, int]:
        """A search on an engine that computes every distance, and the threads that suit it."""
        n_queries = queries.rows.shape[0]
        attempt = self.plan(n_queries, 1)[-1]
        search = kind(self.engine(attempt.method), self.readable(queries), False, attempt.credit, 0, watcher)
        return search, threads_for(attempt.nanoseconds + n_queries * self.n_rows, self.n_jobs)

    def attempts(
        self, kind: type[AnySearch], queries: Points | None, k: int, watcher: Watcher
    ) -> Iterator[tuple[AnySearch, int]]:
        points = self.reference if queries is None else self.readable(queries)
        for method, nanoseconds, credit, share in self.plan(points.rows.shape[0], k):
            search = kind(self.engine(method), points, queries is None, credit, share, watcher)
            yield search, threads_for(nanoseconds, self.n_jobs)

    def plan(self, n_queries: int, k: int) -> tuple[Attempt, ...]:
        rows, metric = self.reference.rows, self.reference.metric
        if isinstance(rows, np.ndarray):
            return dense_plan(self.n_rows, self.width, metric, n_queries, k, frozenset(self.engines), self.reuses)
        return sparse_plan(self.n_rows, rows.nnz, n_queries)

    def engine(self, method: Method) -> Engine:
        if method not in self.engines:
            self.engines[method] = build_engine(method, self.reference, self.n_jobs)
        return self.engines[method]

    def readable(self, queries: Points) -> Points:
        """Dense engines read either kind of query, but the sparse one reads only its own."""
        if isinstance(queries.rows, np.ndarray) and not isinstance(self.reference.rows, np.ndarray):
            return queries._replace(rows=to_csr(queries.rows))
        return queries


def build_engine(method: Method, reference: Points, n_jobs: int | None) -> Engine:
    match method:
        case Method.KD_TREE:
            return KdTree(reference, n_jobs)
        case Method.BYTE_SCREEN | Method.FLOAT_SCREEN:
            return Screen(reference, method is Method.BYTE_SCREEN, n_jobs)
        case Method.SCAN:
            return Scan(reference)
        case Method.INVERTED_INDEX:
            return InvertedIndex(reference)
