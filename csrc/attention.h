// The softmax of attention, on a block of scores that has a row for each key and a lane for each query.
//
// So a query's maximum and total need no sums across lanes. With very few queries, several keys share a
// vector instead: its lanes then run through the queries again and again.
#pragma once

#include "elementary.h"
#include "tile.h"

namespace mlk {
namespace {

template <class T>
using Words = Vector<uint32_t, lanes<T>>;

// Lane i is the key, counted from the vector's first, that the lane belongs to.
template <class T>
MLK_INLINE Mask<T> key_offsets(Size step) {
    Mask<T> offsets{};
    MLK_UNROLL for (int i = 0; i < lanes<T>; ++i) offsets[i] = i;
    return step < lanes<T> ? offsets >> __builtin_ctzll(step) : Mask<T>{};
}

// Calls body(a vector's offset in the block, its keys, which of the Vectors columns it is in), key by key.
template <class T, int Vectors, class Body>
MLK_INLINE void for_scores(const Scores& s, Body body) {
    const Size step = max<Size>(s.step, lanes<T>), end = s.n_keys * s.step;
    using Index = std::remove_reference_t<decltype(Mask<T>{}[0])>;
    const Index keys_per_step = step / s.step;
    Mask<T> keys = key_offsets<T>(s.step) + Index(s.first_key);
    for (Size at = 0; at < end; at += step, keys += keys_per_step)
        MLK_UNROLL for (int v = 0; v < Vectors; ++v) body(at + v * lanes<T>, keys, v);
}

// Adds the bias, and puts minus infinity wherever a query may not look, whatever the score was.
template <class T, int Vectors>
MLK_INLINE void mask_scores(const Scores& s) {
    T* scores = reinterpret_cast<T*>(s.values);
    const Vector<T> hidden = broadcast<T>(-infinity);
    if (s.bias)
        for_scores<T, Vectors>(s, [&](Size at, Mask<T>, int) MLK_LAMBDA {
            const Vector<T> bias = load(reinterpret_cast<const T*>(s.bias) + at);
            store(scores + at, bias == hidden ? hidden : load(scores + at) + bias);
        });
    if (!s.starts) return;
    Mask<T> starts[Vectors], ends[Vectors];
    MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
        starts[v] = __builtin_convertvector((load<int32_t, lanes<T>>(s.starts + v * lanes<T>)), Mask<T>);
        ends[v] = __builtin_convertvector((load<int32_t, lanes<T>>(s.ends + v * lanes<T>)), Mask<T>);
        ends[v] = min(ends[v], Mask<T>{} + int32_t(s.first_key + s.n_keys));
    }
    for_scores<T, Vectors>(s, [&](Size at, Mask<T> keys, int v) MLK_LAMBDA {
        const Vector<T> started = keys >= starts[v] ? load(scores + at) : hidden;
        store(scores + at, keys < ends[v] ? started : hidden);
    });
}

// `value` where dropout keeps the pair, and zero elsewhere. The draw hashes the query's seed with the key.
template <class T>
MLK_INLINE Vector<T> if_kept(const Scores& s, Mask<T> keys, int v, Vector<T> value) {
    Words<T> x =
        load<uint32_t, lanes<T>>(s.seeds + v * lanes<T>) + __builtin_convertvector(keys, Words<T>) * 0x9e3779b9u;
    x = (x ^ x >> 16) * 0x7feb352du;
    x = (x ^ x >> 15) * 0x846ca68bu;
    return __builtin_convertvector(x >> 1, Mask<T>) >= s.least_draw ? value : Vector<T>{};
}

// Gives every lane the maximum over the lanes of the same query.
template <class V, int Block = lanes_of<V> / 2>
MLK_INLINE V share_maximum(V v, Size step) {
    if constexpr (Block > 0)
        if (Block >= step) return share_maximum<V, Block / 2>(max(v, shuffle<other_block<Block>>(v, v)), step);
    return v;
}

template <class T, int Vectors, bool Drops>
bool softmax_step_as(const Scores s, T* factors) {
    constexpr int N = lanes<T>;
    T *scores = reinterpret_cast<T*>(s.values), *tops = reinterpret_cast<T*>(s.tops),
      *totals = reinterpret_cast<T*>(s.totals);
    mask_scores<T, Vectors>(s);
    Vector<T> top[Vectors], total[Vectors] = {};
    MLK_UNROLL for (int v = 0; v < Vectors; ++v) top[v] = load(tops + v * N);
    for_scores<T, Vectors>(s, [&](Size at, Mask<T>, int v) MLK_LAMBDA { top[v] = max(load(scores + at), top[v]); });
    top[0] = share_maximum(top[0], s.step);
    for_scores<T, Vectors>(s, [&](Size at, Mask<T> keys, int v) MLK_LAMBDA {
        const Vector<T> weight = exp(load(scores + at) - top[v]);
        total[v] += weight;
        store(scores + at, Drops ? if_kept<T>(s, keys, v, weight) : weight);
    });
    bool has_risen = false;
    MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
        const Vector<T> factor = exp(load(tops + v * N) - top[v]);
        has_risen |= at_most(top[v], load(tops + v * N)) != low_bits(N);
        store(totals + v * N, multiply_add(load(totals + v * N), factor, total[v]));
        store(tops + v * N, top[v]), store(factors + v * N, factor);
    }
    return has_risen;
}

