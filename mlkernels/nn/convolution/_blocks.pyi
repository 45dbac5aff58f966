from typing import TypeAlias

from ..._core.types import Floats
from ._filters import Filters

Pair: TypeAlias = tuple[int, int]

def dense_form(taps: int, stride: int, dilation: int) -> Pair: ...

class Blocks:
    def __init__(
        self,
        filters: Filters,
        x: Floats,
        y: Floats,
        geometry: tuple[Pair, Pair, Pair],
        bias: Floats | None = None,
        limits: tuple[float, float] | None = None,
    ) -> None: ...
    def compute(self, threads: int) -> None: ...
