from .._core.types import Doubles, Sparse
from ._search import Engine
from .metrics import Points

class InvertedIndex(Engine):
    def __init__(self, reference: Points) -> None: ...

def row_sizes(csr: Sparse, p: float) -> Doubles: ...
