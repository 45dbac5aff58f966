"""Winograd convolution, fused: a block of tiles is transformed, multiplied and transformed back in cache.

csrc/winograd.h has the transforms. Between them, each of the 36 points is one product:

    forward:   M[tile, k] = sum over c     of V[tile, c] U[c, k]
    gradient:  U[c, k]    = sum over tiles of V[tile, c] M[tile, k]

where c also runs over the phases of a stride. One value that is not finite spoils its whole tile, so
a tile whose outputs are not all finite is computed again directly.
"""

from libc.string cimport memset
from libcpp cimport bool as cpp_bool

from ..._core._jobs cimport Arena, Worker, measuring_arena, round_up, take
from ..._core._table cimport Ending, Extent, Indirect, Lines, Patch, Size, Tiles, table
from ._blocks cimport Block
from ._direct cimport Direct, Listing, Share, Workspace
from ._filters cimport Filters, Place


cdef enum:
    POINT_BYTES = 640 << 10  # of a block's V and M together, which stay in L2
    FEWEST_TILES = 36  # with fewer, the filters could not be fetched as fast as they are used
    GRADIENT_TILES = 42
    MOST_TILES = 192
    MOST_POINT_BYTES = 1 << 22


cdef struct Points:
    Listing tiles
    Size* tile_offsets  # in a point of V
    Size* channel_offsets  # in a tile of it
    char* inputs  # V
    char* outputs  # M
    cpp_bool* failed
    Lines* lines


