// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/05_split.ipynb cell 1 fence 0
typedef enum { UNSPLIT, GPT2, SMOLLM, LLAMA3, CL100K, O200K, SUPERWORD } split_family;

typedef struct {
    char name[12];
    split_family family;
    unsigned digits; /* the most in one piece; 0 for any number */
} split_rule;

static const split_rule split_rules[] = {
    {"", UNSPLIT, 0},      {"gpt2", GPT2, 0},    {"smollm", SMOLLM, 1},
    {"llama3", LLAMA3, 3}, {"qwen2", LLAMA3, 1}, {"nanochat", LLAMA3, 2},
    {"cl100k", CL100K, 3}, {"o200k", O200K, 3},  {"superword", SUPERWORD, 3},
};

// %% nbs/02_csrc/05_split.ipynb cell 5 fence 0
/* The length of 's, 't, 'm, 'd, 'll, 've or 're at p, or 0. */
static inline size_t contraction_length(const uint8_t *p, const uint8_t *end, bool any_case) {
    if (end - p < 2 || p[0] != '\'') return 0;
    int fold = any_case ? 0x20 : 0, first = p[1] | fold;
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return 2;
    if (end - p < 3) return 0;
    int second = p[2] | fold;
    if (first == 'l' ? second == 'l' : (first == 'v' || first == 'r') && second == 'e') return 3;
    return any_case && p[1] == 0xC5 && p[2] == 0xBF ? 3 : 0; /* the long s */
}

static inline const uint8_t *digits_end(const uint8_t *p, const uint8_t *end, unsigned most) {
    for (character c; most-- && (c = character_at(p, end)).bits & NUMBER;) p += c.size;
    return p;
}

// %% nbs/02_csrc/05_split.ipynb cell 5 fence 1
/* Every family ends with the whitespace alternatives. */
static const uint8_t *whitespace_end(const uint8_t *start, const uint8_t *end, split_family family) {
    const uint8_t *p = start, *last = start, *after_newline = NULL;
    character c;
    while ((c = character_at(p, end)).bits & SPACE) {
        last = p;
        p += c.size;
        if (c.bits & NEWLINE) after_newline = p;
    }
    if (family == CL100K && p == end) return p;
    if (family != GPT2 && family != SMOLLM && after_newline) return after_newline;
    if (p == end || (family == SMOLLM && c.bits & NUMBER)) return p; /* to smollm, a digit ends the text */
    return last == start ? p : last;                                 /* leave one space for the next word */
}

// %% nbs/02_csrc/05_split.ipynb cell 6 fence 0
static ALWAYS_INLINE const uint8_t *gpt2_end(const uint8_t *p, const uint8_t *end, split_family family) {
    size_t contraction = contraction_length(p, end, false);
    if (contraction) return p + contraction;
    const uint8_t *word = p + (*p == ' ');
    character c = character_at(word, end);
    if (family == SMOLLM && c.bits & NUMBER) return word == p ? p + c.size : word;
    unsigned kind = c.bits & (LETTER | NUMBER | OTHER);
    return kind ? skip(word + c.size, end, kind) : whitespace_end(p, end, family);
}

// %% nbs/02_csrc/05_split.ipynb cell 6 fence 1
/* What Llama 3 and o200k do when no word starts at p. */
static inline const uint8_t *non_word_end(const uint8_t *p, const uint8_t *end, const split_rule *rule) {
    if (character_at(p, end).bits & NUMBER) return digits_end(p, end, rule->digits);
    const uint8_t *symbols = p + (*p == ' '), *after = skip(symbols, end, OTHER);
    if (after == symbols) return whitespace_end(p, end, rule->family);
    while (after < end && (*after == '\r' || *after == '\n' || (*after == '/' && rule->family == O200K)))
        after++;
    return after;
}

static inline size_t prefix_length(character c) { return c.bits & (LETTER | NUMBER | NEWLINE) ? 0 : c.size; }

static ALWAYS_INLINE const uint8_t *llama3_end(const uint8_t *p, const uint8_t *end, const split_rule *rule) {
    size_t contraction = contraction_length(p, end, true);
    if (contraction) return p + contraction;
    const uint8_t *word = p + prefix_length(character_at(p, end)), *after = skip(word, end, LETTER);
    return after > word ? after : non_word_end(p, end, rule);
}

// %% nbs/02_csrc/05_split.ipynb cell 7 fence 0
static ALWAYS_INLINE const uint8_t *o200k_end(const uint8_t *p, const uint8_t *end, const split_rule *rule) {
    character first = character_at(p, end), c;
    const uint8_t *word = p + prefix_length(first), *after = word;
    const uint8_t *after_lower =
        first.bits & LOWER && word > p ? word : NULL; /* a mark can be a word by itself */
    while ((c = character_at(after, end)).bits & UPPER) {
        after += c.size;
        if (c.bits & LOWER) after_lower = after;
    }
    if (c.bits & LOWER) after = skip(after + c.size, end, LOWER);
    else if (after_lower) after = after_lower;
    else if (after == word) return non_word_end(p, end, rule);
    return after + contraction_length(after, end, true);
}

// %% nbs/02_csrc/05_split.ipynb cell 7 fence 1
/* The first digit from p on, or the end. ASCII is passed eight bytes at a time: the XOR takes the digits to 0
 * to 9, and the sum then sets the top bit of every other byte. */
static const uint8_t *next_digit(const uint8_t *p, const uint8_t *end) {
    const uint64_t each_byte = UINT64_MAX / 255;
    for (;;) {
        if (end - p >= 8 && *p < 0x80) {
            uint64_t bytes = read_u64(p), others = (bytes ^ '0' * each_byte) + (0x80 - 10) * each_byte;
            uint64_t stops = (bytes | ~others) & 0x80 * each_byte;
            if (!stops) {
                p += 8;
                continue;
            }
            p += lowest_bit(stops) / 8;
        }
        character c = character_at(p, end);
        if (!(c.bits & (LETTER | SPACE | OTHER))) return p;
        p += c.size;
    }
}

/* The end of the piece that starts at p, which is before the end of the text. */
static ALWAYS_INLINE const uint8_t *piece_end(const uint8_t *p, const uint8_t *end, const split_rule *rule) {
    switch (rule->family) {
    case GPT2:
    case SMOLLM: return gpt2_end(p, end, rule->family);
    case LLAMA3:
    case CL100K: return llama3_end(p, end, rule);
    case O200K: return o200k_end(p, end, rule);
    case SUPERWORD:
        return character_at(p, end).bits & NUMBER ? digits_end(p, end, rule->digits) : next_digit(p, end);
    case UNSPLIT: break;
    }
    return end;
}
