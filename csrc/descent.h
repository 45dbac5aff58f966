// Takes a panel of rows down a small tree, with no branch and no gather: every row meets every split.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

// A value that cannot be a category counts as missing.
template <class T>
MLK_INLINE Mask<T> in_subset(const Fork& fork, Vector<T> x) {
    using Word = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
    constexpr int word_bits = 8 * sizeof(T);
    constexpr T whole_shift = sizeof(T) == 8 ? 0x1p52 : 0x1p23;
    const Vector<T> shifted = max(x, Vector<T>{}) + whole_shift;
    const Mask<T> category = Mask<T>(shifted) & 255;
    Mask<T> word{};
    MLK_UNROLL for (int first = 0; first < 256; first += word_bits)
        word = category >= first ? Mask<T>{} + Word(fork.subset[first / 64] >> first % 64) : word;
    const Mask<T> bit = -(word >> (category & (word_bits - 1)) & 1);
    return min(shifted - whole_shift, broadcast(T(255))) == x ? bit : Mask<T>{} - Word(fork.missing_goes_right);
}

// A row starts at the leftmost leaf. Each split that it is under, and goes right at, moves it on.
void descend(const Fork* forks, Size count, int32_t first_leaf, const char* panel, bool is_double, int32_t* leaves) {
    with_float(is_double, [&](auto zero) MLK_LAMBDA {
        using T = decltype(zero);
        Mask<T> at[tile_vectors];
        MLK_UNROLL for (auto& leaf : at) leaf = Mask<T>{} + first_leaf;
        for (const Fork* fork = forks; fork < forks + count; ++fork) {
            const T* column = reinterpret_cast<const T*>(panel) + fork->feature * tile_vectors * lanes<T>;
            const Mask<T> left = Mask<T>{} + fork->left, right = Mask<T>{} + fork->right;
            const Vector<T> threshold = broadcast(is_double ? T(fork->threshold) : T(fork->narrow_threshold));
            const auto move = [&](auto goes_right) MLK_LAMBDA {
                MLK_UNROLL for (int v = 0; v < tile_vectors; ++v)
                    at[v] = (at[v] == left) & goes_right(load(column + v * lanes<T>)) ? right : at[v];
            };
            if (fork->is_categorical) move([&](auto x) MLK_LAMBDA { return in_subset<T>(*fork, x); });
            else if (fork->missing_goes_right) move([&](auto x) MLK_LAMBDA { return ~(x <= threshold); });
            else move([&](auto x) MLK_LAMBDA { return x > threshold; });
        }
        MLK_UNROLL for (int v = 0; v < tile_vectors; ++v)
            store(leaves + v * lanes<T>, __builtin_convertvector(at[v], Vector<int32_t, lanes<T>>));
    });
}

}  // namespace
}  // namespace mlk
