"""The three passes of a convolution on checked arrays, and the choice of algorithm for each.

Costs are in multiply-adds of one vector. The choice depends on shapes alone, never on threads.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from ..._core._jobs import threads_for
from ..._core._reductions import largest_magnitude
from ..._core._table import VECTOR_BYTES
from ..._core.types import Floats
from ._blocks import Blocks, dense_form
from ._depthwise import Depthwise, DepthwiseGradient
from ._direct import Direct, DirectGradient
from ._filters import Filters
from ._planar import Planar
from ._winograd import Winograd, WinogradGradient
from .geometry import Geometry, Pair

NANOSECONDS_PER_COST = 0.25
# Terms that are summed in one go. Winograd's rounding grows faster, and fewer keep it in bounds.
DIRECT_DEPTH, WINOGRAD_DEPTH = 576, 64
# With this few pixels or tiles, each slab of filters is used once, and is best packed just then.
FEW_PIXELS, FEW_TILES = 256, 36
CACHE_BYTES = 12e6
MOST_PLANAR_DEPTH = 40


class Packing(NamedTuple):
    """The arguments of `Filters`."""

    most_channels: int
    one_panel: bool = False
    side: int = 0
    strides: Pair = (1, 1)


class Plan(NamedTuple):
    forward: type[Blocks]
    gradient: type[Blocks]
    packing: Packing
    packs_ahead: bool
    cost: float


@functools.lru_cache(maxsize=256)
def plan_for(
    shape: tuple[int, ...],
    itemsize: int,
    out_shape: tuple[int, ...],
    geometry: Geometry,
    is_kept: bool,
    may_transform: bool = True,
) -> Plan:
    """The weights are groups x outputs x inputs x rows x columns; `is_kept` says that packing them is free."""
    groups, n_out, n_in, tap_rows, tap_cols = shape
    lanes, taps, pixels = VECTOR_BYTES // itemsize, tap_rows * tap_cols, out_shape[0] * out_shape[2] * out_shape[3]
    if n_out == n_in == 1:
        return Plan(Depthwise, DepthwiseGradient, Packing(1, True), True, pixels * -(-groups // lanes) * (taps + 12))
    vectors = groups * -(-n_out // lanes)
    cost: float = vectors * (pixels * (n_in * taps + 8) + (0 if is_kept else 6 * n_in * taps))
    direct = Plan(Direct, DirectGradient, Packing(max(1, DIRECT_DEPTH // taps)), is_kept or pixels > FEW_PIXELS, cost)
    if tap_cols == 1 or not may_transform:
        return direct

    row_stride, row_phases = dense_form(tap_rows, geometry.stride[0], geometry.dilation[0])
    col_stride, col_phases = dense_form(tap_cols, geometry.stride[1], geometry.dilation[1])
    side = max(-(-tap_rows // row_stride), -(-tap_cols // col_stride))
    if not 2 <= side <= 5 or row_stride * col_stride > 16:
        return direct
    points, tile_rows = (6, 1) if tap_rows == 1 else (36, 7 - side)
    tiles = out_shape[0] * row_phases * -(-out_shape[2] // (row_phases * tile_rows))
    tiles *= col_phases * -(-out_shape[3] // (col_phases * (7 - side)))
    depth, input_vectors = n_in * row_stride * col_stride, groups * row_stride * -(-n_in * col_stride // lanes)
    # Each block of tiles either transforms the filters again or reads them, from memory if they are too large.
    blocks, is_cached = -(-tiles // FEW_TILES), vectors * depth * points * VECTOR_BYTES < CACHE_BYTES
    ahead = blocks * (1 if is_cached else 5) + (0 if is_kept else 5 if is_cached else 20)
    packs_ahead = ahead < 5 * blocks
    per_tile = vectors * (1.1 * depth + 9) + 12 * input_vectors
    cost = points * (tiles * per_tile + vectors * depth * min(ahead, 5 * blocks))
    if cost > 0.9 * direct.cost:
        return direct
    most_channels = max(1, WINOGRAD_DEPTH // (row_stride * col_stride * (1 if packs_ahead else 2)))
    return Plan(
        Winograd, WinogradGradient, Packing(most_channels, False, side, (row_stride, col_stride)), packs_ahead, cost
    )


def grouped(weight: Floats, groups: int) -> Floats:
    return weight[None] if groups == 1 else weight.reshape(groups, -1, *weight.shape[1:])


def suits_planes(x: Floats, weight: Floats, y: Floats, geometry: Geometry) -> bool:
    """Whether to have pixels in the lanes: the images lie so, and a pixel has too little work for anything better."""
    (_, n_out, n_in, tap_rows, tap_cols), (_, _, rows, cols), size = weight.shape, y.shape, y.itemsize
    is_shallow = n_out > 1 and n_in * tap_rows * tap_cols <= MOST_PLANAR_DEPTH and geometry.dilation == (1, 1)
    return is_shallow and rows * cols >= 128 and x.strides[3] == size and y.strides[2:] == (cols * size, size)


def groups_per_vector(weight: Floats) -> int:
    """How many narrow groups to treat as one, with zeros between them."""
    groups, n_out, n_in = weight.shape[:3]
    most = VECTOR_BYTES // (n_out * weight.itemsize)
    return 1 if groups == 1 or n_out * n_in == 1 else max(n for n in range(1, max(1, most) + 1) if groups % n == 0)


def diagonal_blocks(wide: Floats, merged: int) -> Floats:
    groups, n_out, n_in, *taps = wide.shape
    blocks: Floats = np.einsum(
        "gakac...->gakc...", wide.reshape(groups, merged, n_out // merged, merged, n_in // merged, *taps)
    )
    return blocks


def block_diagonal(weight: Floats, merged: int) -> Floats:
    groups, n_out, n_in, *taps = weight.shape
    wide = np.zeros((groups // merged, merged * n_out, merged * n_in, *taps), weight.dtype)
    diagonal_blocks(wide, merged)[...] = weight.reshape(-1, merged, *weight.shape[1:])
    return wide


def filters_for(weight: Floats, packing: Packing) -> Filters:
    return Filters(weight.swapaxes(0, 1) if packing.one_panel else weight, *packing)


class Forward:
    """The forward pass of `grouped` weights, for any inputs and outputs with the shapes and strides of `x` and `y`.

    Those are not empty. A layer that will be used again gives `kept`, which holds its packed weights for all shapes.
    """

    def __init__(
        self,
        x: Floats,
        weight: Floats,
        y: Floats,
        geometry: Geometry,
        n_jobs: int | None,
        bias: Floats | None = None,
        limits: tuple[float, float] | None = None,
        kept: dict[Packing, Filters] | None = None,
        may_merge: bool = True,
    ) -> None:
        self.arguments, self.n_jobs, self.unmerged = (geometry, bias, limits), n_jobs, None
        if suits_planes(x, weight, y, geometry):
            self.kind: type[Blocks] = Planar
            self.filters, self.cost = Filters(weight, 1), y.nbytes / VECTOR_BYTES * (weight[0, 0].size + 8)
            return
        if may_merge and (merged := groups_per_vector(weight)) > 1:
            self.unmerged, weight = weight, block_diagonal(weight, merged)
        plan = plan_for(weight.shape, weight.itemsize, y.shape, geometry, kept is not None)
        filters = kept.get(plan.packing) if kept and plan.packs_ahead else None
        if filters is None:
            filters = filters_for(weight, plan.packing)
            if plan.packs_ahead:
                filters.prepare(n_jobs)
                if kept is not None:
                    kept[plan.packing] = filters
        self.kind, self.filters, self.cost = plan.forward, filters, plan.cost

    def fill(self, x: Floats, y: Floats) -> None:
        if self.unmerged is None or math.isfinite(np.einsum("nchw->", x)):  # zero times NaN would leak
            threads = threads_for(self.cost * NANOSECONDS_PER_COST, self.n_jobs)
            self.kind(self.filters, x, y, *self.arguments).compute(threads)
        else:
            geometry, bias, limits = self.arguments
            Forward(x, self.unmerged, y, geometry, self.n_jobs, bias, limits, may_merge=False).fill(x, y)


def forward(
    x: Floats, weight: Floats, y: Floats, geometry: Geometry, n_jobs: int | None, bias: Floats | None = None
) -> None:
    Forward(x, weight, y, geometry, n_jobs, bias).fill(x, y)


def weight_gradient(x: Floats, dy: Floats, dw: Floats, geometry: Geometry, n_jobs: int | None) -> None:
    """Fills `dw`, which is `grouped` and dense."""
    if (merged := groups_per_vector(dw)) > 1:
        wide = block_diagonal(dw, merged)
        weight_gradient(x, dy, wide, geometry, n_jobs)
        dw[...] = diagonal_blocks(wide, merged).reshape(dw.shape)
        return
    for may_transform in True, False:
        plan = plan_for(dw.shape, dw.itemsize, dy.shape, geometry, False, may_transform)
        packing = plan.packing
        if packing.side:
            packing = packing._replace(most_channels=max(1, WINOGRAD_DEPTH // math.prod(packing.strides)))
        plan.gradient(filters_for(dw, packing), x, dy, geometry).compute(
            threads_for(plan.cost * NANOSECONDS_PER_COST, n_jobs)
        )
        if not packing.side or math.isfinite(largest_magnitude(dw.ravel("K")[None], n_jobs)):
            return


def bias_gradient(dy: Floats, db: Floats, n_jobs: int | None) -> None:
    """A bias is a depthwise filter of one tap, on an image of ones."""
    ones = np.ndarray(dy.shape, dy.dtype, np.ones_like(db), 0, (0, dy.itemsize, 0, 0))
    weight_gradient(ones, dy, db.reshape(-1, 1, 1, 1, 1), Geometry((1, 1), (0, 0), (1, 1)), n_jobs)


class Phase(NamedTuple):
    """Every stride-th input of an axis, the taps that reach those, and the dense layer that they make."""

    inputs: slice
    taps: slice
    padding: int
    dilation: int


def phases_of(size: int, taps: int, stride: int, padding: int, dilation: int) -> list[Phase]:
    """Tap j carries output i to input i * stride - padding + j * dilation, so a phase has every few taps, reversed."""
    common = math.gcd(stride, dilation)
    apart, phases = stride // common, []
    for last in range(taps - 1, max(taps - 1 - apart, -1), -1):
        shift, first = divmod(last * dilation - padding, stride)
        if first < size:
            phases.append(Phase(slice(first, None, stride), slice(last, None, -apart), shift, dilation // common))
    return phases


def input_gradient(
    dy: Floats, weight: Floats, dx: Floats, geometry: Geometry, n_jobs: int | None, bias: Floats | None = None
) -> None:
    """Fills `dx`, which is not empty. This is the transposed convolution: one forward pass for each phase."""
    rows, cols = (
        phases_of(dx.shape[2 + axis], weight.shape[3 + axis], *(pair[axis] for pair in geometry)) for axis in (0, 1)
    )
    if len(rows) < min(geometry.stride[0], dx.shape[2]) or len(cols) < min(geometry.stride[1], dx.shape[3]):
        dx[...] = 0 if bias is None else bias[:, None, None]  # no tap reaches some inputs
    for row in rows:
        for col in cols:
            dense = Geometry((1, 1), (row.padding, col.padding), (row.dilation, col.dilation))
            forward(
                dy, weight[..., row.taps, col.taps].swapaxes(1, 2), dx[..., row.inputs, col.inputs], dense, n_jobs, bias
            )
