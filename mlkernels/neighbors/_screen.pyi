from ._search import Engine
from .metrics import Points

class Screen(Engine):
    def __init__(self, reference: Points, in_bytes: bool, n_jobs: int | None) -> None: ...
