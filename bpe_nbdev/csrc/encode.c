// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/2_engine/13_encode.ipynb cell 1 fence 0
#define HEAP_ONLY (1u << 16) /* a flag for tests: the plain road for every piece */

struct bpe_encoder {
    const bpe_tokenizer *tokenizer;
    id_list out;
    unsigned flags;
    piece_cache cache;
    segmenter segmenter;
    heap_scratch scratch;
    byte_list kept;   /* scratch, for a piece without its missing bytes */
    uint8_t *allowed; /* by id; NULL until bpe_encoder_allow is called */
    uint8_t missing_byte;
    watch watch;
    verdicts *verdicts; /* NULL until the first seam search */
};

static bpe_status merge_bytes(bpe_encoder *e, span piece, bool fragment) {
    const bpe_tokenizer *t = e->tokenizer;
    bool by_seams = t->seams.usable && fragment; /* a fragment has many merges to a token, which the seams skip */
    if (piece.length <= MAX_SCANNED && !by_seams && !(e->flags & HEAP_ONLY)) {
        merge_by_scanning(&t->model, &t->pairs, piece, &e->out);
        return BPE_OK;
    }
    size_t before = e->out.count;
    if (t->seams.usable && !(e->flags & HEAP_ONLY)) {
        if (!e->verdicts && !(e->verdicts = calloc(1, sizeof *e->verdicts))) return BPE_NO_MEMORY;
        TRY(merge_by_seams(&t->seams, &t->pairs, e->verdicts, &e->watch, piece, &e->out));
    }
    return e->out.count > before ? BPE_OK : merge_with_heap(&t->model, &t->pairs, &e->scratch, &e->watch, piece, &e->out);
}

// %% nbs/2_engine/13_encode.ipynb cell 2 fence 0
/* Like split_batch, for the fragments of a piece. */
static size_t cut_batch(const pair_table *pairs, span piece, size_t start, size_t *ends) {
    size_t count = 0, position = start + 1;
    for (; position < piece.length && count < BATCH; position++) {
        ends[count] = position; /* written always and kept only at a cut: no branch to guess */
        count += !crossable(pairs, piece.data[position - 1], piece.data[position]);
    }
    if (count < BATCH) ends[count++] = piece.length;
    return count;
}

// %% nbs/2_engine/13_encode.ipynb cell 2 fence 1
#define FRAGMENT_KEY (UINT64_C(1) << 63)

static bpe_status encode_batch(bpe_encoder *e, span text, size_t start, const size_t *ends, size_t count, bool fragments);

static bpe_status merge_piece(bpe_encoder *e, span piece) {
    if (piece.length <= SHORT_PIECE || e->flags & HEAP_ONLY) return merge_bytes(e, piece, false);
    size_t ends[BATCH];
    for (size_t start = 0, count; start < piece.length; start = ends[count - 1]) {
        count = cut_batch(&e->tokenizer->pairs, piece, start, ends);
        if (ends[0] - start == piece.length) return merge_bytes(e, piece, false);
        TRY(encode_batch(e, piece, start, ends, count, true));
    }
    return BPE_OK;
}

/* Copy the piece to e->kept without the bytes that have no id. */
static bpe_status drop_missing(bpe_encoder *e, span piece) {
    e->kept.count = 0;
    TRY(byte_list_reserve(&e->kept, piece.length));
    for (size_t i = 0; i < piece.length; i++) {
        if (word_at(&e->tokenizer->model, BYTE_IDS, piece.data[i]) != BPE_NO_ID) {
            e->kept.items[e->kept.count++] = piece.data[i];
        } else if (!(e->flags & BPE_DROP_MISSING)) {
            e->missing_byte = piece.data[i];
            return BPE_MISSING_BYTE;
        }
    }
    return BPE_OK;
}

/* *cacheable becomes false if bytes were dropped: a later call may not want that. */
static bpe_status encode_new_piece(bpe_encoder *e, span piece, bool *cacheable) {
    const bpe_tokenizer *t = e->tokenizer;
    uint32_t id = t->model.switches & WHOLE_PIECES ? find_unmerged(t, piece) : BPE_NO_ID;
    if (id != BPE_NO_ID) {
        e->out.items[e->out.count++] = id;
        return BPE_OK;
    }
    if (t->lacks_bytes) {
        TRY(drop_missing(e, piece));
        *cacheable &= e->kept.count == piece.length;
        piece = (span){e->kept.items, e->kept.count};
    }
    return piece.length ? merge_piece(e, piece) : BPE_OK;
}

