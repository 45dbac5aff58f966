// Depthwise convolution and its filter gradient, with channels in the lanes and no padded copy.
//
// A strip is some adjacent outputs of one row. Where the filter's width and stride are constants, each
// input is loaded once for all the outputs of the strip that it reaches.
#pragma once

#include "indirect.h"

namespace mlk {
namespace {

// 7 outputs + 7 taps + 1 input = 15 of 16 registers.
constexpr int strip_outputs = 7;

// A strip at an edge lacks some inputs, and a ragged one may also lack outputs or channels.
template <class T, int Taps, int Stride, bool AtEdge, bool Ragged>
struct Strip {
    Size first_col, cols, col_step, stride, outputs, channels;

    MLK_INLINE bool has_output(int p) const { return !Ragged || p < outputs; }
    MLK_INLINE Size n() const { return Ragged ? channels : lanes<T>; }

    // Calls meet(input, output, tap) for Taps taps from `tap`, on one row of inputs.
    template <class Meet>
    MLK_INLINE void sweep(const T* row, Size tap, Meet meet) const {
        const Size spacing = Stride ? 1 : stride;
        constexpr int apart = Stride ? Stride : 1;
        const T* at = row + (first_col + tap) * col_step;
        _Pragma("GCC unroll 32") for (int i = 0; i < (strip_outputs - 1) * apart + Taps;
                                      ++i, at += spacing * col_step) {
            if (AtEdge && size_t(first_col + tap + i * spacing) >= size_t(cols)) continue;
            const Vector<T> input = load(at, n());
            MLK_UNROLL for (int j = 0; j < Taps; ++j)
                if (i >= j && (i - j) % apart == 0 && (i - j) / apart < strip_outputs) meet(input, (i - j) / apart, j);
        }
    }
};

// Strips hop from pixel to pixel, which the hardware prefetcher cannot follow. This asks for the next row's share.
template <class T>
MLK_INLINE void fetch_ahead(const Depthwise& d, Size first_col, const T* next_row, const T* out) {
    for (Size i = 0; i < d.row_stride * d.col_stride && i < 4; ++i) {
        const T* in = next_row + (d.col_stride == 1 ? i : i >> 1) * d.x.row_step +
                      (first_col + d.x.left + (d.col_stride == 1 ? 0 : i & 1) * strip_outputs) * d.x.col_step;
        MLK_UNROLL for (int p = 0; p < strip_outputs; ++p) __builtin_prefetch(in + p * d.x.col_step, 0, 2);
    }
    MLK_UNROLL for (int p = 0; p < strip_outputs; ++p) __builtin_prefetch(out + d.y.row_step + p * d.y.col_step, 0, 2);
}

// Calls body(strip, the first input row that it meets, that row's taps, how many rows, its first output, channel).
template <class T, int Taps, int Stride, class Body>
__attribute__((noinline)) void for_strips(const Depthwise d, Body body) {
    for (Size y = 0; y < d.y.rows; ++y) {
        const Size top = y * d.row_stride - d.x.top, skipped = max<Size>(0, -top);
        const Size n_rows = min(d.tap_rows, d.x.rows - top) - skipped;
        const T* in = reinterpret_cast<const T*>(d.x.data) + (top + skipped) * d.x.row_step;
        T* taps = reinterpret_cast<T*>(d.taps) + skipped * d.tap_cols * d.tap_step;
        for (Size x = 0; x < d.y.cols; x += strip_outputs) {
            T* out = reinterpret_cast<T*>(d.y.data) + y * d.y.row_step + x * d.y.col_step;
            const Size first = x * d.col_stride - d.x.left, outputs = d.y.cols - x;
            const bool is_inside = first >= 0 && first + (strip_outputs - 1) * d.col_stride + d.tap_cols <= d.x.cols;
            const Size whole = outputs >= strip_outputs ? d.channels / lanes<T> * lanes<T> : 0;
            const auto sweep_channels = [&](auto at_edge, auto ragged, Size c, Size end) MLK_LAMBDA {
                for (; c < end; c += lanes<T>) {
                    const Strip<T, Taps, Stride, at_edge, ragged> strip{first,        d.x.cols, d.x.col_step,
                                                                        d.col_stride, outputs,  d.channels - c};
                    if (d.fetches_ahead) fetch_ahead(d, first, in + n_rows * d.x.row_step + c, out + c);
                    body(strip, in + c, taps + c, n_rows, out + c, c);
                }
            };
            if (is_inside) sweep_channels(std::false_type{}, std::false_type{}, 0, whole);
            else sweep_channels(std::true_type{}, std::false_type{}, 0, whole);
            sweep_channels(std::true_type{}, std::true_type{}, whole, d.channels);
        }
    }
}

template <class T, int Taps, int Stride>
void depthwise_as(const Depthwise d, const Ending ending) {
    for_strips<T, Taps, Stride>(d, [=](auto strip, const T* in, const T* taps, Size n_rows, T* out, Size c) MLK_LAMBDA {
        Vector<T> sums[strip_outputs] = {};
        for (Size i = 0; i < n_rows; ++i, in += d.x.row_step)
            for (Size tap = 0; tap < (Stride ? Taps : d.tap_cols); tap += Taps) {
                Vector<T> weights[Taps];
                MLK_UNROLL for (int j = 0; j < Taps; ++j, taps += d.tap_step) weights[j] = load(taps);
                strip.sweep(in, tap, [&](Vector<T> input, int p, int j) MLK_LAMBDA {
                    sums[p] = multiply_add(input, weights[j], sums[p]);
                });
            }
        const Finisher<T> finish(ending, c, strip.n());
        MLK_UNROLL for (int p = 0; p < strip_outputs; ++p)
            if (strip.has_output(p)) store(out + p * d.y.col_step, finish(sums[p]), strip.n());
    });
}

template <class T, int Taps, int Stride>
void depthwise_gradient_as(const Depthwise d) {
    for_strips<T, Taps, Stride>(d, [=](auto strip, const T* in, T* taps, Size n_rows, const T* out, Size) MLK_LAMBDA {
        Vector<T> slopes[strip_outputs];
        MLK_UNROLL for (int p = 0; p < strip_outputs; ++p)
            slopes[p] = strip.has_output(p) ? load(out + p * d.y.col_step, strip.n()) : Vector<T>{};
        for (Size i = 0; i < n_rows; ++i, in += d.x.row_step)
            for (Size tap = 0; tap < (Stride ? Taps : d.tap_cols); tap += Taps) {
                Vector<T> sums[Taps] = {};
                strip.sweep(in, tap, [&](Vector<T> input, int p, int j) MLK_LAMBDA {
                    if (strip.has_output(p)) sums[j] = multiply_add(input, slopes[p], sums[j]);
                });
                MLK_UNROLL for (int j = 0; j < Taps; ++j, taps += d.tap_step) store(taps, load(taps) + sums[j]);
            }
    });
}

// Calls body(a zero of the type, taps, stride) with constants. A stride of 0 serves any filter, a tap at a time.
template <class Body>
MLK_INLINE void with_filter_shape(const Depthwise& d, Body body) {
    with_float(d.is_double, [&](auto zero) {
        if (d.col_stride > 2 || d.tap_cols < 3 || d.tap_cols > 7 || d.tap_cols % 2 == 0)
            return body(zero, std::integral_constant<int, 1>{}, std::integral_constant<int, 0>{});
        with_constant<3>(d.tap_cols / 2, [&](auto half) {
            with_constant<2>(d.col_stride,
                             [&](auto stride) { body(zero, std::integral_constant<int, 2 * half + 1>{}, stride); });
        });
    });
}

// Writes y from x and the taps, whose channels are padded to whole vectors.
void depthwise(const Depthwise& d, const Ending& ending) {
    with_filter_shape(
        d, [&](auto zero, auto taps, auto stride) { depthwise_as<decltype(zero), taps, stride>(d, ending); });
}

// Adds to the taps their gradient, given x and the gradient y of the outputs.
void depthwise_gradient(const Depthwise& d) {
    with_filter_shape(
        d, [&](auto zero, auto taps, auto stride) { depthwise_gradient_as<decltype(zero), taps, stride>(d); });
}

}  // namespace
}  // namespace mlk
