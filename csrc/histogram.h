// Histograms of slopes in fixed point, and the best cut through one. No sum reaches 2^51.
#pragma once

#include "elementary.h"

namespace mlk {
namespace {

using SumsVector = Vector<int64_t, 2>;

MLK_INLINE SumsVector load_sums(const Sums* p) { return load<int64_t, 2>(&p->gradient); }

// Unsigned, because the lanes past the end of a histogram may hold anything.
MLK_INLINE Doubles to_doubles(Longs v) {
    return Doubles(Vector<uint64_t>(v) + Vector<uint64_t>(broadcast(integer_shift))) - integer_shift;
}

// Turns slopes, in place, into the sums of one row each. Returns their total.
Sums fix_slopes(Slopes* slopes, Size count, Slopes units, int count_bits) {
    const Longs is_hessian = (lane_numbers<int64_t>() & 1) != 0;
    const Doubles scale = is_hessian ? broadcast(1 / units.hessian) : broadcast(1 / units.gradient);
    double* values = &slopes->gradient;
    Longs total{};
    for_vectors<lanes<double>>(2 * count, [&](Size at, Size n) MLK_LAMBDA {
        const Longs whole = Longs(load(values + at, n) * scale + integer_shift) - Longs(broadcast(integer_shift));
        const Longs sums = is_hessian ? whole << count_bits | 1 : whole;
        store(values + at, Doubles(sums), n);
        total += sums & (lane_numbers<int64_t>() < n);
    });
    return {reduce<Longs, add>(total & ~is_hessian), reduce<Longs, add>(total & is_hessian)};
}

// Adds each listed row to its bin of each of `width` features. The list may be read `rows_ahead` past its end.
void count_bins(const uint8_t* bins, Size width, const Sums* of_rows, const uint16_t* rows, Size count,
                Sums* histogram) {
    with_constant<most_band_features>(width, [&](auto constant) MLK_LAMBDA {
        constexpr Size n_features = constant;
        for (Size i = 0; i < count; ++i) {
            __builtin_prefetch(bins + rows[i + rows_ahead] * n_features);
            __builtin_prefetch(of_rows + rows[i + rows_ahead]);
            const uint8_t* own = bins + rows[i] * n_features;
            const SumsVector sums = load_sums(of_rows + rows[i]);
            MLK_UNROLL for (int feature = 0; feature < n_features; ++feature) {
                Sums* bin = histogram + own[feature];
                asm("" : "+r"(bin));  // or the feature's offset is added by an instruction, not by the address
                bin += feature * bin_pitch;
                store(bin, load_sums(bin) + sums);
            }
        }
    });
}

// Writes the running sums of what was counted, and clears that. A sibling's, if any, start as their parent's.
void accumulate_bins(Sums* counted, Size count, Sums* out, Sums* sibling) {
    SumsVector running{};
    for (Size bin = 0; bin < count; ++bin) {
        running += load_sums(counted + bin);
        store(counted + bin, SumsVector{});
        store(out + bin, running);
        if (sibling) store(sibling + bin, load_sums(sibling + bin) - running);
    }
}

// The first of the best cuts that put running[i] + extra on the left, or a score of -infinity. Reads whole vectors.
//
// With each side's value v = -G / (H + l2), held within the bounds, the score is the sum of -G v.
Choice choose_cut(const Judge& judge, const Sums* running, Size count, Sums extra) {
    const bool is_bounded = judge.direction || judge.low > -infinity || judge.high < infinity;
    const int bits = judge.count_bits;
    const Doubles n_all = broadcast(double(judge.total.tally & low_bits(bits))), none = broadcast(-infinity);
    const Doubles g_all = broadcast(double(judge.total.gradient)), h_all = broadcast(double(judge.total.tally >> bits));
    const Doubles low = broadcast(judge.low), high = broadcast(judge.high);
    Doubles best = none, best_at{}, at = lane_numbers<double>();
    for (Size first = 0; first < count; first += lanes<double>, at += lanes<double>) {
        const Longs a = load(&running[first].gradient), b = load(&running[first].gradient + lanes<double>);
        const auto tally = Vector<uint64_t>(shuffle<twice_and_one>(a, b)) + uint64_t(extra.tally);
        const Doubles n = to_doubles(Longs(tally & low_bits(bits))), h = to_doubles(Longs(tally >> bits));
        const Doubles g_left = to_doubles(shuffle<twice>(a, b)) + double(extra.gradient), g_right = g_all - g_left;
        const Doubles h_left = h + judge.l2, h_right = h_all - h + judge.l2;
        Doubles score;
        if (is_bounded) {
            const Doubles left = min(max(-g_left / h_left, low), high), right = min(max(-g_right / h_right, low), high);
            score = (right - left) * double(judge.direction) < 0 ? none : -(g_left * left + g_right * right);
        } else {
            score = (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right);
        }
        const Doubles margin = min(min(n, n_all - n) - judge.least_count, min(h, h_all - h) - judge.least_hessian);
        score = min(margin, double(count - 1) - at) >= 0 ? score : none;
        best_at = score > best ? at : best_at;
        best = max(score, best);
    }
    const double top = reduce<Doubles, max>(best);
    return {top, Size(reduce<Doubles, min>(best == top ? best_at : broadcast(double(count))))};
}

}  // namespace
}  // namespace mlk
