// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/25_count.ipynb cell 1 fence 0
typedef struct {
    piece_key key;
    uint64_t count;
} counted_key;
DEFINE_LIST(counted_keys, counted_key)

typedef struct {
    uint32_t *slots; /* a piece's number, which is 1 + its index; 0 if free */
    unsigned bits;
    counted_keys keys; /* by number. The first is all zeros, and matches no key. */
    byte_list data;
    u64_list ends;
} counter;

/* Distinct pieces with their counts, as the trainer takes them. */
typedef struct {
    const uint8_t *data;
    const uint64_t *ends, *counts;
    size_t count;
} piece_list;

static inline span piece_at(const uint8_t *data, const uint64_t *ends, size_t index) {
    size_t start = index ? (size_t)ends[index - 1] : 0;
    return (span){data + start, (size_t)ends[index] - start};
}

static inline size_t home_of(piece_key key, unsigned bits) { return cache_hash(key) >> (32 - bits); }

static void free_counter(counter *c) {
    free(c->slots);
    free(c->keys.items);
    free(c->data.items);
    free(c->ends.items);
}

// %% nbs/02_csrc/25_count.ipynb cell 1 fence 1
#define SLOTS_A_PIECE 4 /* at least, so that few pieces find their first slot taken */

static bpe_status make_counter_slots(counter *c, unsigned bits) {
    size_t size = (size_t)1 << bits;
    uint32_t *slots = BPE_ALLOCATE_CACHE(size * sizeof *slots);
    if (!slots) return BPE_NO_MEMORY;
    free(c->slots);
    c->slots = memset(slots, 0, size * sizeof *slots); /* a new page that is read first would fault twice */
    c->bits = bits;
    for (size_t number = 1; number <= c->ends.count; number++) {
        size_t slot = home_of(c->keys.items[number].key, bits);
        while (slots[slot]) slot = (slot + 1) & (size - 1);
        slots[slot] = (uint32_t)number;
    }
    return BPE_OK;
}

/* Make room for so many new pieces. */
static bpe_status reserve_pieces(counter *c, size_t extra) {
    size_t most = c->ends.count + extra;
    if (most >= smaller(UINT32_MAX / SLOTS_A_PIECE / 2, SIZE_MAX / 64)) return BPE_NO_MEMORY;
    TRY(u64_list_reserve(&c->ends, extra));
    TRY(counted_keys_reserve(&c->keys, extra + 1));
    if (!c->keys.count) c->keys.items[c->keys.count++] = (counted_key){{0, 0}, 0};
    if (most * SLOTS_A_PIECE < (size_t)1 << c->bits) return BPE_OK;
    return make_counter_slots(c, bits_for(most * SLOTS_A_PIECE + 4096));
}

// %% nbs/02_csrc/25_count.ipynb cell 5 fence 0
/* Room has been reserved. The piece's index goes to *index. */
static inline bpe_status add_piece(counter *c, span piece, piece_key key, uint64_t count, size_t *index) {
    size_t slot = home_of(key, c->bits);
    for (; c->slots[slot]; slot = (slot + 1) & (((size_t)1 << c->bits) - 1)) {
        counted_key *found = &c->keys.items[c->slots[slot]];
        if (!same_key(found->key, key)) continue;
        *index = c->slots[slot] - 1;
        if (is_long(key) &&
            memcmp(piece_at(c->data.items, c->ends.items, *index).data, piece.data, piece.length))
            continue;
        found->count += count;
        return found->count < count ? BPE_OVER_LIMIT : BPE_OK;
    }
    TRY(byte_list_reserve(&c->data, piece.length));
    memcpy(c->data.items + c->data.count, piece.data, piece.length);
    c->data.count += piece.length;
    *index = c->ends.count;
    c->ends.items[c->ends.count++] = c->data.count;
    c->slots[slot] = (uint32_t)c->keys.count;
    c->keys.items[c->keys.count++] = (counted_key){key, count};
    return BPE_OK;
}

