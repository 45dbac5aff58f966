"""Depthwise convolution: each channel has a filter of its own, and the filters are one panel.

Channels-last images are read and written in place, all channels at once. Others are staged, a few
channels at a time.
"""

from libc.string cimport memset

from ..._core._arrays cimport contiguous_matrix
from ..._core._jobs cimport Arena, Worker, ceil_div, even_share, measuring_arena, take
from ..._core._table cimport Depthwise as Loop, Patch, Size, table
from ._blocks cimport Block, Blocks, is_large
from ._filters cimport Place


cdef enum:
    BLOCK_BYTES = 1 << 17  # of inputs
    MOST_CHANNEL_BYTES = 1024
    FEWEST_PIXELS = 256


cdef struct Workspace:
    char* inputs
    char* outputs


cdef class Depthwise(Blocks):
    cdef bint stages_inputs, stages_outputs

    cdef Size choose_channels(self) noexcept:
        """Sets `pitch` to the channels of a task, and returns how many inputs its block may have."""
        cdef Size line = 64 // self.item_bytes, most = MOST_CHANNEL_BYTES // self.item_bytes
        self.stages_inputs, self.stages_outputs = self.x.steps[1] != 1, self.y.steps[1] != 1
        if self.stages_inputs or self.stages_outputs:
            most = max(line, min(most, 16384 // (self.item_bytes * self.rows.length * self.cols.length)))
        self.pitch = even_share(self.filters.n_out, most, line)
        self.n_ranges, self.task_panels = ceil_div(self.filters.n_out, self.pitch), 1
        return max(FEWEST_PIXELS, BLOCK_BYTES // (self.pitch * self.item_bytes))

    def compute(self, int threads):
        cdef Arena arena = measuring_arena()
        cdef Size most = self.choose_channels()
        self.balance(most, most * (1 if self.stages_inputs else 8), threads)
        self.lay_out(&arena)
        self.run(self.n_blocks * self.n_ranges, threads, arena.used)

    cdef Workspace lay_out(self, Arena* arena) noexcept nogil:
        cdef Workspace space
        space.inputs = <char*>take(
            arena, self.stages_inputs * self.rows.window * self.cols.window * self.pitch, self.item_bytes
        )
        space.outputs = <char*>take(
            arena, self.stages_outputs * self.rows.block * self.cols.block * self.pitch, self.item_bytes
        )
        return space

    cdef Patch staged(self, Patch patch, char* room) noexcept nogil:
        return Patch(room, patch.rows, patch.cols, patch.cols * self.pitch, self.pitch, patch.top, patch.left)

    cdef Loop loop_for(self, Block block, Size item, Size channel, char* taps, Workspace space) noexcept nogil:
        """With the inputs staged if need be, and room for the outputs."""
        cdef Patch x = self.input_patch(block, item, channel), y = self.output_patch(block, item, channel)
        cdef Size channels = min(self.pitch, self.filters.n_out - channel)
        if self.stages_inputs:
            table.gather_box(self.box_of(x, &self.x, channels, self.staged(x, space.inputs)))
        return Loop(
            self.staged(x, space.inputs) if self.stages_inputs else x,
            self.staged(y, space.outputs) if self.stages_outputs else y, taps + channel * self.item_bytes,
            self.rows.taps, self.cols.taps, self.filters.width, self.rows.stride, self.cols.stride, channels,
            self.item_bytes == 8, not self.stages_inputs and is_large(&self.x),
        )

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(&worker.scratch)
        cdef Block block = self.block_at(index // self.n_ranges)
        cdef Size item, channel = index % self.n_ranges * self.pitch
        cdef Loop loop
        for item in range(block.items):
            loop = self.loop_for(block, item, channel, self.filters.slabs, space)
            table.depthwise(loop, self.ending_from(channel))
            if self.stages_outputs:
                table.scatter_box(self.box_of(self.output_patch(block, item, channel), &self.y, loop.channels, loop.y))


cdef class DepthwiseGradient(Depthwise):
    """A task sums the gradient of all filters over one part of the blocks, each block apart at first."""

    def compute(self, int threads):
        cdef Arena arena = measuring_arena()
        cdef Size most = self.choose_channels()
        self.cut(most, most * (1 if self.stages_inputs else 8))
        self.lay_out(&arena)
        take(&arena, 2, self.filters.slab_bytes())
        self.sum_parts(1, threads, arena)

    cdef void task(self, Size part, Worker* worker) noexcept nogil:
        cdef Workspace space = self.lay_out(&worker.scratch)
        cdef Size i, item, span, slab_bytes = self.filters.slab_bytes()
        cdef char* sums = <char*>take(&worker.scratch, 2, slab_bytes)
        cdef Block block
        cdef Loop loop
        memset(sums, 0, slab_bytes)
        for i in range(self.first_block(part), self.first_block(part + 1)):
            block = self.block_at(i)
            memset(sums + slab_bytes, 0, slab_bytes)
            for item in range(block.items):
                for span in range(self.n_ranges):
                    loop = self.loop_for(block, item, span * self.pitch, sums + slab_bytes, space)
                    if self.stages_outputs:
                        table.gather_box(
                            self.box_of(
                                self.output_patch(block, item, span * self.pitch), &self.y, loop.channels, loop.y
                            )
                        )
                    table.depthwise_gradient(loop)
            table.add_row(contiguous_matrix(sums + slab_bytes, 1, self.filters.tap_values, self.item_bytes == 8), sums)
            if self.stopped(worker):
                return
        self.write_gradient(Place(0, 0, 0), part, sums, worker.scratch)
