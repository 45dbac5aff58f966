"""Weights in the order in which the tiles read them.

They are cut into slabs, each for one panel of output channels and one chunk of input channels. A
slab is packed when a task needs it, unless all have been prepared beforehand.

    direct:    [input channel][tap row][tap column][output channel]
    Winograd:  [point][input channel][row phase][column phase][output channel]

A filter with stride s is s filters with stride 1, its phases, each on every s-th input.
"""

import numpy as np

from ..._core._outputs import aligned_empty

from libc.string cimport memset

from ..._core._arrays cimport address_of, tensor_of
from ..._core._jobs cimport Worker, ceil_div, even_share, measuring_arena, round_up, take, threads_for
from ..._core._table cimport BoxAxis, Ending, table


cdef class Filters(Job):
    def __init__(self, array, Size most_channels, bint one_panel=False, Size side=0, strides=(1, 1)):
        """`array` is groups x outputs x inputs x rows x columns. `side` is the taps of a Winograd phase."""
        self.array, self.w, self.side, self.n_points = array, tensor_of(array, 5), side, 1
        self.most_channels = most_channels
        self.n_groups, self.n_out, self.n_in = self.w.sizes[0], self.w.sizes[1], self.w.sizes[2]
        self.tap_rows, self.tap_cols = self.w.sizes[3], self.w.sizes[4]
        self.row_phases, self.col_phases = strides
        if side:
            self.n_points = 6 if self.tap_rows == 1 else 36
            self.tap_rows, self.tap_cols = 1 if self.tap_rows == 1 else side * self.row_phases, side * self.col_phases
        cdef Size lanes = table.vector_bytes // self.w.item_bytes, phases = self.row_phases * self.col_phases
        self.width = round_up(self.n_out, lanes)
        if not one_panel:
            self.width = min(self.width, table.panel_bytes // self.w.item_bytes)
        self.chunk = min(self.n_in, even_share(self.n_in, most_channels, lanes if most_channels >= lanes else 1))
        self.n_panels, self.n_chunks = ceil_div(self.n_out, self.width), ceil_div(self.n_in, self.chunk)
        self.tap_values = self.chunk * self.tap_rows * self.tap_cols * self.width
        # The spare line keeps the points of a tile in different sets of the cache.
        self.point_values = self.chunk * phases * self.width + 64 // self.w.item_bytes

    def prepare(self, n_jobs):
        cdef Arena arena = measuring_arena()
        cdef Size n_slabs = self.n_groups * self.n_panels * self.n_chunks
        self.packed = aligned_empty((n_slabs * self.slab_bytes(),), np.dtype(np.uint8), "the packed weights")
        self.slabs = <char*>address_of(self.packed)
        self.measure(&arena)
        self.run(n_slabs, threads_for(0.05 * n_slabs * self.slab_bytes(), n_jobs), arena.used)
        return self

    cdef void task(self, Size index, Worker* worker) noexcept nogil:
        cdef Size panel = index // self.n_chunks
        cdef Place place = Place(panel // self.n_panels, panel % self.n_panels, index % self.n_chunks)
        self.pack(place, <char*>self.kept(place), worker.scratch)

    cdef Size panel_size(self, Size panel) noexcept nogil:
        return min(self.width, self.n_out - panel * self.width)

    cdef Size chunk_size(self, Size chunk) noexcept nogil:
        return min(self.chunk, self.n_in - chunk * self.chunk)

    cdef Size slab_bytes(self) noexcept nogil:
        return (self.n_points * self.point_values if self.side else self.tap_values) * self.w.item_bytes

    cdef void measure(self, Arena* arena) noexcept nogil:
        """Takes the most that any method takes from its scratch."""
        take(arena, self.slab_bytes(), 1)
        if self.side:
            take(arena, self.tap_values, self.w.item_bytes)
            take(arena, self.chunk * self.row_phases * self.col_phases, sizeof(Size))

    cdef const char* kept(self, Place place) noexcept nogil:
        """A prepared slab, or NULL."""
        if self.slabs == NULL:
            return NULL
        cdef Size number = (place.group * self.n_panels + place.panel) * self.n_chunks + place.chunk
        return self.slabs + number * self.slab_bytes()

    cdef const char* slab(self, Place place, Arena scratch) noexcept nogil:
        if self.slabs != NULL:
            return self.kept(place)
        cdef char* slab = <char*>take(&scratch, self.slab_bytes(), 1)
        self.pack(place, slab, scratch)
        return slab

    cdef void pack(self, Place place, char* slab, Arena scratch) noexcept nogil:
        cdef Tiles tiles
        cdef char* taps = slab
        cdef bint has_gaps = self.panel_size(place.panel) * self.w.item_bytes % table.vector_bytes != 0
        if self.side:
            tiles = self.tiles(place, slab, &scratch)
            taps = tiles.pixels
        if has_gaps or self.tap_rows * self.tap_cols != self.w.sizes[3] * self.w.sizes[4]:
            memset(taps, 0, self.tap_values * self.w.item_bytes)
        table.gather_box(self.box(place, taps))
        if self.side:
            table.spread_tiles(tiles)

    cdef void unpack(self, Place place, char* slab, Size shift, Arena scratch) noexcept nogil:
        """Writes a slab of gradients to the array, `shift` bytes further on."""
        cdef Tiles tiles
        if self.side:
            tiles = self.tiles(place, slab, &scratch)
            table.collect_tiles(tiles, NULL, Ending(NULL, False, 0, 0), NULL)
            slab = tiles.pixels
        cdef Box box = self.box(place, slab)
        box.outer += shift
        table.scatter_box(box)

    cdef Box box(self, Place place, char* taps) noexcept nogil:
        cdef Box box
        cdef const Size* steps = self.w.steps
        cdef Size first = place.group * steps[0] + place.panel * self.width * steps[1]
        first += place.chunk * self.chunk * steps[2]
        box.outer, box.inner, box.is_double = self.w.data + first * self.w.item_bytes, taps, self.w.item_bytes == 8
        box.axes[0] = BoxAxis(self.chunk_size(place.chunk), steps[2], self.tap_rows * self.tap_cols * self.width)
        box.axes[1] = BoxAxis(self.w.sizes[3], steps[3], self.tap_cols * self.width)
        box.axes[2] = BoxAxis(self.w.sizes[4], steps[4], self.width)
        box.channels, box.channel_step = self.panel_size(place.panel), steps[1]
        return box

    cdef Tiles tiles(self, Place place, char* slab, Arena* scratch) noexcept nogil:
        """Each phase of each input channel is a tile, in taps that are taken from the scratch."""
        cdef char* taps = <char*>take(scratch, self.tap_values, self.w.item_bytes)
        cdef Size* offsets = <Size*>take(scratch, self.chunk * self.row_phases * self.col_phases, sizeof(Size))
        cdef Size c, i, j, count = 0
        for c in range(self.chunk_size(place.chunk)):
            for i in range(self.row_phases):
                for j in range(self.col_phases):
                    offsets[count] = ((c * self.tap_rows + i) * self.tap_cols + j) * self.width
                    count += 1
        return Tiles(
            taps, offsets, count, self.row_phases * self.tap_cols * self.width, self.col_phases * self.width,
            self.panel_size(place.panel), slab, self.width, self.point_values, self.side, self.n_points == 36,
            self.w.item_bytes == 8,
        )
