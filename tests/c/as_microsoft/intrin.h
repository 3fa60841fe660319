/* Stands in for Microsoft's header, as Clang's own needs Windows' sizes of integers. It is included before
 * all else. */
#ifndef AS_MICROSOFT
#define AS_MICROSOFT
#include <cpuid.h>
#include <immintrin.h>

static inline void as_cpuidex(int words[4], int leaf, int subleaf) {
    __cpuid_count(leaf, subleaf, words[0], words[1], words[2], words[3]);
}
#define __cpuidex as_cpuidex
#define _BitScanForward64(index, bits) (*(index) = (unsigned long)__builtin_ctzll(bits))
#define _BitScanReverse64(index, bits) (*(index) = 63ul - (unsigned long)__builtin_clzll(bits))

#pragma clang diagnostic ignored "-Wunused-function" /* which that compiler does not report */
#undef __clang__
#define _M_X64 100
#endif
