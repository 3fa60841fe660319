// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/04_unicode.ipynb cell 1 fence 0
#include "unicode_table.c"

enum {
    LETTER = 1,   /* \p{L} */
    NUMBER = 2,   /* \p{N} */
    SPACE = 4,    /* \s */
    OTHER = 8,    /* everything else, and any byte that is not valid UTF-8 */
    UPPER = 16,   /* upper case, caseless letters and marks */
    LOWER = 32,   /* lower case, caseless letters and marks */
    NEWLINE = 64, /* \r and \n */
    IN_WORD = 128 /* \w */
};

typedef struct {
    unsigned bits, size;
    uint32_t code;
} character;
#define INVALID_BYTE 0xDC00 /* plus the byte: the code of one that is not UTF-8, as in Python */

#define HIGH_BITS UINT64_C(0x8080808080808080) /* none is set in eight bytes of ASCII */

// %% nbs/02_csrc/04_unicode.ipynb cell 6 fence 0
static inline character classed(uint32_t code, unsigned size) {
    return (character){unicode_classes[unicode_blocks[code >> 7] << 7 | (code & 127)], size, code};
}

// %% nbs/02_csrc/04_unicode.ipynb cell 8 fence 0
static inline bool continues(uint8_t byte) { return (byte & 0xC0) == 0x80; }

/* The character at p. At the end of the text it has no bits and no size. */
static ALWAYS_INLINE character character_at(const uint8_t *p, const uint8_t *end) {
    if (p == end) return (character){0, 0, 0};
    uint32_t first = p[0];
    if (first < 0x80) return (character){unicode_classes[first], 1, first};
    if (first >= 0xC2 && end - p >= 2 && continues(p[1])) {
        if (first < 0xE0) return classed((first & 31) << 6 | (p[1] & 63), 2);
        if (end - p >= 3 && continues(p[2])) {
            uint32_t code = (first & 15) << 12 | (p[1] & 63u) << 6 | (p[2] & 63);
            if (first < 0xF0 && code >= 0x800 && code >> 11 != 0xD800 >> 11) return classed(code, 3);
            if (first >= 0xF0 && end - p >= 4 && continues(p[3])) {
                code = code << 6 | (p[3] & 63);
                if (code >= 0x10000 && code <= 0x10FFFF) return classed(code, 4);
            }
        }
    }
    return (character){OTHER, 1, INVALID_BYTE + first};
}

/* The character that ends at p. */
static ALWAYS_INLINE character character_before(const uint8_t *start, const uint8_t *p) {
    if (p == start) return (character){0, 0, 0};
    if (p[-1] < 0x80) return (character){unicode_classes[p[-1]], 1, p[-1]};
    const uint8_t *first = p - 1;
    while (first > start && p - first < 4 && continues(*first)) first--;
    character c = character_at(first, p);
    return first + c.size == p ? c : (character){OTHER, 1, INVALID_BYTE + (uint32_t)p[-1]};
}

// %% nbs/02_csrc/04_unicode.ipynb cell 8 fence 1
/* Pass over characters that have any of these bits. */
static ALWAYS_INLINE const uint8_t *skip(const uint8_t *p, const uint8_t *end, unsigned bits) {
    for (character c; (c = character_at(p, end)).bits & bits;) p += c.size;
    return p;
}

/* Pass over ASCII, eight bytes at a time. */
static ALWAYS_INLINE const uint8_t *skip_ascii(const uint8_t *p, const uint8_t *end) {
    for (uint64_t high; end - p >= 8; p += 8)
        if ((high = read_u64(p) & HIGH_BITS)) return p + lowest_bit(high) / 8;
    while (p < end && *p < 0x80) p++;
    return p;
}

// %% nbs/02_csrc/04_unicode.ipynb cell 8 fence 2
/* Write a code point as UTF-8, and return the end. */
static ALWAYS_INLINE uint8_t *write_character(uint8_t *p, uint32_t code) {
    if (code < 0x80) *p++ = (uint8_t)code;
    else {
        if (code < 0x800) *p++ = (uint8_t)(0xC0 | code >> 6);
        else {
            if (code < 0x10000) *p++ = (uint8_t)(0xE0 | code >> 12);
            else *p++ = (uint8_t)(0xF0 | code >> 18), *p++ = 0x80 | (code >> 12 & 63);
            *p++ = 0x80 | (code >> 6 & 63);
        }
        *p++ = 0x80 | (code & 63);
    }
    return p;
}

/* How many bytes at the start are whole, valid characters. */
static size_t utf8_prefix(span text) {
    const uint8_t *p = text.data, *end = p + text.length;
    for (unsigned size; p < end; p += size) {
        size =
            end - p >= 16 && !((read_u64(p) | read_u64(p + 8)) & HIGH_BITS) ? 16 : character_at(p, end).size;
        if (size == 1 && *p > 127) break;
    }
    return (size_t)(p - text.data);
}
