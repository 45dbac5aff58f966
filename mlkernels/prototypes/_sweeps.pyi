from .._core.types import Doubles
from ..neighbors.metrics import Points
from ._online import Online
from .grid import Grid

class Mapping(Online):
    def __init__(
        self,
        points: Points,
        weights: Doubles | None,
        units: Doubles,
        n_jobs: int | None,
        grid: Grid,
        is_bubble: bool,
        sigmas: tuple[float, float],
    ) -> None: ...

class Competing(Online):
    def __init__(
        self,
        points: Points,
        weights: Doubles | None,
        units: Doubles,
        n_jobs: int | None,
        wins: Doubles,
        conscience: float,
    ) -> None: ...
