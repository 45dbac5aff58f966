from .._core.types import Floats

def recur(
    states: Floats,
    gates: Floats,
    thirds: Floats | None,
    weight: Floats,
    bias: Floats | None,
    dy: Floats | None,
    slopes: Floats | None,
    carries: Floats | None,
    n_jobs: int | None,
) -> None: ...
