// A run of pooling windows of one shape, a lane each: those of one pixel's channels, or of one channel along a row.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

template <class T, class Load>
MLK_INLINE void pool_by(const Windows& w, Load load_run) {
    using Index = std::remove_reference_t<decltype(Mask<T>{}[0])>;
    const T* x = reinterpret_cast<const T*>(w.x);
    for_vectors<lanes<T>>(w.count, [&](Size first, Size n) MLK_LAMBDA {
        Vector<T> result = broadcast<T>(w.places ? -infinity : 0);
        Mask<T> place{};
        for (Size r = 0; r < w.rows; ++r)
            for (Size c = 0; c < w.cols; ++c) {
                const Vector<T> value = load_run(x + first * w.step + r * w.row_step + c * w.col_step, n);
                const Mask<T> wins = (value > result) | (value != value);
                place = wins ? Mask<T>{} + Index(r * w.place_row_step + c * w.place_col_step) : place;
                result = w.places ? wins ? value : result : result + value;
            }
        store(reinterpret_cast<T*>(w.out) + first, w.places ? result : result / T(w.divisor), n);
        if (!w.places) return;
        Index own[lanes<T>];
        store(own, place);
        for (Size i = 0; i < n; ++i) w.places[first + i] = w.first_place + (first + i) * w.place_step + own[i];
    });
}

// The mean of each window; or, if there are `places`, the first of its largest values and where that is.
void pool_windows(const Windows& any) {
    const Windows w = any;
    with_float(w.is_double, [&](auto zero) MLK_LAMBDA {
        using T = decltype(zero);
        if (w.step == 1) return pool_by<T>(w, [](const T* p, Size n) MLK_LAMBDA { return load(p, n); });
        if (w.step == 2) return pool_by<T>(w, [](const T* p, Size n) MLK_LAMBDA { return load_alternate(p, n); });
        pool_by<T>(w, [&](const T* p, Size n) MLK_LAMBDA {
            Vector<T> values{};
            for (Size i = 0; i < n; ++i) values[i] = p[i * w.step];
            return values;
        });
    });
}

}  // namespace
}  // namespace mlk
