// AVX-512 with VNNI.
#include <immintrin.h>

#define MLK_VECTOR_BYTES 64
#include "portable.h"

namespace mlk {
namespace {

// 6 x 4 sums + 4 loads + 1 broadcast = 29 of 32 registers.
constexpr int tile_vectors = 4;
// vpdpbusd multiplies unsigned by signed bytes.
constexpr int query_levels = 127, reference_bias = 128;

MLK_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
MLK_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return _mm512_fmadd_pd(a, b, c); }
MLK_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
MLK_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
MLK_INLINE Doubles min(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
MLK_INLINE Doubles max(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
MLK_INLINE Floats square_root(Floats v) { return _mm512_sqrt_ps(v); }
MLK_INLINE Doubles square_root(Doubles v) { return _mm512_sqrt_pd(v); }
MLK_INLINE uint64_t at_most(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
MLK_INLINE uint64_t at_most(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
MLK_INLINE Doubles widen(HalfFloats v) { return _mm512_cvtps_pd(v); }
MLK_INLINE Floats narrow(Doubles low, Doubles high) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
}
MLK_INLINE Vector<uint32_t> extend(Shorts v) { return Vector<uint32_t>(_mm512_cvtepu16_epi32(__m256i(v))); }
MLK_INLINE Vector<uint32_t> extend(Vector<uint8_t, 16> v) { return Vector<uint32_t>(_mm512_cvtepu8_epi32(__m128i(v))); }
MLK_INLINE Floats from_float16(Shorts v) { return _mm512_cvtph_ps(__m256i(v)); }
MLK_INLINE Floats times_power_of_two(Floats v, Floats n, Floats) { return _mm512_scalef_ps(v, n); }
MLK_INLINE Bytes low_bytes(Ints v) { return Bytes(_mm512_cvtepi32_epi8(__m512i(v))); }

MLK_INLINE Floats load_first(const float* p, Size n) { return _mm512_maskz_loadu_ps(low_bits(n), p); }
MLK_INLINE Doubles load_first(const double* p, Size n) { return _mm512_maskz_loadu_pd(low_bits(n), p); }
MLK_INLINE void store_first(float* p, Floats v, Size n) { _mm512_mask_storeu_ps(p, low_bits(n), v); }
MLK_INLINE void store_first(double* p, Doubles v, Size n) { _mm512_mask_storeu_pd(p, low_bits(n), v); }

// Assembly, because GCC copies every sum to a new register around the intrinsic.
MLK_INLINE Ints byte_dot(Ints sum, Ints query, Ints reference) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(reference), "v"(query));
    return sum;
}

}  // namespace
}  // namespace mlk