static NEVER_INLINE bpe_status encode_slowly(bpe_encoder *e, span piece, piece_key key, bool fragment) {
    bool in_piece = fragment && e->tokenizer->split->family != UNSPLIT; /* whose own entry will serve for it */
    bool cached = piece.length <= (in_piece ? SHORT_PIECE : MAX_CACHED_PIECE) && !(e->flags & HEAP_ONLY);
    if (cached && recall(&e->cache, find_entry(&e->cache, key), piece, &e->out)) return BPE_OK;
    size_t before = e->out.count;
    TRY(fragment ? merge_bytes(e, piece, true) : encode_new_piece(e, piece, &cached));
    return cached ? remember(&e->cache, key, piece, e->out.items + before, e->out.count - before) : BPE_OK;
}

// %% nbs/2_engine/13_encode.ipynb cell 3 fence 0
#define LEAD 40

static bpe_status encode_batch(bpe_encoder *e, span text, size_t start, const size_t *ends, size_t count, bool fragments) {
    TRY(report_work(&e->watch, ends[count - 1] - start));
    TRY(id_list_reserve(&e->out, ends[count - 1] - start + OVERRUN));
    struct { piece_key key; size_t home; } wanted[BATCH_ROOM];
    uint64_t mark = fragments && e->tokenizer->model.switches & WHOLE_PIECES ? FRAGMENT_KEY : 0;
    const cache_entry *entries = e->cache.entries; /* copies, which the compiler can keep in registers */
    const unsigned bits = e->cache.bits;
    for (size_t i = 0, from = start; i < count; from = ends[i++]) {
        piece_key key = key_of(text.data + from, ends[i] - from, text.data + text.length);
        key.high |= mark;
        wanted[i].key = key;
        wanted[i].home = home_of(key, bits);
        if (i < LEAD) PREFETCH(&entries[wanted[i].home]);
    }
    uint32_t *out = e->out.items + e->out.count, most = e->flags & HEAP_ONLY ? 0 : INLINE_IDS;
    for (size_t i = 0; i < count; i++) {
        if (LIKELY(i + LEAD < count)) PREFETCH(&entries[wanted[i + LEAD].home]);
        const cache_entry *entry = &entries[wanted[i].home];
        if (LIKELY(same_key(entry->key, wanted[i].key) && entry->count <= most)) {
            memcpy(out, entry->ids, sizeof entry->ids);
            out += entry->count;
            continue;
        }
        size_t first = i ? ends[i - 1] : start;
        e->out.count = (size_t)(out - e->out.items);
        TRY(encode_slowly(e, (span){text.data + first, ends[i] - first}, wanted[i].key, fragments));
        out = e->out.items + e->out.count;
        entries = e->cache.entries; /* if the table grew, the old homes merely miss */
    }
    e->out.count = (size_t)(out - e->out.items);
    return BPE_OK;
}

static bpe_status encode_piece(bpe_encoder *e, span piece) {
    return piece.length ? encode_batch(e, piece, 0, &piece.length, 1, false) : BPE_OK;
}

static bpe_status encode_segment(void *encoder, span text) {
    bpe_encoder *e = encoder;
    if (e->tokenizer->split->family == UNSPLIT) return encode_piece(e, text);
    size_t ends[BATCH_ROOM];
    for (size_t start = 0, count; start < text.length; start = ends[count - 1]) {
        count = split_batch(e->tokenizer->split, e->tokenizer->use_blocks, text, start, ends);
        TRY(encode_batch(e, text, start, ends, count, false));
    }
    return BPE_OK;
}

static bpe_status emit_id(void *encoder, uint32_t id) {
    bpe_encoder *e = encoder;
    if (id == BPE_NO_ID) return BPE_NO_SUCH_TOKEN;
    TRY(id_list_reserve(&e->out, 1));
    e->out.items[e->out.count++] = id;
    return BPE_OK;
}

