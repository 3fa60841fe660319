// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/06_blocks.ipynb cell 6 fence 0
#define BATCH 256               /* pieces are found about this many at a time */
#define BATCH_ROOM (BATCH + 80) /* the last block may overshoot, by six dozen */
#define BLOCK_READ (64 + 3)     /* a character may begin in a block's last byte */

#if defined(__x86_64__) && defined(__GNUC__) && !defined(BPE_PORTABLE)
#include <immintrin.h>
#define WITH_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
}

typedef struct {
    __m256i low, high;
} block;

static ALWAYS_INLINE WITH_AVX2 block block_at(const uint8_t *p) {
    return (block){_mm256_loadu_si256((const void *)p), _mm256_loadu_si256((const void *)(p + 32))};
}

static ALWAYS_INLINE WITH_AVX2 uint64_t top_bits(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high) << 32;
}

static ALWAYS_INLINE WITH_AVX2 uint64_t equal_to(block b, char byte) {
    __m256i wanted = _mm256_set1_epi8(byte);
    return top_bits(_mm256_cmpeq_epi8(b.low, wanted), _mm256_cmpeq_epi8(b.high, wanted));
}

/* Slide the range to the top of the signed bytes, where one comparison tests both of its ends. */
static ALWAYS_INLINE WITH_AVX2 uint64_t between(block b, char first, char last) {
    __m256i slide = _mm256_set1_epi8((char)(127 - last)),
            below = _mm256_set1_epi8((char)(126 - (last - first)));
    return top_bits(_mm256_cmpgt_epi8(_mm256_add_epi8(b.low, slide), below),
                    _mm256_cmpgt_epi8(_mm256_add_epi8(b.high, slide), below));
}

/* The bytes that have this one bit set. */
static ALWAYS_INLINE WITH_AVX2 uint64_t having(block b, unsigned bit) {
    int shift = 7 - __builtin_ctz(bit);
    return top_bits(_mm256_slli_epi16(b.low, shift), _mm256_slli_epi16(b.high, shift));
}

// %% nbs/02_csrc/06_blocks.ipynb cell 6 fence 1
typedef struct {
    uint64_t upper, lower, letters, digits, others;
    uint64_t blanks, spaces; /* the space character alone; all whitespace */
    uint64_t tails;          /* a character's bytes after its first */
    uint64_t hard;
} masks;

static ALWAYS_INLINE WITH_AVX2 masks ascii_masks(block b) {
    masks m = {.upper = between(b, 'A', 'Z'),
               .lower = between(b, 'a', 'z'),
               .digits = between(b, '0', '9'),
               .blanks = equal_to(b, ' '),
               .hard = having(b, 0x80)};
    m.letters = m.upper | m.lower;
    m.spaces = m.blanks | between(b, '\t', '\r');
    m.others = ~(m.letters | m.digits | m.spaces | m.hard);
    return m;
}

/* Add the letters and punctuation beyond ASCII. The text goes on for three bytes after the block. */
static ALWAYS_INLINE WITH_AVX2 masks with_wide_characters(masks m, block b, const uint8_t *p) {
    static const uint32_t on_each_byte[] = {0, 0, 0x0101, 0x010101,
                                            0x01010101}; /* by size; none on an invalid byte */
    uint8_t classes[64 + 3] = {0};
    m.tails = m.hard & ~having(b, 0x40);
    for (uint64_t firsts = m.hard & ~m.tails; firsts; firsts &= firsts - 1) {
        size_t place = _tzcnt_u64(firsts);
        character c = character_at(p + place, p + place + 4);
        uint32_t spread = c.bits * on_each_byte[c.size];
        memcpy(classes + place, &spread, sizeof spread);
    }
    block wide = block_at(classes);
    m.upper |= having(wide, UPPER);
    m.lower |= having(wide, LOWER);
    m.letters |= having(wide, LETTER);
    m.others |= having(wide, OTHER);
    m.hard &= ~(m.letters | m.others);
    return m;
}

// %% nbs/02_csrc/06_blocks.ipynb cell 7 fence 0
static inline uint64_t run_starts(uint64_t mask) { return mask & ~(mask << 1); }

static inline uint64_t gpt2_starts(masks m, split_family family) {
    uint64_t digits = family == SMOLLM ? 0 : m.digits; /* those that can take a space */
    uint64_t words = run_starts(m.letters) | run_starts(digits) | run_starts(m.others);
    uint64_t last_spaces = m.spaces & (m.letters | digits | m.others) >> 1;
    return (words & ~(m.blanks << 1)) | run_starts(m.spaces) | last_spaces | (m.digits ^ digits);
}

