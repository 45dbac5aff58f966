// Matrix products of one cache-sized block.
#pragma once

#include "tile.h"

namespace mlk {
namespace {

template <class T>
void multiply_as(const Matrix a, const Panels b, const Matrix c, bool accumulate) {
    for_tiles<T>(c.rows, c.cols, [&](auto n_rows, auto n_vectors, Size i, Size panel, Size width) MLK_LAMBDA {
        constexpr int Rows = n_rows, Vectors = n_vectors;
        const T* left = reinterpret_cast<const T*>(a.data) + i * a.row_step;
        const T* right = reinterpret_cast<const T*>(b.data) + panel * b.panel_step;
        T* out = reinterpret_cast<T*>(c.data) + i * c.row_step + panel * panel_width<T>;
        MLK_UNROLL for (int r = 0; r < Rows; ++r)
            MLK_UNROLL for (int v = 0; v < Vectors; ++v) __builtin_prefetch(out + r * c.row_step + v * lanes<T>, 1);
        tile<Rows, Vectors>(
            [&](int r, Size k) MLK_LAMBDA { return left[r * a.row_step + k * a.col_step]; }, right, panel_width<T>,
            a.cols, from_zero, product_step, [&](int r, auto& sums) MLK_LAMBDA {
                MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
                    T* p = out + r * c.row_step + v * lanes<T>;
                    const Size n = lanes_used<T, Vectors>(v, width);
                    store(p, accumulate ? sums[v] + load(p, n) : sums[v], n);
                }
            });
    });
}

// c = a b, or c += a b. The rows of c are contiguous.
void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool accumulate) {
    (c.is_double ? multiply_as<double> : multiply_as<float>)(a, b, c, accumulate);
}

// Adds the terms first, first + apart, ... to every sum, or starts the sums with them.
template <int Streams, class T>
MLK_INLINE void stream_rows(const Matrix& a, const Matrix& b, const Matrix& c, Size first, Size apart) {
    constexpr int Vectors = tile_vectors / 2, N = lanes<T>;
    const T* right = reinterpret_cast<const T*>(b.data) + first * b.row_step;
    T left[most_streamed_rows][Streams];
    for (Size r = 0; r < c.rows; ++r)
        MLK_UNROLL for (int s = 0; s < Streams; ++s)
            left[r][s] = reinterpret_cast<const T*>(a.data)[r * a.row_step + (first + s * apart) * a.col_step];
    for_vectors<Vectors * N>(c.cols, [&](Size j, Size n) MLK_LAMBDA {
        Vector<T> rows[Vectors][Streams];
        MLK_UNROLL for (int s = 0; s < Streams; ++s)
            MLK_UNROLL for (int v = 0; v < Vectors; ++v)
                rows[v][s] = load(right + s * apart * b.row_step + j + v * N, max<Size>(0, n - v * N));
        for (Size r = 0; r < c.rows; ++r)
            MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
                T* out = reinterpret_cast<T*>(c.data) + r * c.row_step + j + v * N;
                Vector<T> sum = first ? load(out, max<Size>(0, n - v * N)) : Vector<T>{};
                MLK_UNROLL for (int s = 0; s < Streams; ++s) sum = multiply_add(broadcast(left[r][s]), rows[v][s], sum);
                store(out, sum, max<Size>(0, n - v * N));
            }
    });
}

template <class T>
void multiply_streams_as(const Matrix a, const Matrix b, const Matrix c) {
    // The rows of one pass lie far apart, so that each is part of one long stream for the prefetcher.
    constexpr int streams = 8;
    const Size passes = a.cols / streams;
    for (Size k = 0; k < passes; ++k) stream_rows<streams, T>(a, b, c, k, passes);
    if (a.cols % streams)
        with_constant<streams - 1>(a.cols % streams, [&](auto rest) MLK_LAMBDA {
            stream_rows<decltype(rest)::value, T>(a, b, c, passes * streams, 1);
        });
}

// c = a b for at most most_streamed_rows, where the rows of b and c are contiguous. b is read once, in place.
void multiply_streams(const Matrix& a, const Matrix& b, const Matrix& c) {
    (c.is_double ? multiply_streams_as<double> : multiply_streams_as<float>)(a, b, c);
}

// Outputs (i + r, j + col * apart).
template <int Rows, int Cols, class T>
MLK_INLINE void dot_tile(const Matrix& a, const Matrix& b, const Matrix& c, Size i, Size j, Size apart) {
    const T* left = reinterpret_cast<const T*>(a.data) + i * a.row_step;
    const T* right = reinterpret_cast<const T*>(b.data) + j * b.col_step;
    T* out = reinterpret_cast<T*>(c.data) + i * c.row_step + j * c.col_step;
    Vector<T> sums[Rows][Cols] = {};
    for_vectors<lanes<T>>(a.cols, [&](Size k, Size n) MLK_LAMBDA {
        MLK_UNROLL for (int col = 0; col < Cols; ++col) {
            const Vector<T> column = load(right + col * apart * b.col_step + k, n);
            MLK_UNROLL for (int r = 0; r < Rows; ++r)
                sums[r][col] = multiply_add(load(left + r * a.row_step + k, n), column, sums[r][col]);
        }
    });
    MLK_UNROLL for (int r = 0; r < Rows; ++r)
        MLK_UNROLL for (int col = 0; col < Cols; ++col)
            out[r * c.row_step + col * apart * c.col_step] = reduce<Vector<T>, add>(sums[r][col]);
}

template <class T>
void multiply_dots_as(const Matrix a, const Matrix b, const Matrix c) {
    // A tile's columns lie far apart, so that each is part of one long stream for the prefetcher.
    constexpr int most_rows = tile_vectors, most_cols = 4;
    const Size apart = (c.cols + most_cols - 1) / most_cols;
    for (Size j = 0; j < apart; ++j)
        for (Size i = 0; i < c.rows; i += most_rows)
            with_constant<most_cols>((c.cols - j + apart - 1) / apart, [&](auto n_cols) MLK_LAMBDA {
                with_constant<most_rows>(c.rows - i, [&](auto n_rows) MLK_LAMBDA {
                    dot_tile<decltype(n_rows)::value, decltype(n_cols)::value, T>(a, b, c, i, j, apart);
                });
            });
}

// c = a b for a few contiguous rows of a and contiguous columns of b. The lanes run along the sum,
// so b is read once, in place.
void multiply_dots(const Matrix& a, const Matrix& b, const Matrix& c) {
    (c.is_double ? multiply_dots_as<double> : multiply_dots_as<float>)(a, b, c);
}

}  // namespace
}  // namespace mlk
