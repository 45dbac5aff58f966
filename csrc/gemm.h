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
            [&](int r, Size k) MLK_LAMBDA { return left[r * a.row_step + k * a.col_step]; }, right, b.row_step,
            a.cols, from_zero, product_step, [&](int r, auto& sums) MLK_LAMBDA {
                MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
                    T* p = out + r * c.row_step + v * lanes<T>;
                    const Size n = lanes_used<T, Vectors>(v, width);
                    store(p, accumulate ? sums[v] + load(p, n) : sums[v], n);
                }
            });
    });
}

// c = a b, or c += a b. The rows of c are contiguous, and b is readable in whole vectors.
void multiply(const Matrix& a, const Panels& b, const Matrix& c, bool accumulate) {
    (c.is_double ? multiply_as<double> : multiply_as<float>)(a, b, c, accumulate);
}

template <int Rows, int Cols, class T>
MLK_INLINE void dot_tile(const T* a, Size a_step, const T* b, Size b_step, Size depth, T* out, const Matrix& c) {
    Vector<T> sums[Rows][Cols] = {};
    for_vectors<lanes<T>>(depth, [&](Size k, Size n) MLK_LAMBDA {
        MLK_UNROLL for (int j = 0; j < Cols; ++j) {
            const Vector<T> right = load(b + j * b_step + k, n);
            MLK_UNROLL for (int r = 0; r < Rows; ++r)
                sums[r][j] = multiply_add(load(a + r * a_step + k, n), right, sums[r][j]);
        }
    });
    MLK_UNROLL for (int r = 0; r < Rows; ++r)
        MLK_UNROLL for (int j = 0; j < Cols; ++j)
            out[r * c.row_step + j * c.col_step] = reduce<Vector<T>, add>(sums[r][j]);
}

template <class T>
void multiply_dots_as(const Matrix a, const Matrix b, const Matrix c) {
    constexpr int most_rows = tile_vectors, most_cols = 4;
    for (Size j = 0; j < c.cols; j += most_cols)
        for (Size i = 0; i < c.rows; i += most_rows)
            with_constant<most_cols>(c.cols - j, [&](auto n_cols) MLK_LAMBDA {
                with_constant<most_rows>(c.rows - i, [&](auto n_rows) MLK_LAMBDA {
                    dot_tile<decltype(n_rows)::value, decltype(n_cols)::value>(
                        reinterpret_cast<const T*>(a.data) + i * a.row_step, a.row_step,
                        reinterpret_cast<const T*>(b.data) + j * b.col_step, b.col_step, a.cols,
                        reinterpret_cast<T*>(c.data) + i * c.row_step + j * c.col_step, c);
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
