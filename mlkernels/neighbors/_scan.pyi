from ._search import Engine
from .metrics import Points

class Scan(Engine):
    def __init__(self, reference: Points) -> None: ...
