// Exact distances, with one reference row per lane, for the three layouts that references come in.
#pragma once

#include "metrics.h"
#include "tile.h"

namespace mlk {
namespace {

// The distances for n sums; `squares + at` are the squared lengths of their rows.
template <class M>
MLK_INLINE Doubles finish(M metric, const Query& query, double cutoff, Doubles sums, const double* squares,
                          Size at, Size n) {
    if (!at_most(sums, broadcast(cutoff))) return broadcast(infinity);
    return metric.finish(sums, query.square, M::reads_squares ? load(squares + at, n) : Doubles{});
}

template <class M>
MLK_INLINE auto step_of(M metric) {
    return [metric](Doubles sum, Doubles a, Doubles b) MLK_LAMBDA { return metric.fold(sum, metric.term(a, b)); };
}

MLK_INLINE auto step_of(Expanded) { return product_step; }

template <int Rows, class M, class Step>
MLK_INLINE void panel_distances(M metric, Step step, const Query* queries, const Panels b, Size depth,
                                const double* squares, const Matrix out) {
    for (Size i = 0; i < out.rows; i += Rows) {
        const Query* query[Rows];
        double cutoffs[Rows];
        for (int r = 0; r < Rows; ++r) {
            query[r] = queries + min(i + r, out.rows - 1);
            cutoffs[r] = metric.cutoff(query[r]->limit);
        }
        for (Size j = 0; j < out.cols; j += panel_width<double>)
            tile<Rows, tile_vectors>(
                [&](int r, Size k) MLK_LAMBDA { return query[r]->values[k]; },
                reinterpret_cast<const double*>(b.data) + j / panel_width<double> * b.panel_step, panel_width<double>,
                depth, from_zero, step, [&](int r, auto& sums) MLK_LAMBDA {
                    double* row = reinterpret_cast<double*>(out.data) + (query[r] - queries) * out.row_step;
                    MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
                        const Size at = j + v * lanes<double>, n = out.cols - at;
                        if (n <= 0) break;
                        store(row + at, finish(metric, *query[r], cutoffs[r], sums[v], squares, at, n), n);
                    }
                });
    }
}

// out[i, j] = the distance from queries[i] to column j of packed float64 panels, for at most tile_rows queries.
// `were_floats` says that both were widened from float32. Their products are then exact, and may be fused.
void distances_to_panels(const Metric& any_metric, const Query* queries, const Panels& b, Size depth,
                         const double* squares, bool were_floats, const Matrix& out) {
    with_metric(any_metric, [=](auto metric) {
        using M = decltype(metric);
        if constexpr (!std::is_base_of_v<InnerProduct, M>)  // half a tile's rows leave registers for the differences
            panel_distances<tile_rows / 2>(metric, step_of(metric), queries, b, depth, squares, out);
        else if (were_floats)
            panel_distances<tile_rows>(metric, product_step, queries, b, depth, squares, out);
        else panel_distances<tile_rows>(metric, step_of(metric), queries, b, depth, squares, out);
    });
}

// Folds terms(row i, start, n), a vector along the row, into lane i. The square of terms is
// transposed so that each row's sum still runs in order of the features.
template <class M, class Terms>
MLK_INLINE Doubles fold_rows(M metric, Size depth, Terms terms) {
    Doubles sums{};
    for_vectors<lanes<double>>(depth, [&](Size k, Size n) MLK_LAMBDA {
        Doubles square[lanes<double>];
        MLK_UNROLL for (int i = 0; i < lanes<double>; ++i) square[i] = terms(i, k, n);
        transpose(square);
        MLK_UNROLL for (int i = 0; i < lanes<double>; ++i) sums = metric.fold(sums, square[i]);
    });
    return sums;
}

template <class M, class T>
void distances_to_rows_of(M metric, const Query query, const Matrix x, const T* data, const double* squares,
                          const int64_t* rows, Size count, double* out) {
    constexpr int N = lanes<double>;
    const double cutoff = metric.cutoff(query.limit);
    for (Size start = 0; start < count; start += N) {
        const T *row[N], *next[N];
        double row_squares[N];
        MLK_UNROLL for (int i = 0; i < N; ++i) {
            const Size at = rows[min(start + i, count - 1)];
            row[i] = data + at * x.row_step;
            next[i] = data + rows[min(start + N + i, count - 1)] * x.row_step;
            row_squares[i] = M::reads_squares ? squares[at] : 0;
        }
        const Doubles sums = fold_rows(metric, x.cols, [&](int i, Size k, Size n) MLK_LAMBDA {
            __builtin_prefetch(next[i] + k);
            return metric.term(load(query.values + k, n), load_as<double>(row[i] + k, n));
        });
        store(out + start, finish(metric, query, cutoff, sums, row_squares, 0, N), count - start);
    }
}

// out[i] = the distance to row rows[i] of x, whose rows are contiguous.
void distances_to_rows(const Metric& any_metric, const Query& query, const Matrix& x, const double* squares,
                       const int64_t* rows, Size count, double* out) {
    with_metric(any_metric, [&](auto metric) {
        with_type(x, [&](const auto* data) {
            distances_to_rows_of(metric, query, x, data, squares, rows, count, out);
        });
    });
}

// out[j] = the distance to column j < 64, for any metric but cosine. Both `columns` and `out` are
// padded by a panel. Returns a bit for each distance within the limit.
uint64_t distances_to_columns(const Metric& any_metric, const Query& query, const Matrix& columns, double* out) {
    return with_metric(any_metric, [&](auto metric) MLK_LAMBDA {
        return with_type(columns, [&](const auto* data) MLK_LAMBDA {
            const double cutoff = metric.cutoff(query.limit);
            uint64_t within = 0;
            for (Size j = 0; j < columns.cols; j += panel_width<double>)
                tile<1, tile_vectors>(
                    [&](int, Size k) MLK_LAMBDA { return query.values[k]; }, data + j, columns.row_step,
                    columns.rows, from_zero, step_of(metric), [&](int, auto& sums) MLK_LAMBDA {
                        MLK_UNROLL for (int v = 0; v < tile_vectors; ++v) {
                            const Size at = j + v * lanes<double>;
                            const Doubles distances = finish(metric, query, cutoff, sums[v], out, 0, 0);
                            store(out + at, distances);
                            within |= at_most(distances, broadcast(query.limit)) << at;
                        }
                    });
            return within & ~uint64_t(0) >> (64 - columns.cols);
        });
    });
}

// out[j] = at most the computed distance to any point in box j < box_fan. For each feature, `boxes`
// holds all the lows and then all the highs. Rounding is monotonic, so the nearest corner's distance serves.
void distances_to_boxes(const Metric& any_metric, const Query& query, const double* boxes, Size depth, double* out) {
    constexpr int N = lanes<double>, Vectors = box_fan / N;
    with_metric(any_metric, [&](auto metric) MLK_LAMBDA {
        Doubles sums[Vectors] = {};
        for (Size k = 0; k < depth; ++k, boxes += 2 * box_fan) {
            const Doubles value = broadcast(query.values[k]);
            MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
                const Doubles corner = min(max(value, load(boxes + v * N)), load(boxes + box_fan + v * N));
                sums[v] = step_of(metric)(sums[v], value, corner);
            }
        }
        const double cutoff = metric.cutoff(query.limit);
        MLK_UNROLL for (int v = 0; v < Vectors; ++v)
            store(out + v * N, finish(metric, query, cutoff, sums[v], out, 0, 0) * metric.surely);
    });
}

