// Finds the instruction sets that the CPU and the operating system support. Built for the baseline.
#include "table.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace mlk {

extern const Table baseline_table, avx2_table, avx512_table, neon_table;

const Table* const* usable_tables() {
    static const Table* tables[4];
    const Table** next = tables;
#if defined(__x86_64__)
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");  // and so F16C
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vnni"))
        *next++ = &avx512_table;
    if (avx2) *next++ = &avx2_table;
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) *next++ = &neon_table;
#elif defined(__aarch64__) && defined(__APPLE__)
    *next++ = &neon_table;  // every Arm Mac has the dot product
#endif
    *next = &baseline_table;
    return tables;
}

}  // namespace mlk
