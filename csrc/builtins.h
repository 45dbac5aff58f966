// GCC's builtins that the Cython modules use, for MSVC.
#pragma once

#include <intrin.h>

#include <bitset>

inline int __builtin_popcountll(unsigned long long bits) { return int(std::bitset<64>(bits).count()); }
inline void __builtin_prefetch(const void* p) { _mm_prefetch(static_cast<const char*>(p), _MM_HINT_T0); }

inline int __builtin_ctzll(unsigned long long bits) {
    unsigned long lowest;
    _BitScanForward64(&lowest, bits);
    return int(lowest);
}

inline int __builtin_clzll(unsigned long long bits) {
    unsigned long highest;
    _BitScanReverse64(&highest, bits);
    return 63 - int(highest);
}
