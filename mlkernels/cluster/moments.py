"""What a step of k-means or EM needs to know of some rows. The moments of two sets of rows merge."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core.types import Doubles


class Moments(NamedTuple):
    """Of each group. A scatter is the weighted sum of products of deviations from the mean.

    It is one number per group (the trace), one per feature (the diagonal), or a matrix. A single
    matrix for several groups is their sum.
    """

    weights: Doubles
    means: Doubles
    scatters: Doubles

    def merge(self, other: Moments) -> Moments:
        """By the update of Chan, Golub and LeVeque, which subtracts no large sums."""
        weights = self.weights + other.weights
        share = np.divide(other.weights, weights, out=np.zeros_like(weights), where=weights > 0)
        apart = other.means - self.means
        means = np.where(share[:, None] == 1, other.means, self.means + share[:, None] * apart)
        between = scatter_of(apart, self.weights * share, self.scatters.shape)
        return Moments(weights, means, self.scatters + other.scatters + between)


def scatter_of(deviations: Doubles, weights: Doubles, shape: tuple[int, ...]) -> Doubles:
    """Of one weighted deviation per group, in the form that has this shape."""
    scaled = deviations * np.sqrt(weights)[:, None]
    form = "gi,gi->g" if len(shape) == 1 else "gi,gi->gi" if len(shape) == 2 else "gi,gj->gij"
    scatter: Doubles = np.einsum(form if shape[0] == len(weights) else "gi,gj->ij", scaled, scaled).reshape(shape)
    return scatter
