"""Where the units of a map lie, and sums over their neighbourhoods."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core.checks import as_choice, as_count
from .._core.machine import require_memory
from .._core.matmul import matmul
from .._core.types import Doubles, Indices

TOPOLOGIES = "rectangular", "hexagonal"
SLACK = 1 + 1e-9  # a hexagon's neighbours are 1 apart only to rounding


class Grid:
    """Layers x rows x columns, numbered row by row. On a hexagonal grid, odd rows lie half a step to the right."""

    def __init__(self, shape: Any, topology: str, toroidal: bool) -> None:
        sides = [shape] if np.ndim(shape) == 0 else list(shape)
        if not 1 <= len(sides) <= 3:
            raise ValueError(f"shape must have 1, 2 or 3 sides, not {shape!r}")
        self.shape = tuple(as_count(side, "shape") for side in sides)
        self.sides, self.size = (1,) * (3 - len(sides)) + self.shape, math.prod(self.shape)
        self.is_hexagonal = as_choice(topology, "topology", TOPOLOGIES) == "hexagonal" and self.sides[1] > 1
        if toroidal and self.is_hexagonal and self.sides[1] % 2:
            raise ValueError(f"a hexagonal torus needs an even number of rows, but shape is {self.shape}")
        if self.size >= 2**31:
            raise ValueError(f"shape must have fewer than 2**31 units, but is {self.shape}")
        self.steps = 1, math.sqrt(0.75) if self.is_hexagonal else 1, 1
        self.periods = [
            side * step if toroidal else math.inf for side, step in zip(self.sides, self.steps, strict=True)
        ]

    @functools.cached_property
    def places(self) -> Doubles:
        """Units x 3. Adjacent units are 1 apart."""
        numbers = np.indices(self.sides).reshape(3, -1).T
        places: Doubles = numbers.astype(np.float64) * self.steps
        places[:, 2] += 0.5 * self.is_hexagonal * (numbers[:, 1] % 2)
        return places

    def squares_along(self, axis: int, offsets: Any) -> Doubles:
        direct = np.abs(offsets)
        squares: Doubles = np.minimum(direct, self.periods[axis] - direct) ** 2
        return squares

    def squares_between(self, units: Indices, others: Indices) -> Any:
        offsets = self.places[units] - self.places[others]
        return sum(self.squares_along(axis, offsets[..., axis]) for axis in range(3))

    def adjacent_pairs(self) -> Indices:
        """Pairs x 2, with the lower number first."""
        units, numbers, found = np.arange(self.size), np.indices(self.sides).reshape(3, -1), []
        for offset in itertools.product((0, 1), (-1, 0, 1), (-1, 0, 1)):
            others = np.ravel_multi_index(tuple(numbers + np.array(offset)[:, None]), self.sides, mode="wrap")
            is_adjacent = (self.squares_between(units, others) < SLACK) & (units != others)
            found.append(np.sort(np.stack([units, others], axis=1)[is_adjacent]))
        return np.unique(np.concatenate(found), axis=0)

    def blur(self, values: Doubles, sigma: float, is_bubble: bool, n_jobs: int | None) -> Doubles:
        """For each unit, the sum of all units' rows of values, each weighted by the neighbourhood."""
        n_columns, total = self.sides[2], np.zeros_like(values)
        lines = values.reshape(-1, n_columns, values.shape[1])
        for across, along in self._terms(sigma, is_bubble):
            toeplitz = sliding_window_view(along, n_columns)[::-1]
            within = matmul(toeplitz, lines, n_jobs=n_jobs).reshape(len(lines), -1)
            total += matmul(across, within, n_jobs=n_jobs).reshape(values.shape)
        return total

    def _terms(self, sigma: float, is_bubble: bool) -> Iterator[tuple[Doubles, Doubles]]:
        """The neighbourhood as a sum of products: a weight for each two rows, times one for each offset in a row."""
        firsts = self.places[:: self.sides[2]]
        require_memory(40 * len(firsts) ** 2, "the distances between the map's rows")
        offsets = firsts - firsts[:, None]
        apart = self.squares_along(0, offsets[..., 0]) + self.squares_along(1, offsets[..., 1])
        for shift in (-0.5, 0, 0.5) if self.is_hexagonal else (0,):
            along = self.squares_along(2, np.arange(1 - self.sides[2], self.sides[2]) + shift)
            is_shifted = offsets[..., 2] == shift
            if not is_bubble:
                yield is_shifted * np.exp(-0.5 * apart / sigma**2), np.exp(-0.5 * along / sigma**2)
                continue
            radii = np.unique(along)
            n_within = is_shifted * np.searchsorted(radii, SLACK * sigma**2 - apart)
            for count in np.unique(n_within[n_within > 0]):
                yield 1.0 * (n_within == count), 1.0 * (along <= radii[count - 1])