template <class T, int Vectors, bool Drops>
void softmax_gradient_as(const Scores s, T* slopes, const T* offsets, T scale, T boost) {
    constexpr int N = lanes<T>;
    T* scores = reinterpret_cast<T*>(s.values);
    mask_scores<T, Vectors>(s);
    Vector<T> top[Vectors], share[Vectors];
    MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
        top[v] = load(reinterpret_cast<const T*>(s.tops) + v * N);
        share[v] = 1 / load(reinterpret_cast<const T*>(s.totals) + v * N);
    }
    for_scores<T, Vectors>(s, [&](Size at, Mask<T> keys, int v) MLK_LAMBDA {
        const Vector<T> unscaled = exp(load(scores + at) - top[v]), weight = unscaled * share[v];
        Vector<T> kept = weight, slope = load(slopes + at);
        if constexpr (Drops) {
            const Vector<T> factor = if_kept<T>(s, keys, v, broadcast(boost));
            kept *= factor, slope *= factor;
        }
        // A hidden pair gets exact zeros, even beside NaN.
        store(scores + at, unscaled == 0 ? Vector<T>{} : kept);
        store(slopes + at, unscaled == 0 ? Vector<T>{} : weight * scale * (slope - load(offsets + v * N)));
    });
}

template <class Body>
MLK_INLINE void with_scores_shape(const Scores& s, Body body) {
    with_float(s.is_double, [&](auto zero) {
        with_constant<tile_vectors>(
            (s.n_queries + lanes<decltype(zero)> - 1) / lanes<decltype(zero)>, [&](auto vectors) {
                s.seeds ? body(zero, vectors, std::true_type{}) : body(zero, vectors, std::false_type{});
            });
    });
}

// One step of the online softmax. Scores become exp(score - top), less those dropped, and the tops and totals
// take the block in. Returns whether a top rose; earlier sums must then be multiplied by `factors`.
bool softmax_step(const Scores& s, char* factors) {
    bool has_risen;
    with_scores_shape(s, [&](auto zero, auto vectors, auto drops) {
        has_risen = softmax_step_as<decltype(zero), vectors, drops>(s, reinterpret_cast<decltype(zero)*>(factors));
    });
    return has_risen;
}

// With the final tops and totals, scores become the weights P after dropout, which boosts those that it keeps.
// `slopes` go from the gradient of those to that of the scores, times `scale`: P (slope - the query's offset).
void softmax_gradient(const Scores& s, char* slopes, const char* offsets, double scale, double boost) {
    with_scores_shape(s, [&](auto zero, auto vectors, auto drops) {
        using T = decltype(zero);
        softmax_gradient_as<T, vectors, drops>(s, reinterpret_cast<T*>(slopes), reinterpret_cast<const T*>(offsets),
                                               scale, boost);
    });
}

template <class T, int Queries>
void score_few_as(const T* queries, const Matrix keys, T* out, Lines& lines, Size lines_per_key) {
    constexpr int N = lanes<T>, Keys = N / Queries;
    const char** wanted = lines.next;
    for (Size first = 0; first < keys.rows; first += Keys) {
        const T* key[Keys];
        MLK_UNROLL for (int i = 0; i < Keys; ++i)
            key[i] = reinterpret_cast<const T*>(keys.data) + min(first + i, keys.rows - 1) * keys.row_step;
        for (const char** end = min(wanted + Keys * lines_per_key, lines.end); wanted < end; ++wanted)
            __builtin_prefetch(*wanted, 0, 2);
        Vector<T> sums[N] = {};
        for (Size k = 0; k < keys.cols; k += N)
            MLK_UNROLL for (int i = 0; i < N; ++i) sums[i] =
                multiply_add(load(key[i / Queries] + k), load(queries + i % Queries * keys.cols + k), sums[i]);
        store(out + first * Queries, sum_each(sums));
    }
    lines.next = wanted;
}

// out[key][query], for a power of two of contiguous queries that is at most half the lanes. The lanes run along
// the rows, which are whole vectors long.
void score_few(const char* queries, Size n_queries, const Matrix& keys, char* out, Lines* lines, Size lines_per_key) {
    with_float(keys.is_double, [&](auto zero) {
        using T = decltype(zero);
        with_constant<__builtin_ctz(lanes<T>)>(__builtin_ctzll(n_queries) + 1, [&](auto power) {
            score_few_as<T, 1 << (power - 1)>(reinterpret_cast<const T*>(queries), keys, reinterpret_cast<T*>(out),
                                              *lines, lines_per_key);
        });
    });
}

// Multiplies contiguous rows, in whole vectors, by a factor for each column or, if `by_row`, for each row.
void scale_rows(const Matrix& x, const char* any_factors, bool by_row) {
    with_type(x, [&](auto* row) {
        using T = std::remove_pointer_t<decltype(row)>;
        const T* factors = reinterpret_cast<const T*>(any_factors);
        const Size rows = x.rows, cols = x.cols, step = x.row_step;
        for (Size j = 0; j < cols; j += lanes<T>) {
            const Vector<T> of_columns = by_row ? Vector<T>{} : load(factors + j);
            for (Size i = 0; i < rows; ++i)
                store(row + i * step + j, load(row + i * step + j) * (by_row ? broadcast(factors[i]) : of_columns));
        }
    });
}

}  // namespace
}  // namespace mlk
