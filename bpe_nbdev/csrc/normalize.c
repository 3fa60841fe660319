// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/17_normalize.ipynb cell 7 fence 0
#include "normal_table.c"

enum { ORDER = 63, UNSTABLE_IN_NFC = 64, UNSTABLE_IN_NFKC = 128 };
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline unsigned normal_bits(uint32_t code) {
    return code >> 7 < COUNT_OF(normal_blocks) ? normal_classes[normal_blocks[code >> 7] << 7 | (code & 127)]
                                               : 0;
}

static inline unsigned unstable_bit(unsigned switches) {
    return switches & NFKC ? UNSTABLE_IN_NFKC : UNSTABLE_IN_NFC;
}

// %% nbs/02_csrc/17_normalize.ipynb cell 7 fence 1
/* Pass over stable starters, while a whole block is left. This may stop inside a character that is one. */
static WITH_VECTORS const uint8_t *skip_stable(const uint8_t *p, const uint8_t *end, unsigned unstable) {
    for (; end - p >= 64; p += 64) {
        block b = block_at(p);
        if (!having(b, 0x80)) continue;
        uint64_t firsts = unstable == UNSTABLE_IN_NFC ? between(b, 0xCC, 0xFF) : between(b, 0xC2, 0xFF);
        firsts &= ~between(b, 0xD0, 0xD1) & ~between(b, 0xE4, 0xE9);
        for (; firsts; firsts &= firsts - 1) {
            const uint8_t *first = p + lowest_bit(firsts);
            if (normal_bits(character_at(first, end).code) & (ORDER | unstable)) return first;
        }
    }
    return p;
}

/* The first character that fails the quick check, or the end. */
static const uint8_t *quick_check(const uint8_t *p, const uint8_t *end, unsigned unstable,
                                  vector_level vectors) {
    while ((p = skip_ascii(vectors ? skip_stable(p, end, unstable) : p, end)) < end)
        for (unsigned last = 0; p < end && *p > 127;) {
            character c = character_at(p, end);
            unsigned bits = normal_bits(c.code);
            if (bits && (bits & unstable || (bits & ORDER && (bits & ORDER) < last))) return p;
            last = bits & ORDER;
            p += c.size;
        }
    return end;
}

// %% nbs/02_csrc/17_normalize.ipynb cell 8 fence 0
enum {
    SYLLABLES = 0xAC00,
    LEADS = 0x1100,
    VOWELS = 0x1161,
    TAILS = 0x11A7,
    LEAD_COUNT = 19,
    VOWEL_COUNT = 21,
    TAIL_COUNT = 28,
    SYLLABLE_COUNT = LEAD_COUNT * VOWEL_COUNT * TAIL_COUNT
};
#define MOST_PARTS 18

/* Append the character's parts. A syllable stays whole, since it would only be joined again. */
static void decompose(uint32_t code, bool compatible, u64_list *parts) {
    size_t low = 0, high = COUNT_OF(decomposed_codes);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (decomposed_codes[middle] >> 1 <= code) low = middle;
        else high = middle;
    }
    if (decomposed_codes[low] >> 1 != code || (decomposed_codes[low] & 1) > compatible)
        parts->items[parts->count++] = code;
    else
        for (size_t i = decomposed_starts[low]; i < decomposed_starts[low + 1]; i++)
            decompose(decomposed_parts[i], compatible, parts);
}

/* The character that these two make, or 0. */
static uint32_t composed(uint32_t first, uint32_t second) {
    if (first - LEADS < LEAD_COUNT && second - VOWELS < VOWEL_COUNT)
        return SYLLABLES + ((first - LEADS) * VOWEL_COUNT + second - VOWELS) * TAIL_COUNT;
    if (first - SYLLABLES < SYLLABLE_COUNT && (first - SYLLABLES) % TAIL_COUNT == 0 &&
        second - TAILS - 1 < TAIL_COUNT - 1)
        return first + second - TAILS;
    uint64_t pair = (uint64_t)first << 21 | second;
    size_t low = 0, high = COUNT_OF(compositions);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (compositions[middle] >> 21 <= pair) low = middle;
        else high = middle;
    }
    return compositions[low] >> 21 == pair ? compositions[low] & 0x1FFFFF : 0;
}

