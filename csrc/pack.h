// Copies from any layout into the ones that tiles read.
#pragma once

#include "tile.h"

namespace mlk {
namespace {

// Where element (k, j) of a matrix of `depth` rows lies among its panels.
template <class T>
MLK_INLINE T* packed_at(T* out, Size depth, Size k, Size j) {
    return out + (j / panel_width<T> * depth + k) * panel_width<T> + j % panel_width<T>;
}

template <class To, class From>
void pack_row_major(const Matrix b, const From* data, To* out) {
    for (Size k = 0; k < b.rows; ++k)
        for_vectors<lanes<To>>(b.cols, [&](Size j, Size n) MLK_LAMBDA {
            // Short runs a page apart give the hardware prefetcher nothing to follow.
            __builtin_prefetch(data + min(k + 8, b.rows - 1) * b.row_step + j);
            store(packed_at(out, b.rows, k, j), load_as<To>(data + k * b.row_step + j, n));
        });
}

template <class To, class From>
void pack_column_major(const Matrix b, const From* data, To* out) {
    constexpr int N = lanes<To>;
    for_vectors<N>(b.cols, [&](Size j, Size n_cols) MLK_LAMBDA {
        for_vectors<N>(b.rows, [&](Size k, Size n_rows) MLK_LAMBDA {
            Vector<To> square[N];
            MLK_UNROLL for (int i = 0; i < N; ++i)
                square[i] = i < n_cols ? load_as<To>(data + (j + i) * b.col_step + k, n_rows) : Vector<To>{};
            transpose(square);
            To* corner = packed_at(out, b.rows, k, j);
            MLK_UNROLL for (int i = 0; i < N; ++i)
                if (i < n_rows) store(corner + i * panel_width<To>, square[i]);
        });
    });
}

template <class To, class From>
void pack_strided(const Matrix b, const From* data, To* out) {
    for (Size j = 0; j < b.cols; j += lanes<To>)
        for (Size k = 0; k < b.rows; ++k) {
            To* vector = packed_at(out, b.rows, k, j);
            store(vector, Vector<To>{});
            for (Size i = 0; i < min<Size>(lanes<To>, b.cols - j); ++i)
                vector[i] = data[k * b.row_step + (j + i) * b.col_step];
        }
}

template <class To, class From>
Panels pack_as(const Matrix& b, char* out) {
    const auto loop = b.col_step == 1   ? pack_row_major<To, From>
                      : b.row_step == 1 ? pack_column_major<To, From>
                                        : pack_strided<To, From>;
    loop(b, reinterpret_cast<const From*>(b.data), reinterpret_cast<To*>(out));
    return {out, b.rows * panel_width<To>};
}

// Writes b as panels, with zeros up to the end of the last vector. `out` holds whole panels.
Panels pack(const Matrix& b, bool as_double, char* out) {
    if (b.is_double) return pack_as<double, double>(b, out);
    return as_double ? pack_as<double, float>(b, out) : pack_as<float, float>(b, out);
}

template <class To, class From>
void deviations_as(const Matrix x, const double* centre, const Matrix out) {
    constexpr int N = lanes<To>;
    for_vectors<N>(x.rows, [&](Size i, Size n_rows) MLK_LAMBDA {
        for_vectors<N>(x.cols, [&](Size j, Size n_cols) MLK_LAMBDA {
            const From* corner = reinterpret_cast<const From*>(x.data) + i * x.row_step + j;
            Vector<To> square[N];
            MLK_UNROLL for (int r = 0; r < N; ++r)
                square[r] = r < n_rows ? load_as<To>(corner + r * x.row_step, n_cols) : Vector<To>{};
            transpose(square);
            MLK_UNROLL for (int c = 0; c < N; ++c)
                if (c < n_cols)
                    store(reinterpret_cast<To*>(out.data) + (j + c) * out.row_step + i, square[c] - To(centre[j + c]),
                          n_rows);
        });
    });
}

// out[j, i] = x[i, j] - centre[j], in the type of `out`. The rows of both are contiguous.
void deviations_by_column(const Matrix& x, const double* centre, const Matrix& out) {
    if (x.is_double) return deviations_as<double, double>(x, centre, out);
    (out.is_double ? deviations_as<double, float> : deviations_as<float, float>)(x, centre, out);
}

// One contiguous row as float64.
void widen_row(const Matrix& x, Size row, double* out) {
    with_type(x, [&](const auto* data) {
        data += row * x.row_step;
        for_vectors<lanes<double>>(x.cols, [&](Size j, Size n) MLK_LAMBDA {
            store(out + j, load_as<double>(data + j, n), n);
        });
    });
}

}  // namespace
}  // namespace mlk
