// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/07_blocks.ipynb cell 8 fence 0
#define BATCH 256               /* pieces are found about this many at a time */
#define BATCH_ROOM (BATCH + 80) /* the last block may overshoot */
#define BLOCK_READ (64 + 3)     /* a character may begin in a block's last byte */
#define WORTH_A_BLOCK 12        /* fewer bytes than this are split sooner one at a time */

/* Like lowest_bit, but any number will do if no bit is set. A test for that would become a branch. */
static ALWAYS_INLINE WITH_VECTORS size_t lowest_bit_or_any(uint64_t bits) {
#ifdef IS_X86
    return (size_t)_tzcnt_u64(bits);
#else
    return lowest_bit(bits | UINT64_C(1) << 63);
#endif
}

#ifdef IS_X86
static inline WITH_WIDE_VECTORS size_t *wide_write_places(size_t *next, size_t start, uint64_t bits) {
    __m512i wanted = _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
    const __m512i eights = _mm512_mullo_epi64(wanted, WIDE_SPLAT(8));
    const __m512i up_to_63 = _mm512_add_epi64(eights, WIDE_WORDS(0x0706050403020100));
    const __m512i places = _mm512_maskz_compress_epi8(bits, up_to_63);
    size_t *end = next + _mm_popcnt_u64(bits);
    do {
        UNROLL(4)
        for (int i = 0; i < 4; i++, next += 8) {
            __m512i spread = _mm512_maskz_permutexvar_epi8(UINT64_C(0x0101010101010101), wanted, places);
            _mm512_storeu_si512(next, _mm512_add_epi64(spread, WIDE_WORDS(start)));
            wanted = _mm512_add_epi64(wanted, WIDE_WORDS(8));
        }
    } while (next < end);
    return end;
}
#endif

/* Append `start` plus the place of each bit. It writes eight at a time, whether or not there are so many,
 * which leaves fewer branches to predict. */
static ALWAYS_INLINE WITH_VECTORS size_t *write_places(size_t *next, size_t start, uint64_t bits,
                                                       bool is_wide) {
    IF_WIDE(is_wide, return wide_write_places(next, start, bits));
    uint64_t pairs = bits - (bits >> 1 & UINT64_MAX / 3),
             fours = (pairs & UINT64_MAX / 5) + (pairs >> 2 & UINT64_MAX / 5);
    size_t *end =
        next + (((fours + (fours >> 4)) & UINT64_MAX / 17) * (UINT64_MAX / 255) >> 56); /* counts the bits */
    do {
        UNROLL(8)
        for (int i = 0; i < 8; i++, bits &= bits - 1) *next++ = start + lowest_bit_or_any(bits);
    } while (bits);
    return end;
}

// %% nbs/02_csrc/07_blocks.ipynb cell 9 fence 0
typedef struct {
    uint64_t upper, lower, letters, digits, others;
    uint64_t blanks, spaces; /* the space character alone; all whitespace */
    uint64_t tails;          /* a character's bytes after its first */
    uint64_t hard;
} masks;

static ALWAYS_INLINE WITH_VECTORS masks ascii_masks(block b) {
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

// %% nbs/02_csrc/07_blocks.ipynb cell 9 fence 1
static ALWAYS_INLINE WITH_VECTORS masks with_common_letters(masks m, block b, bool minds_case) {
    m.tails = between(b, 0x80, 0xBF);
    uint64_t from_4e00 = between(b, 0xE5, 0xE9) | (equal_to(b, 0xE4) & between(b, 0xB8, 0xBF) >> 1);
    uint64_t chinese = (from_4e00 & m.tails >> 1 & m.tails >> 2) * 7;
    uint64_t cyrillic = minds_case ? 0 : (between(b, 0xD0, 0xD1) & m.tails >> 1) * 3;
    m.upper |= chinese;
    m.lower |= chinese;
    m.letters |= chinese | cyrillic;
    m.hard &= ~m.letters;
    return m;
}

/* Add the other letters and the punctuation. The text goes on for three bytes after the block. */
static ALWAYS_INLINE WITH_VECTORS masks with_other_characters(masks m, block b) {
    static const uint32_t on_each_byte[] = {0, 0, 0x0101, 0x010101,
                                            0x01010101}; /* by size; none on an invalid byte */
    uint8_t classes[64 + 3] = {0};
    for (uint64_t firsts = m.hard & ~m.tails; firsts; firsts &= firsts - 1) {
        size_t place = lowest_bit(firsts);
        character c = character_at(b.bytes + place, b.bytes + place + 4);
        uint32_t spread = c.bits * on_each_byte[c.size];
        memcpy(classes + place, &spread, sizeof spread);
    }
    block classed = {classes, b.is_wide};
    m.upper |= having(classed, UPPER);
    m.lower |= having(classed, LOWER);
    m.letters |= having(classed, LETTER);
    m.others |= having(classed, OTHER);
    m.hard &= ~(m.letters | m.others);
    return m;
}

// %% nbs/02_csrc/07_blocks.ipynb cell 10 fence 0
static inline uint64_t run_starts(uint64_t mask) { return mask & ~(mask << 1); }

static inline uint64_t gpt2_starts(masks m, split_family family) {
    uint64_t digits = family == SMOLLM ? 0 : m.digits; /* those that can take a space */
    uint64_t words = run_starts(m.letters) | run_starts(digits) | run_starts(m.others);
    uint64_t last_spaces = m.spaces & (m.letters | digits | m.others) >> 1;
    return (words & ~(m.blanks << 1)) | run_starts(m.spaces) | last_spaces | (m.digits ^ digits);
}

// %% nbs/02_csrc/07_blocks.ipynb cell 13 fence 0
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

    uint64_t groups = most_digits == 1 ? m.digits : run_starts(m.digits), long_enough = m.digits;
    for (unsigned i = 1; i <= most_digits; i++) long_enough &= m.digits << i;
    for (uint64_t next = groups; most_digits > 1 && (next = next << most_digits & long_enough);)
        groups |= next;

    return punctuation | words | groups | run_starts(m.spaces & ~attached) | run_starts(indentation) |
           last_spaces;
}

