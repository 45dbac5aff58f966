from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .._core.progress import Watcher
from .._core.types import Doubles
from ._ranks import Ranks
from .growing import Limits, Targets

_Result = TypeVar("_Result")

def grow(
    ranks: Ranks,
    targets: Targets,
    limits: Limits,
    has_categories: bool,
    seeds: Sequence[int],
    weights_of: Callable[[int], Doubles | None],
    finish: Callable[[int, tuple[Any, ...]], _Result],
    threads: int,
    progress: Watcher,
) -> list[_Result]: ...
