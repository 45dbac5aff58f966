// A short list of the nearest rows, kept sorted in registers. Scalar insertion would mispredict a
// branch for every row that enters.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

constexpr int most_sorted = lanes<double> >= 8 ? 32 : 16;

// The last lane of one vector, then all but the last of the next.
constexpr int one_lane_later(int i) { return lanes<double> - 1 + i; }

// The lists hold k <= most_sorted entries in order of (distance, row), padded to whole vectors.
// Inserts (distances[i], rows[i]) for each bit i of `chosen`; the last entries fall off the end.
void insert_sorted(double* list_distances, int64_t* list_rows, Size k, const double* distances,
                   const int64_t* rows, uint64_t chosen) {
    constexpr int N = lanes<double>;
    with_constant<most_sorted / N>((k + N - 1) / N, [=](auto n_vectors) MLK_LAMBDA {
        constexpr int Vectors = n_vectors;
        Doubles d[Vectors];
        Longs r[Vectors];
        MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
            d[v] = load(list_distances + v * N);
            r[v] = load(list_rows + v * N);
        }
        for (uint64_t bits = chosen; bits; bits &= bits - 1) {
            const Doubles distance = broadcast(distances[__builtin_ctzll(bits)]);
            const Longs row = broadcast(rows[__builtin_ctzll(bits)]);
            // Each place takes the later of its predecessor and the newcomer, if that is earlier than its own.
            Doubles later_d[Vectors];
            Longs later_r[Vectors];
            MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
                const Longs on_tie = max(r[v], row);
                later_r[v] = d[v] > distance ? r[v] : d[v] == distance ? on_tie : row;
                later_d[v] = max(d[v], distance);
            }
            MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
                const Doubles next_d = shuffle<one_lane_later>(v ? later_d[v - 1] : distance, later_d[v]);
                const Longs next_r = shuffle<one_lane_later>(v ? later_r[v - 1] : row, later_r[v]);
                const Longs on_tie = min(r[v], next_r);
                r[v] = d[v] < next_d ? r[v] : d[v] == next_d ? on_tie : next_r;
                d[v] = min(d[v], next_d);
            }
        }
        MLK_UNROLL for (int v = 0; v < Vectors; ++v) {
            store(list_distances + v * N, d[v]);
            store(list_rows + v * N, r[v]);
        }
    });
}

// Of the box_fan distances whose bit is set in `open`, the position of the least, or -1 if that is beyond the limit.
int nearest_box(const double* distances, uint64_t open, double limit) {
    constexpr int N = lanes<double>;
    Longs bit{};
    MLK_UNROLL for (int i = 0; i < N; ++i) bit[i] = 1 << i;
    Doubles least = broadcast(limit);
    MLK_UNROLL for (int j = 0; j < box_fan; j += N)
        least = min(least, (bit << j & int64_t(open)) != 0 ? load(distances + j) : broadcast(limit));
    least = broadcast(reduce<Doubles, min>(least));
    uint64_t nearest = 0;
    MLK_UNROLL for (int j = 0; j < box_fan; j += N) nearest |= at_most(load(distances + j), least) << j;
    return __builtin_ffsll(nearest & open) - 1;
}

}  // namespace
}  // namespace mlk
