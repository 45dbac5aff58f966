from ._winners import Winners
from .metrics import Points

class SparseWinners(Winners):
    def __init__(self, points: Points) -> None: ...
