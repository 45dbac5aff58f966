from collections.abc import Callable

from ._online import Online

# Each takes points, weights, units, n_jobs, labels, starts, settings and state.
RULES: dict[str, Callable[..., Online]]
