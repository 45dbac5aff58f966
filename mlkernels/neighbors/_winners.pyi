from .._core.types import Doubles
from .metrics import Points

class Winners:
    points: Points
    centres: Doubles
    row_scales: Doubles | None
    def aim(self, centres: Doubles, n_jobs: int | None) -> None: ...
