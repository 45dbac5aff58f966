from libc.stdint cimport int32_t, uint32_t, uint64_t

from .._core._jobs cimport Arena
from .._core._table cimport Size
from ._criteria cimport Item, Node, Targets
from ._ranks cimport Column, Range, Ranks, Sample
from ._sorting cimport Entry


# Ranks up to `below` go left and those from `above` right; or, for categories, those with a bit in `right`.
cdef struct Cut:
    double gain  # or one of the next two
    double threshold  # NaN until it is worked out
    Size feature
    uint32_t below, above
    int missing_goes_left  # or -1 if no sample is missing
    uint64_t[5] right


cdef enum:
    NO_CUT = -1
    CONSTANT = -2


cdef class Splitter:
    cdef object memory
    cdef Ranks ranks
    cdef Targets targets
    cdef bint is_random
    cdef Size most_cells
    cdef Node node
    cdef uint32_t* keys
    cdef Entry* entries
    cdef Entry* spare
    cdef Item* cells  # all zero between searches
    cdef double* left
    cdef int32_t* features  # in order between nodes
    cdef int32_t* swaps
    cdef int32_t* stack
    cdef const Sample** constant_over  # by feature: the start and end of samples on which it is known to be constant

    cdef void lay_out(self, Arena* arena) noexcept
    cdef void search(self, const Node* node, Size feature, uint64_t seed, Cut* cut) noexcept nogil
    cdef Size list_stored(self, const Node* node, const Column* column, Range* span) noexcept nogil
    cdef Size list_cells(self, const Node* node, Range span) noexcept nogil
    cdef void cut_ordered(
        self, const Node* node, Size count, const Item* items, uint32_t missing, Cut* cut
    ) noexcept nogil
    cdef void cut_categories(
        self, const Node* node, Size count, const Item* items, uint32_t missing, Cut* cut
    ) noexcept nogil
    cdef void try_order(
        self, const Node* node, Size count, const Item* items, const uint32_t* places, Cut* cut
    ) noexcept nogil
    cdef Range draw_cut(self, const Node* node, Range span, uint64_t seed, Cut* cut) noexcept nogil
    cdef double value_at_rank(self, Size feature, const Sample* samples, uint32_t rank) noexcept nogil
    cdef Size partition(self, Sample* samples, Size count, Cut* cut) noexcept nogil
