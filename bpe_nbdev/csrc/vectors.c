// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/06_vectors.ipynb cell 9 fence 0
typedef enum { NO_VECTORS, NARROW_VECTORS, WIDE_VECTORS } vector_level;

#if defined(__GNUC__) && !defined(BPE_PORTABLE) && defined(__x86_64__) && !defined(__ILP32__)
#include <cpuid.h>
#define IS_X86
#define WITH_VECTORS __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define WITH_WIDE_VECTORS                                                                                    \
    __attribute__((target("bmi,bmi2,popcnt,avx512dq,avx512bw,avx512vl,avx512vbmi,avx512vbmi2")))
#define WITH_XSAVE __attribute__((target("xsave")))
#define CPUID(leaf, words) __cpuid_count(leaf, 0, words[0], words[1], words[2], words[3])
#else
#define WITH_VECTORS
#define WITH_WIDE_VECTORS
#define WITH_XSAVE
#endif

#ifdef MICROSOFT_X86
#define IS_X86
#define CPUID(leaf, words) __cpuidex((int *)words, leaf, 0)
#endif

// %% nbs/02_csrc/06_vectors.ipynb cell 9 fence 1
#ifdef IS_X86
#include <immintrin.h>
#define HAS_VECTORS

static inline bool has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

static WITH_XSAVE vector_level vectors_of_processor(void) {
    enum { EAX, EBX, ECX };
    const uint32_t popcnt_osxsave = 1u << 23 | 1u << 27, bmi_avx2_bmi2 = 1u << 3 | 1u << 5 | 1u << 8;
    const uint32_t avx512_f_dq_bw_vl = 3u << 16 | 3u << 30, vbmi_vbmi2 = 1u << 1 | 1u << 6;
    const uint32_t avx_registers = 0x06, avx512_registers = 0xE0;
    unsigned leaves[4], first[4], seventh[4];
    CPUID(0, leaves);
    CPUID(1, first);
    if (leaves[EAX] < 7 || !has_all(first[ECX], popcnt_osxsave)) return NO_VECTORS;
    CPUID(7, seventh);
    const uint64_t saved = (uint64_t)_xgetbv(0);
    if (!has_all(saved, avx_registers) || !has_all(seventh[EBX], bmi_avx2_bmi2)) return NO_VECTORS;
    bool has_avx512 = has_all(seventh[EBX], avx512_f_dq_bw_vl) && has_all(seventh[ECX], vbmi_vbmi2);
    return has_avx512 && has_all(saved, avx512_registers) ? WIDE_VECTORS : NARROW_VECTORS;
}

typedef __m256i vector;
#define VECTOR_BYTES 32
#define LOAD(p) _mm256_loadu_si256((const void *)(p))
#define SPLAT(byte) _mm256_set1_epi32((int)((uint8_t)(byte) * 0x01010101u))
#define EQUAL _mm256_cmpeq_epi8
#define SUBTRACT _mm256_sub_epi8
#define GREATER _mm256_cmpgt_epi8
#define BOTH _mm256_and_si256
#define BITS_OF(v) (uint32_t)_mm256_movemask_epi8(v)

// %% nbs/02_csrc/06_vectors.ipynb cell 9 fence 2
#elif defined(__GNUC__) && !defined(BPE_PORTABLE) && defined(__AARCH64EL__)
#include <arm_neon.h>
#define HAS_VECTORS

typedef uint8x16_t vector;
#define VECTOR_BYTES 16
#define LOAD vld1q_u8
#define SPLAT(byte) vdupq_n_u8((uint8_t)(byte))
#define EQUAL vceqq_u8
#define SUBTRACT vsubq_u8
#define GREATER(a, b) vcgtq_s8(vreinterpretq_s8_u8(a), vreinterpretq_s8_u8(b))
#define BOTH vandq_u8

static inline uint32_t BITS_OF(vector v) {
    v = vandq_u8(v, vreinterpretq_u8_u64(vdupq_n_u64(UINT64_C(0x8040201008040201))));
    return vaddv_u8(vget_low_u8(v)) | (uint32_t)vaddv_u8(vget_high_u8(v)) << 8;
}

#elif !defined(BPE_PORTABLE) && defined(__wasm_simd128__)
#include <wasm_simd128.h>
#define HAS_VECTORS

