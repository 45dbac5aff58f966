from ..._core._arrays cimport Tensor
from ..._core._jobs cimport Arena, Job
from ..._core._table cimport Box, Ending, Patch, Size
from ._filters cimport Filters, Place


# One spatial axis. Output t of phase p is output p + t * out_spacing of the image, and its tap j reads
# input p * phase_shift - padding + (t * stride + j) * spacing.
cdef struct Axis:
    Size size, out_size, taps, padding
    bint is_padded
    Size phases, phase_shift, spacing, out_spacing
    Size stride, length  # within a phase
    Size tile  # outputs that are computed together
    Size block, window, n_blocks  # the outputs of a block, and the inputs that they read


cdef struct Block:
    Size item, items, row, col


cdef inline bint is_large(const Tensor* image) noexcept nogil:
    """Too large to be in L2, and so worth fetching ahead."""
    return image.sizes[0] * image.sizes[1] * image.sizes[2] * image.sizes[3] > 1 << 19


cdef class Blocks(Job):
    cdef Filters filters
    cdef object held
    cdef Tensor x, y
    cdef Axis rows, cols
    cdef Ending ending
    cdef Size item_bytes, n_items, block_items, n_blocks, pitch
    cdef Size task_panels, n_ranges, n_parts, part_bytes
    cdef char* other_parts

    cdef void cut(self, Size most_tiles, Size most_inputs) noexcept
    cdef void balance(self, Size most_tiles, Size most_inputs, int threads) noexcept
    cdef void split_panels(self, Size most) noexcept
    cdef int run_tasks(self, Size n_tasks, int threads, Arena used) except -1
    cdef int sum_parts(self, Size tasks_per_part, int threads, Arena used) except -1
    cdef Size first_block(self, Size part) noexcept nogil
    cdef void write_gradient(self, Place place, Size part, char* slab, Arena scratch) noexcept nogil
    cdef Size block_outputs(self) noexcept nogil
    cdef Size block_inputs(self) noexcept nogil
    cdef Block block_at(self, Size index) noexcept nogil
    cdef Patch input_patch(self, Block block, Size item, Size channel) noexcept nogil
    cdef Patch output_patch(self, Block block, Size item, Size channel) noexcept nogil
    cdef Box box_of(self, Patch patch, const Tensor* image, Size channels, Patch staged) noexcept nogil
    cdef void stage(self, Patch patch, const Tensor* image, Size channels, Patch room) noexcept nogil
    cdef void stage_inputs(self, Block block, Place place, char* room) noexcept nogil
    cdef Patch output_room(self, char* room, Size item, Size pitch) noexcept nogil
    cdef void write_outputs(self, Block block, Size channel, Size channels, char* room, Size pitch) noexcept nogil
    cdef Ending ending_from(self, Size channel) noexcept nogil
