"""Pictures of a map, with a square or a hexagon for each unit. The layers of a 3-D map lie side by side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.types import ArrayLike, Doubles, RowsLike
from .maps import SOMModel


def plot_u_matrix(som: Any, *, ax: Any = None, cmap: str = "bone_r") -> Any:
    """Dark ridges are gaps between clusters. `som` is a `SOMModel` or a fitted `SOM`. Returns the axes."""
    model = model_of(som)
    cells = draw_cells(model, ax, array=model.u_matrix().ravel(), cmap=cmap)
    cells.figure.colorbar(cells, ax=cells.axes, shrink=0.7, label="distance to neighbours")
    return cells.axes


def plot_components(
    som: Any, features: Sequence[int] | None = None, *, names: Sequence[str] | None = None, cmap: str = "viridis"
) -> Any:
    """A plane for each chosen feature, or for all. `names` has one for every feature. Returns the figure."""
    from matplotlib import pyplot

    model, titles = model_of(som), getattr(som, "feature_names_in_", None) if names is None else names
    chosen = range(model.centers.shape[1]) if features is None else features
    if not 0 < len(chosen) <= 100:
        raise ValueError(f"features must choose from 1 to 100 planes, not {len(chosen)}")
    n_columns = math.ceil(math.sqrt(len(chosen)))
    n_rows = math.ceil(len(chosen) / n_columns)
    figure = pyplot.figure(figsize=(3 * n_columns, 2.4 * n_rows), layout="constrained")
    for number, feature in enumerate(chosen, 1):
        cells = draw_cells(
            model, figure.add_subplot(n_rows, n_columns, number), array=model.centers[:, feature], cmap=cmap
        )
        cells.axes.set_title(f"feature {feature}" if titles is None else titles[feature])
        figure.colorbar(cells, shrink=0.7)
    return figure


def plot_labels(som: Any, X: RowsLike, y: ArrayLike, *, ax: Any = None) -> Any:
    """Each unit in the colour of its rows' commonest label, or blank if it wins none. Returns the axes."""
    from matplotlib import colormaps, patches

    model = model_of(som)
    majority = model.majority_labels(X, y).ravel()
    classes, numbers = np.unique(majority.compressed(), return_inverse=True)
    if len(classes) <= 20:
        palette = colormaps["tab10" if len(classes) <= 10 else "tab20"](np.arange(len(classes)))
    else:
        palette = colormaps["turbo"](np.linspace(0.05, 0.95, len(classes)))
    colours = np.tile([0.95, 0.95, 0.95, 1], (len(majority), 1))
    colours[~np.ma.getmaskarray(majority)] = palette[numbers]
    ax = draw_cells(model, ax, facecolors=colours).axes
    keys = [patches.Patch(color=colour, label=str(label)) for colour, label in zip(palette, classes, strict=True)]
    ax.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, ncols=len(keys) // 16 + 1)
    return ax


def model_of(som: Any) -> SOMModel:
    if not isinstance(model := getattr(som, "model_", som), SOMModel):
        raise TypeError(f"som must be a SOMModel or a fitted SOM, not {som!r}")
    return model


def outlines(model: SOMModel) -> Doubles:
    """Units x corners x (across, down)."""
    grid = model._grid
    n_corners = 6 if model.topology == "hexagonal" else 4
    angles = (2 * np.arange(n_corners) + 1) * np.pi / n_corners
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=1) * 0.5 / np.cos(np.pi / n_corners)
    layers, rows, columns = grid.places.T
    found: Doubles = np.stack([columns + layers * (grid.sides[2] + 1.5), rows], axis=1)[:, None] + corners
    return found


def draw_cells(model: SOMModel, ax: Any, **style: Any) -> Any:
    from matplotlib import collections, pyplot

    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    cells = ax.add_collection(
        collections.PolyCollection(list(outlines(model)), edgecolors="face", linewidths=0.3, **style)
    )
    ax.autoscale_view()
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    ax.set_axis_off()
    return cells
