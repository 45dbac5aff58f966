import numpy as np
from numpy.typing import NDArray

from .._core.types import Doubles, Indices, Rows

def walk(
    nodes: NDArray[np.void],
    roots: Indices,
    x: Rows,
    is_plain: bool,
    chosen: Indices | None,
    baseline: Doubles | None,
    sums: Doubles | None,
    leaves: Indices | None,
    n_jobs: int | None,
) -> None: ...
