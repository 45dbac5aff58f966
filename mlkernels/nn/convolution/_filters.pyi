from ..._core.types import Floats

class Filters:
    array: Floats
    def __init__(
        self,
        array: Floats,
        most_channels: int,
        one_panel: bool = False,
        side: int = 0,
        strides: tuple[int, int] = (1, 1),
    ) -> None: ...
    def prepare(self, n_jobs: int | None) -> Filters: ...
