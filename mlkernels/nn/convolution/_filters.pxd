from ..._core._arrays cimport Tensor
from ..._core._jobs cimport Arena, Job
from ..._core._table cimport Box, Size, Tiles


# Names a slab: one group's panel of output channels, for one chunk of input channels.
cdef struct Place:
    Size group, panel, chunk


cdef class Filters(Job):
    cdef readonly object array
    cdef object packed
    cdef Tensor w
    cdef char* slabs  # NULL until prepared
    cdef Size n_groups, n_out, n_in, width, most_channels, chunk, n_panels, n_chunks
    cdef Size tap_rows, tap_cols  # with the zeros that fill out Winograd's phases
    cdef Size side, n_points, row_phases, col_phases  # side is 0, and the others 1, for direct filters
    cdef Size tap_values, point_values  # in a slab of taps, and in each point of a transformed one

    cdef Size panel_size(self, Size panel) noexcept nogil
    cdef Size chunk_size(self, Size chunk) noexcept nogil
    cdef Size slab_bytes(self) noexcept nogil
    cdef void measure(self, Arena* arena) noexcept nogil
    cdef const char* kept(self, Place place) noexcept nogil
    cdef const char* slab(self, Place place, Arena scratch) noexcept nogil
    cdef void pack(self, Place place, char* slab, Arena scratch) noexcept nogil
    cdef void unpack(self, Place place, char* slab, Size shift, Arena scratch) noexcept nogil
    cdef Box box(self, Place place, char* taps) noexcept nogil
    cdef Tiles tiles(self, Place place, char* slab, Arena* scratch) noexcept nogil
