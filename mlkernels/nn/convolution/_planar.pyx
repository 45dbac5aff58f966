"""Convolution of NCHW images with pixels in the lanes, for layers too shallow to repay two transposes.

A task unfolds a few rows of one image into scratch, a row of it for each (channel, tap) and a row of
ones for the bias. The weights are the left factor, and the outputs are written where they belong.
"""

import numpy as np

from ..._core._arrays cimport address_of, set_float
from ..._core._jobs cimport Arena, Worker, ceil_div, measuring_arena, round_up, take
from ..._core._table cimport NATIVE, Ending, Indirect, Lines, Patch, Size, Stored, table
from ._blocks cimport Block, Blocks


cdef enum:
    UNFOLDED_BYTES = 1 << 18
    MOST_PIXELS = 1024


cdef struct Workspace:
    char* plane
    char* unfolded
    const char** lines


cdef class Planar(Blocks):
    """The outputs of each channel are contiguous, and the layer is not dilated."""

    cdef object arrays
    cdef const char* weights
    cdef const Size* counting
    cdef const Size* weight_rows
    cdef const Size* out_rows
    cdef Size depth, step

    def compute(self, int threads):
        cdef Arena arena = measuring_arena()
        cdef Size n_groups = self.filters.n_groups, n_out = self.filters.n_out, line = 64 // self.item_bytes
        array, bias = self.filters.array.reshape(n_groups * n_out, -1), self.held[2]
        weights = np.ascontiguousarray(array if bias is None else np.concatenate([array, bias[:, None]], axis=1))
        self.depth = weights.shape[1]
        counting = np.arange(max(self.depth, n_out), dtype=np.intp)
        self.arrays = weights, counting, counting * self.depth, counting * self.y.steps[1]
        self.weights, self.counting = <char*>address_of(weights), <Size*>address_of(counting)
        self.weight_rows, self.out_rows = <Size*>address_of(self.arrays[2]), <Size*>address_of(self.arrays[3])
        self.task_panels = self.n_ranges = 1
        self.balance(min(MOST_PIXELS, UNFOLDED_BYTES // (self.depth * self.item_bytes)), 1 << 16, threads)
        if self.cols.n_blocks > 1:  # a block must be contiguous
            self.cut(self.cols.block, self.cols.window * self.rows.taps)
        # Rows are copied in whole vectors, and an odd number of lines spreads a panel over the cache.
        self.step = round_up(self.rows.block * self.cols.block + line, 2 * line) + line
        self.lay_out(&arena)
        self.run(self.n_blocks * n_groups, threads, arena.used)

    cdef Workspace lay_out(self, Arena* arena) noexcept nogil:
        cdef Workspace space
        space.plane = <char*>take(arena, self.rows.window * self.cols.window, self.item_bytes)
        space.unfolded = <char*>take(arena, self.depth * self.step, self.item_bytes)
        space.lines = <const char**>take(arena, self.depth, sizeof(char*))
        return space

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(&worker.scratch)
        cdef Block block = self.block_at(index // self.filters.n_groups)
        cdef Size i, item, n_pixels, group = index % self.filters.n_groups, width = table.panel_bytes // self.item_bytes
        cdef Patch out
        cdef Lines lines = Lines(space.lines, space.lines)
        cdef Indirect product = Indirect(
            self.weights + group * self.filters.n_out * self.depth * self.item_bytes, self.weight_rows, self.counting,
            self.filters.n_out, self.depth, NULL, space.unfolded, self.step, 0, NULL, self.out_rows, &lines, False,
            self.item_bytes == 8,
        )
        for i in range(self.depth):
            space.lines[i] = space.unfolded
        for i in range(self.step if self.ending.bias != NULL else 0):
            set_float(space.unfolded, (self.depth - 1) * self.step + i, 1, product.is_double)
        for item in range(block.items):
            out = self.output_patch(block, item, group * self.filters.n_out)
            self.unfold(block, item, group, out, space)
            n_pixels = out.rows * out.cols
            for i in range(ceil_div(n_pixels, width)):
                product.b, product.out = space.unfolded + i * table.panel_bytes, out.data + i * table.panel_bytes
                product.width = min(width, n_pixels - i * width)
                table.multiply_indirect(product, Ending(NULL, self.ending.clamps, self.ending.low, self.ending.high))

    cdef void unfold(self, Block block, Size item, Size group, Patch out, Workspace space) noexcept nogil:
        cdef Size c, i, j
        cdef Patch plane, first = self.input_patch(block, item, group * self.filters.n_in)
        cdef Stored taps = Stored(NULL, out.rows, out.cols, 0, 0, NATIVE)
        for c in range(self.filters.n_in):
            plane = first
            plane.data += c * self.x.steps[1] * self.item_bytes
            if self.rows.is_padded or self.cols.is_padded:
                self.stage(
                    plane, &self.x, 1,
                    Patch(space.plane, self.rows.window, self.cols.window, self.cols.window, 1, 0, 0)
                )
                plane.data, plane.row_step, plane.col_step = space.plane, self.cols.window, 1
            taps.row_step, taps.col_step = self.rows.stride * plane.row_step, self.cols.stride * plane.col_step
            if taps.row_step == out.cols * taps.col_step:
                taps.rows, taps.cols = 1, out.rows * out.cols
            for i in range(self.rows.taps):
                for j in range(self.cols.taps):
                    taps.data = plane.data + (i * plane.row_step + j * plane.col_step) * self.item_bytes
                    table.widen_rows(taps, self.item_bytes == 8, space.unfolded, out.cols)
                    space.unfolded += self.step * self.item_bytes
