from ..._core._jobs cimport Arena
from ..._core._table cimport Extent, Lines, Patch, Size
from ._blocks cimport Block, Blocks
from ._filters cimport Filters, Place


# The tiles of a block, which for a direct product are its pixels: where each starts among the inputs
# and among the outputs, and how much of it exists.
cdef struct Listing:
    Size* inputs
    Size* outputs
    Extent* extents
    Size count


# A forward task: some panels of one group, for one block.
cdef struct Share:
    Block block
    Size group, first_panel, last_panel


cdef struct Workspace:
    char* inputs
    char* outputs
    Size* terms
    Listing pixels
    Lines* lines
    const char** line_room


cdef class Direct(Blocks):
    cdef bint stages_inputs, stages_outputs

    cdef Share share_at(self, Size index) noexcept nogil
    cdef Workspace lay_out(self, Arena* arena, Size out_channels) noexcept nogil
    cdef Size deepest(self) noexcept nogil
    cdef void want(self, const Workspace* space, Size index, bint is_input, Size channel, Size channels) noexcept nogil
    cdef void want_next(self, const Workspace* space, Size index) noexcept nogil
    cdef void want_both(self, const Workspace* space, Size index, Place place, Size last_panel) noexcept nogil
    cdef void seal(self, const Workspace* space) noexcept nogil
    cdef Patch input_steps(self) noexcept nogil
    cdef Patch output_steps(self, Size pitch) noexcept nogil
    cdef void list_tiles(self, Listing* listing, Block block, Size pitch) noexcept nogil
    cdef void list_taps(self, Size* terms) noexcept nogil
    cdef void multiply(
        self, Filters filters, Share share, char* out, const Workspace* space, Arena scratch
    ) noexcept nogil
