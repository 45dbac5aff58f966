// Winograd's transforms on the six points 0, a, -a, b, -b and infinity, with channels in the lanes.
//
// With E_n the evaluation of a polynomial of n coefficients at the points, B the interpolation and S its
// scales, the m = 7 - r outputs of a filter g of r taps on six inputs d are
//     y = E_m^T [(S E_r g) * (B^T d)],   and the filter's gradient is   E_r^T [(S E_m dy) * (B^T d)].
// So three transforms serve every filter size, and both passes. In two dimensions they are nested.
#pragma once

#include "indirect.h"

namespace mlk {
namespace {

// Nearly reciprocal points keep the transforms well conditioned. These and their powers are exact.
constexpr double point_a = 0.625, point_b = 1.5;

constexpr double power_of(double base, int n) { return n ? base * power_of(base, n - 1) : 1; }

template <class V>
MLK_INLINE V times_plus(double factor, V v, V addend) {
    return multiply_add(broadcast(std::remove_reference_t<decltype(v[0])>(factor)), v, addend);
}

// B^T of six values, or S E of fewer.
template <class V, int N>
MLK_INLINE void to_points(const V (&d)[N], V (&out)[6]) {
    using T = std::remove_reference_t<decltype(out[0][0])>;
    constexpr double aa = point_a * point_a, bb = point_b * point_b;
    const auto pair = [&](int at, double point, double other_square) MLK_LAMBDA {
        V even, odd;
        double scale = 1;
        if constexpr (N == 6) {
            even = times_plus(-other_square, d[2], d[4]), odd = times_plus(-other_square, d[1], d[3]);
        } else {
            scale = 1 / (2 * point * point * (point * point - other_square));
            even = d[(N - 1) / 2 * 2], odd = d[N / 2 * 2 - 1];
            MLK_UNROLL for (int i = N - 3; i >= 0; --i)(i % 2 ? odd : even) =
                times_plus(point * point, i % 2 ? odd : even, d[i]);
            even *= T(scale);
        }
        out[at] = times_plus(point * scale, odd, even), out[at + 1] = times_plus(-point * scale, odd, even);
    };
    pair(1, point_a, bb), pair(3, point_b, aa);
    if constexpr (N == 6) {
        out[0] = times_plus(aa * bb, d[0], times_plus(-aa - bb, d[2], d[4]));
        out[5] = times_plus(aa * bb, d[1], times_plus(-aa - bb, d[3], d[5]));
    } else {
        out[0] = d[0] * T(1 / (aa * bb)), out[5] = d[N - 1];
    }
}

// E^T.
template <class V, int N>
MLK_INLINE void from_points(const V (&m)[6], V (&out)[N]) {
    using T = std::remove_reference_t<decltype(out[0][0])>;
    const V at_a[2] = {m[1] + m[2], m[1] - m[2]}, at_b[2] = {m[3] + m[4], m[3] - m[4]};
    out[0] = m[0] + (at_a[0] + at_b[0]);
    MLK_UNROLL for (int i = 1; i < N; ++i) {
        const V rest =
            i == N - 1 ? times_plus(power_of(point_a, i), at_a[i % 2], m[5]) : at_a[i % 2] * T(power_of(point_a, i));
        out[i] = times_plus(power_of(point_b, i), at_b[i % 2], rest);
    }
}

// Applies `transform` along the columns of read(i, j), if the tile is planar, and then along the rows.
template <class V, int In, int Out, bool Planar, class Transform, class Read, class Write>
MLK_INLINE void nest(Transform transform, Read read, Write write) {
    V half[Planar ? Out : 1][In];
    MLK_UNROLL for (int j = 0; j < In; ++j) {
        if constexpr (Planar) {
            V column[In], done[Out];
            MLK_UNROLL for (int i = 0; i < In; ++i) column[i] = read(i, j);
            transform(column, done);
            MLK_UNROLL for (int i = 0; i < Out; ++i) half[i][j] = done[i];
        } else {
            half[0][j] = read(0, j);
        }
    }
    MLK_UNROLL for (int i = 0; i < (Planar ? Out : 1); ++i) {
        V done[Out];
        transform(half[i], done);
        MLK_UNROLL for (int j = 0; j < Out; ++j) write(i, j, done[j]);
    }
}

// Keeps the compiler from holding all 36 addresses of a tile, on the stack.
template <class T>
MLK_INLINE T opaque(T value) {
    asm volatile("" : "+r"(value));
    return value;
}

template <class T, int Side, bool Planar>
void spread_tiles_as(const Tiles t) {
    for (Size tile = 0; tile < t.count; ++tile)
        for (Size c = 0; c < t.channels; c += lanes<T>) {
            const T* in = reinterpret_cast<const T*>(t.pixels) + t.offsets[tile] + c;
            T* out = reinterpret_cast<T*>(t.points) + tile * t.tile_step + c;
            const Size row_step = opaque(t.row_step), col_step = opaque(t.col_step);
            nest<Vector<T>, Side, 6, Planar>(
                [](const auto& from, auto& to) MLK_LAMBDA { to_points(from, to); },
                [&](int i, int j) MLK_LAMBDA { return load(in + j * col_step + i * row_step); },
                [&](int, int, Vector<T> value) MLK_LAMBDA { store(out, value), out = opaque(out + t.point_step); });
        }
}

template <class T, int Side, bool Planar>
bool collect_tiles_as(const Tiles t, const Extent* extents, const Ending ending, bool* failed) {
    bool any_failed = false;
    for (Size tile = 0; tile < t.count; ++tile) {
        const Extent extent = extents ? extents[tile] : Extent{Side, Side};
        Vector<T> total{};
        for (Size c = 0; c < t.channels; c += lanes<T>) {
            const T* in = reinterpret_cast<const T*>(t.points) + tile * t.tile_step + c;
            T* out = reinterpret_cast<T*>(t.pixels) + t.offsets[tile] + c;
            const Size n = t.channels - c, point_step = opaque(t.point_step);
            const Finisher<T> finish(ending, c, n);
            nest<Vector<T>, 6, Side, Planar>(
                [](const auto& from, auto& to) MLK_LAMBDA { from_points(from, to); },
                [&](int i, int j) MLK_LAMBDA { return load(in + j * point_step + i * (6 * point_step)); },
                [&](int i, int j, Vector<T> value) MLK_LAMBDA {
                    total += value;
                    if (i < extent.rows && j < extent.cols)
                        store(out + i * t.row_step + j * t.col_step, finish(value), n);
                });
        }
        const bool is_finite = at_most(total - total, Vector<T>{}) == low_bits(lanes<T>);
        if (failed) failed[tile] = !is_finite;
        any_failed |= !is_finite;
    }
    return any_failed;
}

template <int MostSide, class Body>
MLK_INLINE void with_tile_shape(const Tiles& tiles, Body body) {
    with_float(tiles.is_double, [&](auto zero) {
        with_constant<MostSide - 1>(tiles.side - 1, [&](auto less_one) {
            constexpr std::integral_constant<int, less_one + 1> side;
            tiles.is_planar ? body(zero, side, std::true_type{}) : body(zero, side, std::false_type{});
        });
    });
}

// Pixels to points: inputs if the side is 6, and otherwise filters or output gradients. Moves whole vectors.
void spread_tiles(const Tiles& tiles) {
    with_tile_shape<6>(
        tiles, [&](auto zero, auto side, auto planar) { spread_tiles_as<decltype(zero), side, planar>(tiles); });
}

// Points to pixels, of which only the extents, if given, are written. Returns whether any tile was not
// finite, and says which in `failed`, if given.
bool collect_tiles(const Tiles& tiles, const Extent* extents, const Ending& ending, bool* failed) {
    bool any_failed;
    with_tile_shape<5>(tiles, [&](auto zero, auto side, auto planar) {
        any_failed = collect_tiles_as<decltype(zero), side, planar>(tiles, extents, ending, failed);
    });
    return any_failed;
}

}  // namespace
}  // namespace mlk
