// Moves pixels between an array of any strides and scratch in which a pixel's channels are adjacent.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

// Orders the axes by their steps in the array, the shortest last, and makes those steps positive.
template <class T>
MLK_INLINE Box in_memory_order(Box box) {
    for (BoxAxis& axis : box.axes) {
        if (axis.outer_step < 0) {
            box.outer += (axis.size - 1) * axis.outer_step * Size(sizeof(T));
            box.inner += (axis.size - 1) * axis.inner_step * Size(sizeof(T));
            axis = {axis.size, -axis.outer_step, -axis.inner_step};
        }
        if (axis.size == 1) axis.outer_step = PTRDIFF_MAX;
    }
    for (int i = 0; i < 3; ++i) {
        const BoxAxis first = box.axes[i % 2], second = box.axes[i % 2 + 1];
        if (first.outer_step < second.outer_step) box.axes[i % 2] = second, box.axes[i % 2 + 1] = first;
    }
    for (BoxAxis& axis : box.axes)
        if (axis.size == 1) axis.outer_step = 1;
    return box;
}

// Pixels that lie `step` apart in the array, and at `offsets` in the scratch.
template <bool Gathers, class T>
void move_pixels(T* outer, Size step, Size channel_step, T* inner, const Size* offsets, Size count, Size channels) {
    constexpr int N = lanes<T>;
    if (channel_step == 1) {
        for (Size p = 0; p < count; ++p)
            for_vectors<N>(channels, [&](Size c, Size n) MLK_LAMBDA {
                T *in_array = outer + p * step + c, *in_scratch = inner + offsets[p] + c;
                Gathers ? store(in_scratch, load(in_array, n), n) : store(in_array, load(in_scratch, n), n);
            });
    } else if (channels < N / 4 + 1 || count < N / 4 || step > (Gathers ? 2 : 1) || step == 0) {
        for (Size c = 0; c < channels; ++c)
            for (Size p = 0; p < count; ++p) {
                T &in_array = outer[p * step + c * channel_step], &in_scratch = inner[offsets[p] + c];
                Gathers ? in_scratch = in_array : in_array = in_scratch;
            }
    } else {
        for_vectors<N>(channels, [&](Size c, Size n_channels) MLK_LAMBDA {
            for_vectors<N>(count, [&](Size p, Size n_pixels) MLK_LAMBDA {
                T* corner = outer + c * channel_step + p * step;
                Vector<T> square[N];
                MLK_UNROLL for (int i = 0; i < N; ++i) {
                    T* line = corner + i * channel_step;
                    // Many short streams defeat the hardware prefetcher.
                    __builtin_prefetch(line + N * channel_step, !Gathers, 2);
                    if (i >= (Gathers ? n_channels : n_pixels)) square[i] = Vector<T>{};
                    else if (!Gathers) square[i] = load(inner + offsets[p + i] + c, n_channels);
                    else square[i] = step == 1 ? load(line, n_pixels) : load_alternate(line, n_pixels);
                }
                transpose(square);
                MLK_UNROLL for (int i = 0; i < N; ++i) {
                    if (i >= (Gathers ? n_pixels : n_channels)) break;
                    if (Gathers) store(inner + offsets[p + i] + c, square[i], n_channels);
                    else store(corner + i * channel_step, square[i], n_pixels);
                }
            });
        });
    }
}

// Hands on the pixels in runs that are evenly spaced in the array, which may span several axes.
template <bool Gathers, class T>
void move_box(const Box& any_box) {
    constexpr Size most = 512;
    Box box = in_memory_order<T>(any_box);
    BoxAxis &slow = box.axes[0], &middle = box.axes[1], &fast = box.axes[2];
    if (box.channels == 1) box.channel_step = 1;
    if (box.channel_step == 1 && fast.outer_step == box.channels && fast.inner_step == box.channels)
        box.channels *= fast.size, fast = middle, middle = slow, slow.size = 1;
    T *start = nullptr, *inner = reinterpret_cast<T*>(box.inner);
    Size offsets[most], count = 0;
    const auto flush = [&] {
        move_pixels<Gathers>(start, fast.outer_step, box.channel_step, inner, offsets, count, box.channels);
        count = 0;
    };
    for (Size i = 0; i < slow.size; ++i)
        for (Size j = 0; j < middle.size; ++j) {
            T* line = reinterpret_cast<T*>(box.outer) + i * slow.outer_step + j * middle.outer_step;
            if (count && line != start + count * fast.outer_step) flush();
            for (Size k = 0; k < fast.size;) {
                if (!count) start = line + k * fast.outer_step;
                for (const Size end = min(fast.size, k + most - count); k < end; ++k)
                    offsets[count++] = i * slow.inner_step + j * middle.inner_step + k * fast.inner_step;
                if (count == most) flush();
            }
        }
    if (count) flush();
}

void gather_box(const Box& box) { (box.is_double ? move_box<true, double> : move_box<true, float>)(box); }
void scatter_box(const Box& box) { (box.is_double ? move_box<false, double> : move_box<false, float>)(box); }

}  // namespace
}  // namespace mlk
