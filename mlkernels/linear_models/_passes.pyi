from .._core.types import Doubles, Rows

class Passes:
    def __init__(
        self,
        rows: Rows,
        targets: Doubles,
        weights: Doubles | None,
        is_squared: bool,
        n_classes: int,
        n_jobs: int | None,
    ) -> None: ...
    def evaluate(self, coef: Doubles, intercepts: Doubles) -> tuple[float, Doubles, Doubles]: ...
    def useful_threads(self) -> int: ...
