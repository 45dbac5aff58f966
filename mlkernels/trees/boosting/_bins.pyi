from collections.abc import Sequence

from ..._core.types import ArrayLike, Doubles, Indices, Rows

class Bins:
    n_rows: int
    n_features: int
    n_slots: int
    def __init__(
        self,
        edges: Sequence[Doubles],
        parts: Sequence[tuple[Rows, Indices | None]],
        is_categorical: ArrayLike,
        directions: ArrayLike,
        threads: int,
        n_jobs: int | None,
    ) -> None: ...
