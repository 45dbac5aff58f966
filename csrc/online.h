// One step of online learning: units move towards the last row while their distances to the next are summed.
#pragma once

#include "elementary.h"

namespace mlk {
namespace {

template <MetricKind Kind, bool Moves, int Count>
MLK_INLINE void sweep_vectors(const Sweep& s, Size first) {
    constexpr int N = lanes<double>;
    double* values[Count];
    Doubles rates[Count], sums[Count], squares[Count];
    MLK_UNROLL for (int v = 0; v < Count; ++v) {
        const Size unit = first + v * N;
        values[v] = s.strips + unit / strip_units * s.width * strip_units + unit % strip_units;
        rates[v] = load(s.rates + unit), sums[v] = squares[v] = Doubles{};
    }
    for (Size j = 0; j < s.width; ++j) {
        const Doubles last = broadcast(s.last[j]), next = broadcast(s.next[j]);
        MLK_UNROLL for (int v = 0; v < Count; ++v) {
            Doubles w = load(values[v] + j * strip_units);
            if (Moves) store(values[v] + j * strip_units, w = multiply_add(rates[v], last - w, w));
            if (Kind == EUCLIDEAN) sums[v] = multiply_add(next - w, next - w, sums[v]);
            if (Kind == MANHATTAN) sums[v] += abs(next - w);
            if (Kind == COSINE) sums[v] = multiply_add(next, w, sums[v]), squares[v] = multiply_add(w, w, squares[v]);
        }
    }
    MLK_UNROLL for (int v = 0; v < Count; ++v) {
        if (Kind == COSINE) sums[v] = 1 - (squares[v] > 0 ? sums[v] / square_root(squares[v]) : Doubles{});
        store(s.distances + first + v * N, sums[v]);
        if (Moves) store(s.rates + first + v * N, Doubles{});
    }
}

template <MetricKind Kind>
void sweep_by(const Sweep s, Size first, Size end) {
    constexpr int N = lanes<double>;
    for (; first < end; first += 4 * N)
        with_constant<4>((end - first + N - 1) / N, [&](auto constant) MLK_LAMBDA {
            constexpr int count = constant;
            Doubles largest{};
            MLK_UNROLL for (int v = 0; v < count; ++v) largest = max(largest, abs(load(s.rates + first + v * N)));
            if (at_most(largest, Doubles{}) == low_bits(N)) sweep_vectors<Kind, false, count>(s, first);
            else sweep_vectors<Kind, true, count>(s, first);
        });
}

// From the start of a strip. Clears the rates. Euclidean distances are squared, and cosine needs rows of length 1.
void sweep_units(const Sweep& s, Size first, Size end) {
    (s.kind == EUCLIDEAN ? sweep_by<EUCLIDEAN> : s.kind == MANHATTAN ? sweep_by<MANHATTAN> : sweep_by<COSINE>)(
        s, first, end);
}

// The place of the first of the least values. It is in range even if they are NaN.
Size first_least(const double* values, Size count) {
    constexpr int N = lanes<double>;
    Doubles least = broadcast(infinity);
    for_vectors<N>(count, [&](Size i, Size n) MLK_LAMBDA { least = min(load_or(values + i, n, infinity), least); });
    least = broadcast(reduce<Doubles, min>(least));
    for (Size first = 0; first < count; first += 64) {
        uint64_t found = 0;
        for_vectors<N>(min<Size>(64, count - first), [&](Size i, Size n) MLK_LAMBDA {
            found |= at_most(load_or(values + first + i, n, infinity), least) << i;
        });
        if (found) return first + __builtin_ctzll(found);
    }
    return 0;
}

// Each unit's rate, by its distance on the grid from the winner.
void spread_rate(const Neighbourhood& around, Size first, Size end, double* rates) {
    const double square = around.sigma * around.sigma;
    const Doubles reach = broadcast(square * (around.is_bubble ? 1 + 1e-9 : 200));  // e^-100 could move no unit
    for (Size unit = first; unit < end; unit += lanes<double>) {
        Doubles apart{};
        MLK_UNROLL for (int axis = 0; axis < 3; ++axis) {
            const double* places = around.places + axis * around.step;
            const Doubles direct = abs(load(places + unit) - places[around.winner]);
            const Doubles shortest = min(direct, around.periods[axis] - direct);
            apart = multiply_add(shortest, shortest, apart);
        }
        if (!at_most(apart, reach)) continue;
        const Doubles share = around.is_bubble ? broadcast(1.0) : exp(apart * (-0.5 / square));
        store(rates + unit, apart <= reach ? share * around.rate : Doubles{});
    }
}

}  // namespace
}  // namespace mlk
