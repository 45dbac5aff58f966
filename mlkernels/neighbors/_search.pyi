from .._core.progress import Watcher
from .._core.types import Doubles, Indices
from .metrics import Points

class Engine: ...

class Search:
    def __init__(
        self,
        engine: Engine,
        queries: Points,
        skips_own_row: bool,
        credit: float,
        share: float,
        progress: Watcher,
    ) -> None: ...

class NearestSearch(Search):
    def results(self, k: int, threads: int) -> tuple[Doubles, Indices] | None: ...

class RadiusSearch(Search):
    def results(self, radii: Doubles, by_row: bool, threads: int) -> tuple[Doubles, Indices, Indices] | None: ...

class MatrixSearch(Search):
    def results(self, threads: int) -> Doubles: ...
