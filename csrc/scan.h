// Single passes over an array.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

template <class T>
double largest_magnitude_of(const Matrix x, const T* data) {
    // Magnitudes order like their bits, with NaN above infinity.
    using Bits = Mask<T>;
    Bits largest{};
    for (Size i = 0; i < x.rows; ++i)
        for_vectors<lanes<T>>(x.cols, [&](Size j, Size n) MLK_LAMBDA {
            largest = max(largest, Bits(abs(load(data + i * x.row_step + j, n))));
        });
    return Vector<T>(Bits{} + reduce<Bits, max>(largest))[0];
}

// The largest |value| in contiguous rows, or NaN if there is one.
double largest_magnitude(const Matrix& x) {
    return with_type(x, [&](const auto* data) { return largest_magnitude_of(x, data); });
}

template <class T>
void row_ranges_of(const Matrix x, const T* data, double* out, Size out_step) {
    for (Size i = 0; i < x.rows; ++i, data += x.row_step) {
        Vector<T> low = broadcast(data[0]), high = low;
        for_vectors<lanes<T>>(x.cols, [&](Size j, Size n) MLK_LAMBDA {
            const Vector<T> v = load_or(data + j, n, data[0]);
            low = min(low, v);
            high = max(high, v);
        });
        out[2 * i * out_step] = reduce<Vector<T>, min>(low);
        out[(2 * i + 1) * out_step] = reduce<Vector<T>, max>(high);
    }
}

// The least and then the greatest of each contiguous row, `out_step` apart.
void row_ranges(const Matrix& x, double* out, Size out_step) {
    with_type(x, [&](const auto* data) { row_ranges_of(x, data, out, out_step); });
}

// Bit i is set where values[i] <= limit, for count <= 64.
uint64_t bits_at_most(const double* values, Size count, double limit) {
    uint64_t bits = 0;
    for_vectors<lanes<double>>(count, [&](Size j, Size n) MLK_LAMBDA {
        bits |= (at_most(load(values + j, n), broadcast(limit)) & low_bits(n)) << j;
    });
    return bits;
}

template <class T>
MLK_INLINE Size count_up_to(const T* values, Size count, T limit) {
    Size found = 0;
    for_vectors<lanes<T>>(count, [&](Size j, Size n) MLK_LAMBDA {
        found += __builtin_popcountll(at_most(load(values + j, n), broadcast(limit)) & low_bits(n));
    });
    return found;
}

// How many values of one contiguous row are <= limit, which their type can hold.
Size count_at_most(const Matrix& row, double limit) {
    return with_type(row, [&](auto* data) { return count_up_to(data, row.cols, decltype(+*data)(limit)); });
}

// A value a little above the k-th smallest, or `known` if that is lower. Bisection by counting has
// none of the mispredicted branches of a heap or of quickselect.
float bound_kth(const float* values, Size count, Size k, float known) {
    if (count < k) return known;
    const Floats far = broadcast<float>(infinity);
    Floats lows = far, highs = -far;
    for (Size j = 0; j < count; j += lanes<float>) {
        const Floats v = load_or<float>(values + j, count - j, infinity);
        lows = min(lows, v);
        highs = max(highs, v < far ? v : -far);
    }
    float low = reduce<Floats, min>(lows), high = min(known, reduce<Floats, max>(highs));
    if (k == 1) return min(known, low);
    Size below = count_up_to(values, count, high);
    if (below < k) return known;
    for (int round = 0; round < 24 && below > k + k / 8; ++round) {
        const float middle = 0.5f * low + 0.5f * high;
        const Size found = count_up_to(values, count, middle);
        const bool enough = found >= k;
        low = enough ? low : middle;
        high = enough ? middle : high;
        below = enough ? found : below;
    }
    return high;
}

// places[i] = how many of the distinct keys are below keys[i]. Both are padded to whole vectors.
void count_below(const int32_t* keys, Size count, int32_t* places) {
    constexpr int N = lanes<int32_t>;
    for (Size first = 0; first < count; first += 4 * N)
        with_constant<4>((count - first + N - 1) / N, [&](auto constant) MLK_LAMBDA {
            constexpr int n_vectors = constant;
            Ints own[n_vectors], below[n_vectors];
            MLK_UNROLL for (int v = 0; v < n_vectors; ++v) own[v] = load(keys + first + v * N), below[v] = Ints{};
            for (Size i = 0; i < count; ++i)
                MLK_UNROLL for (int v = 0; v < n_vectors; ++v) below[v] = keys[i] < own[v] ? below[v] + 1 : below[v];
            MLK_UNROLL for (int v = 0; v < n_vectors; ++v) store(places + first + v * N, below[v]);
        });
}

// Adds a contiguous row to `sums`, which are of its type.
void add_row(const Matrix& row, char* sums) {
    with_type(row, [&](auto* values) {
        const auto out = reinterpret_cast<decltype(values)>(sums);
        for_vectors<MLK_VECTOR_BYTES / sizeof *out>(row.cols, [&](Size i, Size n) MLK_LAMBDA {
            store(out + i, load(out + i, n) + load(values + i, n), n);
        });
    });
}

double total(const double* values, Size count) {
    Doubles sums{};
    for_vectors<lanes<double>>(count, [&](Size i, Size n) MLK_LAMBDA { sums += load(values + i, n); });
    return reduce<Doubles, add>(sums);
}

}  // namespace
}  // namespace mlk
