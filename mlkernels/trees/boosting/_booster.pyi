from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core.types import Doubles
from ._bins import Bins
from .losses import Loss
from .rounds import Limits

BOOSTED_NODE: np.dtype[np.void]

class Booster:
    def __init__(
        self,
        bins: Bins,
        n_train: int,
        raw: Doubles,
        targets: Doubles,
        weights: Doubles | None,
        loss: Loss,
        limits: Limits,
        threads: int,
        n_growers: int,
    ) -> None: ...
    def measure(self, wants_values: bool) -> Any: ...
    def boost(self, learning_rate: float, seed: int) -> list[NDArray[np.void]]: ...
