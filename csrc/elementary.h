// exp and log of vectors, to a unit or two in the last place.
#pragma once

#include "simd/simd.h"

namespace mlk {
namespace {

// ln 2 in two parts; the first has 32 bits, so that its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42fee00000p-1, ln2_low = 0x1.a39ef35793c76p-33;
// Adding this rounds to an integer, which then sits in the low bits.
constexpr double integer_shift = 0x1.8p52;

constexpr double inverse_factorial(int n) { return n ? inverse_factorial(n - 1) / n : 1; }
constexpr double inverse_odd(int n) { return 1.0 / (2 * n + 1); }

// The sum of coefficient(n) x^n for First <= n <= Last, divided by x^First.
template <double (*coefficient)(int), int Last, int First = 0>
MLK_INLINE Doubles series(Doubles x) {
    constexpr double c = coefficient(First);
    if constexpr (First == Last) return broadcast(c);
    else return multiply_add(series<coefficient, Last, First + 1>(x), x, broadcast(c));
}

// e^x = 2^n e^r with |r| <= ln(2) / 2, for x < 709. Results too small to be normal are 0.
MLK_INLINE Doubles exp(Doubles x) {
    const Doubles shifted = multiply_add(x, broadcast(1 / (ln2_high + ln2_low)), broadcast(integer_shift));
    const Doubles n = shifted - integer_shift;
    const Doubles r = multiply_add(n, broadcast(-ln2_low), multiply_add(n, broadcast(-ln2_high), x));
    const Doubles power_of_two = Doubles((Vector<uint64_t>(shifted) + 1023) << 52);
    return x < -708 ? Doubles{} : series<inverse_factorial, 13>(r) * power_of_two;
}

// e^x = 2^n 2^r with |r| <= 1/2, for x < 88. Results below e^-80, whose products could be subnormal, are 0.
MLK_INLINE Floats exp(Floats x) {
    // The least relative error, 9e-8, of any quintic that is 1 at 0.
    constexpr float terms[] = {0.00967151281f, 0.0555073374f, 0.240222421f, 0.693146978f, 1};
    const Floats log2_e = broadcast(1.44269504f), shifted = multiply_add(x, log2_e, broadcast(0x1.8p23f));
    const Floats n = shifted - 0x1.8p23f, r = multiply_add(x, log2_e, -n);
    Floats power = broadcast(0.00132647272f);
    MLK_UNROLL for (float term : terms) power = multiply_add(power, r, broadcast(term));
    return x < -80 ? Floats{} : times_power_of_two(power, n, shifted);
}

// ln x = n ln 2 + 2 artanh((m - 1) / (m + 1)) with x = 2^n m and m near 1, for normal x > 0.
MLK_INLINE Doubles log(Doubles x) {
    const Longs exponent = (Longs(x) - Longs(broadcast(0.7071067811865476))) >> 52;
    const Doubles m = Doubles(Longs(x) - exponent * (int64_t(1) << 52));
    const Doubles n = Doubles(exponent + Longs(broadcast(integer_shift))) - integer_shift;
    const Doubles s = (m - 1) / (m + 1);
    return multiply_add(n, broadcast(ln2_high), multiply_add(2 * s, series<inverse_odd, 10>(s * s), n * ln2_low));
}

}  // namespace
}  // namespace mlk
