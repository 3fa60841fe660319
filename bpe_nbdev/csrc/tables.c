// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/08_tables.ipynb cell 9 fence 0
#define MAX_CLASSES 128
#define MAX_PASSES 256
#define FLAT_CODES 0x10000 /* the class of a code below this takes one look-up */
#define LATER_BYTE 0xD800  /* plus the byte: the code of a byte that continues a character */

typedef struct {
    const uint8_t *stored; /* the table in the file */
    uint32_t states, width;
    bool backward;
    uint32_t *entries; /* the table that is run */
} pass;

typedef struct {
    const uint8_t *ranges, *safe; /* in the file */
    uint32_t class_count, range_count, pass_count;
    unsigned stride;      /* bytes of text in one step: 1 or 2 */
    uint8_t symbols[256]; /* of an ASCII byte, or of 128 plus a class */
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

// %% nbs/02_csrc/08_tables.ipynb cell 10 fence 0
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

// %% nbs/02_csrc/08_tables.ipynb cell 10 fence 1
/* *symbols is how many symbols the pass before may write, and becomes the same for this one. */
static bpe_status load_pass(pass *p, span *rest, uint32_t *symbols) {
    const uint8_t *head = take_words(rest, 3);
    if (!head) return BPE_INCONSISTENT;
    *p = (pass){.backward = read_u32(head), .states = read_u32(head + 4), .width = read_u32(head + 8)};
    uint64_t size = (uint64_t)p->states * p->width;
    if (!(p->stored = take_words(rest, size)) || !p->states || p->width < *symbols || p->width > 256 ||
        size >> 24)
        return BPE_INCONSISTENT;
    *symbols = 1;
    for (size_t i = 0; i < size; i++) {
        uint32_t entry = read_u32(p->stored + 4 * i);
        if (entry >> 8 >= p->states) return BPE_INCONSISTENT;
        if ((uint8_t)entry >= *symbols) *symbols = (uint8_t)entry + 1u;
    }
    return BPE_OK;
}

static bpe_status build_passes(split_tables *t);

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
    while (t->pass_count < passes) TRY(load_pass(&t->passes[t->pass_count++], &rest, &symbols));
    return symbols > 2 || rest.length ? BPE_INCONSISTENT : build_passes(t);
}

static void free_tables(split_tables *t) {
    for (uint32_t i = 0; t && i < t->pass_count; i++) free(t->passes[i].entries);
    free(t);
}

// %% nbs/02_csrc/08_tables.ipynb cell 11 fence 0
#define MOST_PAIR_ENTRIES 65535

/* The symbol `width` is the padding, which writes `padding`. */
static uint32_t take_step(const pass *p, uint32_t *state, uint32_t symbol, uint32_t padding) {
    if (symbol == p->width) return padding;
    uint32_t entry = read_u32(p->stored + 4 * ((size_t)*state * p->width + symbol));
    *state = entry >> 8;
    return (uint8_t)entry;
}

/* The last pass has no `next`, and writes a plain byte for each byte of text. */
static bpe_status build_pass(pass *p, const pass *next, unsigned stride) {
    uint32_t base = p->width + 1, columns = stride == 2 ? base * base : p->width;
    uint32_t padding = next ? next->width : 0;
    if (!(p->entries = new_table((size_t)p->states * columns, sizeof *p->entries))) return BPE_NO_MEMORY;
    for (uint32_t place = 0; place < p->states * columns; place++) {
        uint32_t state = place / columns, first = place % columns % base, second = place % columns / base;
        if (stride == 2 && p->backward) second = take_step(p, &state, second, padding);
        first = take_step(p, &state, first, padding);
        if (stride == 2 && !p->backward) second = take_step(p, &state, second, padding);
        uint16_t output = (uint16_t)(first + (padding + 1) * second);
        if (stride == 2 && !next) memcpy(&output, (uint8_t[]){(uint8_t)first, (uint8_t)second}, 2);
        p->entries[place] = state * columns << 8 * stride | output;
    }
    return BPE_OK;
}

static bpe_status build_passes(split_tables *t) {
    pass *end = t->passes + t->pass_count;
    uint64_t pair_entries = 0;
    for (const pass *p = t->passes; p < end; p++)
        pair_entries += (uint64_t)p->states * (p->width + 1) * (p->width + 1);
    t->stride = pair_entries <= MOST_PAIR_ENTRIES ? 2 : 1;
    for (unsigned byte = 0; byte < 256; byte++)
        t->symbols[byte] = byte < 128 ? t->classes[byte] : (uint8_t)(byte - 128);
    for (pass *p = t->passes; p < end; p++) TRY(build_pass(p, p + 1 < end ? p + 1 : NULL, t->stride));
    return BPE_OK;
}

// %% nbs/02_csrc/08_tables.ipynb cell 13 fence 0
#define STREAMS 4

static ALWAYS_INLINE size_t column_at(const uint8_t *p, ptrdiff_t stride) {
    uint16_t pair;
    return stride == 2 ? (memcpy(&pair, p, 2), pair) : *p;
}

