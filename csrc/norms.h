// Batch norm, layer norm and softmax, on contiguous rows. Long sums are in float64.
#pragma once

#include "elementary.h"

namespace mlk {
namespace {

struct TwoSums {
    double plain, product;
};

// The sums of u and of u (x - shift), where u is dy times any weight, or without dy is x - shift itself.
template <class T>
MLK_INLINE TwoSums sum_row(const T* x, const T* dy, const T* weight, T shift, Size count) {
    constexpr Size run = 16 * lanes<T>;  // so many are summed in T
    TwoSums total{};
    for (Size first = 0; first < count; first += run) {
        Vector<T> plain{}, product{};
        for_vectors<lanes<T>>(min(run, count - first), [&](Size j, Size n) MLK_LAMBDA {
            const Vector<T> apart = load_or(x + first + j, n, shift) - shift;
            Vector<T> u = dy ? load(dy + first + j, n) : apart;
            if (weight) u *= load(weight + first + j, n);
            plain += u, product = multiply_add(u, apart, product);
        });
        total.plain += reduce<Vector<T>, add>(plain), total.product += reduce<Vector<T>, add>(product);
    }
    return total;
}

// A row's mean, and the sum of squares around it. The second pass is from cache.
template <class T>
MLK_INLINE TwoSums moments_of_row(const T* x, Size count) {
    const T guess = x[0] + sum_row<T>(x, nullptr, nullptr, x[0], count).plain / count;
    const TwoSums sums = sum_row<T>(x, nullptr, nullptr, guess, count);
    return {guess + sums.plain / count, max(0.0, sums.product - sums.plain * sums.plain / count)};
}

// Adds sum_row's two sums to those of each channel, which are `n_channels` apart, in float64 throughout.
void sum_channels(const Channels& any, double* sums) {
    const Channels c = any;
    with_float(c.is_double, [&](auto zero) MLK_LAMBDA {
        using T = decltype(zero);
        const T *x = reinterpret_cast<const T*>(c.x), *dy = reinterpret_cast<const T*>(c.dy);
        const T* shifts = reinterpret_cast<const T*>(c.factors);
        for (Size line = c.first; line < c.end; ++line) {
            const Size start = line * c.length, channel = line % c.n_channels;
            Doubles plain{}, product{};
            for_vectors<lanes<double>>(c.length, [&](Size j, Size n) MLK_LAMBDA {
                const Doubles shift =
                    c.are_adjacent ? load_as<double>(shifts + j, n) : broadcast<double>(shifts[channel]);
                Doubles apart = load_as<double>(x + start + j, n) - shift;
                if (n < lanes<double>) apart = lane_numbers<double>() < double(n) ? apart : Doubles{};
                const Doubles u = dy ? load_as<double>(dy + start + j, n) : apart;
                if (c.are_adjacent) {
                    store(sums + j, load(sums + j, n) + u, n);
                    store(sums + c.n_channels + j, multiply_add(u, apart, load(sums + c.n_channels + j, n)), n);
                }
                plain += u, product += u * apart;
            });
            if (c.are_adjacent) continue;
            sums[channel] += reduce<Doubles, add>(plain), sums[c.n_channels + channel] += reduce<Doubles, add>(product);
        }
    });
}

// out = (x - shift) a + b, plus dy c if there is a dy. The factors are those four for each channel, in that order.
void scale_channels(const Channels& any, char* any_out) {
    const Channels c = any;
    with_float(c.is_double, [&](auto zero) MLK_LAMBDA {
        using T = decltype(zero);
        const T *x = reinterpret_cast<const T*>(c.x), *dy = reinterpret_cast<const T*>(c.dy);
        const T* factors = reinterpret_cast<const T*>(c.factors);
        T* out = reinterpret_cast<T*>(any_out);
        for (Size line = c.first; line < c.end; ++line) {
            const Size start = line * c.length, channel = line % c.n_channels;
            const auto scale = [&](auto factor) MLK_LAMBDA {
                for_vectors<lanes<T>>(c.length, [&](Size j, Size n) MLK_LAMBDA {
                    const auto y =
                        multiply_add(load(x + start + j, n) - factor(0, j, n), factor(1, j, n), factor(2, j, n));
                    store(out + start + j, dy ? multiply_add(load(dy + start + j, n), factor(3, j, n), y) : y, n);
                });
            };
            T own[4];
            MLK_UNROLL for (int k = 0; k < 4; ++k) own[k] = factors[k * c.n_channels + channel];
            if (c.are_adjacent)
                scale([&](int k, Size j, Size n) MLK_LAMBDA { return load(factors + k * c.n_channels + j, n); });
            else scale([&](int k, Size, Size) MLK_LAMBDA { return broadcast(own[k]); });
        }
    });
}

template <class T>
void normalise_as(const Normed r, Size row) {
    const T *x = reinterpret_cast<const T*>(r.x) + row * r.width, *weight = reinterpret_cast<const T*>(r.weight);
    T *out = reinterpret_cast<T*>(r.out) + row * r.width, *means = reinterpret_cast<T*>(r.means);
    T *scales = reinterpret_cast<T*>(r.scales), *bias = reinterpret_cast<T*>(r.bias);
    if (!r.dy) {
        const TwoSums moments = moments_of_row(x, r.width);
        const T mean = means[row] = moments.plain, rest = moments.plain - mean;
        const T scale = scales[row] = 1 / __builtin_sqrt(moments.product / r.width + r.eps);
        for_vectors<lanes<T>>(r.width, [&](Size j, Size n) MLK_LAMBDA {
            const Vector<T> normal = (load(x + j, n) - mean - rest) * scale;
            store(out + j, multiply_add(normal, load(weight + j, n), load(bias + j, n)), n);
        });
        return;
    }
    const T *dy = reinterpret_cast<const T*>(r.dy) + row * r.width, mean = means[row], scale = scales[row];
    const TwoSums sums = sum_row(x, dy, weight, mean, r.width);
    const T level = sums.plain / r.width, tilt = sums.product * scale / r.width;
    for_vectors<lanes<T>>(r.width, [&](Size j, Size n) MLK_LAMBDA {
        const Vector<T> normal = (load(x + j, n) - mean) * scale, slope = load(dy + j, n);
        store(out + j, (slope * load(weight + j, n) - level - normal * tilt) * scale, n);
        store(bias + j, multiply_add(slope, normal, load(bias + j, n)), n);
        store(bias + r.width + j, slope + load(bias + r.width + j, n), n);
    });
}

// Layer norm of one row. With a dy it is the gradient, and `bias` gains those of the weight and then the bias.
void normalise_row(const Normed& rows, Size row) {
    (rows.is_double ? normalise_as<double> : normalise_as<float>)(rows, row);
}

// The log of the sum of e^x over one row. Any `out` gets factor * softmax.
LogTotal softmax_row(const Matrix& any_x, Size row, double factor, char* any_out) {
    return with_type(any_x, [&](const auto* x) MLK_LAMBDA {
        using T = std::remove_const_t<std::remove_pointer_t<decltype(x)>>;
        using V = Vector<T>;
        const Size count = any_x.cols;
        const T none = -infinity;
        T* out = reinterpret_cast<T*>(any_out);
        x += row * any_x.row_step;
        V tops = broadcast(none), sums{};
        for_vectors<lanes<T>>(count, [&](Size j, Size n) MLK_LAMBDA { tops = max(load_or(x + j, n, none), tops); });
        const T top = reduce<V, max>(tops);
        for_vectors<lanes<T>>(count, [&](Size j, Size n) MLK_LAMBDA {
            const V power = exp(load_or(x + j, n, none) - top);
            sums += power;
            if (out) store(out + j, power, n);
        });
        const double total = reduce<V, add>(sums);
        const T scale = factor / total;
        for_vectors<lanes<T>>(out ? count : 0,
                              [&](Size j, Size n) MLK_LAMBDA { store(out + j, load(out + j, n) * scale, n); });
        return LogTotal{top, __builtin_log(total)};
    });
}

}  // namespace
}  // namespace mlk
