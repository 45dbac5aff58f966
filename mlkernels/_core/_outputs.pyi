from collections.abc import Sequence
from typing import Any

import numpy as np

from .types import Floats

def aligned_empty(
    shape: Sequence[int], dtype: np.dtype[Any], purpose: str = ..., order: Sequence[int] | None = ...
) -> Floats: ...
def aligned_together(shapes: Sequence[tuple[int, ...]], dtype: np.dtype[Any]) -> list[Floats]: ...