typedef v128_t vector;
#define VECTOR_BYTES 16
#define LOAD wasm_v128_load
#define SPLAT(byte) wasm_u8x16_splat((uint8_t)(byte))
#define EQUAL wasm_i8x16_eq
#define SUBTRACT wasm_i8x16_sub
#define GREATER wasm_i8x16_gt
#define BOTH wasm_v128_and
#define BITS_OF wasm_i8x16_bitmask

// %% nbs/02_csrc/06_vectors.ipynb cell 9 fence 3
#else
typedef uint8_t vector;
#define VECTOR_BYTES 1
#define LOAD(p) (*(p))
#define SPLAT(byte) ((uint8_t)(byte))
#define EQUAL(a, b) ((a) == (b))
#define SUBTRACT(a, b) ((uint8_t)((a) - (b)))
#define GREATER(a, b) (((a) ^ 128) > ((b) ^ 128))
#define BOTH(a, b) ((a) & (b))
#define BITS_OF(v) (v)
#endif

#if !defined(HAS_VECTORS)
static vector_level vectors_of_processor(void) { return NO_VECTORS; }
#elif !defined(IS_X86)
static vector_level vectors_of_processor(void) { return NARROW_VECTORS; }
#endif

/* Define this as 1 to do without AVX-512, or as 0 to do without vectors. */
#ifndef BPE_MOST_VECTORS
#define BPE_MOST_VECTORS 2
#endif

static vector_level best_vectors(void) {
    return (vector_level)smaller(vectors_of_processor(), BPE_MOST_VECTORS);
}

// %% nbs/02_csrc/06_vectors.ipynb cell 10 fence 0
#ifdef IS_X86
#define IF_WIDE(is_wide, statement)                                                                          \
    if (is_wide) statement
#define WIDE_SPLAT(byte) _mm512_set1_epi32((int)((uint8_t)(byte) * 0x01010101u))
#define WIDE_WORDS(word) _mm512_set1_epi64((long long)(word))

static inline WITH_WIDE_VECTORS uint64_t wide_equal_to(const uint8_t *p, unsigned byte) {
    return _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(p), WIDE_SPLAT(byte));
}

static inline WITH_WIDE_VECTORS uint64_t wide_between(const uint8_t *p, unsigned first, unsigned last) {
    __m512i moved = _mm512_sub_epi8(_mm512_loadu_si512(p), WIDE_SPLAT(first));
    return _mm512_cmple_epu8_mask(moved, WIDE_SPLAT(last - first));
}

static inline WITH_WIDE_VECTORS uint64_t wide_having(const uint8_t *p, unsigned bit) {
    return _mm512_test_epi8_mask(_mm512_loadu_si512(p), WIDE_SPLAT(bit));
}
#else
#define IF_WIDE(is_wide, statement) (void)(is_wide)
#endif

// %% nbs/02_csrc/06_vectors.ipynb cell 10 fence 1
typedef struct {
    const uint8_t *bytes; /* 64 of them */
    bool is_wide;
} block;

static inline block block_at(const uint8_t *p) { return (block){p, false}; }

static ALWAYS_INLINE WITH_VECTORS uint64_t equal_to(block b, unsigned byte) {
    IF_WIDE(b.is_wide, return wide_equal_to(b.bytes, byte));
    uint64_t mask = 0;
    UNROLL(4)
    for (int i = 0; i < 64; i += VECTOR_BYTES)
        mask |= (uint64_t)BITS_OF(EQUAL(LOAD(b.bytes + i), SPLAT(byte))) << i;
    return mask;
}

static ALWAYS_INLINE WITH_VECTORS uint64_t between(block b, unsigned first, unsigned last) {
    IF_WIDE(b.is_wide, return wide_between(b.bytes, first, last));
    uint64_t mask = 0;
    UNROLL(4)
    for (int i = 0; i < 64; i += VECTOR_BYTES) {
        vector moved = SUBTRACT(LOAD(b.bytes + i), SPLAT(128 + first));
        mask |= (uint64_t)BITS_OF(GREATER(SPLAT(128 + last - first + 1), moved)) << i;
    }
    return mask;
}

static ALWAYS_INLINE WITH_VECTORS uint64_t having(block b, unsigned bit) {
    IF_WIDE(b.is_wide, return wide_having(b.bytes, bit));
    uint64_t mask = 0;
    UNROLL(4)
    for (int i = 0; i < 64; i += VECTOR_BYTES) {
        vector alone = BOTH(LOAD(b.bytes + i), SPLAT(bit));
        mask |= (uint64_t)BITS_OF(EQUAL(alone, SPLAT(bit))) << i;
    }
    return mask;
}
