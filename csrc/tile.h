// The register tile under every product and every block of distances.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

constexpr int tile_rows = 6;
constexpr int panel_bytes = tile_vectors * MLK_VECTOR_BYTES;

template <class T>
constexpr int panel_width = panel_bytes / sizeof(T);

// For r < Rows and each lane j of Vectors vectors, in order of k < depth:
//     sum[r][j] = step(sum[r][j], a(r, k), b[k * b_step + j])
// starting from start(r). The sums go to epilogue(r, sums of row r) while still in registers.
// B's values are converted to A's type as they are loaded.
template <int Rows, int Vectors, class A, class B, class Start, class Step, class Epilogue>
MLK_INLINE void tile(A a, const B* b, Size b_step, Size depth, Start start, Step step, Epilogue epilogue) {
    using T = decltype(a(0, 0));
    Vector<T> sums[Rows][Vectors];
    MLK_UNROLL for (int r = 0; r < Rows; ++r)
        MLK_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = broadcast<T>(start(r));

    Size k = 0;
    do {
        Vector<T> right[Vectors];
        MLK_UNROLL for (int v = 0; v < Vectors; ++v) right[v] = load_as<T>(b + v * lanes<T>);
        MLK_UNROLL for (int r = 0; r < Rows; ++r) {
            const Vector<T> left = broadcast(a(r, k));
            MLK_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = step(sums[r][v], left, right[v]);
        }
        b += b_step;
    } while (++k < depth);

    MLK_UNROLL for (int r = 0; r < Rows; ++r) epilogue(r, sums[r]);
}

constexpr auto from_zero = [](int) MLK_LAMBDA { return 0; };
constexpr auto product_step = [](auto sum, auto a, auto b) MLK_LAMBDA { return multiply_add(a, b, sum); };

// Calls body(a word of code, the step that multiplies such words): four bytes, or one float32.
template <class Body>
MLK_INLINE void with_code(bool is_bytes, Body body) {
    if constexpr (query_levels > 0)
        if (is_bytes) return body(int32_t{}, [](auto sum, auto a, auto b) MLK_LAMBDA { return byte_dot(sum, a, b); });
    body(float{}, product_step);
}

// Cuts a rows x cols output of T into tiles, along the rows of tiles, and calls
// body(Rows, Vectors, first row, panel, columns in the panel) with the first two as constants.
template <class T, class Body>
MLK_INLINE void for_tiles(Size rows, Size cols, Body body) {
    for (Size i = 0; i < rows; i += tile_rows)
        with_constant<tile_rows>(rows - i, [&](auto n_rows) MLK_LAMBDA {
            for (Size panel = 0; panel * panel_width<T> < cols; ++panel) {
                const Size width = min<Size>(panel_width<T>, cols - panel * panel_width<T>);
                with_constant<tile_vectors>((width + lanes<T> - 1) / lanes<T>, [&](auto n_vectors) MLK_LAMBDA {
                    body(n_rows, n_vectors, i, panel, width);
                });
            }
        });
}

// How many of a tile's `width` columns lie in vector v. Only the last vector can be short.
template <class T, int Vectors>
MLK_INLINE Size lanes_used(int v, Size width) {
    return v < Vectors - 1 ? lanes<T> : width - v * lanes<T>;
}

}  // namespace
}  // namespace mlk
