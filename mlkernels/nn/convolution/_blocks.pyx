"""What all convolutions share: blocks of outputs, and the windows of inputs that they read.

A dilated layer is several dense ones, its phases, each on a lattice of the pixels. An *item* is one
phase of one image, so nothing past this file knows of dilation. The tiles want a pixel's channels side
by side. Where an image does not lie so, or a window needs padding, the window is staged in scratch.
"""

import numpy as np

from libc.string cimport memset
from libcpp.numeric cimport gcd

from ..._core._arrays cimport address_of, tensor_of
from ..._core._jobs cimport ceil_div, even_share
from ..._core._table cimport BoxAxis, table


cdef enum:
    MOST_TASKS = 64  # of a filter gradient, unless its filters make more
    FEWEST_BLOCKS = 4  # in one of its parts
    MOST_PART_BYTES = 1 << 23


cdef struct Span:
    Size first, skipped, count


cdef inline Span clip(Size first, Size spacing, Size count, Size size) noexcept nogil:
    """Those of `count` evenly spaced places that lie from 0 to size."""
    cdef Size skipped = 0 if first >= 0 else min(count, ceil_div(-first, spacing))
    first += skipped * spacing
    return Span(first, skipped, min(count - skipped, ceil_div(size - first, spacing)) if first < size else 0)


cdef Axis axis_of(Size size, Size out_size, Size taps, Size stride, Size padding, Size dilation):
    cdef Axis axis
    if taps == 1:  # one tap reads a lattice too
        dilation = stride
    cdef Size common = gcd(stride, dilation)
    # Inputs that no output reads must not reach a Winograd tile.
    axis.size = min(size, (out_size - 1) * stride + (taps - 1) * dilation + 1 - padding)
    axis.is_padded = padding > 0 or axis.size < (out_size - 1) * stride + (taps - 1) * dilation + 1 - padding
    axis.out_size, axis.taps, axis.padding, axis.phase_shift = out_size, taps, padding, stride
    axis.spacing, axis.out_spacing, axis.stride = dilation, dilation // common, stride // common
    axis.phases, axis.length, axis.tile = min(axis.out_spacing, out_size), ceil_div(out_size, axis.out_spacing), 1
    return axis


def dense_form(Size taps, Size stride, Size dilation):
    """The stride within a phase of an axis, and the number of phases."""
    cdef Axis axis = axis_of(1, 1, taps, stride, 0, dilation)
    return axis.stride, axis.out_spacing


