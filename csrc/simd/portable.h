// The vector types, and a portable template for each primitive that an instruction set may
// overload with something faster.
#pragma once

#include "../table.h"

#define MLK_INLINE inline __attribute__((always_inline))
#define MLK_LAMBDA __attribute__((always_inline))
// Arrays of vectors live in registers only if every loop over them is unrolled.
#define MLK_UNROLL _Pragma("GCC unroll 16")

namespace mlk {
namespace {

template <class T>
constexpr int lanes = MLK_VECTOR_BYTES / sizeof(T);

template <class T, int N>
struct VectorOf {
    typedef T type __attribute__((vector_size(N * sizeof(T))));
};

template <class T, int N = lanes<T>>
using Vector = typename VectorOf<T, N>::type;

using Floats = Vector<float>;
using Doubles = Vector<double>;
using Ints = Vector<int32_t>;
using Longs = Vector<int64_t>;
using HalfFloats = Vector<float, lanes<double>>;
using Shorts = Vector<uint16_t, lanes<float>>;
using Bytes = Vector<int8_t, lanes<int32_t>>;

// Integers as wide as T, which is what comparing two vectors gives.
template <class T>
using Mask = decltype(Vector<T>{} < Vector<T>{});

template <class V>
constexpr int lanes_of = sizeof(V) / sizeof(V{}[0]);

// A mask of the first n < 64 lanes.
MLK_INLINE uint64_t low_bits(Size n) { return (uint64_t(1) << n) - 1; }

template <class V>
MLK_INLINE V multiply_add(V a, V b, V c) {
    return a * b + c;
}

template <class V>
MLK_INLINE V square_root(V v) {
    for (int i = 0; i < lanes_of<V>; ++i) v[i] = __builtin_sqrt(v[i]);
    return v;
}

// Bit i is set where a[i] <= b[i].
template <class V>
MLK_INLINE uint64_t at_most(V a, V b) {
    uint64_t bits = 0;
    for (int i = 0; i < lanes_of<V>; ++i) bits |= uint64_t(a[i] <= b[i]) << i;
    return bits;
}

template <class V>
MLK_INLINE Doubles widen(V v) {
    return __builtin_convertvector(v, Doubles);
}

template <class V>
MLK_INLINE Floats narrow(V low, V high) {
    Floats v{};
    MLK_UNROLL for (int i = 0; i < lanes<double>; ++i) v[i] = low[i], v[lanes<double> + i] = high[i];
    return v;
}

template <class V>
MLK_INLINE Bytes low_bytes(V v) {
    return __builtin_convertvector(v, Bytes);
}

// Narrow unsigned integers as 32-bit ones.
template <class V>
MLK_INLINE Vector<uint32_t, lanes_of<V>> extend(V v) {
    return __builtin_convertvector(v, Vector<uint32_t, lanes_of<V>>);
}

template <class V>
MLK_INLINE Floats from_float16(V halves) {
    const auto bits = extend(halves), magnitude = bits & 0x7fff;
    const Floats normal = Floats((magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23));
    const Floats value = magnitude < 0x400 ? __builtin_convertvector(Ints(magnitude), Floats) * 0x1p-24f : normal;
    return Floats(decltype(bits)(value) | (bits & 0x8000) << 16);
}

// v 2^n for a whole n from -126 to 127, which is also given with 1.5 * 2^23 added.
template <class V>
MLK_INLINE V times_power_of_two(V v, V, V shifted_n) {
    return v * V((Vector<uint32_t>(shifted_n) + 127) << 23);
}

// The first 0 <= n <= lanes values, and zeros. Touches no memory beyond them.
template <class T>
MLK_INLINE Vector<T> load_first(const T* p, Size n) {
    Vector<T> v{};
    MLK_UNROLL for (int i = 0; i < lanes<T>; ++i) if (i < n) v[i] = p[i];
    return v;
}

template <class T>
MLK_INLINE void store_first(T* p, Vector<T> v, Size n) {
    MLK_UNROLL for (int i = 0; i < lanes<T>; ++i) if (i < n) p[i] = v[i];
}

// Adds four products of bytes to each lane. Defined only where query_levels > 0.
template <class V>
V byte_dot(V sum, V query, V reference);

}  // namespace
}  // namespace mlk