// %% nbs/02_csrc/17_normalize.ipynb cell 8 fence 1
static int compare_u64(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static void sort_accents(u64_list parts) {
    for (size_t start = 0, end; start < parts.count; start = end + 1) {
        uint64_t order;
        for (end = start; end < parts.count && (order = normal_bits((uint32_t)parts.items[end]) & ORDER);
             end++)
            parts.items[end] |= order << 58 | (uint64_t)(end - start) << 21;
        if (end - start > 1) qsort(parts.items + start, end - start, sizeof *parts.items, compare_u64);
    }
}

static void compose(u64_list *parts) {
    size_t kept = 0, starter = SIZE_MAX;
    for (size_t i = 0, last_order = 0; i < parts->count; i++) {
        uint32_t code = parts->items[i] & 0x1FFFFF, order = (uint32_t)(parts->items[i] >> 58);
        bool can_reach = starter != SIZE_MAX && (kept == starter + 1 || last_order < order);
        uint32_t whole = can_reach ? composed((uint32_t)parts->items[starter], code) : 0;
        if (whole) {
            parts->items[starter] = whole;
            continue;
        }
        if (!(last_order = order)) starter = kept;
        parts->items[kept++] = code;
    }
    parts->count = kept;
}

// %% nbs/02_csrc/17_normalize.ipynb cell 9 fence 0
typedef struct {
    byte_list squeezed, normalized, respelt;
    u64_list parts;
} rewriter;

static bpe_status append_bytes(byte_list *out, const uint8_t *start, const uint8_t *end) {
    TRY(byte_list_reserve(out, (size_t)(end - start)));
    memcpy(out->items + out->count, start, (size_t)(end - start));
    out->count += (size_t)(end - start);
    return BPE_OK;
}

static bpe_status append_normalized(rewriter *r, const uint8_t *p, const uint8_t *end, bool compatible) {
    r->parts.count = 0;
    for (character c; (c = character_at(p, end)).size; p += c.size) {
        TRY(u64_list_reserve(&r->parts, MOST_PARTS));
        decompose(c.code, compatible, &r->parts);
    }
    sort_accents(r->parts);
    compose(&r->parts);
    TRY(byte_list_reserve(&r->normalized, 4 * r->parts.count));
    uint8_t *next = r->normalized.items + r->normalized.count;
    for (size_t i = 0; i < r->parts.count; i++) {
        uint32_t code = (uint32_t)r->parts.items[i];
        if (code >> 8 == INVALID_BYTE >> 8) *next++ = (uint8_t)code;
        else next = write_character(next, code);
    }
    r->normalized.count = (size_t)(next - r->normalized.items);
    return BPE_OK;
}

// %% nbs/02_csrc/17_normalize.ipynb cell 9 fence 1
static bpe_status normalize(rewriter *r, unsigned switches, vector_level vectors, poller *w, span *text) {
    const unsigned unstable = unstable_bit(switches);
    const uint8_t *done = text->data, *end = done + text->length, *p;
    r->normalized.count = 0;
    while ((p = quick_check(done, end, unstable, vectors)) < end) {
        const uint8_t *start = p;
        character c;
        do start -= (c = character_before(done, start)).size;
        while (normal_bits(c.code) & (ORDER | unstable));
        while (normal_bits((c = character_at(p, end)).code) & (ORDER | unstable)) p += c.size;
        TRY(append_bytes(&r->normalized, done, start));
        TRY(append_normalized(r, start, p, switches & NFKC));
        TRY(report_work(w, (size_t)(p - done)));
        done = p;
    }
    if (done == text->data) return BPE_OK;
    TRY(append_bytes(&r->normalized, done, end));
    *text = (span){r->normalized.items, r->normalized.count};
    return BPE_OK;
}

// %% nbs/02_csrc/17_normalize.ipynb cell 10 fence 0
static inline bool is_respelt(character c, unsigned switches) {
    return c.code == SPACE_MARK ? switches & SPACE_MARKS
                                : c.code >> 8 == INVALID_BYTE >> 8 && switches & REPLACE_INVALID;
}

static bpe_status respell(byte_list *out, unsigned switches, bool prefix, span *text) {
    static const uint8_t space[] = " ", replacement[] = "\xEF\xBF\xBD";
    const uint8_t *done = text->data, *end = done + text->length;
    out->count = 0;
    if (prefix) TRY(append_bytes(out, space, space + 1));
    for (const uint8_t *p = done; (p = skip_ascii(p, end)) < end;)
        for (character c; p < end && *p > 127; p += c.size) {
            if (LIKELY(!is_respelt(c = character_at(p, end), switches))) continue;
            TRY(append_bytes(out, done, p));
            TRY(c.size > 1 ? append_bytes(out, space, space + 1)
                           : append_bytes(out, replacement, replacement + 3));
            done = p + c.size;
        }
    if (!out->count) return BPE_OK;
    TRY(append_bytes(out, done, end));
    *text = (span){out->items, out->count};
    return BPE_OK;
}

// %% nbs/02_csrc/17_normalize.ipynb cell 10 fence 1
static bpe_status squeeze(byte_list *out, bool at_start, span *text) {
    const uint8_t *start = text->data, *end = start + text->length;
    for (character c; (c = character_before(start, end)).code == ' ' || c.code == SPACE_MARK;) end -= c.size;
    while (at_start && start < end && *start == ' ') start++;
    const uint8_t *done = start;
    out->count = 0;
    for (const uint8_t *p = start; end - p > 1; p++) {
        if (LIKELY((p[0] != ' ') | (p[1] != ' '))) continue;
        TRY(append_bytes(out, done, ++p));
        while (*p == ' ') p++; /* the text does not end in one */
        done = p;
    }
    if (out->count) TRY(append_bytes(out, done, end));
    *text = out->count ? (span){out->items, out->count} : (span){start, (size_t)(end - start)};
    return BPE_OK;
}

/* Point the text, which is not empty, at the form in which the model sees it. `at_start` is false for the
 * rest of a segment that was cut. */
static bpe_status rewrite(rewriter *r, const bpe_tokenizer *t, bool at_start, poller *w, span *text) {
    const unsigned switches = t->model.switches;
    if (switches & SQUEEZE_SPACES) TRY(squeeze(&r->squeezed, at_start, text));
    if (!text->length) return BPE_OK;
    if (switches & (NFC | NFKC)) TRY(normalize(r, switches, t->splitter.vectors, w, text));
    bool prefix = at_start && switches & PREFIX_SPACE && switches & PREFIX_ALWAYS;
    return prefix || switches & (SPACE_MARKS | REPLACE_INVALID) ? respell(&r->respelt, switches, prefix, text)
                                                                : BPE_OK;
}
