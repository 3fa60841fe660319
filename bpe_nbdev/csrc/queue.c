// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/21_queue.ipynb cell 6 fence 0
/* Like split_batch, for the fragments of the piece that ends at `end`. */
static size_t cut_batch(const bpe_tokenizer *t, const uint8_t *text, size_t start, size_t end, size_t *ends) {
    bool (*crossable)[256] = t->pairs.crossable;
    const wide_joins *joins = t->joins;
    size_t count = 0, position = start + 1;
    while (position < end && count < BATCH) {
        ends[count] = position; /* written always and kept only at a cut: no branch to mispredict */
        uint8_t before = text[position - 1], after = text[position];
        bool safe = !crossable[before][after];
        if (after >= FIRST_WIDE && joins && position >= 3 && end - position >= 3) {
            count += safe || !may_join(joins, text + position);
            position += 3;
        } else if (after >= 0xC0) { /* a character of two bytes */
            count += safe;
            position += 2;
        } else {
            count += safe & ((before != after) | (position % 8 == 0));
            position++;
        }
    }
    if (count < BATCH) ends[count++] = end;
    return count;
}

// %% nbs/02_csrc/21_queue.ipynb cell 9 fence 0
#define QUEUED 1024
#define QUEUE_ROOM (QUEUED + BATCH_ROOM + BATCH)

/* Where the whole-piece rule matters, a fragment must not share the record of a piece with the same bytes. */
#define FRAGMENT_KEY (UINT64_C(1) << 63)

typedef struct {
    piece_key key;
    const uint8_t *bytes;
    uint32_t hash, record; /* the record is only a candidate */
} entry;

struct queue {
    size_t count;
    entry entries[QUEUE_ROOM];
    entry *doubtful[QUEUE_ROOM]; /* those whose first slot has another tag */
};

static inline span span_in(const entry *u) { return (span){u->bytes, length_of(u->key)}; }

// %% nbs/02_csrc/21_queue.ipynb cell 10 fence 0
static NEVER_INLINE bpe_status write_slowly(bpe_encoder *e, const entry *u) {
    span piece = span_in(u);
    bool cached = piece.length <= MAX_CACHED_PIECE &&
                  !has_missing_byte(e->tokenizer, piece); /* a later call may want the error */
    uint32_t *slot = cached ? find_slot(&e->cache, u->key, u->bytes) : NULL;
    size_t before = e->out.count;
    if (!cached || !*slot) {
        TRY(encode_uncached(e, piece, u->key.high & FRAGMENT_KEY));
        return cached
                   ? remember(&e->cache, slot, u->key, u->bytes, e->out.items + before, e->out.count - before)
                   : BPE_OK;
    }
    const uint32_t *record = e->cache.records.items + (*slot >> 8);
    TRY(id_list_reserve(&e->out, piece.length + COPIED_IDS));
    copy_ids(e->out.items + before, record + RECORD_IDS, count_in(record));
    e->out.count += count_in(record);
    return BPE_OK;
}

// %% nbs/02_csrc/21_queue.ipynb cell 10 fence 1
/* Write entries up to the first whose record is not confirmed, and return that. There is room for 16 ids
 * each. */
static inline const entry *write_hits(const uint32_t *records, const entry *u, const entry *end,
                                      id_list *out) {
    uint32_t *next = out->items + out->count;
    for (; u < end; u++) {
        const uint32_t *record = records + u->record, count = record[RECORD_COUNT];
        if (!LIKELY(same_key(key_in(record), u->key))) break;
        memcpy(next, record + RECORD_IDS, COPIED_IDS * sizeof *next);
        if (!LIKELY(count <= COPIED_IDS)) {
            if (count >= UNCONFIRMED) break;
            memcpy(next, record + RECORD_IDS, (SHORT_PIECE + 1) * sizeof *next);
        }
        next += count;
    }
    out->count = (size_t)(next - out->items);
    return u;
}

static NEVER_INLINE bpe_status write_ids(bpe_encoder *e) {
    for (const entry *u = e->queue->entries, *end = u + e->queue->count; u < end;) {
        TRY(id_list_reserve(&e->out, (SHORT_PIECE + 1) * (size_t)(end - u)));
        u = write_hits(e->cache.records.items, u, end, &e->out);
        if (u < end) TRY(write_slowly(e, u++));
    }
    return BPE_OK;
}

// %% nbs/02_csrc/21_queue.ipynb cell 11 fence 0
typedef struct {
    size_t count;
    entry *entries[LANES];
    uint32_t *slots[LANES]; /* which are claimed */
    span pieces[LANES];
} new_entries;

/* Merge and remember them, and empty the list. */
static bpe_status merge_new_entries(bpe_encoder *e, new_entries *list) {
    merge_in_lanes(&e->tokenizer->model, &e->tokenizer->pairs, e->lanes, list->pieces, list->count);
    for (size_t i = 0; i < list->count; i++) {
        entry *u = list->entries[i];
        uint32_t ids[MAX_SCANNED + COPIED_IDS];
        TRY(remember(&e->cache, list->slots[i], u->key, u->bytes, ids,
                     ids_in_lane(&e->lanes->lanes[i], ids)));
        u->record = *list->slots[i] >> 8;
    }
    list->count = 0;
    return BPE_OK;
}

static inline bool fits_a_lane(const bpe_tokenizer *t, const entry *u) {
    span piece = span_in(u);
    return piece.length <= MAX_SCANNED && !has_missing_byte(t, piece) &&
           (u->key.high & FRAGMENT_KEY || whole_id(t, piece) == BPE_NO_ID);
}

