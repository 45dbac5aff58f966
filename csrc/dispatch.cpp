// Finds the instruction sets that the CPU and the operating system support. Built for the baseline.
#include "table.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace mlk {

extern const Table baseline_table, avx2_table, avx512_table, neon_table;

const Table* const* usable_tables() {
    static const Table* tables[4];
    const Table** next = tables;
#if defined(__x86_64__)
    // By CPUID, since __builtin_cpu_supports needs a library that Windows does not link.
    const auto has = [](unsigned bits, unsigned all) { return (bits & all) == all; };
    unsigned unused, basic = 0, extended = 0, latest = 0, saved = 0;
    __get_cpuid(1, &unused, &unused, &basic, &unused);
    __get_cpuid_count(7, 0, &unused, &extended, &latest, &unused);
    if (basic & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));  // registers the OS keeps
    const bool avx2 = has(saved, 0x6) && has(basic, bit_FMA | bit_F16C | bit_POPCNT) && has(extended, bit_AVX2);
    if (avx2 && has(saved, 0xe6) && has(extended, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ) &&
        has(latest, bit_AVX512VNNI))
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
