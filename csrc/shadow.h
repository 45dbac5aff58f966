// A float32 shadow of prototypes that move one at a time. It tells which few can be nearest to a row.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

// values += rate (towards - values), and their shadow, `step` apart. Returns the shadow's squared length.
float move_and_cast(const Shadow& shadow, double* values, const double* towards, double rate, float* out, Size step) {
    const Shadow s = shadow;
    HalfFloats squares{};
    for_vectors<lanes<double>>(s.width, [&](Size j, Size n) MLK_LAMBDA {
        Doubles w = load(values + j, n);
        if (rate) store(values + j, w = multiply_add(broadcast(rate), load(towards + j, n) - w, w), n);
        const HalfFloats cast = __builtin_convertvector((w - load(s.anchor + j, n)) * s.scale, HalfFloats);
        if (step == 1) store(out + j, cast);
        else MLK_UNROLL for (int i = 0; i < lanes<double>; ++i) out[(j + i) * step] = cast[i];
        squares += cast * cast;
    });
    return reduce<HalfFloats, add>(squares);
}

template <bool IsManhattan>
MLK_INLINE Floats add_term(Floats sum, Floats apart) {
    return IsManhattan ? sum + abs(apart) : multiply_add(apart, apart, sum);
}

template <bool IsManhattan>
void score_by(const Shadow s, const float* x, Size first, Size end, float* scores) {
    constexpr int N = lanes<float>, Most = 6;
    const Size stride = s.is_by_unit ? 1 : N;  // units to a sum
    for (; first < end; first += Most * stride)
        with_constant<Most>((end - first + stride - 1) / stride, [&](auto constant) MLK_LAMBDA {
            constexpr int count = constant;
            Floats sums[count] = {};
            if (s.is_by_unit) {
                const float* units = s.values + first * s.pitch;
                for (Size j = 0; j < s.width; j += N)
                    MLK_UNROLL for (int i = 0; i < count; ++i)
                        sums[i] = add_term<IsManhattan>(sums[i], load(x + j) - load(units + i * s.pitch + j));
                MLK_UNROLL for (int i = 0; i < count; ++i) scores[first + i] = reduce<Floats, add>(sums[i]);
                return;
            }
            const float* units = s.values + first;
            for (Size j = 0; j < s.width; ++j, units += s.pitch)
                MLK_UNROLL for (int i = 0; i < count; ++i)
                    sums[i] = add_term<IsManhattan>(sums[i], x[j] - load(units + i * N));
            MLK_UNROLL for (int i = 0; i < count; ++i) store(scores + first + i * N, sums[i]);
        });
}

// Sums of squares, or of magnitudes, from the shadow of a row to those of some units.
void score_shadows(const Shadow& shadow, const float* x, Size first, Size end, float* scores) {
    (shadow.is_manhattan ? score_by<true> : score_by<false>)(shadow, x, first, end, scores);
}

// Lists the places of the scores that may truly be least, and returns how many.
//
// With u = 2^-24, casting moves a distance d by at most u (|x| + |w|) <= u (2 |x| + d), and summing by
// (width + 3) u d. `floor` covers twice the first term, and underflow.
Size list_least(const Shadow& shadow, const float* scores, Size count, float floor, int64_t* out) {
    constexpr int N = lanes<float>;
    const float none = infinity;
    Floats lows = broadcast(none);
    for_vectors<N>(count, [&](Size i, Size n) MLK_LAMBDA { lows = min(load_or(scores + i, n, none), lows); });
    const float least = reduce<Floats, min>(lows), growth = 1 + (shadow.width + 16) * 0x1p-22f;
    const float reach = ((shadow.is_manhattan ? least : __builtin_sqrtf(least)) + floor) * growth;
    const Floats limit = broadcast(shadow.is_manhattan ? reach : reach * reach);
    Size found = 0;
    for (Size first = 0; first < count; first += 64) {
        uint64_t within = 0;
        for_vectors<N>(min<Size>(64, count - first), [&](Size i, Size n) MLK_LAMBDA {
            within |= (at_most(load(scores + first + i, n), limit) & low_bits(n)) << i;
        });
        out[found] = first + __builtin_ctzll(within | uint64_t(1) << 63);  // most words have none, and no branch
        found += within != 0;
        while (within &= within - 1) out[found++] = first + __builtin_ctzll(within);
    }
    return found;
}

}  // namespace
}  // namespace mlk
