// AVX2 with FMA.
#include <immintrin.h>

#define MLK_VECTOR_BYTES 32
#include "portable.h"

namespace mlk {
namespace {

// 6 x 2 sums + 2 loads + 1 broadcast = 15 of 16 registers.
constexpr int tile_vectors = 2;
// vpmaddubsw adds two products in 16 bits and saturates; 2 * 255 * 64 just fits.
constexpr int query_levels = 64, reference_bias = 128;

MLK_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
MLK_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return _mm256_fmadd_pd(a, b, c); }
MLK_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
MLK_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
MLK_INLINE Doubles min(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
MLK_INLINE Doubles max(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
MLK_INLINE Floats square_root(Floats v) { return _mm256_sqrt_ps(v); }
MLK_INLINE Doubles square_root(Doubles v) { return _mm256_sqrt_pd(v); }
MLK_INLINE uint64_t at_most(Floats a, Floats b) { return _mm256_movemask_ps(Floats(a <= b)); }
MLK_INLINE uint64_t at_most(Doubles a, Doubles b) { return _mm256_movemask_pd(Doubles(a <= b)); }
MLK_INLINE Doubles widen(HalfFloats v) { return _mm256_cvtps_pd(v); }
MLK_INLINE Floats narrow(Doubles low, Doubles high) {
    return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
}
MLK_INLINE Vector<uint32_t> extend(Shorts v) { return Vector<uint32_t>(_mm256_cvtepu16_epi32(__m128i(v))); }
MLK_INLINE Vector<uint32_t> extend(Vector<uint8_t, 8> v) {
    return Vector<uint32_t>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(int64_t(v))));
}
MLK_INLINE Floats from_float16(Shorts v) { return _mm256_cvtph_ps(__m128i(v)); }

MLK_INLINE Bytes low_bytes(Ints v) {
    const __m256i masked = __m256i(v & 255);
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(masked), _mm256_extracti128_si256(masked, 1));
    return Bytes(_mm_packus_epi16(shorts, shorts)[0]);
}

MLK_INLINE __m256i first_words(Size n) { return __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < int32_t(n)); }
MLK_INLINE Floats load_first(const float* p, Size n) { return _mm256_maskload_ps(p, first_words(n)); }
MLK_INLINE Doubles load_first(const double* p, Size n) { return _mm256_maskload_pd(p, first_words(2 * n)); }
MLK_INLINE void store_first(float* p, Floats v, Size n) { _mm256_maskstore_ps(p, first_words(n), v); }
MLK_INLINE void store_first(double* p, Doubles v, Size n) { _mm256_maskstore_pd(p, first_words(2 * n), v); }

// Assembly, so that the ones stay in memory: the product takes the tile's last free register.
MLK_INLINE Ints byte_dot(Ints sum, Ints query, Ints reference) {
    static constexpr Ints ones = Ints{} + 0x10001;
    Ints product;
    asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
        : "+x"(sum), "=&x"(product)
        : "x"(reference), "x"(query), "m"(ones));
    return sum;
}

}  // namespace
}  // namespace mlk
