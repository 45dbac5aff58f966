from ._search import Engine
from .metrics import Points

class KdTree(Engine):
    def __init__(self, reference: Points, n_jobs: int | None) -> None: ...
