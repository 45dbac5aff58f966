from collections.abc import Sequence

from .._core.types import Floats

def map_values(
    operation: int,
    arrays: Sequence[Floats],
    n_jobs: int | None,
    activation: int = ...,
    settings: Sequence[float] = ...,
    seed: int = ...,
) -> None: ...
