// The product under every convolution: its left factor is an image, read through two lists of offsets.
#pragma once

#include "tile.h"

namespace mlk {
namespace {

// An `Ending` for one vector of channels. NaN passes through.
template <class T>
struct Finisher {
    Vector<T> bias;
    T low, high;
    bool clamps;

    MLK_INLINE Finisher(const Ending& ending, Size channel, Size n)
        : bias(ending.bias ? load(reinterpret_cast<const T*>(ending.bias) + channel, n) : Vector<T>{}),
          low(ending.low), high(ending.high), clamps(ending.clamps) {}

    MLK_INLINE Vector<T> operator()(Vector<T> sum) const {
        return clamps ? min(broadcast(high), max(broadcast(low), sum + bias)) : sum + bias;
    }
};

template <class T, int Rows, int Vectors, class Step>
__attribute__((noinline)) void indirect_tiles(const Indirect& p, const Ending& ending, Size first, Size last,
                                              Step step) {
    const Size *terms = p.terms, depth = p.depth, b_step = p.b_step, width = p.width;
    for (; first < last; first += Rows) {
        const T* left[Rows];
        T* out[Rows];
        MLK_UNROLL for (int r = 0; r < Rows; ++r) left[r] = reinterpret_cast<const T*>(p.a) + p.rows[first + r];
        // Each step asks for a line of the next right factor, and for one from the list.
        const char* ahead =
            p.ahead + min<Size>(first / tile_rows, b_step / lanes<T> * MLK_VECTOR_BYTES / 64) * depth * 64;
        const char** wanted = p.lines->next;
        p.lines->next = min(wanted + depth, p.lines->end);
        Vector<T> sums[Rows][Vectors];
        tile<Rows, Vectors>(
            [&](int r, Size k) MLK_LAMBDA {
                if (r == 0) __builtin_prefetch(ahead + 64 * k, 0, 2);
                if (r == Rows / 2) __builtin_prefetch(wanted[k], 0, 2);
                return left[r][terms[k]];
            },
            reinterpret_cast<const T*>(p.b), b_step, depth, from_zero, step, [&](int r, auto& row) MLK_LAMBDA {
                out[r] = reinterpret_cast<T*>(p.out) + (p.out_rows ? p.out_rows[first + r] : (first + r) * b_step);
                MLK_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = row[v];
            });
        const auto for_sums = [&](auto body) MLK_LAMBDA {
            MLK_UNROLL for (int v = 0; v < Vectors; ++v)
                MLK_UNROLL for (int r = 0; r < Rows; ++r)
                    body(sums[r][v], out[r] + v * lanes<T>, v * lanes<T>, lanes_used<T, Vectors>(v, width));
        };
        if (p.accumulates) for_sums([](auto& sum, T* at, Size, Size n) MLK_LAMBDA { sum += load(at, n); });
        if (ending.bias || ending.clamps)
            for_sums([&](auto& sum, T*, Size j, Size n) MLK_LAMBDA { sum = Finisher<T>(ending, j, n)(sum); });
        for_sums([](auto& sum, T* at, Size, Size n) MLK_LAMBDA { store(at, sum, n); });
    }
}

// out[out_rows[i] + j] = (or +=) the sum over k of a[rows[i] + terms[k]] b[k, j], and then the ending.
void multiply_indirect(const Indirect& p, const Ending& ending) {
    with_float(p.is_double, [&](auto zero) {
        using T = decltype(zero);
        with_constant<tile_vectors>((p.width + lanes<T> - 1) / lanes<T>, [&](auto n_vectors) {
            const Size whole = p.count / tile_rows * tile_rows;
            indirect_tiles<T, tile_rows, n_vectors>(p, ending, 0, whole, product_step);
            if (whole < p.count)
                with_constant<tile_rows - 1>(p.count - whole, [&](auto n_rows) {
                    indirect_tiles<T, n_rows, n_vectors>(p, ending, whole, p.count, product_step);
                });
        });
    });
}

// The same with no ending, but zero times anything is zero. It is several times slower.
void multiply_past_zeros(const Indirect& p) {
    with_float(p.is_double, [&](auto zero) {
        using T = decltype(zero);
        const auto step = [](Vector<T> sum, Vector<T> a, Vector<T> b) MLK_LAMBDA {
            return ((a == 0) | (b == 0)) ? sum : multiply_add(a, b, sum);
        };
        with_constant<tile_vectors>((p.width + lanes<T> - 1) / lanes<T>, [&](auto n_vectors) {
            indirect_tiles<T, 1, n_vectors>(p, Ending{}, 0, p.count, step);
        });
    });
}

}  // namespace
}  // namespace mlk
