from .._core.progress import Watcher
from .._core.types import Doubles, Indices
from ._gram import Gram

class Packed:
    def __init__(self, gram: Gram, rows: Indices, n_jobs: int | None) -> None: ...

class Expansion:
    def __init__(self, gram: Gram, packed: Packed, progress: Watcher) -> None: ...
    def fill(self, out: Doubles, n_jobs: int | None) -> None: ...

class Decisions(Expansion):
    def decide(
        self,
        coefficients: Doubles,
        intercepts: Doubles,
        starts: Indices,
        out: Doubles | None,
        winners: Indices | None,
        n_jobs: int | None,
    ) -> None: ...
