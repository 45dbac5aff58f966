// Any CPU: 128-bit vectors, which is SSE2 on x86-64 and plain NEON on Arm.
#define MLK_VECTOR_BYTES 16
#include "portable.h"

namespace mlk {
namespace {

// 6 x 2 sums + 2 loads + 1 broadcast + 1 product = 16 of 16 registers.
constexpr int tile_vectors = 2;
// Without a byte product, bytes are no faster than float32.
constexpr int query_levels = 0, reference_bias = 0;

#ifdef __SSE2__
MLK_INLINE uint64_t at_most(Floats a, Floats b) { return __builtin_ia32_movmskps(Floats(a <= b)); }
MLK_INLINE uint64_t at_most(Doubles a, Doubles b) { return __builtin_ia32_movmskpd(Doubles(a <= b)); }
#endif

}  // namespace
}  // namespace mlk
