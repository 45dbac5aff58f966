from .._core.types import Doubles, Indices
from ..neighbors._search import Search

class SilhouetteSearch(Search):
    def results(self, starts: Indices, threads: int) -> Doubles: ...
