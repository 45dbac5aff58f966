// Weighted sums of rows around an anchor, which keeps them accurate far from the origin.
#pragma once

#include "gemm.h"
#include "pack.h"

namespace mlk {
namespace {

template <class T>
void add_deviations_of(const Matrix x, const T* data, const double* row_scales, const Entry* entries, Size count,
                       const double* anchors, double* sums, Size step, Totals* totals) {
    for (Size i = 0; i < count; ++i) {
        const Entry entry = entries[i];
        const T *row = data + entry.row * x.row_step, *later = data + entries[min(i + 4, count - 1)].row * x.row_step;
        const double scale = row_scales ? row_scales[entry.row] : 1, *anchor = anchors + entry.group * step;
        double* sum = sums + entry.group * step;
        Doubles squares{};
        for_vectors<lanes<double>>(x.cols, [&](Size k, Size n) MLK_LAMBDA {
            __builtin_prefetch(later + k);
            const Doubles deviation = load_as<double>(row + k, n) * scale - load(anchor + k);
            store(sum + k, multiply_add(deviation, broadcast(entry.weight), load(sum + k)));
            squares = multiply_add(deviation, deviation, squares);
        });
        const double square = entry.weight * reduce<Doubles, add>(squares);
        Totals& total = totals[entry.group];
        total = {total.weight + entry.weight, total.square + square, total.weight_moved + __builtin_fabs(entry.weight),
                 total.square_moved + __builtin_fabs(square)};
    }
}

// Adds weight * (row * its scale - anchor) to each entry's group. The rows of `anchors` and `sums`
// are `step` long, and padded with zeros to whole vectors.
void add_deviations(const Matrix& x, const double* row_scales, const Entry* entries, Size count,
                    const double* anchors, double* sums, Size step, Totals* totals) {
    with_type(x, [&](const auto* data) {
        add_deviations_of(x, data, row_scales, entries, count, anchors, sums, step, totals);
    });
}

// mean = anchor + shift, where shift = (the sum of `count` rows of sums, `step` apart) / weight.
// A null anchor is zero. Also gives |shift|^2 and |mean|^2.
void mean_of_sums(const double* sums, Size count, Size step, double weight, const double* anchor, Size width,
                  double* mean, double* shift_square, double* mean_square) {
    Doubles shifts{}, means{};
    for_vectors<lanes<double>>(width, [&](Size k, Size n) MLK_LAMBDA {
        Doubles sum{};
        for (Size i = 0; i < count; ++i) sum += load(sums + i * step + k);
        const Doubles shift = sum / weight, moved = anchor ? load(anchor + k) + shift : shift;
        store(mean + k, moved, n);
        shifts = multiply_add(shift, shift, shifts), means = multiply_add(moved, moved, means);
    });
    *shift_square = reduce<Doubles, add>(shifts), *mean_square = reduce<Doubles, add>(means);
}

// For the rows i of a float64 block with weights[i] > least, and y = row - anchor: adds weight y to
// `first`, and weight y y^T to `second`: its diagonal if `second` has one row, else its lower
// triangle and a little more. The block's rows are padded to whole vectors. Returns the weight added.
double add_moments(const Matrix& block, const double* weights, double least, const double* anchor, double* first,
                   const Matrix& second, double* scratch) {
    constexpr int N = lanes<double>;
    const Size d = block.cols, step = block.row_step;
    const double* data = reinterpret_cast<const double*>(block.data);
    int chosen[most_block_rows];
    Size count = 0;
    Doubles total{};
    for_vectors<N>(block.rows, [&](Size i, Size n) MLK_LAMBDA {
        const Doubles weight = load(weights + i, n);
        const uint64_t skipped = at_most(weight, broadcast(least));
        if (skipped == low_bits(N)) return;
        total += weight > least ? weight : Doubles{};
        MLK_UNROLL for (int lane = 0; lane < N; ++lane) {
            chosen[count] = i + lane;
            count += ~skipped >> lane & 1;
        }
    });
    if (!count) return 0;

    double *weighted = scratch, *panels = scratch + count * step, *diagonal = reinterpret_cast<double*>(second.data);
    for_vectors<N>(d, [&](Size k, Size n) MLK_LAMBDA {
        const Doubles centre = load(anchor + k, n);
        Doubles sum{}, squares{};
        double* packed = packed_at(panels, count, 0, k);
        for (Size i = 0; i < count; ++i) {
            const Doubles y = load(data + chosen[i] * step + k) - centre, weighted_y = y * weights[chosen[i]];
            sum += weighted_y;
            if (second.rows == 1) {
                squares = multiply_add(weighted_y, y, squares);
            } else {
                store(weighted + i * step + k, weighted_y);
                store(packed + i * panel_width<double>, y);
            }
        }
        store(first + k, load(first + k, n) + sum, n);
        if (second.rows == 1) store(diagonal + k, load(diagonal + k, n) + squares, n);
    });
    for (Size i = 0; second.rows > 1 && i < d; i += tile_rows) {
        const Size rows = min<Size>(tile_rows, d - i);
        multiply({reinterpret_cast<char*>(weighted + i), rows, count, 1, step, true},
                 {reinterpret_cast<char*>(panels), count * panel_width<double>},
                 {reinterpret_cast<char*>(diagonal + i * second.row_step), rows, i + rows, second.row_step, 1, true},
                 true);
    }
    return reduce<Doubles, add>(total);
}

}  // namespace
}  // namespace mlk
