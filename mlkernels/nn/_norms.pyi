from typing import Any

from .._core.types import Doubles, Floats, Indices

def pass_channels(x: Floats, dy: Floats | None, factors: Floats, out: Floats | None, n_jobs: int | None) -> Any: ...
def pass_rows(
    x: Floats,
    dy: Floats | None,
    weight: Floats,
    bias: Floats | None,
    means: Floats,
    scales: Floats,
    eps: float,
    out: Floats,
    n_jobs: int | None,
) -> Any: ...
def cross_entropies(
    logits: Floats, labels: Indices, factors: Doubles | None, gradient: Floats | None, n_jobs: int | None
) -> Doubles: ...