cdef class Winograd(Direct):
    cdef Filters direct_filters
    cdef Size n_tiles, run_values, tile_values, input_point_values, output_point_values

    cdef void set_tiles(self) noexcept:
        self.stages_inputs = True
        self.cols.tile = 7 - self.filters.side
        self.rows.tile = self.cols.tile if self.filters.n_points == 36 else 1
        # The column phases of a pixel lie side by side, and are transformed as one run of channels.
        self.run_values = round_up(
            (self.cols.stride - 1) * self.pitch + self.filters.chunk, table.vector_bytes // self.item_bytes
        )
        self.tile_values = self.rows.stride * self.run_values

    cdef Points lay_out_points(self, Arena* arena, Size n_chunks, Lines* lines) noexcept nogil:
        cdef Points points
        cdef Size n_points = self.filters.n_points
        points.tiles.inputs = <Size*>take(arena, self.n_tiles, sizeof(Size))
        points.tiles.outputs = <Size*>take(arena, self.n_tiles, sizeof(Size))
        points.tiles.extents = <Extent*>take(arena, self.n_tiles, sizeof(Extent))
        points.tile_offsets = <Size*>take(arena, self.n_tiles, sizeof(Size))
        points.channel_offsets = <Size*>take(arena, self.tile_values, sizeof(Size))
        points.inputs = <char*>take(arena, n_chunks * n_points * self.input_point_values, self.item_bytes)
        points.outputs = <char*>take(arena, n_points * self.output_point_values, self.item_bytes)
        points.failed = <cpp_bool*>take(arena, self.n_tiles, sizeof(cpp_bool))
        points.lines = lines
        return points

    cdef void measure(self, Arena* arena, Size n_chunks) noexcept:
        cdef Size line = 64 // self.item_bytes  # an odd number of lines keeps the points in different sets of the cache
        self.n_tiles = self.block_outputs() // (self.rows.tile * self.cols.tile)
        self.input_point_values = round_up(self.n_tiles * self.tile_values, 2 * line) + line
        self.output_point_values = round_up(self.n_tiles * self.filters.width, 2 * line) + line
        self.lay_out(arena, self.filters.width)
        self.lay_out_points(arena, n_chunks, NULL)

    def compute(self, int threads):
        cdef Arena arena = measuring_arena()
        self.direct_filters = Filters(self.filters.array, self.filters.most_channels)
        self.stages_outputs = self.y.steps[1] != 1
        self.set_tiles()
        cdef Size point_values = self.filters.n_chunks * self.tile_values + self.filters.width
        cdef Size tile_bytes = self.filters.n_points * point_values * self.item_bytes
        cdef Size most_tiles = max(POINT_BYTES // tile_bytes, FEWEST_TILES)
        most_tiles = min(most_tiles, MOST_TILES, MOST_POINT_BYTES // tile_bytes)
        self.split_panels(self.filters.n_panels)
        self.balance(most_tiles, 1 << 30, threads)
        self.measure(&arena, self.filters.n_chunks)
        self.direct_filters.measure(&arena)
        self.run_tasks(self.n_blocks * self.filters.n_groups * self.n_ranges, threads, arena)

    cdef void list_offsets(self, const Points* points) noexcept nogil:
        cdef Size c, i, j, count = 0
        for i in range(self.n_tiles):
            points.tile_offsets[i] = i * self.tile_values
        for c in range(self.filters.chunk):
            for i in range(self.rows.stride):
                for j in range(self.cols.stride):
                    points.channel_offsets[count] = i * self.run_values + j * self.pitch + c
                    count += 1

    cdef void spread_inputs(self, Block block, Place place, char* room, const Points* points, char* out) noexcept nogil:
        """One chunk of V."""
        cdef Size phase, row_step = self.cols.window * self.pitch
        self.stage_inputs(block, place, room)
        for phase in range(self.rows.stride):
            table.spread_tiles(Tiles(
                room + phase * row_step * self.item_bytes, points.tiles.inputs, points.tiles.count,
                self.rows.stride * row_step, self.cols.stride * self.pitch,
                (self.cols.stride - 1) * self.pitch + self.filters.chunk_size(place.chunk),
                out + phase * self.run_values * self.item_bytes, self.tile_values, self.input_point_values, 6,
                self.filters.n_points == 36, self.item_bytes == 8,
            ))

    cdef Tiles output_tiles(self, const Points* points, char* pixels, Size channels) noexcept nogil:
        cdef Patch y = self.output_steps(self.filters.width)
        return Tiles(
            pixels, points.tiles.outputs, points.tiles.count, y.row_step, y.col_step, channels, points.outputs,
            self.filters.width, self.output_point_values, self.cols.tile, self.filters.n_points == 36,
            self.item_bytes == 8,
        )

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size chunk, panel, channel, channels, width = self.filters.width
        cdef Workspace space = self.lay_out(&worker.scratch, width)
        cdef Points points = self.lay_out_points(&worker.scratch, self.filters.n_chunks, space.lines)
        cdef Share share = self.share_at(index)
        cdef Size chunk_bytes = self.filters.n_points * self.input_point_values * self.item_bytes
        cdef char* out
        self.list_tiles(&points.tiles, share.block, width)
        self.list_offsets(&points)
        self.want_next(&space, index)
        for chunk in range(self.filters.n_chunks):
            self.spread_inputs(
                share.block, Place(share.group, 0, chunk), space.inputs, &points, points.inputs + chunk * chunk_bytes
            )
        for panel in range(share.first_panel, share.last_panel):
            for chunk in range(self.filters.n_chunks):
                self.multiply_points(
                    Place(share.group, panel, chunk), points.inputs + chunk * chunk_bytes, &points, worker.scratch
                )
            channel, channels = share.group * self.filters.n_out + panel * width, self.filters.panel_size(panel)
            out = space.outputs if self.stages_outputs else self.y.data + channel * self.item_bytes
            if table.collect_tiles(
                self.output_tiles(&points, out, channels), points.tiles.extents, self.ending_from(channel),
                points.failed
            ):
                self.list_failures(&points, &space.pixels)
                self.multiply(
                    self.direct_filters, Share(share.block, share.group, panel, panel + 1), out, &space, worker.scratch
                )
            if self.stages_outputs:
                self.write_outputs(share.block, channel, channels, out, width)
            if self.stopped(worker):
                return

    cdef void multiply_points(
        self, Place place, const char* inputs, const Points* points, Arena scratch
    ) noexcept nogil:
        cdef Size _, slab_step = self.filters.point_values * self.item_bytes
        cdef const char* slab = self.filters.slab(place, scratch)
        cdef Indirect product = Indirect(
            inputs, points.tile_offsets, points.channel_offsets, points.tiles.count,
            self.filters.chunk_size(place.chunk) * self.rows.stride * self.cols.stride, slab, slab + slab_step,
            self.filters.width, round_up(self.filters.panel_size(place.panel), table.vector_bytes // self.item_bytes),
            points.outputs, NULL, points.lines, place.chunk > 0, self.item_bytes == 8,
        )
        for _ in range(self.filters.n_points):
            table.multiply_indirect(product, Ending(NULL, False, 0, 0))
            product.a += self.input_point_values * self.item_bytes
            product.out += self.output_point_values * self.item_bytes
            product.b += slab_step
            product.ahead += slab_step

    cdef void list_failures(self, const Points* points, Listing* pixels) noexcept nogil:
        cdef Patch x = self.input_steps(), y = self.output_steps(self.filters.width)
        cdef Size tile, i, j, shift
        pixels.count = 0
        for tile in range(points.tiles.count):
            for i in range(min(self.rows.tile, points.tiles.extents[tile].rows) if points.failed[tile] else 0):
                for j in range(min(self.cols.tile, points.tiles.extents[tile].cols)):
                    shift = i * self.rows.stride * x.row_step + j * self.cols.stride * x.col_step
                    pixels.inputs[pixels.count] = points.tiles.inputs[tile] + shift
                    pixels.outputs[pixels.count] = points.tiles.outputs[tile] + i * y.row_step + j * y.col_step
                    pixels.count += 1


cdef class WinogradGradient(Winograd):
    """A task sums one slab of the gradient over one part of the blocks. The caller checks that it is finite."""

    def compute(self, int threads):
        cdef Arena arena = measuring_arena()
        self.stages_outputs = True
        self.set_tiles()
        self.cut(GRADIENT_TILES * 36 // self.filters.n_points, 1 << 30)
        self.measure(&arena, 1)
        take(&arena, self.filters.slab_bytes(), 1)
        self.sum_parts(self.filters.n_groups * self.filters.n_panels * self.filters.n_chunks, threads, arena)

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size i, item, width = self.filters.width
        cdef Size n_chunks = self.filters.n_chunks, n_panels = self.filters.n_panels
        cdef Workspace space = self.lay_out(&worker.scratch, width)
        cdef Points points = self.lay_out_points(&worker.scratch, 1, space.lines)
        cdef char* sums = <char*>take(&worker.scratch, self.filters.slab_bytes(), 1)
        cdef Size group = index // (n_chunks * n_panels), part = group // self.filters.n_groups
        cdef Place place = Place(group % self.filters.n_groups, index // n_chunks % n_panels, index % n_chunks)
        cdef Size channel = place.group * self.filters.n_out + place.panel * width, channels = self.filters.panel_size(
            place.panel
        )
        cdef Block block
        cdef bint has_sums = False
        self.list_offsets(&points)
        if channels * self.item_bytes % table.vector_bytes:
            memset(space.outputs, 0, self.block_outputs() * width * self.item_bytes)
        for i in range(self.first_block(part), self.first_block(part + 1)):
            block = self.block_at(i)
            self.list_tiles(&points.tiles, block, width)
            for item in range(block.items):
                self.stage(
                    self.output_patch(block, item, channel), &self.y, channels,
                    self.output_room(space.outputs, item, width)
                )
            table.spread_tiles(self.output_tiles(&points, space.outputs, channels))
            self.spread_inputs(block, place, space.inputs, &points, points.inputs)
            self.want_both(&space, i + 1, place, place.panel + 1)
            if points.tiles.count:
                self.add_points(place, &points, sums, has_sums)
                has_sums = True
            if self.stopped(worker):
                return
        if not has_sums:
            memset(sums, 0, self.filters.slab_bytes())
        self.write_gradient(place, part, sums, worker.scratch)

    cdef void add_points(self, Place place, const Points* points, char* sums, bint accumulates) noexcept nogil:
        cdef Size _, point_bytes = self.output_point_values * self.item_bytes
        cdef Size width = round_up(self.filters.panel_size(place.panel), table.vector_bytes // self.item_bytes)
        cdef Indirect product = Indirect(
            points.inputs, points.channel_offsets, points.tile_offsets,
            self.filters.chunk_size(place.chunk) * self.rows.stride * self.cols.stride, points.tiles.count,
            points.outputs, points.outputs + point_bytes, self.filters.width, width, sums, NULL, points.lines,
            accumulates, self.item_bytes == 8,
        )
        for _ in range(self.filters.n_points):
            table.multiply_indirect(product, Ending(NULL, False, 0, 0))
            product.a += self.input_point_values * self.item_bytes
            product.out += self.filters.point_values * self.item_bytes
            product.b += point_bytes
            product.ahead += point_bytes
