from libc.stdint cimport uint32_t, uint64_t

from .._core._table cimport Size


# An entry has a key in its upper half, and in its lower the number of the thing that has that key.
ctypedef uint64_t Entry


cdef inline Entry entry_of(uint32_t key, Size number) noexcept nogil:
    return <Entry>key << 32 | number


cdef inline uint32_t key_of(Entry entry) noexcept nogil:
    return entry >> 32


cdef inline uint32_t number_of(Entry entry) noexcept nogil:
    return <uint32_t>entry


cdef void sort_keys(
    const uint32_t* keys, Size count, uint32_t low, uint32_t high, Entry* out, Entry* spare
) noexcept nogil