/* Append the text's ids to e->out. */
static bpe_status encode_text(bpe_encoder *e, span text, const uint8_t *allowed) {
    e->segmenter.allowed = e->flags & BPE_ALLOW_SPECIAL ? e->tokenizer->added_flags : allowed;
    if (e->flags & BPE_ADD_BOS) TRY(emit_id(e, e->tokenizer->model.bos_id));
    TRY(visit_segments(&e->segmenter, text, 0));
    return e->flags & BPE_ADD_EOS ? emit_id(e, e->tokenizer->model.eos_id) : BPE_OK;
}

// %% nbs/2_engine/13_encode.ipynb cell 4 fence 0
/* Free the scratch lists, if together they have more than `most` items. */
static void trim_scratch(bpe_encoder *e, size_t most) {
    if (e->out.capacity + e->kept.capacity + e->segmenter.spaced.capacity + 8 * e->scratch.nodes.capacity <= most) return;
    void *owned[] = {e->out.items, e->kept.items, e->segmenter.spaced.items, e->scratch.nodes.items, e->scratch.heap.items};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
    e->out = (id_list){0};
    e->kept = e->segmenter.spaced = (byte_list){0};
    e->scratch = (heap_scratch){0};
}
#define KEPT_SCRATCH (1 << 21)

void bpe_encoder_free(bpe_encoder *e) {
    if (!e) return;
    trim_scratch(e, 0);
    free(e->cache.allocation);
    free(e->cache.spill.items);
    free(e->allowed);
    free(e->verdicts);
    free(e);
}

bpe_status bpe_encoder_new(const bpe_tokenizer *tokenizer, bpe_encoder **encoder) {
    if (encoder) *encoder = NULL;
    if (!tokenizer || !encoder) return BPE_BAD_ARGUMENT;
    bpe_encoder *e = calloc(1, sizeof *e);
    if (!e || resize_cache(&e->cache, MIN_CACHE_BITS) != BPE_OK) {
        free(e);
        return BPE_NO_MEMORY;
    }
    e->tokenizer = tokenizer;
    e->segmenter = (segmenter){tokenizer, NULL, encode_segment, emit_id, e, e, {0}};
    *encoder = e;
    return BPE_OK;
}

bpe_status bpe_encoder_allow(bpe_encoder *e, uint32_t special_id, bool allowed) {
    if (!e) return BPE_BAD_ARGUMENT;
    const bpe_tokenizer *t = e->tokenizer;
    if (special_id >= t->model.vocab_size || !(t->added_flags[special_id] & SPECIAL)) return BPE_NO_SUCH_TOKEN;
    if (!e->allowed && !(e->allowed = calloc(t->model.vocab_size, 1))) return BPE_NO_MEMORY;
    e->allowed[special_id] = allowed;
    return BPE_OK;
}

bpe_status bpe_encoder_encode(bpe_encoder *e, const void *text, size_t length, unsigned flags, uint32_t *ids,
                              size_t capacity, size_t *count) {
    if (count) *count = 0;
    unsigned known_flags = BPE_ALLOW_SPECIAL | BPE_ADD_BOS | BPE_ADD_EOS | BPE_DROP_MISSING;
    if (!e || !count || (!text && length) || (!ids && capacity) || flags & ~known_flags) return BPE_BAD_ARGUMENT;
    e->flags = flags;
    e->out.count = 0;
    bpe_status status = encode_text(e, (span){text, length}, e->allowed);
    if (status == BPE_OK) {
        *count = e->out.count;
        if (*count > capacity) status = BPE_BUFFER_TOO_SMALL;
        else if (*count) memcpy(ids, e->out.items, *count * sizeof *ids);
    }
    trim_scratch(e, KEPT_SCRATCH);
    return status;
}

bpe_status bpe_encode(const bpe_tokenizer *tokenizer, const void *text, size_t length, unsigned flags, uint32_t *ids,
                      size_t capacity, size_t *count) {
    if (count) *count = 0;
    bpe_encoder *e;
    TRY(bpe_encoder_new(tokenizer, &e));
    bpe_status status = bpe_encoder_encode(e, text, length, flags, ids, capacity, count);
    bpe_encoder_free(e);
    return status;
}
