from ._winners import Winners
from .metrics import Points

class DenseWinners(Winners):
    def __init__(self, points: Points, screens: bool, in_bytes: bool, n_jobs: int | None) -> None: ...
