import numpy as np
from numpy.typing import NDArray

from .._core.types import Doubles, Floats

def mean_of_leaves(
    nodes: list[NDArray[np.void]], values: list[Doubles], n_values: int, x: Floats, n_jobs: int | None
) -> Doubles: ...
