"""A few rows that stand for all."""

import numpy as np

from .types import Doubles, Indices


def spaced_rows(n_rows: int, weights: Doubles | None, most: int) -> Indices:
    """The numbers of at most this many, evenly spaced among those that have weight."""
    if weights is None:
        return np.arange(0, n_rows, -(-n_rows // most))
    weighty = np.flatnonzero(weights)
    return weighty[:: -(-len(weighty) // most)]
