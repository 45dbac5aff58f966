from libc.stdint cimport uint64_t


cdef inline uint64_t random_at(uint64_t seed, uint64_t counter) noexcept nogil:
    """SplitMix64: any draw of a stream, with no state."""
    cdef uint64_t x = seed + (counter + 1) * 0x9e3779b97f4a7c15ULL
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL
    return x ^ x >> 31
