"""A fitted self-organising map, and how to judge it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.checks import as_choice, as_classes, as_shaped, as_weights
from .._core.saving import Model, public
from .._core.types import ArrayLike, Doubles, Floats, Indices, RowsLike
from ..cluster.kmeans import assign
from ..cluster.lloyd import directions
from ..neighbors.queries import knn, pairwise_distances
from .grid import SLACK, Grid

METRIC_NAMES = "euclidean", "manhattan", "cosine"


def winners_of(X: RowsLike, units: Floats, metric: str, n_jobs: int | None) -> Indices:
    if metric == "manhattan":
        return knn(units, X, 1, metric=metric, n_jobs=n_jobs)[1][:, 0]
    return assign(X, units, metric, n_jobs).labels.astype(np.int64)


@public("mlkernels")
@dataclass(frozen=True, eq=False, repr=False)
class SOMModel(Model):
    """What `fit_som` found. `centers` is units x features, and the units run row by row."""

    centers: Floats
    shape: tuple[int, ...]
    topology: str = "rectangular"
    toroidal: bool = False
    metric: str = "euclidean"
    _grid: Grid = field(init=False)

    def __post_init__(self) -> None:
        as_choice(self.metric, "metric", METRIC_NAMES)
        grid = Grid(self.shape, self.topology, self.toroidal)
        self._keep(centers=as_shaped(self.centers, "centers", (grid.size, None), None), shape=grid.shape, _grid=grid)

    @property
    def positions(self) -> Doubles:
        """Each unit's place on the grid, with a column for each side. Adjacent units are 1 apart."""
        return self._grid.places[:, -len(self.shape) :].copy()

    def adjacent_pairs(self) -> Indices:
        """Pairs x 2: the units that share a side."""
        return self._grid.adjacent_pairs()

    def predict(self, X: RowsLike, *, n_jobs: int | None = None) -> Indices:
        """Each row's nearest unit, and the first of them on a tie."""
        return winners_of(X, self.centers, self.metric, n_jobs)

    def transform(self, X: RowsLike, *, n_jobs: int | None = None) -> Doubles:
        """Rows x units: the distances."""
        return pairwise_distances(X, self.centers, metric=self.metric, n_jobs=n_jobs)

    def quantization_error(
        self, X: RowsLike, sample_weight: ArrayLike | None = None, *, n_jobs: int | None = None
    ) -> float:
        """The mean distance from a row to its nearest unit."""
        distances = knn(self.centers, X, 1, metric=self.metric, n_jobs=n_jobs)[0][:, 0]
        return float(np.average(distances, weights=as_weights(sample_weight, len(distances))))

    def topographic_error(
        self, X: RowsLike, sample_weight: ArrayLike | None = None, *, n_jobs: int | None = None
    ) -> float:
        """The share of rows whose nearest two units touch by neither a side nor a corner."""
        nearest = knn(self.centers, X, min(2, len(self.centers)), metric=self.metric, n_jobs=n_jobs)[1]
        offsets = self._grid.places[nearest[:, 0]] - self._grid.places[nearest[:, -1]]
        layers, rows, columns = (self._grid.squares_along(axis, offsets[:, axis]) for axis in range(3))
        are_apart = np.maximum(layers, rows + columns if self._grid.is_hexagonal else np.maximum(rows, columns)) > SLACK
        return float(np.average(are_apart, weights=as_weights(sample_weight, len(nearest))))

    def hits(self, X: RowsLike, sample_weight: ArrayLike | None = None, *, n_jobs: int | None = None) -> NDArray[Any]:
        """In the map's shape: how many rows each unit wins, or their weight."""
        winners = self.predict(X, n_jobs=n_jobs)
        return np.bincount(winners, as_weights(sample_weight, len(winners)), len(self.centers)).reshape(self.shape)

    def majority_labels(self, X: RowsLike, y: ArrayLike, *, n_jobs: int | None = None) -> np.ma.MaskedArray[Any, Any]:
        """In the map's shape: the commonest label of each unit's rows, masked where it wins none."""
        winners = self.predict(X, n_jobs=n_jobs)
        classes, labels = as_classes(y, "y", len(winners))
        pairs, counts = np.unique(winners * len(classes) + labels, return_counts=True)
        units, labels = np.divmod(pairs[np.argsort(-counts, kind="stable")], len(classes))
        units, firsts = np.unique(units, return_index=True)
        found: np.ma.MaskedArray[Any, Any] = np.ma.MaskedArray(np.zeros(self.shape, classes.dtype), True)
        found[np.unravel_index(units, self.shape)] = classes[labels[firsts]]
        return found

    def u_matrix(self) -> Doubles:
        """In the map's shape: each unit's mean distance to the adjacent ones. Ridges part clusters."""
        pairs, centres = self.adjacent_pairs(), self.centers.astype(np.float64)
        left, right = (directions(centres, centres) if self.metric == "cosine" else centres)[pairs.T]
        if self.metric == "cosine":
            distances = (1 - (left * right).sum(axis=1)).clip(0)
        else:
            distances = np.linalg.norm(left - right, 1 if self.metric == "manhattan" else 2, axis=1)
        totals, counts = (np.bincount(pairs.ravel(), each, len(centres)) for each in (distances.repeat(2), None))
        return np.asarray(totals / counts.clip(1)).reshape(self.shape)

    def __repr__(self) -> str:
        return f"<SOMModel of {'x'.join(map(str, self.shape))} {self.topology} units, {self.metric}>"