/* Write an entry's output, and return its next row. */
static ALWAYS_INLINE size_t follow(uint32_t entry, uint8_t *out, ptrdiff_t stride) {
    if (stride == 2) memcpy(out, &(uint16_t){(uint16_t)entry}, 2);
    else *out = (uint8_t)entry;
    return entry >> 8 * stride;
}

/* `step` is the stride, or minus that with both pointers at the last step. */
static ALWAYS_INLINE void run_streams(const uint32_t *entries, const uint8_t *in, uint8_t *out,
                                      ptrdiff_t steps, ptrdiff_t step) {
    size_t rows[STREAMS] = {0};
    const ptrdiff_t share = steps / STREAMS * step, stride = step < 0 ? -step : step;
    for (ptrdiff_t i = 0; i != share; i += step) {
        UNROLL(4)
        for (ptrdiff_t stream = 0, at = i; stream < STREAMS; stream++, at += share)
            rows[stream] = follow(entries[rows[stream] + column_at(in + at, stride)], out + at, stride);
    }
    size_t row = rows[0];
    for (ptrdiff_t stream = 1; stream <= STREAMS; stream++) {
        /* The last is what four equal shares leave over. */
        size_t assumed = 0;
        ptrdiff_t i = stream * share, end = stream < STREAMS ? i + share : steps * step;
        for (; i != end && (row != assumed || stream == STREAMS); i += step) {
            assumed = entries[assumed + column_at(in + i, stride)] >> 8 * stride;
            row = follow(entries[row + column_at(in + i, stride)], out + i, stride);
        }
        if (i != end) row = rows[stream];
    }
}

/* Each of the four calls is compiled to a loop of its own, with its step as a constant. */
static NEVER_INLINE void run_pass(const pass *p, const uint8_t *in, uint8_t *out, ptrdiff_t steps,
                                  unsigned stride) {
    ptrdiff_t last = (steps - 1) * (ptrdiff_t)stride;
    if (stride == 2 && p->backward) run_streams(p->entries, in + last, out + last, steps, -2);
    else if (stride == 2) run_streams(p->entries, in, out, steps, 2);
    else if (p->backward) run_streams(p->entries, in + last, out + last, steps, -1);
    else run_streams(p->entries, in, out, steps, 1);
}

// %% nbs/02_csrc/08_tables.ipynb cell 14 fence 0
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

// %% nbs/02_csrc/08_tables.ipynb cell 14 fence 1
#ifdef IS_X86
/* Do the whole blocks, and return how many bytes those are. `base` is below 128. */
static WITH_WIDE_VECTORS size_t wide_make_columns(const uint8_t *symbols, uint32_t base, uint8_t *p,
                                                  size_t length) {
    const __m512i first_half = _mm512_loadu_si512(symbols), second_half = _mm512_loadu_si512(symbols + 64);
    const __m512i weights = _mm512_set1_epi16((short)(base << 8 | 1));
    size_t done = 0;
    for (; length - done >= 64; done += 64) {
        __m512i bytes = _mm512_loadu_si512(p + done);
        __m512i of_ascii = _mm512_permutex2var_epi8(first_half, bytes, second_half);
        __m512i of_all = _mm512_mask_sub_epi8(of_ascii, _mm512_movepi8_mask(bytes), bytes, WIDE_SPLAT(128));
        _mm512_storeu_si512(p + done, _mm512_maddubs_epi16(of_all, weights));
    }
    return done;
}
#endif

static void make_columns(const split_tables *t, vector_level vectors, uint8_t *p, size_t length) {
    const uint8_t *symbols = t->symbols;
    uint32_t padding = t->passes[0].width, base = padding + 1;
    if (t->stride == 1) {
        for (size_t i = 0; i < length; i++) p[i] = symbols[p[i]];
        return;
    }
    size_t done = 0;
    IF_WIDE(vectors == WIDE_VECTORS && base < 128, done = wide_make_columns(symbols, base, p, length));
    UNROLL(4)
    for (size_t i = done / 2; i < length / 2; i++)
        follow(symbols[p[2 * i]] + base * symbols[p[2 * i + 1]], p + 2 * i, 2);
    if (length % 2) follow(symbols[p[length - 1]] + base * padding, p + length - 1, 2);
}

/* Return a 0 or 1 for each byte of the text, and then 64 zeros. `room` has twice as many bytes as those. */
static const uint8_t *find_starts(const split_tables *t, vector_level vectors, span text, uint8_t *room) {
    uint8_t *in = room, *out = room + text.length + 64, *other;
    classify(t, text, in);
    make_columns(t, vectors, in, text.length);
    for (uint32_t i = 0; i < t->pass_count; i++, other = in, in = out, out = other)
        run_pass(&t->passes[i], in, out, (ptrdiff_t)((text.length + t->stride - 1) / t->stride), t->stride);
    memset(in + text.length, 0, 64);
    return in;
}

static inline bool can_cut(const split_tables *t, character before, character after) {
    return t->safe[4 * ((size_t)class_of(t, before.code) * t->class_count + class_of(t, after.code))];
}
