from .._core.progress import Watcher
from .._core.types import Doubles, Indices
from ._gram import Gram
from .dual import Dual

def solve(
    gram: Gram,
    duals: Dual,
    starts: Indices,
    options: tuple[bool, bool, float, int, float],
    threads: int,
    progress: Watcher,
) -> tuple[Doubles, Indices]: ...
