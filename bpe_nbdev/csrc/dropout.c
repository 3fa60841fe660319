// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/01_core/10_dropout.ipynb cell 13 fence 0
typedef struct {
    bpe_encoder *encoder;
    uint64_t threshold; /* the probability, times 2^53 */
    uint64_t seed, state;
    bool seeds_segments;
} dropper;

static inline uint64_t scrambled(uint64_t x) {
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

static inline bool dropped(dropper *d) {
    uint64_t random = scrambled(d->state + 1);
    d->state += GOLDEN;
    return random >> 11 < d->threshold;
}

static bpe_status merge_with_dropout(dropper *d, span piece) {
    bpe_encoder *e = d->encoder;
    heap_scratch *s = &e->scratch;
    uint32_t *ids = e->out.items + e->out.count;
    TRY(spell_in_ids(&e->tokenizer->model, piece, ids));
    TRY(start_heap(&e->tokenizer->pairs, s, &e->poller, ids, piece.length));
    uint64_t *end = s->heap.items + s->heap.capacity, *waiting = end; /* the far end of the heap's own room */
    while (s->heap.count) {
        TRY(report_work(&e->poller, 1));
        uint64_t entry = heap_pop(&s->heap);
        if (is_stale(s, entry)) continue;
        if (entry >> 32 >= e->tokenizer->model.join_count && dropped(d)) { /* a character is always joined */
            *--waiting = entry;
            continue;
        }
        while (waiting < end) heap_push(&s->heap, *waiting++);
        merge_entry(&e->tokenizer->pairs, s, entry);
    }
    collect_ids(s, &e->out);
    return BPE_OK;
}

// %% nbs/01_core/10_dropout.ipynb cell 13 fence 1
#define LONGEST_WORD 64

static bpe_status dropout_piece(dropper *d, span piece) {
    bpe_encoder *e = d->encoder;
    if (has_missing_byte(e->tokenizer, piece)) TRY(drop_missing(e, &piece));
    TRY(id_list_reserve(&e->out, piece.length));
    size_t first = e->out.count;
    for (size_t start = 0, end = 1; end <= piece.length; end++) {
        if (end < piece.length && (piece.length <= LONGEST_WORD ||
                                   e->tokenizer->pairs.crossable[piece.data[end - 1]][piece.data[end]]))
            continue;
        TRY(merge_with_dropout(d, (span){piece.data + start, end - start}));
        start = end;
    }
    return expand_hidden(&e->tokenizer->model, &e->out, first);
}

static bpe_status dropout_pieces(void *d, span text, size_t start, const size_t *ends, size_t count) {
    for (size_t i = 0; i < count; start = ends[i++])
        TRY(dropout_piece(d, (span){text.data + start, ends[i] - start}));
    return BPE_OK;
}

// %% nbs/01_core/10_dropout.ipynb cell 14 fence 0
static void set_seed(dropper *d, uint64_t seed) {
    d->seed = seed;
    d->state = scrambled(seed);
}

static bpe_status dropout_segment(void *context, span text) {
    dropper *d = context;
    if (d->seeds_segments) set_seed(d, scrambled(d->seed));
    return split_text(&d->encoder->splitter, text, dropout_pieces, d);
}

static bpe_status dropout_token(void *context, uint32_t id) {
    dropper *d = context;
    if (d->seeds_segments) set_seed(d, scrambled(d->seed));
    return emit_id(d->encoder, id);
}

/* From now on the encoder's segments go to `d`. */
static void start_dropout(dropper *d, bpe_encoder *e, double probability) {
    const bpe_tokenizer *t = e->tokenizer;
    *d = (dropper){.encoder = e,
                   .threshold = (uint64_t)(probability * 0x1p53),
                   .seeds_segments = t->model.switches & NFC || t->splitter.tables};
    e->segmenter.on_text = dropout_segment;
    e->segmenter.on_token = dropout_token;
    e->segmenter.text_context = e->segmenter.token_context = d;
}
