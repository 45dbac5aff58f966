from typing import Any

import numpy as np
from numpy.typing import NDArray

def spans_of(mask: NDArray[Any], n_jobs: int | None) -> NDArray[np.int32]: ...
