from .._core.types import Doubles, Indices, Rows

class Descent:
    def __init__(
        self,
        rows: Rows,
        targets: Doubles,
        weights: Doubles | None,
        n_classes: int,
        margin: float,
        rate: float,
        alpha: float,
        momentum: float,
        fits_intercept: bool,
    ) -> None: ...
    def epoch(self, order: Indices) -> int: ...
    def result(self) -> tuple[Doubles, Doubles]: ...
