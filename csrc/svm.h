// Kernel functions, and the two passes of a step of sequential minimal optimisation. All in float64.
#pragma once

#include "elementary.h"

namespace mlk {
namespace {

template <class Function>
MLK_INLINE void map_values(double* values, Size count, Function function) {
    for_vectors<lanes<double>>(
        count, [&](Size i, Size n) MLK_LAMBDA { store(values + i, function(load(values + i, n), i, n), n); });
}

// Turns the products of a row with others into kernel values, given the squared lengths of both sides.
void apply_kernel(const Kernel& kernel, double square, const double* squares, double* values, Size count) {
    const double gamma = kernel.gamma, coef0 = kernel.coef0;
    const int64_t degree = kernel.degree;
    if (kernel.kind == RBF)
        map_values(values, count, [=](Doubles product, Size i, Size n) MLK_LAMBDA {
            return exp(-gamma * max(Doubles{}, multiply_add(product, broadcast(-2.0), square + load(squares + i, n))));
        });
    if (kernel.kind == RBF_OF_DISTANCES)
        map_values(values, count,
                   [=](Doubles distance, Size, Size) MLK_LAMBDA { return exp(-gamma * (distance * distance)); });
    if (kernel.kind == POLYNOMIAL)
        map_values(values, count, [=](Doubles product, Size, Size) MLK_LAMBDA {
            Doubles base = gamma * product + coef0, power = broadcast(1.0);
            for (int64_t bits = degree; bits; bits /= 2, base *= base)
                if (bits & 1) power *= base;
            return power;
        });
    if (kernel.kind == SIGMOID)
        map_values(values, count, [=](Doubles product, Size, Size) MLK_LAMBDA {
            const Doubles x = gamma * product + coef0, decay = exp(-2 * abs(x)), size = (1 - decay) / (1 + decay);
            return x < 0 ? -size : size;
        });
}

// sums += factors[i] * rows[i], in order of i. All are padded to whole vectors.
void add_rows(double* sums, const double* const* rows, const double* factors, Size n_rows, Size count) {
    constexpr int N = lanes<double>;
    for (Size first = 0; first < n_rows; first += 4)
        with_constant<4>(n_rows - first, [&](auto constant) MLK_LAMBDA {
            constexpr int n = constant;
            const double* row[n];
            Doubles factor[n];
            MLK_UNROLL for (int i = 0; i < n; ++i) row[i] = rows[first + i], factor[i] = broadcast(factors[first + i]);
            for (Size j = 0; j < count; j += N) {
                Doubles sum = load(sums + j);
                MLK_UNROLL for (int i = 0; i < n; ++i) sum = multiply_add(factor[i], load(row[i] + j), sum);
                store(sums + j, sum);
            }
        });
}

// The highest value in each lane so far, and where it was.
struct Highest {
    Doubles values = broadcast(-infinity);
    Longs places{};

    MLK_INLINE void offer(Doubles offered, Size place) {
        places = offered > values ? broadcast<int64_t>(place) : places;
        values = max(offered, values);
    }
    MLK_INLINE double value() const { return reduce<Doubles, max>(values); }
    MLK_INLINE Size place() const {
        const int lane = __builtin_ctzll(at_most(broadcast(value()), values));
        return places[lane] + lane;
    }
};

// slopes -= step * (up_row - down_row), and the extremes of the slopes that can move each way.
Extremes smo_update(const Variables& any_v, const double* up_row, const double* down_row, double step) {
    const Variables v = any_v;
    Highest highest;
    Doubles lowest = broadcast(infinity);
    for (Size i = v.first; i < v.end; i += lanes<double>) {
        const Doubles slope = multiply_add(broadcast(step), load(down_row + i) - load(up_row + i), load(v.slopes + i));
        store(v.slopes + i, slope);
        highest.offer(slope - load(v.up_bars + i), i);
        lowest = min(slope + load(v.down_bars + i), lowest);
    }
    return {highest.value(), reduce<Doubles, min>(lowest), highest.place()};
}

// Of the variables that can fall, the one with which the rising one gains most: (difference of slopes)^2 / curvature.
Size smo_partner(const Variables& any_v, const double* up_row, const double* diagonal, Size up,
                 double least_curvature) {
    const Variables v = any_v;
    const double up_slope = v.slopes[up], up_diagonal = diagonal[up];
    Highest highest;
    for (Size i = v.first; i < v.end; i += lanes<double>) {
        const Doubles rise = up_slope - (load(v.slopes + i) + load(v.down_bars + i));
        const Doubles curvature = multiply_add(broadcast(-2.0), load(up_row + i), up_diagonal + load(diagonal + i));
        highest.offer(rise * abs(rise) / max(curvature, broadcast(least_curvature)), i);
    }
    return highest.place();
}

}  // namespace
}  // namespace mlk
