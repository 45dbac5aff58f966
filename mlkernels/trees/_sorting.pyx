"""A stable sort of whole numbers: by counting smaller keys in SIMD if they are few, and otherwise by radix."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from .._core._jobs cimport ceil_div
from .._core._table cimport table


cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(uint64_t)


cdef enum:
    FEW_BITS = 7
    MOST_DIGIT_BITS = 11  # the counts and a line for each digit stay in L2


cdef void sort_keys(
    const uint32_t* keys, Size count, uint32_t low, uint32_t high, Entry* out, Entry* spare
) noexcept nogil:
    """Lists the keys, which lie from low to high, in order."""
    cdef int32_t[1 << FEW_BITS] distinct, places
    cdef Size i
    if count > 2 * table.vector_bytes or (high - low) >> (31 - FEW_BITS):
        sort_by_radix(keys, count, low, high, out, spare)
        return
    for i in range(count):
        distinct[i] = (keys[i] - low) << FEW_BITS | i
    table.count_below(distinct, count, places)
    for i in range(count):
        out[places[i]] = entry_of(keys[i], i)


cdef void sort_by_radix(
    const uint32_t* keys, Size count, uint32_t low, uint32_t high, Entry* out, Entry* spare
) noexcept nogil:
    cdef uint32_t[2 << MOST_DIGIT_BITS] room
    cdef uint32_t* starts = room
    cdef uint32_t* next_counts = starts + (1 << MOST_DIGIT_BITS)
    cdef int bits = 64 - leading_zeros(high - low | 1), shift = 0
    cdef Size i, n_passes = ceil_div(bits, min(MOST_DIGIT_BITS, max(6, 65 - leading_zeros(count))))
    cdef int digit_bits = ceil_div(bits, n_passes)
    cdef uint32_t key, total, mask = (1 << digit_bits) - 1
    cdef Entry entry
    if n_passes % 2 == 0:  # the last pass writes to `out`
        out, spare = spare, out
    memset(starts, 0, (mask + 1) * sizeof(uint32_t))
    for i in range(count):
        starts[keys[i] - low & mask] += 1
    while True:
        total = 0
        for i in range(mask + 1):
            starts[i], total = total, total + starts[i]
        n_passes -= 1
        if n_passes:
            memset(next_counts, 0, (mask + 1) * sizeof(uint32_t))
        for i in range(count):
            entry = spare[i] if shift else entry_of(keys[i], i)
            key = key_of(entry) - low >> shift
            out[starts[key & mask]] = entry
            starts[key & mask] += 1
            if n_passes:
                next_counts[key >> digit_bits & mask] += 1
        if not n_passes:
            return
        shift += digit_bits
        out, spare, starts, next_counts = spare, out, next_counts, starts
