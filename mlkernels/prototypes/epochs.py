"""The passes of an online rule over the rows."""

from collections.abc import Callable

import numpy as np

from .._core.types import Doubles
from ._online import Online


def run_epochs(
    rule: Online,
    n_rows: int,
    epochs: range,
    n_epochs: int,
    rate: float,
    random: np.random.RandomState | None,
    on_epoch: Callable[[float], object] | None = None,
) -> Doubles:
    """Some epochs of a schedule in which the rate falls to zero. Any beyond it keep the mean rate of its last."""

    def run() -> None:
        for epoch in epochs:
            times = min(1, epoch / n_epochs), min(1, (epoch + 1) / n_epochs)
            left = [1 - time if epoch < n_epochs else 0.5 / n_epochs for time in times]
            order = np.arange(n_rows) if random is None else random.permutation(n_rows)
            rule.train(order.astype(np.int64, copy=False), (rate * left[0], rate * left[1]), times)
            if on_epoch:
                on_epoch(times[1])

    rule.with_crew(run)
    units = rule.result()
    if not abs(units).max() < 1e150:
        raise ValueError("the prototypes have been driven out of range; lower learning_rate")
    return units
