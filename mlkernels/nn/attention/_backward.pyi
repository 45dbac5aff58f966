from ..._core.types import Floats
from ._panels import Panels

class Backward(Panels):
    def compute(
        self, out: Floats, statistics: Floats, grad: Floats, dq: Floats, dk: Floats, dv: Floats, threads: int
    ) -> None: ...
