// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/06_vectors.ipynb cell 7 fence 0
#if defined(__GNUC__) && !defined(BPE_PORTABLE) && defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#define HAS_VECTORS
#define WITH_VECTORS __attribute__((target("avx2,bmi,bmi2,popcnt")))

/* The processor has the instructions, and the system saves their registers. */
__attribute__((target("xsave"))) static bool has_vectors(void) {
    unsigned a, b, c, d, first = bit_POPCNT | bit_OSXSAVE, seventh = bit_AVX2 | bit_BMI | bit_BMI2;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & first) != first) return false;
    return (_xgetbv(0) & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & seventh) == seventh;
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

// %% nbs/02_csrc/06_vectors.ipynb cell 7 fence 1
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
#endif

#if !defined(HAS_VECTORS)
#define WITH_VECTORS
static bool has_vectors(void) { return false; }
#elif !defined(WITH_VECTORS)
#define WITH_VECTORS
static bool has_vectors(void) { return true; }
#endif

// %% nbs/02_csrc/06_vectors.ipynb cell 7 fence 2
#ifdef HAS_VECTORS
typedef struct {
    vector parts[64 / VECTOR_BYTES];
} block;

static ALWAYS_INLINE WITH_VECTORS block block_at(const uint8_t *p) {
    block b;
    UNROLL(4)
    for (int i = 0; i < 64 / VECTOR_BYTES; i++) b.parts[i] = LOAD(p + VECTOR_BYTES * i);
    return b;
}

static ALWAYS_INLINE WITH_VECTORS uint64_t mask_of(block b) {
    uint64_t mask = 0;
    UNROLL(4)
    for (int i = 0; i < 64 / VECTOR_BYTES; i++) mask |= (uint64_t)BITS_OF(b.parts[i]) << VECTOR_BYTES * i;
    return mask;
}

static ALWAYS_INLINE WITH_VECTORS uint64_t equal_to(block b, unsigned byte) {
    UNROLL(4)
    for (int i = 0; i < 64 / VECTOR_BYTES; i++) b.parts[i] = EQUAL(b.parts[i], SPLAT(byte));
    return mask_of(b);
}

static ALWAYS_INLINE WITH_VECTORS uint64_t between(block b, unsigned first, unsigned last) {
    UNROLL(4)
    for (int i = 0; i < 64 / VECTOR_BYTES; i++)
        b.parts[i] = GREATER(SPLAT(128 + last - first + 1), SUBTRACT(b.parts[i], SPLAT(128 + first)));
    return mask_of(b);
}

static ALWAYS_INLINE WITH_VECTORS uint64_t having(block b, unsigned bit) {
    UNROLL(4)
    for (int i = 0; i < 64 / VECTOR_BYTES; i++) b.parts[i] = BOTH(b.parts[i], SPLAT(bit));
    return equal_to(b, bit);
}
#endif
