from typing import Any

from numpy.typing import NDArray

def fingerprint(arrays: list[NDArray[Any]], n_jobs: int | None) -> int: ...
