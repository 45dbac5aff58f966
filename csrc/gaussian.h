// Gaussian densities of a block of float64 rows, packed as panels with one row per lane.
#pragma once

#include "elementary.h"
#include "tile.h"

namespace mlk {
namespace {

// Passes each row j of z = L (x - mean) to sink(j, its vectors), for one panel and a lower triangular L.
template <class Sink>
MLK_INLINE void whiten_panel(const double* panel, Size d, const double* mean, const double* factor, double* centred,
                             Sink sink) {
    constexpr int W = panel_width<double>;
    for (Size k = 0; k < d; ++k)
        MLK_UNROLL for (int j = 0; j < W; j += lanes<double>)
            store(centred + k * W + j, load(panel + k * W + j) - mean[k]);
    // The short tile comes first, where the triangle is narrow.
    for (Size first = 0, rows = (d - 1) % tile_rows + 1; first < d; first += rows, rows = tile_rows)
        with_constant<tile_rows>(rows, [&](auto n_rows) MLK_LAMBDA {
            tile<decltype(n_rows)::value, tile_vectors>(
                [&](int r, Size k) MLK_LAMBDA { return factor[(first + r) * d + k]; }, centred, W, first + rows,
                from_zero, product_step, [&](int r, auto& z) MLK_LAMBDA { sink(first + r, z); });
        });
}

// Replaces each row x of the block with L (x - mean). `scratch` holds a panel.
void whiten(double* panels, Size count, Size d, const double* mean, const double* factor, double* scratch) {
    for (Size i = 0; i < count; i += panel_width<double>) {
        double* panel = panels + i * d;
        whiten_panel(panel, d, mean, factor, scratch, [&](Size j, auto& z) MLK_LAMBDA {
            MLK_UNROLL for (int v = 0; v < tile_vectors; ++v)
                store(panel + j * panel_width<double> + v * lanes<double>, z[v]);
        });
    }
}

// out[i] = constant - |z|^2 / 2 in whole panels, where z = L (x - mean) for a lower triangular or
// diagonal L. It stays finite, even if |z| overflows. `scratch` holds a panel.
void log_density(const double* panels, Size count, Size d, const double* mean, const double* factor,
                 bool is_diagonal, double constant, double* scratch, double* out) {
    constexpr int N = lanes<double>, W = panel_width<double>;
    for (Size i = 0; i < count; i += W) {
        const double* panel = panels + i * d;
        Doubles squares[tile_vectors] = {};
        if (is_diagonal) {
            for (Size k = 0; k < d; ++k)
                MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
                    const Doubles z = (load(panel + k * W + v * N) - mean[k]) * factor[k];
                    squares[v] = multiply_add(z, z, squares[v]);
                }
        } else {
            whiten_panel(panel, d, mean, factor, scratch, [&](Size, auto& z) MLK_LAMBDA {
                MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) squares[v] = multiply_add(z[v], z[v], squares[v]);
            });
        }
        MLK_UNROLL for (int v = 0; v < tile_vectors; ++v)
            store(out + i + v * N, max(constant - 0.5 * squares[v], broadcast(-__DBL_MAX__)));
    }
}

// Turns each column of float64 logits into weights[i] * softmax, and writes its log-sum-exp and the
// first row of its maximum. All arrays are padded to whole panels.
void softmax_columns(const Matrix& logits, const double* weights, double* log_totals, int64_t* winners) {
    constexpr int N = lanes<double>;
    const Size rows = logits.rows, step = logits.row_step;
    for (Size i = 0; i < logits.cols; i += panel_width<double>) {
        double* column = reinterpret_cast<double*>(logits.data) + i;
        Doubles top[tile_vectors], total[tile_vectors] = {};
        Longs winner[tile_vectors] = {};
        MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) top[v] = load(column + v * N);
        for (Size r = 1; r < rows; ++r)
            MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
                winner[v] = load(column + r * step + v * N) > top[v] ? broadcast<int64_t>(r) : winner[v];
                top[v] = max(top[v], load(column + r * step + v * N));
            }
        for (Size r = 0; r < rows; ++r)
            MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
                // Smaller shares would become subnormal below, and those are slow.
                const Doubles below = load(column + r * step + v * N) - top[v];
                const Doubles share = below < -600 ? Doubles{} : exp(max(below, broadcast(-600.0)));
                store(column + r * step + v * N, share);
                total[v] += share;
            }
        MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
            store(log_totals + i + v * N, top[v] + log(total[v]));
            store(winners + i + v * N, winner[v]);
            total[v] = load(weights + i + v * N) / total[v];
        }
        for (Size r = 0; r < rows; ++r)
            MLK_UNROLL for (int v = 0; v < tile_vectors; ++v)
                store(column + r * step + v * N, load(column + r * step + v * N) * total[v]);
    }
}

}  // namespace
}  // namespace mlk