// %% nbs/02_csrc/25_count.ipynb cell 5 fence 1
static inline void list_keys(key_list *keys, const counter *c, vector_level vectors, span text, size_t start,
                             const size_t *ends, size_t count) {
    const piece_cache slots = {.slots = c->slots, .shift = 32 - c->bits};
    keys->count = 0;
    for (size_t i = 0; i < count; i = keys->count, start = ends[i - 1]) {
        if (ends[i] - start <= SHORT_PIECE &&
            add_short_keys(keys, &slots, vectors, text, start, ends + i, count - i))
            continue;
        add_key(keys, &slots, key_of(text.data + start, ends[i] - start, text.data + text.length));
    }
}

/* Add a batch of pieces, once each or, with `counts`, that often. */
static ALWAYS_INLINE bpe_status add_batch(counter *c, poller *w, vector_level vectors, span text,
                                          size_t start, const size_t *ends, const uint64_t *counts,
                                          size_t count) {
    TRY(report_work(w, ends[count - 1] - start));
    TRY(reserve_pieces(c, count));
    key_list keys;
    list_keys(&keys, c, vectors, text, start, ends, count);
    const counter table = *c; /* a copy, which can stay in registers */
    counted_key *guesses[BATCH_ROOM];
    for (size_t i = 0; i < count; i++) {
        guesses[i] = &table.keys.items[table.slots[keys.hashes[i] >> (32 - table.bits)]];
        PREFETCH(guesses[i]);
    }
    uint32_t missed[BATCH_ROOM], missed_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        piece_key key = listed_key(&keys, i);
        bool is_same = same_key(guesses[i]->key, key), is_short = !is_long(key);
        bool hit = !counts & is_same & is_short;
        guesses[i]->count += hit;
        missed[missed_count] = i;
        missed_count += !hit;
    }
    for (size_t next = 0, index; next < missed_count; next++) {
        size_t i = missed[next], from = i ? ends[i - 1] : start;
        span piece = {text.data + from, ends[i] - from};
        TRY(add_piece(c, piece, listed_key(&keys, i), counts ? counts[i] : 1, &index));
    }
    return BPE_OK;
}

// %% nbs/02_csrc/25_count.ipynb cell 6 fence 0
typedef struct {
    counter *counter;
    splitter splitter;
    poller *poller;
} counting;

static bpe_status count_pieces(void *context, span text, size_t start, const size_t *ends, size_t count) {
    const counting *job = context;
    return add_batch(job->counter, job->poller, job->splitter.vectors, text, start, ends, NULL, count);
}

static bpe_status count_segment(void *context, span text) {
    return split_text(&((counting *)context)->splitter, text, count_pieces, context);
}

static bpe_status ignore_token(void *context, uint32_t id) {
    (void)context, (void)id;
    return BPE_OK;
}

static bpe_status count_from(counter *c, const bpe_tokenizer *t, poller *w, span text, text_place place) {
    counting job = {c, t->splitter, w};
    segmenter s = {.tokenizer = t,
                   .allowed = t->added_flags,
                   .on_text = count_segment,
                   .on_token = ignore_token,
                   .text_context = &job,
                   .poller = w,
                   .place = place};
    bpe_status status = visit_segments(&s, text, 0);
    free_segmenter(&s);
    free(job.splitter.room.items);
    return status;
}

static inline bpe_status count_text(counter *c, const bpe_tokenizer *t, poller *w, span text) {
    return count_from(c, t, w, text, AT_START);
}

static bpe_status add_pieces(counter *c, poller *w, piece_list pieces) {
    if (!c->ends.count) TRY(reserve_pieces(c, pieces.count + BATCH)); /* all of them will be new */
    size_t ends[BATCH];
    for (size_t first = 0; first < pieces.count; first += BATCH) {
        size_t count = smaller(BATCH, pieces.count - first);
        for (size_t i = 0; i < count; i++) ends[i] = (size_t)pieces.ends[first + i];
        span all = {pieces.data, (size_t)pieces.ends[pieces.count - 1]};
        TRY(add_batch(c, w, NO_VECTORS, all, first ? (size_t)pieces.ends[first - 1] : 0, ends,
                      pieces.counts + first, count));
    }
    return BPE_OK;
}

/* Write each piece's count, in first-seen order. */
static void list_counts(const counter *c, uint64_t *counts) {
    for (size_t i = 0; i < c->ends.count; i++) counts[i] = c->keys.items[i + 1].count;
}
