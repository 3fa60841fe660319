// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/20_encoder.ipynb cell 6 fence 0
typedef struct queue queue;

struct bpe_encoder {
    const bpe_tokenizer *tokenizer;
    id_list out;
    uint64_t *text_ends; /* where the queue notes the next text's end */
    size_t ids_taken;    /* by the host from `out`, which those ends count too */
    unsigned flags;
    uint8_t *allowed; /* by id; NULL until bpe_encoder_allow is called */
    uint8_t missing_byte;
    poller poller;
    segmenter segmenter;
    splitter splitter;
    piece_cache cache;
    queue *queue;
    bpe_encoder *words; /* for the early merges, if the tokenizer has phrases */
    lane_set *lanes;
    seam_cache *seam_cache; /* NULL until the seam search is in use */
    size_t heaped;          /* bytes that the heap has had before then */
    heap_scratch scratch;
    byte_list kept; /* scratch, for a piece without its missing bytes */
};

// %% nbs/02_csrc/20_encoder.ipynb cell 6 fence 1
static bpe_status consider_seams(bpe_encoder *e, size_t length) {
    const bpe_tokenizer *t = e->tokenizer;
    if (t->finish_late) {
        if (!(t->model.switches & WHOLE_PIECES) &&
            (e->heaped += length) < t->model.sections[TOKEN_DATA].length / 4)
            return BPE_OK;
        bool finished = false;
        TRY(t->finish_late(t->host, &finished));
        if (!finished) return BPE_OK;
    }
    return (e->seam_cache = calloc(1, sizeof *e->seam_cache)) ? BPE_OK : BPE_NO_MEMORY;
}

// %% nbs/02_csrc/20_encoder.ipynb cell 6 fence 2
/* Append the ids to e->out, which has room for one a byte. There is at least one byte, and each has an id. */
static bpe_status merge_bytes(bpe_encoder *e, span piece) {
    const bpe_tokenizer *t = e->tokenizer;
    size_t before = e->out.count;
    if (piece.length <= MAX_SCANNED && !(e->flags & HEAP_ONLY)) {
        merge_in_lanes(&t->model, &t->pairs, e->lanes, &piece, 1);
        e->out.count += ids_in_lane(&e->lanes->lanes[0], e->out.items + before);
    } else if (!(e->flags & HEAP_ONLY)) {
        if (!e->seam_cache) TRY(consider_seams(e, piece.length));
        if (e->seam_cache && t->seams.usable)
            TRY(merge_by_seams(&t->seams, &t->pairs, e->seam_cache, &e->poller, piece, &e->out));
    }
    if (e->out.count > before) return BPE_OK;
    uint32_t *ids = e->out.items + before;
    TRY(spell_in_ids(&t->model, piece, ids));
    size_t count = piece.length;
    if (!(e->flags & HEAP_ONLY) && e->seam_cache && t->seams.usable)
        TRY(merge_in_sweeps(&t->pairs, &e->poller, ids, &count));
    return merge_with_heap(&t->pairs, &e->scratch, &e->poller, ids, count, &e->out);
}

// %% nbs/02_csrc/20_encoder.ipynb cell 7 fence 0
static inline bpe_status expand_hidden(const model *m, id_list *out, size_t first) {
    if (LIKELY(m->public_size == m->vocab_size)) return BPE_OK;
    size_t extra = 0, from = out->count;
    for (size_t i = first; i < from; i++)
        if (!LIKELY(out->items[i] < m->public_size)) extra += token_of(m, out->items[i]).length - 1;
    if (extra) TRY(id_list_reserve(out, extra));
    for (size_t to = out->count += extra; to > from;) {
        uint32_t id = out->items[--from];
        if (id < m->public_size) out->items[--to] = id;
        else
            for (size_t i = token_of(m, id).length; i--;)
                out->items[--to] = byte_id(m, token_of(m, id).data[i]);
    }
    return BPE_OK;
}

// %% nbs/02_csrc/20_encoder.ipynb cell 7 fence 1
/* The id that the whole-piece rule gives, where merging would not; or BPE_NO_ID. */
static inline uint32_t whole_id(const bpe_tokenizer *t, span piece) {
    return t->takes_whole ? find_unmerged(t, piece) : BPE_NO_ID;
}

static inline bool has_missing_byte(const bpe_tokenizer *t, span piece) {
    for (size_t i = 0; t->lacks_bytes && i < piece.length; i++)
        if (byte_id(&t->model, piece.data[i]) == BPE_NO_ID) return true;
    return false;
}

/* Point the piece at a copy without the bytes that have no id. */
static bpe_status drop_missing(bpe_encoder *e, span *piece) {
    e->kept.count = 0;
    TRY(byte_list_reserve(&e->kept, piece->length));
    for (size_t i = 0; i < piece->length; i++) {
        if (byte_id(&e->tokenizer->model, piece->data[i]) != BPE_NO_ID) {
            e->kept.items[e->kept.count++] = piece->data[i];
        } else if (!(e->flags & BPE_DROP_MISSING)) {
            e->missing_byte = piece->data[i];
            return BPE_MISSING_BYTE;
        }
    }
    *piece = (span){e->kept.items, e->kept.count};
    return BPE_OK;
}

/* Append the ids to e->out, without the cache. The whole-piece rule is not for a mere fragment of a piece. */
static bpe_status encode_uncached(bpe_encoder *e, span piece, bool fragment) {
    TRY(id_list_reserve(&e->out, piece.length + COPIED_IDS));
    const size_t first = e->out.count;
    uint32_t id = fragment ? BPE_NO_ID : whole_id(e->tokenizer, piece);
    if (id != BPE_NO_ID) {
        e->out.items[e->out.count++] = id;
    } else {
        if (has_missing_byte(e->tokenizer, piece)) TRY(drop_missing(e, &piece));
        if (piece.length) TRY(merge_bytes(e, piece));
    }
    return expand_hidden(&e->tokenizer->model, &e->out, first);
}
