// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/2_engine/06_blocks.ipynb cell 3 fence 0
#define BATCH 256 /* pieces are found, and then looked up, about this many at a time */
#define BATCH_ROOM (BATCH + 72)

#if defined(__x86_64__) && defined(__GNUC__) && !defined(BPE_PORTABLE)
#include <immintrin.h>
#define WITH_AVX2 __attribute__((target("avx2,bmi,popcnt")))

static bool has_blocks(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("popcnt");
}

typedef struct { __m256i low, high; } block;

static ALWAYS_INLINE WITH_AVX2 uint64_t top_bits(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high) << 32;
}

static ALWAYS_INLINE WITH_AVX2 uint64_t equal_to(block b, char byte) {
    __m256i wanted = _mm256_set1_epi8(byte);
    return top_bits(_mm256_cmpeq_epi8(b.low, wanted), _mm256_cmpeq_epi8(b.high, wanted));
}

/* Slide the range to the top of the signed bytes, where one comparison tests both of its ends. */
static ALWAYS_INLINE WITH_AVX2 uint64_t between(block b, char first, char last) {
    __m256i slide = _mm256_set1_epi8((char)(127 - last)), below = _mm256_set1_epi8((char)(126 - (last - first)));
    return top_bits(_mm256_cmpgt_epi8(_mm256_add_epi8(b.low, slide), below),
                    _mm256_cmpgt_epi8(_mm256_add_epi8(b.high, slide), below));
}

typedef struct { uint64_t upper, lower, letters, digits, blanks, spaces, others; } masks;

static inline uint64_t run_starts(uint64_t mask) { return mask & ~(mask << 1); }

// %% nbs/2_engine/06_blocks.ipynb cell 4 fence 0
static inline uint64_t gpt2_starts(masks m, split_family family) {
    uint64_t digits = family == SMOLLM ? 0 : m.digits; /* those that can take a space */
    uint64_t words = run_starts(m.letters) | run_starts(digits) | run_starts(m.others);
    uint64_t last_spaces = m.spaces & (m.letters | digits | m.others) >> 1;
    return (words & ~(m.blanks << 1)) | run_starts(m.spaces) | last_spaces | (m.digits ^ digits);
}

// %% nbs/2_engine/06_blocks.ipynb cell 4 fence 1
static inline uint64_t llama3_starts(masks m, uint64_t newlines, unsigned most_digits) {
    uint64_t punctuation = run_starts(m.others) & ~(m.blanks << 1);
    uint64_t flat = m.spaces & ~newlines;
    uint64_t words = run_starts(m.letters) & ~((flat | punctuation) << 1);
    uint64_t attached = newlines & ~(newlines + (newlines & m.others << 1));

    uint64_t last_spaces = flat & (m.letters | m.digits | m.others) >> 1, indentation = last_spaces;
    for (unsigned step = 1; step < 64; step *= 2) {
        indentation |= flat & indentation >> step;
        flat &= flat >> step;
    }

    uint64_t groups = run_starts(m.digits), long_enough = m.digits;
    for (unsigned i = 1; i <= most_digits; i++) long_enough &= m.digits << i;
    for (uint64_t next = groups; (next = next << most_digits & long_enough);) groups |= next;

    return punctuation | words | groups | run_starts(m.spaces & ~attached) | run_starts(indentation) | last_spaces;
}

// %% nbs/2_engine/06_blocks.ipynb cell 4 fence 2
/* The cuts in the 64 bytes at p, and in *easy the number of bytes before the first hard one. */
static ALWAYS_INLINE WITH_AVX2 uint64_t block_cuts(const uint8_t *p, const split_rule *rule, size_t *easy) {
    block b = {_mm256_loadu_si256((const void *)p), _mm256_loadu_si256((const void *)(p + 32))};
    masks m = {.upper = between(b, 'A', 'Z'), .lower = between(b, 'a', 'z'), .digits = between(b, '0', '9')};
    uint64_t hard = top_bits(b.low, b.high), starts;
    m.letters = m.upper | m.lower;
    m.blanks = equal_to(b, ' ');
    m.spaces = m.blanks | between(b, '\t', '\r');
    m.others = ~(m.letters | m.digits | m.spaces | hard);
    hard |= equal_to(b, '\'') & m.letters >> 1 & ~(m.blanks << 1);
    if (rule->family == GPT2 || rule->family == SMOLLM) {
        starts = gpt2_starts(m, rule->family);
    } else {
        uint64_t newlines = equal_to(b, '\n') | equal_to(b, '\r');
        starts = llama3_starts(m, newlines, rule->digits);
        if (rule->family == O200K) {
            starts |= m.upper & m.lower << 1;
            hard |= equal_to(b, '/') & newlines << 1;
        }
    }
    *easy = _tzcnt_u64(hard);
    return *easy < 2 ? 0 : starts & ((UINT64_C(1) << (*easy - 1)) - 1) & ~UINT64_C(1);
}

/* Take blocks until the batch is full, the text nearly ends or one stops short. Return the position that the
 * plain splitter must pass before blocks are worth trying again. */
static WITH_AVX2 size_t split_blocks(const split_rule *rule, span text, size_t start, size_t *ends, size_t *count) {
    size_t found = *count, resume = start;
    while (found < BATCH && text.length - start >= 64) {
        size_t easy, *next = ends + found;
        uint64_t cuts = block_cuts(text.data + start, rule, &easy);
        resume = start + easy;
        if (!cuts) break;
        found += (size_t)_mm_popcnt_u64(cuts);
        do { /* eight at a time, whether or not there are so many: fewer branches to guess */
#pragma GCC unroll 8
            for (int i = 0; i < 8; i++, cuts &= cuts - 1) *next++ = start + _tzcnt_u64(cuts);
        } while (cuts);
        start = ends[found - 1];
        if (easy < 64) break;
    }
    *count = found;
    return resume;
}
#else
static bool has_blocks(void) { return false; }

static size_t split_blocks(const split_rule *rule, span text, size_t start, size_t *ends, size_t *count) {
    (void)rule, (void)text, (void)ends, (void)count;
    return start;
}
#endif

// %% nbs/2_engine/06_blocks.ipynb cell 5 fence 0
/* Write the ends of the next pieces, at least one, to ends[BATCH_ROOM], and return how many. */
static size_t split_batch(const split_rule *rule, bool use_blocks, span text, size_t start, size_t *ends) {
    size_t count = 0, resume = use_blocks && rule->family != UNSPLIT && rule->family != SUPERWORD ? 0 : SIZE_MAX;
    while (count < BATCH && start < text.length) {
        if (start >= resume && text.length - start >= 64 && !(read_u64(text.data + start) & HIGH_BITS)) {
            resume = split_blocks(rule, text, start, ends, &count) + 1;
            if (count) start = ends[count - 1];
            if (count >= BATCH) break;
        }
        ends[count++] = start = (size_t)(piece_end(text.data + start, text.data + text.length, rule) - text.data);
    }
    return count;
}