// %% nbs/02_csrc/07_blocks.ipynb cell 13 fence 1
static ALWAYS_INLINE uint64_t o200k_starts(masks *m, uint64_t newlines, unsigned most_digits) {
    uint64_t caseless = m->upper & m->lower, capitals = m->upper & ~caseless, marks = caseless & m->others;
    uint64_t in_words = runs_after(m->letters, marks);
    m->letters |= in_words;
    m->others &= ~marks;
    m->hard |= (marks & ~in_words) | (capitals & caseless << 1);
    return llama3_starts(*m, newlines, most_digits) | (capitals & (m->lower & ~caseless) << 1);
}

// %% nbs/02_csrc/07_blocks.ipynb cell 14 fence 0
/* The cuts in the 64 bytes at p, and in *easy the number of bytes before the first hard one. Only `left` of
 * the bytes are text, and those after its end count as hard. */
static ALWAYS_INLINE WITH_VECTORS uint64_t block_cuts(const uint8_t *p, size_t left, split_family family,
                                                      unsigned digits, bool is_wide, size_t *easy) {
    uint8_t padded[BLOCK_READ];
    if (!LIKELY(left >= BLOCK_READ)) p = memcpy(memset(padded, 0, BLOCK_READ), p, left);
    block b = {p, is_wide};
    masks m = ascii_masks(b);
    if (m.hard) m = with_common_letters(m, b, family == O200K);
    if (m.hard) m = with_other_characters(m, b);
    if (!LIKELY(left >= 64)) {
        m.others &= ~(UINT64_MAX << left);
        m.hard |= UINT64_MAX << left;
    }
    m.hard |= equal_to(b, '\'') & m.letters >> 1 & ~(m.blanks << 1);
    uint64_t starts = 0, newlines = equal_to(b, '\n') | equal_to(b, '\r');
    switch (family) {
    case GPT2:
    case SMOLLM: starts = gpt2_starts(m, family); break;
    case LLAMA3:
    case CL100K: starts = llama3_starts(m, newlines, digits); break;
    case O200K:
        m.hard |= equal_to(b, '/') & newlines << 1;
        starts = o200k_starts(&m, newlines, digits);
        break;
    case UNSPLIT:
    case SUPERWORD: m.hard = 1; break; /* these have no rules for masks */
    }
    *easy = m.hard ? lowest_bit(m.hard) : 64;
    return *easy < 2 ? 0 : starts & ((UINT64_C(1) << (*easy - 1)) - 1) & ~UINT64_C(1);
}

// %% nbs/02_csrc/07_blocks.ipynb cell 14 fence 1
/* Take blocks until the batch is full, the text nearly ends or one stops short. Return the position that the
 * caller must pass before blocks are worth trying again. */
static ALWAYS_INLINE WITH_VECTORS size_t take_blocks(split_family family, unsigned digits, bool is_wide,
                                                     span text, size_t start, size_t *ends, size_t *count) {
    size_t found = *count, resume = start;
    while (found < BATCH && text.length - start >= WORTH_A_BLOCK) {
        size_t easy;
        PREFETCH((const void *)((uintptr_t)text.data + start + 2048)); /* which may lie past the end */
        uint64_t cuts = block_cuts(text.data + start, text.length - start, family, digits, is_wide, &easy);
        resume = start + easy;
        if (!cuts) break;
        found = (size_t)(write_places(ends + found, start, cuts, is_wide) - ends);
        start += highest_bit(cuts);
        if (easy < 64) break;
    }
    *count = found;
    return resume;
}

static ALWAYS_INLINE WITH_VECTORS size_t take_family(const split_rule *rule, bool is_wide, span text,
                                                     size_t start, size_t *ends, size_t *count) {
    switch (rule->family) {
    case GPT2: return take_blocks(GPT2, 0, is_wide, text, start, ends, count);
    case LLAMA3:
    case CL100K: return take_blocks(LLAMA3, rule->digits, is_wide, text, start, ends, count);
    default: return take_blocks(rule->family, rule->digits, is_wide, text, start, ends, count);
    }
}

static WITH_VECTORS size_t split_narrow_blocks(const split_rule *rule, span text, size_t start, size_t *ends,
                                               size_t *count) {
    return take_family(rule, false, text, start, ends, count);
}

static MAY_BE_UNUSED WITH_WIDE_VECTORS size_t split_wide_blocks(const split_rule *rule, span text,
                                                                size_t start, size_t *ends, size_t *count) {
    return take_family(rule, true, text, start, ends, count);
}

static inline size_t split_blocks(const split_rule *rule, vector_level vectors, span text, size_t start,
                                  size_t *ends, size_t *count) {
    IF_WIDE(vectors == WIDE_VECTORS, return split_wide_blocks(rule, text, start, ends, count));
    return split_narrow_blocks(rule, text, start, ends, count);
}
