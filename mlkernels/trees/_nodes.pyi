from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.types import Doubles

FULL_NODE: np.dtype[np.void]
PACKED_NODE: np.dtype[np.void]

def pack(nodes: NDArray[Any], values: Doubles, subsets: NDArray[np.uint64] | None) -> NDArray[np.void]: ...
def inspect(nodes: NDArray[np.void], n_features: int, n_values: int) -> tuple[bool, bool]: ...
