// Loops that run at the machine's limits, built by peaks.py for the instruction set under test.
#include "simd/simd.h"

using namespace mlk;

namespace {

// Returns operations per second over all threads. Twelve independent sums hide any latency.
template <class V, class Step>
double rate(int operations, Step step) {
    constexpr long rounds = 2'000'000;
    double total = 0;
#pragma omp parallel reduction(+ : total)
    {
        V sums[12] = {}, a = V{} + 1, b = V{} + 1;
        asm volatile("" : : "r"(&a), "r"(&b), "r"(sums) : "memory");
        V live[12], x = a, y = b;
        MLK_UNROLL for (int i = 0; i < 12; ++i) live[i] = sums[i];
        for (long round = 0; round < rounds; ++round)
            MLK_UNROLL for (int i = 0; i < 12; ++i) live[i] = step(live[i], x, y);
        MLK_UNROLL for (int i = 0; i < 12; ++i) sums[i] = live[i];
        asm volatile("" : : "r"(sums) : "memory");
        total += 12.0 * rounds * operations;
    }
    return total;
}

template <class V>
double byte_operations() {
    if constexpr (sizeof(V) * query_levels == 0) return 0;
    else return rate<V>(2 * sizeof(V), [](auto sum, auto a, auto b) { return byte_dot(sum, a, b); });
}

}  // namespace

// Each returns how many operations or bytes it got through.
extern "C" double float32() {
    return rate<Floats>(2 * lanes<float>, [](Floats sum, Floats a, Floats b) { return multiply_add(sum, a, b); });
}

extern "C" double int8() { return byte_operations<Ints>(); }

extern "C" double memory(const float* data, long count) {
    constexpr int streams = 4;
    const long length = count / streams / lanes<float>;
#pragma omp parallel
    {
        Floats sums[streams] = {};
#pragma omp for
        for (long i = 0; i < length; ++i)
            MLK_UNROLL for (int s = 0; s < streams; ++s) sums[s] += load(data + (s * length + i) * lanes<float>);
        Floats sum = sums[0] + sums[1] + sums[2] + sums[3];
        asm volatile("" : : "r"(&sum) : "memory");
    }
    return 4.0 * count;
}
