from typing import Any

from numpy.typing import NDArray

def misalignment(array: NDArray[Any]) -> int: ...
