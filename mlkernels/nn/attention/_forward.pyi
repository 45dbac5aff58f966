from ..._core.types import Floats
from ._panels import Panels

class Forward(Panels):
    def compute(self, out: Floats, statistics: Floats | None, n_splits: int, threads: int) -> None: ...

class Decoding(Forward): ...