// %% nbs/02_csrc/21_queue.ipynb cell 11 fence 1
/* Take each entry's first slot for its own, and return how many are doubtful. */
static NEVER_INLINE size_t probe_first_slots(const piece_cache *c, queue *q) {
    const uint32_t *slots = c->slots, *records = c->records.items; /* copies, which can stay in registers */
    const unsigned shift = c->shift;
    size_t count = 0;
    for (entry *u = q->entries, *end = u + q->count; u < end; u++) {
        uint32_t hash = u->hash, slot = slots[hash >> shift];
        const uint32_t *record = records + (u->record = slot >> 8);
        PREFETCH(record);
        PREFETCH(record + RECORD_IDS + COPIED_IDS - 1); /* it may lie across two lines */
        q->doubtful[count] = u;
        count += (uint8_t)slot != (uint8_t)hash;
    }
    return count;
}

static NEVER_INLINE bpe_status probe_slots(bpe_encoder *e) {
    new_entries list;
    list.count = 0;
    for (size_t i = 0, count = probe_first_slots(&e->cache, e->queue); i < count; i++) {
        entry *u = e->queue->doubtful[i];
        uint32_t *slot = next_with_tag(&e->cache, u->hash, u->hash >> e->cache.shift);
        PREFETCH(e->cache.records.items + (u->record = *slot >> 8));
        if (*slot || !fits_a_lane(e->tokenizer, u)) continue;
        claim(&e->cache, list.slots[list.count] = slot, u->hash);
        list.pieces[list.count] = span_in(u);
        list.entries[list.count++] = u;
        if (list.count == LANES) TRY(merge_new_entries(e, &list));
    }
    return list.count ? merge_new_entries(e, &list) : BPE_OK;
}

/* Append the ids of all that is queued to e->out. */
static bpe_status empty_queue(bpe_encoder *e) {
    TRY(make_room(&e->cache, e->queue->count));
    TRY(probe_slots(e));
    TRY(write_ids(e));
    e->queue->count = 0;
    return BPE_OK;
}

// %% nbs/02_csrc/21_queue.ipynb cell 12 fence 0
/* Queue pieces up to the first long one, and return how many. Sixteen bytes can be read at each. */
static NEVER_INLINE size_t queue_short(bpe_encoder *e, const uint8_t *text, size_t start, const size_t *ends,
                                       size_t count) {
    entry *u = e->queue->entries + e->queue->count;
    const uint32_t *slots = e->cache.slots;
    const unsigned shift = e->cache.shift;
    const uint64_t seed = BPE_HASH_SEED;
    size_t i = 0;
    for (size_t end; i < count && LIKELY((end = ends[i]) - start <= SHORT_PIECE); i++, u++, start = end) {
        piece_key key = u->key = short_key(u->bytes = text + start, end - start);
        uint32_t hash = u->hash = (uint32_t)(hash_with(key, seed) >> 32);
        PREFETCH(&slots[hash >> shift]);
    }
    e->queue->count += i;
    return i;
}

static void queue_any(bpe_encoder *e, span text, span piece, uint64_t mark) {
    piece_key key = key_of(piece.data, piece.length, text.data + text.length);
    key.high |= mark;
    e->queue->entries[e->queue->count++] = (entry){key, piece.data, cache_hash(key), 0};
    PREFETCH(&e->cache.slots[cache_hash(key) >> e->cache.shift]);
}

// %% nbs/02_csrc/21_queue.ipynb cell 12 fence 1
static bpe_status queue_fragments(bpe_encoder *e, span text, size_t start, size_t end);

/* Queue the text from `start` to each of `ends` in turn. A long piece is replaced by its fragments. */
static ALWAYS_INLINE bpe_status queue_batch(bpe_encoder *e, span text, size_t start, const size_t *ends,
                                            size_t count, bool fragments) {
    TRY(report_work(&e->poller, count));
    const uint64_t mark = fragments && e->tokenizer->takes_whole ? FRAGMENT_KEY : 0;
    size_t plain = mark ? 0 : count; /* how many of the pieces queue_short may be given */
    while (plain && text.length - ends[plain - 1] < 16) plain--;
    for (size_t i = 0; i < count; start = ends[i++]) {
        if (i < plain && (i += queue_short(e, text.data, start, ends + i, plain - i))) start = ends[i - 1];
        if (i == count) break;
        span piece = {text.data + start, ends[i] - start};
        if (piece.length > SHORT_PIECE && !fragments && whole_id(e->tokenizer, piece) == BPE_NO_ID)
            TRY(queue_fragments(e, text, start, ends[i]));
        else queue_any(e, text, piece, mark);
    }
    return e->queue->count < QUEUED ? BPE_OK : empty_queue(e);
}

static NEVER_INLINE bpe_status queue_fragments(bpe_encoder *e, span text, size_t start, size_t end) {
    size_t ends[BATCH];
    for (size_t count; start < end; start = ends[count - 1]) {
        count = cut_batch(e->tokenizer, text.data, start, end, ends);
        TRY(queue_batch(e, text, start, ends, count, true));
    }
    return BPE_OK;
}

static NEVER_INLINE bpe_status queue_pieces(void *encoder, span text, size_t start, const size_t *ends,
                                            size_t count) {
    bpe_encoder *e = encoder;
    if (!(e->flags & HEAP_ONLY)) return queue_batch(e, text, start, ends, count, false);
    for (size_t i = 0; i < count; start = ends[i++])
        TRY(encode_uncached(e, (span){text.data + start, ends[i] - start}, false));
    return BPE_OK;
}
