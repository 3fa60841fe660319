// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/17_encode.ipynb cell 1 fence 0
static bpe_status encode_segment(void *encoder, span text) {
    bpe_encoder *e = encoder;
    e->queue->count = 0; /* a failure may have left some */
    TRY(split_text(&e->splitter, text, queue_pieces, e));
    return empty_queue(e);
}

/* For text that has been split already. Only Python needs it. */
static MAY_BE_UNUSED bpe_status encode_piece(bpe_encoder *e, span piece) {
    e->queue->count = 0;
    if (piece.length) TRY(queue_pieces(e, piece, 0, &piece.length, 1));
    return empty_queue(e);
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

// %% nbs/02_csrc/17_encode.ipynb cell 5 fence 0
/* Free the scratch lists, if together they have more than `most` items. */
static void trim_scratch(bpe_encoder *e, size_t most) {
    if (e->out.capacity + e->kept.capacity + e->segmenter.spaced.capacity + 8 * e->scratch.nodes.capacity <=
        most)
        return;
    void *owned[] = {e->out.items, e->kept.items, e->segmenter.spaced.items, e->scratch.nodes.items,
                     e->scratch.heap.items};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
    e->out = (id_list){0};
    e->kept = e->segmenter.spaced = (byte_list){0};
    e->scratch = (heap_scratch){0};
}
#define KEPT_SCRATCH (1 << 21)

void bpe_encoder_free(bpe_encoder *e) {
    if (!e) return;
    trim_scratch(e, 0);
    void *owned[] = {e->cache.slots, e->cache.records.items, e->queue, e->lanes,
                     e->allowed,     e->seam_cache,          e};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}

bpe_status bpe_encoder_new(const bpe_tokenizer *tokenizer, bpe_encoder **encoder) {
    if (encoder) *encoder = NULL;
    if (!tokenizer || !encoder) return BPE_BAD_ARGUMENT;
    bpe_encoder *e = calloc(1, sizeof *e);
    if (!e || !(e->queue = malloc(sizeof *e->queue)) || !(e->lanes = malloc(sizeof *e->lanes)) ||
        start_cache(&e->cache) != BPE_OK) {
        bpe_encoder_free(e);
        return BPE_NO_MEMORY;
    }
    e->tokenizer = tokenizer;
    e->splitter = tokenizer->splitter;
    e->segmenter = (segmenter){tokenizer, NULL, encode_segment, emit_id, e, e, &e->poller, {0}};
    *encoder = e;
    return BPE_OK;
}

bpe_status bpe_encoder_allow(bpe_encoder *e, uint32_t special_id, bool allowed) {
    if (!e) return BPE_BAD_ARGUMENT;
    const bpe_tokenizer *t = e->tokenizer;
    if (special_id >= t->model.vocab_size || !(t->added_flags[special_id] & SPECIAL))
        return BPE_NO_SUCH_TOKEN;
    if (!e->allowed && !(e->allowed = calloc(t->model.vocab_size, 1))) return BPE_NO_MEMORY;
    e->allowed[special_id] = allowed;
    return BPE_OK;
}

bpe_status bpe_encoder_encode(bpe_encoder *e, const void *text, size_t length, unsigned flags, uint32_t *ids,
                              size_t capacity, size_t *count) {
    if (count) *count = 0;
    unsigned known_flags = BPE_ALLOW_SPECIAL | BPE_ADD_BOS | BPE_ADD_EOS | BPE_DROP_MISSING;
    if (!e || !count || (!text && length) || (!ids && capacity) || flags & ~known_flags)
        return BPE_BAD_ARGUMENT;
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

bpe_status bpe_encode(const bpe_tokenizer *tokenizer, const void *text, size_t length, unsigned flags,
                      uint32_t *ids, size_t capacity, size_t *count) {
    if (count) *count = 0;
    bpe_encoder *e;
    TRY(bpe_encoder_new(tokenizer, &e));
    bpe_status status = bpe_encoder_encode(e, text, length, flags, ids, capacity, count);
    bpe_encoder_free(e);
    return status;
}
