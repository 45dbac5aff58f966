// Reads rows of any storage type and strides into the type that arithmetic is done in.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

// Up to n values of a type that is no wider than T, a lane each.
template <class T, class Word>
MLK_INLINE Vector<Word, lanes<T>> load_words(const Word* p, Size step, Size n) {
    if (step == 1 && n >= lanes<T>) return load<Word, lanes<T>>(p);
    if constexpr (std::is_same_v<T, Word>)
        if (step == 1 || step == 2) return step == 1 ? load(p, n) : load_alternate(p, min<Size>(n, lanes<T>));
    Vector<Word, lanes<T>> words{};
    for (int i = 0; i < min<Size>(n, lanes<T>); ++i) words[i] = p[i * step];
    return words;
}

template <class T, class Word, class Convert>
bool widen_rows_with(const Stored& x, T* out, Size pitch, Convert convert) {
    uint64_t dead = low_bits(lanes<T>);
    const Stored rows = x;
    const auto copy = [&](Size step) MLK_LAMBDA {
        const Word* row = reinterpret_cast<const Word*>(rows.data);
        for (Size i = 0; i < rows.rows; ++i, row += rows.row_step, out += pitch)
            for_vectors<lanes<T>>(rows.cols, [&](Size j, Size n) MLK_LAMBDA {
                const Vector<T> values = convert(load_words<T>(row + j * step, step, n));
                store(out + j, values);
                if (dead == low_bits(lanes<T>)) dead &= at_most(values, broadcast<T>(-infinity)) | ~low_bits(n);
            });
    };
    rows.col_step == 1 ? copy(1) : copy(rows.col_step);
    return dead != low_bits(lanes<T>);
}

// Writes whole vectors, in rows `pitch` apart. A boolean becomes 0 if true and minus infinity if false;
// numbers are followed by zeros. Returns whether any value is other than minus infinity.
bool widen_rows(const Stored& x, bool as_double, char* any_out, Size pitch) {
    float* out = reinterpret_cast<float*>(any_out);
    if (x.storage == FLOAT16)
        return widen_rows_with<float, uint16_t>(x, out, pitch,
                                                [](Shorts bits) MLK_LAMBDA { return from_float16(bits); });
    if (x.storage == BFLOAT16)
        return widen_rows_with<float, uint16_t>(x, out, pitch,
                                                [](Shorts bits) MLK_LAMBDA { return Floats(extend(bits) << 16); });
    return with_float(as_double, [&](auto zero) {
        using T = decltype(zero);
        T* out = reinterpret_cast<T*>(any_out);
        if (x.storage == NATIVE)
            return widen_rows_with<T, T>(x, out, pitch, [](Vector<T> values) MLK_LAMBDA { return values; });
        return widen_rows_with<T, uint8_t>(x, out, pitch, [](auto flags) MLK_LAMBDA {
            return __builtin_convertvector(extend(flags), Mask<T>) != 0 ? Vector<T>{} : broadcast<T>(-infinity);
        });
    });
}

}  // namespace
}  // namespace mlk
