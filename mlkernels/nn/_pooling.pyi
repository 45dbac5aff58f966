from .._core.types import Floats, Indices
from .pooling import Window

def pool(
    x: Floats,
    y: Floats,
    places: Indices | None,
    window: Window,
    counts_padding: bool,
    is_backward: bool,
    n_jobs: int | None,
) -> None: ...
