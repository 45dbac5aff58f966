from collections.abc import Callable
from typing import TypeVar

from .._core.types import Doubles, Indices

Result = TypeVar("Result")

class Online:
    def train(self, order: Indices, rates: tuple[float, float], times: tuple[float, float]) -> None: ...
    def with_crew(self, function: Callable[[], Result]) -> Result: ...
    def result(self) -> Doubles: ...
