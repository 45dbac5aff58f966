"""What Python needs of each loss: its domain, its best constant and its link. The slopes are in csrc/losses.h."""

from typing import Any, NamedTuple

import numpy as np

from ..._core.checks import as_choice, as_number
from ..._core.types import Doubles

LOSSES = "log_loss", "squared_error", "absolute_error", "quantile", "poisson", "gamma"
EPSILON = np.finfo(np.float64).eps


class Loss(NamedTuple):
    name: str
    quantile: float = 0.5

    @property
    def slopes(self) -> tuple[float, float]:
        """Of the pinball, under and over the target."""
        return (self.quantile, 1 - self.quantile) if self.name == "quantile" else (1, 1)

    def check(self, y: Doubles, name: str) -> None:
        if max(y.max(), -y.min()) > 1e100:
            raise ValueError(f"{name} holds a value beyond 1e100, at which gains overflow; scale it down")
        if self.name == "poisson" and not (y.min() >= 0 and y.max() > 0):
            raise ValueError(f"{name} must not be negative, nor all zero, for the Poisson loss")
        if self.name == "gamma" and y.min() <= 0:
            raise ValueError(f"{name} must be positive for the gamma loss, but it holds {y.min()}")

    def baseline(self, y: Doubles, weights: Doubles | None, n_values: int) -> Doubles:
        """The best raw prediction that ignores X."""
        best: Any
        if n_values > 1:
            totals = np.bincount(y.astype(np.intp), weights, n_values)
            logs = np.log(np.clip(totals / totals.sum(), EPSILON, 1 - EPSILON))
            best = logs - logs.mean()
        elif self.name in ("absolute_error", "quantile"):
            best = np.quantile(y, self.quantile) if weights is None else weighted_quantile(y, weights, self.quantile)
        else:
            best = np.average(y, weights=weights)
            if self.name == "log_loss":
                chance = np.clip(best, 10 * EPSILON, 1 - 10 * EPSILON)
                best = np.log(chance / (1 - chance))
            elif self.name != "squared_error":
                best = np.log(max(best, 10 * EPSILON))
        return np.array(best, np.float64, ndmin=1)


def as_loss(name: str, quantile: float | None) -> Loss:
    if as_choice(name, "loss", LOSSES) != "quantile":
        return Loss(name)
    if (share := as_number(quantile, "quantile", 0, 1, above=True)) == 1:
        raise ValueError("quantile must be below 1")
    return Loss(name, share)


def weighted_quantile(values: Doubles, weights: Doubles, share: float) -> Any:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return values[order[np.searchsorted(running, share * running[-1])]]