// sums += factor * values, rounded as a term of an inner product is.
void add_products(double* sums, double factor, const double* values, Size count) {
    for_vectors<lanes<double>>(count, [&](Size j, Size n) MLK_LAMBDA {
        store(sums + j, step_of(InnerProduct{})(load(sums + j, n), broadcast(factor), load(values + j, n)), n);
    });
}

// Turns sums that were folded elsewhere into distances, in place.
void finish_distances(const Metric& any_metric, const Query& query, const double* squares, Size count, double* sums) {
    with_metric(any_metric, [&](auto metric) {
        const double cutoff = metric.cutoff(query.limit);
        for_vectors<lanes<double>>(count, [&](Size j, Size n) MLK_LAMBDA {
            store(sums + j, finish(metric, query, cutoff, load(sums + j, n), squares, j, n), n);
        });
    });
}

// out[i] = |row i|^2, with the bits of the row's inner product with itself.
void row_squares(const Matrix& x, double* out) {
    with_type(x, [x, out](const auto* data) {
        for (Size start = 0; start < x.rows; start += lanes<double>) {
            const Doubles sums = fold_rows(InnerProduct{}, x.cols, [&](int i, Size k, Size n) MLK_LAMBDA {
                const Doubles v = load_as<double>(data + min(start + i, x.rows - 1) * x.row_step + k, n);
                return v * v;
            });
            store(out + start, sums, x.rows - start);
        }
    });
}

}  // namespace
}  // namespace mlk
