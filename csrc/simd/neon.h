// NEON with the dot product of Armv8.2.
#include <arm_neon.h>

#define MLK_VECTOR_BYTES 16
#include "portable.h"

namespace mlk {
namespace {

// 6 x 4 sums + 4 loads + 1 broadcast = 29 of 32 registers.
constexpr int tile_vectors = 4;
// sdot multiplies signed by signed bytes.
constexpr int query_levels = 127, reference_bias = 0;

MLK_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
MLK_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }
MLK_INLINE Floats square_root(Floats v) { return vsqrtq_f32(v); }
MLK_INLINE Doubles square_root(Doubles v) { return vsqrtq_f64(v); }
MLK_INLINE uint64_t at_most(Floats a, Floats b) { return vaddvq_u32(vcleq_f32(a, b) & uint32x4_t{1, 2, 4, 8}); }
MLK_INLINE uint64_t at_most(Doubles a, Doubles b) { return vaddvq_u64(vcleq_f64(a, b) & uint64x2_t{1, 2}); }
MLK_INLINE Doubles widen(HalfFloats v) { return vcvt_f64_f32(v); }

MLK_INLINE Ints byte_dot(Ints sum, Ints query, Ints reference) {
    return vdotq_s32(sum, int8x16_t(query), int8x16_t(reference));
}

}  // namespace
}  // namespace mlk