// %% nbs/02_csrc/06_blocks.ipynb cell 9 fence 0
/* The runs of `mask` that come straight after a byte of `before`. */
static inline uint64_t runs_after(uint64_t before, uint64_t mask) {
    return mask & ~(mask + (mask & before << 1));
}

static ALWAYS_INLINE uint64_t llama3_starts(masks m, uint64_t newlines, unsigned most_digits) {
    uint64_t punctuation = run_starts(m.others) & ~(m.blanks << 1);
    uint64_t flat = m.spaces & ~newlines;
    uint64_t words = run_starts(m.letters) & ~((flat | punctuation | runs_after(punctuation, m.tails)) << 1);
    uint64_t attached = runs_after(m.others, newlines);

    uint64_t last_spaces = flat & (m.letters | m.digits | m.others) >> 1, indentation = last_spaces;
    UNROLL(6)
    for (unsigned step = 1; step < 64; step *= 2) {
        indentation |= flat & indentation >> step;
        flat &= flat >> step;
    }

    uint64_t groups = run_starts(m.digits), long_enough = m.digits;
    for (unsigned i = 1; i <= most_digits; i++) long_enough &= m.digits << i;
    for (uint64_t next = groups; (next = next << most_digits & long_enough);) groups |= next;

    return punctuation | words | groups | run_starts(m.spaces & ~attached) | run_starts(indentation) |
           last_spaces;
}

// %% nbs/02_csrc/06_blocks.ipynb cell 9 fence 1
static ALWAYS_INLINE uint64_t o200k_starts(masks *m, uint64_t newlines, unsigned most_digits) {
    uint64_t caseless = m->upper & m->lower, capitals = m->upper & ~caseless, marks = caseless & m->others;
    uint64_t in_words = runs_after(m->letters, marks);
    m->letters |= in_words;
    m->others &= ~marks;
    m->hard |= (marks & ~in_words) | (capitals & caseless << 1);
    return llama3_starts(*m, newlines, most_digits) | (capitals & (m->lower & ~caseless) << 1);
}

// %% nbs/02_csrc/06_blocks.ipynb cell 10 fence 0
/* The cuts in the 64 bytes at p, and in *easy the number of bytes before the first hard one. */
static ALWAYS_INLINE WITH_AVX2 uint64_t block_cuts(const uint8_t *p, const split_rule *rule, size_t *easy) {
    block b = block_at(p);
    masks m = ascii_masks(b);
    if (m.hard) m = with_wide_characters(m, b, p);
    m.hard |= equal_to(b, '\'') & m.letters >> 1 & ~(m.blanks << 1);
    uint64_t starts = 0, newlines = equal_to(b, '\n') | equal_to(b, '\r');
    switch (rule->family) {
    case GPT2:
    case SMOLLM: starts = gpt2_starts(m, rule->family); break;
    case LLAMA3:
    case CL100K: starts = llama3_starts(m, newlines, rule->digits); break;
    case O200K:
        m.hard |= equal_to(b, '/') & newlines << 1;
        starts = o200k_starts(&m, newlines, rule->digits);
        break;
    case UNSPLIT:
    case SUPERWORD: m.hard = 1; break; /* these have no rules for masks */
    }
    *easy = _tzcnt_u64(m.hard);
    return *easy < 2 ? 0 : starts & ((UINT64_C(1) << (*easy - 1)) - 1) & ~UINT64_C(1);
}

// %% nbs/02_csrc/06_blocks.ipynb cell 10 fence 1
/* Take blocks until the batch is full, the text nearly ends or one stops short. Return the position that the
 * caller must pass before blocks are worth trying again. */
static WITH_AVX2 size_t split_blocks(const split_rule *rule, span text, size_t start, size_t *ends,
                                     size_t *count) {
    size_t found = *count, resume = start;
    while (found < BATCH && text.length - start >= BLOCK_READ) {
        size_t easy, *next = ends + found;
        uint64_t cuts = block_cuts(text.data + start, rule, &easy);
        resume = start + easy;
        if (!cuts) break;
        found += (size_t)_mm_popcnt_u64(cuts);
        size_t last = start + highest_bit(cuts);
        do { /* twelve at a time, whether or not there are so many: fewer branches to predict */
            UNROLL(12)
            for (int i = 0; i < 12; i++, cuts &= cuts - 1) *next++ = start + _tzcnt_u64(cuts);
        } while (cuts);
        start = last;
        if (easy < 64) break;
    }
    *count = found;
    return resume;
}
#else
#define WITH_AVX2
static bool has_avx2(void) { return false; }

static size_t split_blocks(const split_rule *rule, span text, size_t start, size_t *ends, size_t *count) {
    (void)rule, (void)text, (void)ends, (void)count;
    return start;
}
#endif
