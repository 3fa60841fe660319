// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/33_json_lines.ipynb cell 1 fence 0
typedef struct {
    const uint8_t *p, *end; /* of the line */
    uint8_t *out;           /* where the next string goes; there is room for the rest of the line */
} json_reader;

static bool take_byte(json_reader *j, uint8_t byte) {
    bool found = j->p < j->end && *j->p == byte;
    j->p += found;
    return found;
}

static void skip_spaces(json_reader *j) {
    while (j->p < j->end && (*j->p == ' ' || *j->p == '\t' || *j->p == '\n' || *j->p == '\r')) j->p++;
}

static bool take_mark(json_reader *j, uint8_t mark) {
    skip_spaces(j);
    return take_byte(j, mark);
}

// %% nbs/02_csrc/33_json_lines.ipynb cell 5 fence 0
static bool take_hex(json_reader *j, uint32_t *code) {
    if (j->end - j->p < 4) return false;
    *code = 0;
    for (int i = 0; i < 4; i++) {
        unsigned digit = *j->p - (unsigned)'0', letter = (*j->p++ | 32u) - 'a';
        if (digit > 9 && letter > 5) return false;
        *code = *code << 4 | (digit <= 9 ? digit : 10 + letter);
    }
    return true;
}

static bool take_escape(json_reader *j) {
    static const uint8_t meaning[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                         ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    uint32_t code, low;
    if (!take_byte(j, 'u')) return j->p < j->end && (*j->out++ = meaning[*j->p++]);
    if (!take_hex(j, &code)) return false;
    if (code >> 11 == 0xD800 >> 11) {
        if (code >= 0xDC00 || !take_byte(j, '\\') || !take_byte(j, 'u') || !take_hex(j, &low) ||
            low >> 10 != 0xDC00 >> 10)
            return false;
        code = 0x10000 + ((code & 1023) << 10 | (low & 1023));
    }
    j->out = write_character(j->out, code);
    return true;
}

// %% nbs/02_csrc/33_json_lines.ipynb cell 5 fence 1
#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static inline uint64_t bytes_below(uint64_t word, uint8_t limit) {
    return (word - EACH_BYTE(limit)) & ~word & HIGH_BITS;
}

/* Copy up to the next quote, backslash or control character. */
static inline void copy_plain(json_reader *j) {
    const uint8_t *p = j->p;
    uint8_t *out = j->out;
    for (; j->end - p >= 8; p += 8, out += 8) {
        uint64_t word = read_u64(p);
        uint64_t special = bytes_below(word, ' ') | bytes_below(word ^ EACH_BYTE('"'), 1) |
                           bytes_below(word ^ EACH_BYTE('\\'), 1);
        memcpy(out, p, 8);
        if (!special) continue;
        j->p = p + lowest_bit(special) / 8, j->out = out + lowest_bit(special) / 8;
        return;
    }
    while (p < j->end && *p >= ' ' && *p != '"' && *p != '\\') *out++ = *p++;
    j->p = p, j->out = out;
}

/* What follows an opening quote. */
static bool take_string(json_reader *j) {
    for (copy_plain(j); take_byte(j, '\\'); copy_plain(j))
        if (!take_escape(j)) return false;
    return take_byte(j, '"');
}

// %% nbs/02_csrc/33_json_lines.ipynb cell 6 fence 0
static bool take_digits(json_reader *j) {
    const uint8_t *start = j->p;
    while (j->p < j->end && *j->p >= '0' && *j->p <= '9') j->p++;
    return j->p > start && j->p - start < 100;
}

static bool take_number(json_reader *j) {
    take_byte(j, '-');
    if (!(take_byte(j, '0') || take_digits(j)) || (take_byte(j, '.') && !take_digits(j))) return false;
    if (!take_byte(j, 'e') && !take_byte(j, 'E')) return true;
    if (!take_byte(j, '+')) take_byte(j, '-');
    return take_digits(j);
}

static bool take_word(json_reader *j, const char *word) {
    bool found = (size_t)(j->end - j->p) >= strlen(word) && !memcmp(j->p, word, strlen(word));
    if (found) j->p += strlen(word);
    return found;
}

static bool take_key(json_reader *j) { return take_mark(j, '"') && take_string(j) && take_mark(j, ':'); }

static bool take_value(json_reader *j, int depth) {
    if (take_mark(j, '"')) return take_string(j);
    bool object = take_byte(j, '{');
    if (!object && !take_byte(j, '['))
        return take_word(j, "true") || take_word(j, "false") || take_word(j, "null") || take_number(j);
    uint8_t closing = object ? '}' : ']';
    if (take_mark(j, closing)) return true;
    do {
        if (depth > 32 || (object && !take_key(j)) || !take_value(j, depth + 1)) return false;
    } while (take_mark(j, ','));
    return take_mark(j, closing);
}

// %% nbs/02_csrc/33_json_lines.ipynb cell 7 fence 0
#define NOT_PLAIN UINT64_MAX

static bpe_status add_offsets(u64_list *offsets, uint64_t start, uint64_t end) {
    TRY(u64_list_reserve(offsets, 2));
    offsets->items[offsets->count++] = start;
    offsets->items[offsets->count++] = end;
    return BPE_OK;
}

/* The field's string, as it was written to j->out. It has no data if the line is not plain. */
static span take_record(json_reader *j, span field) {
    span text = {0}, none = {0};
    if (!take_mark(j, '{')) return none;
    do {
        const uint8_t *key = j->out;
        if (!take_key(j)) return none;
        const uint8_t *value = j->out;
        bool wanted = (size_t)(value - key) == field.length && !memcmp(key, field.data, field.length);
        if (!(wanted ? take_mark(j, '"') && take_string(j) : take_value(j, 0))) return none;
        if (wanted) text = (span){value, (size_t)(j->out - value)};
    } while (take_mark(j, ','));
    if (!take_mark(j, '}')) return none;
    skip_spaces(j);
    return j->p == j->end ? text : none;
}

/* For each line that ends with a line feed, add the offsets of its text in `out`, which is as long as the
 * lines. */
static bpe_status find_texts(span lines, span field, uint8_t *out, u64_list *offsets) {
    const uint8_t *end = lines.data + lines.length;
    for (const uint8_t *line = lines.data, *line_end; (line_end = memchr(line, '\n', (size_t)(end - line)));
         line = line_end + 1) {
        span text = take_record(&(json_reader){line, line_end, out + (line - lines.data)}, field);
        uint64_t start = text.data ? (uint64_t)(text.data - out) : NOT_PLAIN;
        TRY(add_offsets(offsets, start, start + text.length));
    }
    return BPE_OK;
}
