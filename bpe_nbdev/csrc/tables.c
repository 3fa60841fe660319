// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/08_tables.ipynb cell 9 fence 0
#define MAX_CLASSES 128
#define MAX_PASSES 256
#define FLAT_CODES 0x10000 /* the class of a code below this takes one look-up */
#define LATER_BYTE 0xD800  /* plus the byte: the code of a byte that continues a character */

typedef struct {
    uint32_t *entries;
    bool backward;
} pass;

typedef struct {
    const uint8_t *ranges, *safe; /* in the file */
    uint32_t class_count, range_count, pass_count;
    uint8_t classes[FLAT_CODES];
    pass passes[MAX_PASSES];
} split_tables;

static uint8_t searched_class(const split_tables *t, uint32_t code) {
    size_t low = 0, high = t->range_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (read_u32(t->ranges + 4 * middle) >> 8 <= code) low = middle;
        else high = middle;
    }
    return t->ranges[4 * low];
}

static inline uint8_t class_of(const split_tables *t, uint32_t code) {
    return code < FLAT_CODES ? t->classes[code] : searched_class(t, code);
}

// %% nbs/02_csrc/08_tables.ipynb cell 9 fence 1
/* Take so many 32-bit words off the front, or return NULL. */
static const uint8_t *take_words(span *rest, uint64_t count) {
    if (count > rest->length / 4) return NULL;
    *rest = (span){rest->data + 4 * count, rest->length - 4 * (size_t)count};
    return rest->data - 4 * count;
}

static bool load_classes(split_tables *t) {
    for (uint32_t i = 0; i < t->range_count; i++) {
        uint32_t range = read_u32(t->ranges + 4 * i), start = range >> 8;
        uint32_t end = i + 1 < t->range_count ? read_u32(t->ranges + 4 * i + 4) >> 8 : 0x110000;
        if ((uint8_t)range >= t->class_count || start >= end || (!i && start)) return false;
        if (start < FLAT_CODES) memset(t->classes + start, (uint8_t)range, smaller(end, FLAT_CODES) - start);
    }
    return t->range_count;
}

// %% nbs/02_csrc/08_tables.ipynb cell 9 fence 2
/* *symbols is how many symbols the pass before may write, and becomes the same for this one. */
static bpe_status load_pass(split_tables *t, pass *p, span *rest, uint32_t *symbols) {
    const uint8_t *head = take_words(rest, 3);
    if (!head) return BPE_INCONSISTENT;
    uint32_t states = read_u32(head + 4), width = read_u32(head + 8), ascii = p == t->passes ? 128 : 0;
    const uint8_t *entries = take_words(rest, (uint64_t)states * width);
    if (!entries || !states || width < *symbols || width > 256 || (uint64_t)states * (ascii + width) >> 24)
        return BPE_INCONSISTENT;
    if (!(p->entries = new_table((size_t)states * (ascii + width), sizeof *p->entries))) return BPE_NO_MEMORY;
    p->backward = read_u32(head);
    *symbols = 1;
    for (uint32_t state = 0, *next = p->entries; state < states; state++)
        for (uint32_t column = 0; column < ascii + width; column++) {
            size_t symbol = column < ascii ? t->classes[column] : column - ascii;
            uint32_t entry = read_u32(entries + 4 * ((size_t)state * width + symbol)),
                     output = (uint8_t)entry;
            if (entry >> 8 >= states) return BPE_INCONSISTENT;
            if (output >= *symbols) *symbols = output + 1;
            *next++ = (entry >> 8) * (ascii + width) << 8 | output;
        }
    return BPE_OK;
}

/* Start on zeroed tables. Whatever the status, the caller frees them. */
static bpe_status load_tables(split_tables *t, span rest) {
    const uint8_t *head = take_words(&rest, 3);
    if (!head) return BPE_INCONSISTENT;
    uint32_t symbols = t->class_count = read_u32(head), passes = read_u32(head + 8);
    t->range_count = read_u32(head + 4);
    if (symbols > MAX_CLASSES || !passes || passes > MAX_PASSES ||
        !(t->ranges = take_words(&rest, t->range_count)) ||
        !(t->safe = take_words(&rest, (uint64_t)symbols * symbols)) || !load_classes(t))
        return BPE_INCONSISTENT;
    while (t->pass_count < passes) TRY(load_pass(t, &t->passes[t->pass_count++], &rest, &symbols));
    return symbols > 2 || rest.length ? BPE_INCONSISTENT : BPE_OK;
}

static void free_tables(split_tables *t) {
    for (uint32_t i = 0; t && i < t->pass_count; i++) free(t->passes[i].entries);
    free(t);
}

// %% nbs/02_csrc/08_tables.ipynb cell 11 fence 0
#define STREAMS 4

/* `step` is 1, or -1 with both pointers at the last byte. */
static ALWAYS_INLINE void run_streams(const uint32_t *entries, const uint8_t *in, uint8_t *out,
                                      ptrdiff_t length, ptrdiff_t step) {
    size_t rows[STREAMS] = {0};
    const ptrdiff_t share = length / STREAMS * step;
    for (ptrdiff_t i = 0; i != share; i += step) {
        UNROLL(4)
        for (ptrdiff_t stream = 0; stream < STREAMS; stream++) {
            uint32_t entry = entries[rows[stream] + in[stream * share + i]];
            out[stream * share + i] = (uint8_t)entry;
            rows[stream] = entry >> 8;
        }
    }
    size_t row = rows[0];
    for (ptrdiff_t stream = 1; stream <= STREAMS;
         stream++) { /* the last is what four equal shares leave over */
        size_t assumed = 0;
        ptrdiff_t i = stream * share, end = stream < STREAMS ? i + share : length * step;
        for (; i != end && (row != assumed || stream == STREAMS); i += step) {
            assumed = entries[assumed + in[i]] >> 8;
            out[i] = (uint8_t)entries[row + in[i]];
            row = entries[row + in[i]] >> 8;
        }
        if (i != end) row = rows[stream];
    }
}

static NEVER_INLINE void run_pass(const pass *p, const uint8_t *in, uint8_t *out, size_t length) {
    if (p->backward) run_streams(p->entries, in + length - 1, out + length - 1, (ptrdiff_t)length, -1);
    else run_streams(p->entries, in, out, (ptrdiff_t)length, 1);
}

// %% nbs/02_csrc/08_tables.ipynb cell 11 fence 1
static void classify(const split_tables *t, span text, uint8_t *symbols) {
    memcpy(symbols, text.data, text.length);
    for (const uint8_t *p = text.data, *end = p + text.length; (p = skip_ascii(p, end)) < end;) do {
            character c = character_at(p, end);
            uint8_t *out = symbols + (p - text.data);
            out[0] = 128 + class_of(t, c.code);
            for (unsigned i = 1; i < c.size; i++) out[i] = 128 + t->classes[LATER_BYTE + p[i]];
            p += c.size;
        } while (p < end && *p > 127);
}

/* Return a 0 or 1 for each byte of the text, and then 64 zeros. `room` has twice as many bytes as those. */
static const uint8_t *find_starts(const split_tables *t, span text, uint8_t *room) {
    uint8_t *in = room, *out = room + text.length + 64, *other;
    classify(t, text, in);
    for (uint32_t i = 0; i < t->pass_count; i++, other = in, in = out, out = other)
        run_pass(&t->passes[i], in, out, text.length);
    memset(in + text.length, 0, 64);
    return in;
}

static inline bool can_cut(const split_tables *t, character before, character after) {
    return t->safe[4 * ((size_t)class_of(t, before.code) * t->class_count + class_of(t, after.code))];
}
