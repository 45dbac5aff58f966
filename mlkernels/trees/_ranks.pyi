from collections.abc import Iterable

from .._core.types import Rows

class Ranks:
    n_rows: int
    n_features: int
    def __init__(self, x: Rows, categorical: Iterable[int], n_jobs: int | None) -> None: ...
