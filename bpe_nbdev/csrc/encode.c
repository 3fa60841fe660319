// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/22_encode.ipynb cell 6 fence 0
static bpe_status queue_with(bpe_encoder *e, splitter *s, span text) {
    return split_text(s, text, e->words && !(e->flags & HEAP_ONLY) ? encode_phrases : queue_pieces, e);
}

static bpe_status encode_segment(void *encoder, span text) {
    return queue_with(encoder, &((bpe_encoder *)encoder)->splitter, text);
}

/* For text that has been split already. */
static inline bpe_status queue_piece(bpe_encoder *e, span piece) {
    return queue_with(e, &(splitter){.rule = &split_rules[0]}, piece);
}

static MAY_BE_UNUSED bpe_status encode_piece(bpe_encoder *e, span piece) {
    return finish_queue(e, queue_piece(e, piece));
}

static bpe_status emit_id(void *encoder, uint32_t id) {
    return id == BPE_NO_ID ? BPE_NO_SUCH_TOKEN : queue_id(encoder, id);
}

static bpe_status queue_text(bpe_encoder *e, span text, const uint8_t *allowed) {
    e->segmenter.allowed = e->flags & BPE_ALLOW_SPECIAL ? e->tokenizer->added_flags : allowed;
    e->segmenter.place = e->flags & CONTINUES ? IN_SEGMENT : AT_START;
    if (e->flags & BPE_ADD_BOS && !(e->flags & CONTINUES)) TRY(emit_id(e, e->tokenizer->model.bos_id));
    TRY(visit_segments(&e->segmenter, text, 0));
    return e->flags & BPE_ADD_EOS ? emit_id(e, e->tokenizer->model.eos_id) : BPE_OK;
}

/* Append the text's ids to e->out. */
static bpe_status encode_text(bpe_encoder *e, span text, const uint8_t *allowed) {
    return finish_queue(e, queue_text(e, text, allowed));
}

// %% nbs/02_csrc/22_encode.ipynb cell 7 fence 0
/* Free the scratch lists, if together they have more than `most` items. */
static void trim_scratch(bpe_encoder *e, size_t most) {
    if (e->words) trim_scratch(e->words, most);
    const rewriter *r = &e->segmenter.rewriter;
    size_t copies = e->kept.capacity + e->segmenter.spaced.capacity + r->squeezed.capacity +
                    r->normalized.capacity + r->respelt.capacity;
    if (e->out.capacity + copies / 4 + r->parts.capacity + e->splitter.room.capacity +
                8 * e->scratch.nodes.capacity <=
            most &&
        most)
        return;
    void *owned[] = {e->out.items, e->kept.items, e->splitter.room.items, e->scratch.nodes.items,
                     e->scratch.heap.items};
    for (size_t i = 0; i < COUNT_OF(owned); i++) free(owned[i]);
    free_segmenter(&e->segmenter);
    e->out = (id_list){0};
    e->kept = e->splitter.room = (byte_list){0};
    e->scratch = (heap_scratch){0};
}
#define KEPT_SCRATCH (1 << 21)

// %% nbs/02_csrc/22_encode.ipynb cell 7 fence 1
void bpe_encoder_free(bpe_encoder *e) {
    if (!e) return;
    trim_scratch(e, 0);
    if (e->queue) free(e->queue->long_pieces.items);
    bpe_encoder_free(e->words);
    void *owned[] = {e->cache.slots, e->cache.records.items, e->queue, e->lanes,
                     e->allowed,     e->seam_cache,          e};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}

bpe_status bpe_encoder_new(const bpe_tokenizer *tokenizer, bpe_encoder **encoder) {
    if (encoder) *encoder = NULL;
    if (!tokenizer || !encoder) return BPE_BAD_ARGUMENT;
    bpe_encoder *e = calloc(1, sizeof *e);
    if (!e || !(e->queue = new_queue()) || !(e->lanes = malloc(sizeof *e->lanes)) ||
        start_cache(&e->cache) != BPE_OK ||
        (tokenizer->phrases && bpe_encoder_new(tokenizer->phrases->words, &e->words) != BPE_OK)) {
        bpe_encoder_free(e);
        return BPE_NO_MEMORY;
    }
    e->tokenizer = tokenizer;
    e->splitter = tokenizer->splitter;
    e->lanes->vectors = tokenizer->splitter.vectors;
    e->segmenter = (segmenter){.tokenizer = tokenizer,
                               .on_text = encode_segment,
                               .on_token = emit_id,
                               .text_context = e,
                               .token_context = e,
                               .poller = &e->poller};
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

// %% nbs/02_csrc/22_encode.ipynb cell 8 fence 0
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
