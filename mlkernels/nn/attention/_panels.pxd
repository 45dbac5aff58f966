from libc.stdint cimport int32_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from ..._core._arrays cimport Tensor
from ..._core._jobs cimport Arena, Job
from ..._core._table cimport Indirect, Lines, Matrix, Scores, Size, Storage, Stored


cdef enum:
    BLOCK_KEYS = 128
    MOST_LANES = 64
    MOST_UNITS = 4
    MOST_LINES = 4096


# Queries that are computed together, a lane each. They share a batch item and a K/V head, whose query
# heads count as one run of rows.
cdef struct Panel:
    Size item, kv_head, first_row, count
    int32_t[MOST_LANES] starts, ends
    uint32_t[MOST_LANES] seeds
    double[MOST_LANES] tops, totals  # room for either type
    Size[MOST_UNITS] unit_starts, unit_ends
    Size start, end  # of the keys that any of them looks at
    bint reads_mask
    char* queries
    char* sums


# Some keys, and the lanes of a panel that look at any of them.
cdef struct Segment:
    Size key, n_keys, lane, n_lanes
    bint hides_pairs


# Rows of keys or values, in the type of the arithmetic.
cdef struct Operand:
    char* data  # of key 0, even if only a block is there
    Size step
    const Size* offsets  # of the rows of a block


cdef struct Workspace:
    char* scores
    char* bias
    char* mask_rows
    char* keys
    char* values
    Lines* lines
    const char** line_room


cdef class Panels(Job):
    cdef object held
    cdef Tensor q, k, v, mask, spans
    cdef Storage k_storage, v_storage, mask_storage
    cdef bint has_mask, is_double, stages_keys, stages_values
    cdef Size item_bytes, lanes, panel_lanes, unit_lanes, step
    cdef Size n_kv_heads, group, n_queries, n_keys, n_rows, n_panels, width, value_width
    cdef Size before, after  # query i looks at the keys from i + before up to i + after
    cdef double scale, boost
    cdef double[MOST_LANES] scales  # the scale in each lane, in either type
    cdef int32_t least_draw
    cdef uint64_t seed
    cdef vector[Size] offsets  # the four lists below
    cdef const Size* counting
    cdef const Size* score_offsets
    cdef const Size* key_offsets
    cdef const Size* value_offsets
    cdef Size longest

    cdef void stage_far_rows(self) noexcept
    cdef int list_offsets(self) except -1
    cdef Size pitch_of(self, Size width) noexcept nogil
    cdef Workspace lay_out(self, Arena* arena) noexcept nogil
    cdef void open(self, Panel* panel, Size head, Size number) noexcept nogil
    cdef Stored run_of(self, const Tensor* x, const Panel* panel, Size lane) noexcept nogil
    cdef void transpose(self, const Tensor* x, const Panel* panel, char* lanes, bint gathers) noexcept nogil
    cdef void copy_rows(self, const Tensor* x, const Panel* panel, char* out, Size pitch) noexcept nogil
    cdef void load_queries(self, Panel* panel) noexcept nogil
    cdef Stored block_of(self, bint is_values, Size head, Size key, Size count) noexcept nogil
    cdef Operand operand(self, bint is_values, Size head, Size key, Size count, const Workspace* space) noexcept nogil
    cdef Segment segment_at(self, const Panel* panel, Size key, Size end) noexcept nogil
    cdef bint read_mask(self, const Panel* panel, Segment segment, const Workspace* space) noexcept nogil
    cdef Scores scores_of(self, Panel* panel, Segment segment, const Workspace* space) noexcept nogil
    cdef void score(
        self, Operand rows, Size width, const char* lanes, Segment segment, char* out, const Workspace* space
    ) noexcept nogil
    cdef void weigh(
        self, Operand rows, Size width, const char* weights, Segment segment, char* sums, const Workspace* space
    ) noexcept nogil
    cdef void multiply(self, Indirect product, Matrix suspect, Segment segment) noexcept nogil
    cdef void want(self, Stored rows, Size item_bytes, const Workspace* space) noexcept nogil
    cdef void want_block(self, Size head, Size key, Size count, const Workspace* space) noexcept nogil
    cdef void want_rows(
        self, const Tensor* x, Size head, Size first_row, Size count, const Workspace* space
    ) noexcept nogil
    cdef void seal(self, const Workspace* space) noexcept nogil
