"""Convolution as a product, with no im2col matrix: the tile reads the image through lists of offsets.

    y[pixel, k]      = sum over (c, tap) of x[pixel + (c, tap)] w[(c, tap), k]
    dw[(c, tap), k]  = sum over pixels   of x[pixel + (c, tap)] dy[pixel, k]

The two lists, of pixels and of taps, only change places between the two.
"""

from libc.string cimport memset

from ..._core._arrays cimport Tensor
from ..._core._jobs cimport Worker, measuring_arena, take
from ..._core._table cimport Box, Ending, Indirect, table
from .._lines cimport list_lines
from ._blocks cimport is_large


cdef enum:
    INPUT_BYTES = 1 << 18  # of a block's chunk; with a slab and the outputs, it stays in L2
    OUTPUT_BYTES = 1 << 18
    MOST_PIXELS = 1024
    MOST_LINES = 6144  # fetched ahead in one task
    TASK_CHANNELS = 256
    GRADIENT_PIXELS = 256  # a panel of their gradients is read once for each tile of taps


cdef class Direct(Blocks):
    def compute(self, int threads):
        cdef Arena arena = measuring_arena()
        self.stages_inputs = self.x.steps[1] != 1 or self.rows.is_padded or self.cols.is_padded
        self.stages_outputs = self.y.steps[1] != 1
        self.split_panels(TASK_CHANNELS // self.filters.width)
        self.balance(
            min(MOST_PIXELS, OUTPUT_BYTES // (self.task_panels * self.filters.width * self.item_bytes)),
            INPUT_BYTES // (self.pitch * self.item_bytes), threads,
        )
        self.lay_out(&arena, self.task_panels * self.filters.width)
        self.run_tasks(self.n_blocks * self.filters.n_groups * self.n_ranges, threads, arena)

    cdef Share share_at(self, Size index) noexcept nogil:
        cdef Size first = index % self.n_ranges * self.task_panels, n_groups = self.filters.n_groups
        cdef Size last = min(first + self.task_panels, self.filters.n_panels)
        index //= self.n_ranges
        return Share(self.block_at(index // n_groups), index % n_groups, first, last)

    cdef Workspace lay_out(self, Arena* arena, Size out_channels) noexcept nogil:
        cdef Workspace space
        # Transforms read whole vectors, and so a little too far.
        space.inputs = <char*>take(arena, self.stages_inputs * self.block_inputs() * self.pitch + 16, self.item_bytes)
        space.outputs = <char*>take(arena, self.stages_outputs * self.block_outputs() * out_channels, self.item_bytes)
        space.terms = <Size*>take(arena, self.filters.chunk * self.rows.taps * self.cols.taps, sizeof(Size))
        space.pixels.inputs = <Size*>take(arena, self.block_outputs(), sizeof(Size))
        space.pixels.outputs = <Size*>take(arena, self.block_outputs(), sizeof(Size))
        space.pixels.extents = NULL
        space.lines = <Lines*>take(arena, 1, sizeof(Lines))
        space.line_room = <const char**>take(arena, MOST_LINES + self.deepest(), sizeof(char*))
        return space

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size pitch = self.task_panels * self.filters.width
        cdef Workspace space = self.lay_out(&worker.scratch, pitch)
        cdef Share share = self.share_at(index)
        cdef Size first = share.first_panel * self.filters.width, channel = share.group * self.filters.n_out + first
        self.list_tiles(&space.pixels, share.block, pitch)
        self.want_next(&space, index)
        if self.stages_outputs:
            self.multiply(self.filters, share, space.outputs, &space, worker.scratch)
            self.write_outputs(share.block, channel, min(pitch, self.filters.n_out - first), space.outputs, pitch)
        else:
            self.multiply(self.filters, share, self.y.data + channel * self.item_bytes, &space, worker.scratch)

    cdef Size deepest(self) noexcept nogil:
        """No product has more terms."""
        return max(self.filters.chunk * self.filters.tap_rows * self.filters.tap_cols, self.block_outputs())

    cdef void want(self, const Workspace* space, Size index, bint is_input, Size channel, Size channels) noexcept nogil:
        """Lists the lines of a block's inputs or outputs, for the products to fetch while they compute."""
        cdef const Tensor* image = &self.x if is_input else &self.y
        cdef Block block = self.block_at(index)
        cdef Size item
        cdef Patch patch
        cdef Box box
        if index < self.n_blocks and is_large(image):
            for item in range(block.items):
                patch = self.input_patch(block, item, channel) if is_input else self.output_patch(block, item, channel)
                box = self.box_of(patch, image, channels, patch)
                space.lines.end = list_lines(box, self.item_bytes, space.lines.end, space.line_room + MOST_LINES)

    cdef void want_next(self, const Workspace* space, Size index) noexcept nogil:
        """What a forward task will write, and what the next will read."""
        cdef Share share = self.share_at(index)
        cdef Size first = share.first_panel * self.filters.width, n_out = self.filters.n_out, n_in = self.filters.n_in
        cdef Size tasks_per_block = self.n_ranges * self.filters.n_groups
        space.lines[0] = Lines(space.line_room, space.line_room)
        if self.stages_outputs or self.filters.side:
            self.want(
                space, index // tasks_per_block, False, share.group * n_out + first,
                min(self.task_panels * self.filters.width, n_out - first),
            )
        if (index + 1) % self.n_ranges == 0:
            self.want(space, (index + 1) // tasks_per_block, True, self.share_at(index + 1).group * n_in, n_in)
        self.seal(space)

    cdef void want_both(self, const Workspace* space, Size index, Place place, Size last_panel) noexcept nogil:
        """What a gradient task will read of a block."""
        cdef Size first = place.panel * self.filters.width
        cdef Size last = min(last_panel * self.filters.width, self.filters.n_out)
        cdef Size channel = place.group * self.filters.n_in + place.chunk * self.filters.chunk
        space.lines[0] = Lines(space.line_room, space.line_room)
        self.want(space, index, True, channel, self.filters.chunk_size(place.chunk))
        self.want(space, index, False, place.group * self.filters.n_out + first, last - first)
        self.seal(space)

    cdef void seal(self, const Workspace* space) noexcept nogil:
        cdef Size i
        for i in range(self.deepest()):
            space.lines.end[i] = space.inputs

    cdef Patch input_steps(self) noexcept nogil:
        if self.stages_inputs:
            return Patch(NULL, 0, 0, self.cols.window * self.pitch, self.pitch, 0, 0)
        return Patch(NULL, 0, 0, self.rows.spacing * self.x.steps[2], self.cols.spacing * self.x.steps[3], 0, 0)

    cdef Patch output_steps(self, Size pitch) noexcept nogil:
        if self.stages_outputs:
            return self.output_room(NULL, 0, pitch)
        return Patch(NULL, 0, 0, self.rows.out_spacing * self.y.steps[2], self.cols.out_spacing * self.y.steps[3], 0, 0)

    cdef void list_tiles(self, Listing* listing, Block block, Size pitch) noexcept nogil:
        """Offsets are from the staged block, or else from the first pixel of the first image."""
        cdef Patch patch, x = self.input_steps(), y = self.output_steps(pitch)
        cdef Size item, i, j, first_input, first_output, count = 0
        cdef Size tile_rows = self.rows.tile, tile_cols = self.cols.tile
        cdef Size input_step = self.cols.stride * x.col_step
        cdef Listing out = listing[0]
        for item in range(block.items):
            patch = self.output_patch(block, item, 0)
            first_input, first_output = item * self.rows.window * x.row_step, item * y.rows * y.row_step
            if not self.stages_inputs:
                first_input = (self.input_patch(block, item, 0).data - self.x.data) // self.item_bytes
            if not self.stages_outputs:
                first_output = (patch.data - self.y.data) // self.item_bytes
            i = 0
            while i < patch.rows:
                j = 0
                while j < patch.cols:
                    out.inputs[count] = first_input + i * self.rows.stride * x.row_step + j * input_step
                    out.outputs[count] = first_output + i * y.row_step + j * y.col_step
                    if out.extents != NULL:
                        out.extents[count] = Extent(patch.rows - i, patch.cols - j)
                    count += 1
                    j += tile_cols
                i += tile_rows
        listing.count = count

    cdef void list_taps(self, Size* terms) noexcept nogil:
        """In the order of a slab, so that a short chunk uses the start of the list."""
        cdef Patch x = self.input_steps()
        cdef Size i, j, n_taps = self.rows.taps * self.cols.taps
        for i in range(self.rows.taps):
            for j in range(self.cols.taps):
                terms[i * self.cols.taps + j] = i * x.row_step + j * x.col_step
        for i in range(n_taps, self.filters.chunk * n_taps):
            terms[i] = i if n_taps == 1 else terms[i - n_taps] + 1

    cdef void multiply(
        self, Filters filters, Share share, char* out, const Workspace* space, Arena scratch
    ) noexcept nogil:
        """Computes the listed pixels. `out` is where their offsets start from, in the first panel."""
        cdef Size chunk, panel, channel
        cdef Place place
        cdef Indirect product
        cdef Ending ending = Ending(NULL, False, 0, 0)
        product.rows, product.out_rows, product.count = space.pixels.inputs, space.pixels.outputs, space.pixels.count
        product.terms, product.b_step, product.is_double = space.terms, filters.width, self.item_bytes == 8
        product.lines = space.lines
        self.list_taps(space.terms)
        for chunk in range(filters.n_chunks):
            place, product.a = Place(share.group, 0, chunk), space.inputs
            if self.stages_inputs:
                self.stage_inputs(share.block, place, space.inputs)
            else:
                product.a = self.x.data + (share.group * filters.n_in + chunk * filters.chunk) * self.item_bytes
            product.depth, product.accumulates = filters.chunk_size(chunk) * self.rows.taps * self.cols.taps, chunk > 0
            for panel in range(share.first_panel, share.last_panel):
                place.panel, channel = panel, panel * filters.width
                product.b = filters.slab(place, scratch)
                product.width = filters.panel_size(panel)
                product.out = out + (channel - share.first_panel * filters.width) * self.item_bytes
                place.panel = panel + 1 if panel + 1 < share.last_panel else share.first_panel
                place.chunk = (chunk + (panel + 1 == share.last_panel)) % filters.n_chunks
                product.ahead = product.b if filters.slabs == NULL else filters.kept(place)
                if chunk + 1 == filters.n_chunks:
                    ending = self.ending_from(share.group * filters.n_out + channel)
                table.multiply_indirect(product, ending)


cdef class DirectGradient(Direct):
    """A task sums one chunk and some panels of the filters' gradient, over one part of the blocks."""

    def compute(self, int threads):
        cdef Arena arena = measuring_arena()
        self.stages_inputs = self.stages_outputs = True
        self.split_panels(TASK_CHANNELS // self.filters.width)
        self.cut(GRADIENT_PIXELS, INPUT_BYTES // (self.pitch * self.item_bytes))
        self.lay_out(&arena, self.filters.width)
        take(&arena, self.task_panels, self.filters.slab_bytes())
        self.sum_parts(self.filters.n_groups * self.filters.n_chunks * self.n_ranges, threads, arena)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, panel, width = self.filters.width, slab_bytes = self.filters.slab_bytes()
        cdef Workspace space = self.lay_out(&worker.scratch, width)
        cdef char* sums = <char*>take(&worker.scratch, self.task_panels, slab_bytes)
        cdef Size n_chunks = self.filters.n_chunks, tasks_per_part = self.filters.n_groups * n_chunks * self.n_ranges
        cdef Size part = index // tasks_per_part
        cdef Share share = self.share_at(index % tasks_per_part // n_chunks)
        cdef Place place = Place(share.group, 0, index % n_chunks)
        cdef Block block
        cdef Indirect product = Indirect(
            space.inputs, space.terms, space.pixels.inputs,
            self.filters.chunk_size(place.chunk) * self.rows.taps * self.cols.taps, 0, space.outputs, space.outputs,
            width, 0, NULL, NULL, space.lines, True, self.item_bytes == 8,
        )
        memset(sums, 0, self.task_panels * slab_bytes)
        memset(space.outputs, 0, self.block_outputs() * width * self.item_bytes)
        self.list_taps(space.terms)
        for i in range(self.first_block(part), self.first_block(part + 1)):
            block = self.block_at(i)
            self.list_tiles(&space.pixels, block, width)
            self.stage_inputs(block, place, space.inputs)
            self.want_both(&space, i + 1, Place(share.group, share.first_panel, place.chunk), share.last_panel)
            for panel in range(share.first_panel, share.last_panel if space.pixels.count else 0):
                product.depth, product.width = space.pixels.count, self.filters.panel_size(panel)
                self.gather_slopes(
                    block, share.group * self.filters.n_out + panel * width, product.width, space.outputs
                )
                product.out = sums + (panel - share.first_panel) * slab_bytes
                table.multiply_indirect(product, Ending(NULL, False, 0, 0))
            if self.stopped(worker):
                return
        for panel in range(share.first_panel, share.last_panel):
            place.panel = panel
            self.write_gradient(place, part, sums + (panel - share.first_panel) * slab_bytes, worker.scratch)

    cdef void gather_slopes(self, Block block, Size channel, Size channels, char* room) noexcept nogil:
        """A panel of the outputs' gradient, with its rows in the order of the listed pixels."""
        cdef Size item, width = self.filters.width
        cdef Patch patch
        for item in range(block.items):
            patch = self.output_patch(block, item, channel)
            self.stage(patch, &self.y, channels, Patch(room, patch.rows, patch.cols, patch.cols * width, width, 0, 0))
            room += patch.rows * patch.cols * width * self.item_bytes