cdef void cut_axis(Axis* axis, Size reach, Size most_tiles, Size most_inputs) noexcept:
    most_tiles = max(1, min(most_tiles, ((most_inputs - reach) // axis.stride + 1) // axis.tile))
    axis.block = even_share(ceil_div(axis.length, axis.tile), most_tiles, 1) * axis.tile
    axis.window, axis.n_blocks = (axis.block - 1) * axis.stride + reach, ceil_div(axis.length, axis.block)


cdef class Blocks(Job):
    def __init__(self, Filters filters, x, y, geometry, bias=None, limits=None):
        """`x` and `y` are NCHW views of the inputs, and of the outputs or their gradients. None is empty."""
        (row_stride, col_stride), (top, left), (row_dilation, col_dilation) = geometry
        self.filters, self.held, self.x, self.y = filters, (x, y, bias), tensor_of(x, 4), tensor_of(y, 4)
        self.rows = axis_of(self.x.sizes[2], self.y.sizes[2], filters.w.sizes[3], row_stride, top, row_dilation)
        self.cols = axis_of(self.x.sizes[3], self.y.sizes[3], filters.w.sizes[4], col_stride, left, col_dilation)
        self.ending.bias, self.ending.clamps = <char*>address_of(bias), limits is not None
        self.ending.low, self.ending.high = limits or (0, 0)
        self.item_bytes, self.n_items = self.x.item_bytes, self.x.sizes[0] * self.rows.phases * self.cols.phases
        # Pixels a large power of two apart would share a few sets of the cache.
        self.pitch = filters.chunk + (64 // self.item_bytes if filters.chunk * self.item_bytes % 512 == 0 else 0)

    cdef void cut(self, Size most_tiles, Size most_inputs) noexcept:
        """Into blocks of whole rows where they fit, and of several items where those do."""
        cdef Size fewest_rows = self.filters.tap_rows + self.rows.tile - 1
        cut_axis(&self.cols, self.filters.tap_cols, most_tiles, most_inputs // fewest_rows)
        most_tiles //= self.cols.block // self.cols.tile
        cut_axis(&self.rows, self.filters.tap_rows, most_tiles, most_inputs // self.cols.window)
        most_tiles //= self.rows.block // self.rows.tile
        most_inputs //= self.rows.window * self.cols.window
        self.block_items = even_share(self.n_items, max(1, min(most_tiles, most_inputs)), 1)
        self.n_blocks = ceil_div(self.n_items, self.block_items) * self.rows.n_blocks * self.cols.n_blocks

    cdef void balance(self, Size most_tiles, Size most_inputs, int threads) noexcept:
        """Cuts, and then divides the panels or the pixels further until the threads have equal shares."""
        cdef Size n_tasks, n_tiles
        cdef bint are_ranges_equal
        while True:
            self.cut(most_tiles, most_inputs)
            n_tasks = self.filters.n_groups * self.n_blocks * self.n_ranges
            n_tiles = self.block_outputs() // (self.rows.tile * self.cols.tile)
            are_ranges_equal = self.filters.n_out % (self.task_panels * self.filters.width) == 0
            if (n_tasks if are_ranges_equal else n_tasks // self.n_ranges) % threads == 0 or n_tasks >= 12 * threads:
                return
            if n_tiles == 1 and self.task_panels == 1:
                return
            # Each task reads its own pixels and its own weights; the larger of the two is the one to divide.
            if self.task_panels > 1 and 2 * n_tiles < self.task_panels * self.filters.width:
                self.split_panels(self.task_panels - 1)
            else:
                most_tiles = n_tiles - 1

    cdef void split_panels(self, Size most) noexcept:
        self.task_panels = even_share(self.filters.n_panels, max(1, most), 1)
        self.n_ranges = ceil_div(self.filters.n_panels, self.task_panels)

    cdef int run_tasks(self, Size n_tasks, int threads, Arena used) except -1:
        """`used` has measured what a task takes for itself; the rest of its scratch is for the filters."""
        self.filters.measure(&used)
        return self.run(n_tasks, threads, used.used)

    cdef int sum_parts(self, Size tasks_per_part, int threads, Arena used) except -1:
        """Runs a filter gradient. Each part of the blocks has a copy of its own, and parts are cut by shape alone."""
        total = self.filters.array.ravel("K")
        self.n_parts = min(
            MOST_TASKS // tasks_per_part, self.n_blocks // FEWEST_BLOCKS, MOST_PART_BYTES // total.nbytes
        )
        self.n_parts = max(
            self.n_parts // 2 * 2, 2 if tasks_per_part % 2 and tasks_per_part < 8 and self.n_blocks > 1 else 1
        )
        others = np.empty((self.n_parts - 1, total.size), total.dtype)
        self.other_parts, self.part_bytes = <char*>address_of(others), total.nbytes
        self.run_tasks(self.n_parts * tasks_per_part, threads, used)
        if self.n_parts > 1:
            with np.errstate(all="ignore"):
                total += others.sum(axis=0)
        return 0

    cdef Size first_block(self, Size part) noexcept nogil:
        return self.n_blocks * part // self.n_parts

    cdef void write_gradient(self, Place place, Size part, char* slab, Arena scratch) noexcept nogil:
        cdef Size shift = self.other_parts + (part - 1) * self.part_bytes - self.filters.w.data if part else 0
        self.filters.unpack(place, slab, shift, scratch)

    cdef Size block_outputs(self) noexcept nogil:
        return self.block_items * self.rows.block * self.cols.block

    cdef Size block_inputs(self) noexcept nogil:
        return self.block_items * self.rows.window * self.cols.window

    cdef Block block_at(self, Size index) noexcept nogil:
        cdef Size band = index // self.cols.n_blocks, item = band // self.rows.n_blocks * self.block_items
        return Block(
            item, min(self.block_items, self.n_items - item), band % self.rows.n_blocks * self.rows.block,
            index % self.cols.n_blocks * self.cols.block,
        )

    cdef Patch input_patch(self, Block block, Size item, Size channel) noexcept nogil:
        cdef const Axis* r = &self.rows
        cdef const Axis* c = &self.cols
        item += block.item
        cdef Size top = item // c.phases % r.phases * r.phase_shift - r.padding + block.row * r.stride * r.spacing
        cdef Size left = item % c.phases * c.phase_shift - c.padding + block.col * c.stride * c.spacing
        return patch_of(
            &self.x, item // (r.phases * c.phases), channel, clip(top, r.spacing, r.window, r.size),
            clip(left, c.spacing, c.window, c.size), r.spacing, c.spacing,
        )

    cdef Patch output_patch(self, Block block, Size item, Size channel) noexcept nogil:
        cdef const Axis* r = &self.rows
        cdef const Axis* c = &self.cols
        item += block.item
        cdef Size top = item // c.phases % r.phases + block.row * r.out_spacing
        cdef Size left = item % c.phases + block.col * c.out_spacing
        return patch_of(
            &self.y, item // (r.phases * c.phases), channel, clip(top, r.out_spacing, r.block, r.out_size),
            clip(left, c.out_spacing, c.block, c.out_size), r.out_spacing, c.out_spacing,
        )

    cdef Box box_of(self, Patch patch, const Tensor* image, Size channels, Patch staged) noexcept nogil:
        cdef Box box
        box.outer, box.inner, box.is_double = patch.data, staged.data, self.item_bytes == 8
        box.axes[0] = BoxAxis(1, 0, 0)
        box.axes[1] = BoxAxis(patch.rows, patch.row_step, staged.row_step)
        box.axes[2] = BoxAxis(patch.cols, patch.col_step, staged.col_step)
        box.channels, box.channel_step = channels, image.steps[1]
        return box

    cdef void stage(self, Patch patch, const Tensor* image, Size channels, Patch room) noexcept nogil:
        """Copies a patch to its place in a dense window, and fills the rest of that with zeros."""
        cdef Size row, pixel_bytes = room.col_step * self.item_bytes, row_bytes = room.cols * pixel_bytes
        cdef char* first = room.data + patch.top * row_bytes + patch.left * pixel_bytes
        cdef char* cleared = room.data
        for row in range(patch.rows):
            if first + row * row_bytes > cleared:
                memset(cleared, 0, first + row * row_bytes - cleared)
            cleared = first + row * row_bytes + patch.cols * pixel_bytes
        memset(cleared, 0, room.data + room.rows * row_bytes - cleared)
        room.data = first
        table.gather_box(self.box_of(patch, image, channels, room))

    cdef void stage_inputs(self, Block block, Place place, char* room) noexcept nogil:
        """One chunk of channels, as [item][row][column][pitch]."""
        cdef Size item, channel = place.group * self.filters.n_in + place.chunk * self.filters.chunk
        cdef Patch window = Patch(
            room, self.rows.window, self.cols.window, self.cols.window * self.pitch, self.pitch, 0, 0
        )
        for item in range(block.items):
            self.stage(self.input_patch(block, item, channel), &self.x, self.filters.chunk_size(place.chunk), window)
            window.data += window.rows * window.row_step * self.item_bytes

    cdef Patch output_room(self, char* room, Size item, Size pitch) noexcept nogil:
        """Where an item's outputs lie among staged ones, which are [item][row][column][pitch]."""
        cdef Size row_step = self.cols.block * pitch
        room += item * self.rows.block * row_step * self.item_bytes
        return Patch(room, self.rows.block, self.cols.block, row_step, pitch, 0, 0)

    cdef void write_outputs(self, Block block, Size channel, Size channels, char* room, Size pitch) noexcept nogil:
        cdef Size item
        cdef Patch patch
        for item in range(block.items):
            patch = self.output_patch(block, item, channel)
            table.scatter_box(self.box_of(patch, &self.y, channels, self.output_room(room, item, pitch)))

    cdef Ending ending_from(self, Size channel) noexcept nogil:
        cdef Ending ending = self.ending
        if ending.bias != NULL:
            ending.bias += channel * self.item_bytes
        return ending


cdef inline Patch patch_of(
    const Tensor* x, Size image, Size channel, Span rows, Span cols, Size row_spacing, Size col_spacing
) noexcept nogil:
    if rows.count <= 0 or cols.count <= 0:
        return Patch(x.data, 0, 0, 0, 0, 0, 0)
    cdef Size first = image * x.steps[0] + channel * x.steps[1] + rows.first * x.steps[2] + cols.first * x.steps[3]
    return Patch(
        x.data + first * x.item_bytes, rows.count, cols.count, row_spacing * x.steps[2], col_spacing * x.steps[3],
        rows.skipped, cols.skipped,
    )
