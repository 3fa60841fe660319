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
/* Where the whole-piece rule matters, a fragment must not share the record of a piece with the same bytes. */
#define FRAGMENT_KEY (UINT64_C(1) << 63)
#define ID_KEY (UINT64_C(1) << 62) /* the low word is an id, or END_OF_TEXT */
#define END_OF_TEXT BPE_NO_ID

struct queue {
    key_list keys;
    uint32_t records[QUEUE_ROOM];  /* only candidates */
    uint32_t bytes_at[QUEUE_ROOM]; /* where a long piece is in `long_pieces` */
    uint16_t doubtful[QUEUE_ROOM]; /* the entries whose first slot has another tag */
    byte_list long_pieces;
};

static queue *new_queue(void) {
    queue *q = malloc(sizeof *q);
    if (!q) return NULL;
    q->keys.count = 0;
    q->long_pieces = (byte_list){0};
    return q;
}

/* A short piece is written to room[16]. */
static inline span piece_in(const queue *q, size_t entry, uint8_t *room) {
    const piece_key key = listed_key(&q->keys, entry);
    if (is_long(key)) return (span){q->long_pieces.items + q->bytes_at[entry], length_of(key)};
    write_u64(room, key.low);
    write_u64(room + 8, key.high);
    return (span){room, length_of(key)};
}

// %% nbs/02_csrc/21_queue.ipynb cell 10 fence 0
static inline bpe_status write_id(bpe_encoder *e, uint32_t id) {
    TRY(id_list_reserve(&e->out, 1));
    if (id == END_OF_TEXT) *e->text_ends++ = e->ids_taken + e->out.count;
    else e->out.items[e->out.count++] = id;
    return BPE_OK;
}

static NEVER_INLINE bpe_status write_slowly(bpe_encoder *e, size_t entry) {
    const piece_key key = listed_key(&e->queue->keys, entry);
    if (key.high == ID_KEY) return write_id(e, (uint32_t)key.low);
    uint8_t room[16];
    const span piece = piece_in(e->queue, entry, room);
    const bool fragment = key.high & FRAGMENT_KEY;
    if (has_missing_byte(e->tokenizer, piece)) /* not for the cache, as a later call may want the error */
        return encode_uncached(e, piece, fragment);
    uint32_t *slot = find_slot(&e->cache, key, piece.data);
    const size_t first = e->out.count;
    if (!*slot) {
        TRY(encode_uncached(e, piece, fragment));
        return remember(&e->cache, slot, key, piece.data, e->out.items + first, e->out.count - first);
    }
    const uint32_t *record = e->cache.records.items + (*slot >> 8);
    TRY(id_list_reserve(&e->out, piece.length + COPIED_IDS));
    copy_ids(e->out.items + first, record + RECORD_IDS, count_in(record));
    e->out.count += count_in(record);
    return BPE_OK;
}

// %% nbs/02_csrc/21_queue.ipynb cell 10 fence 1
/* Write entries up to the first whose record is not confirmed, and return that. There is room for 16 ids
 * each. */
static NEVER_INLINE size_t write_hits(const uint32_t *records, const queue *q, size_t entry, id_list *out) {
    uint32_t *next = out->items + out->count;
    const size_t end = q->keys.count;
    UNROLL(2)
    for (; entry < end; entry++) {
        const uint32_t *record = records + q->records[entry], count = record[RECORD_COUNT];
        if (!LIKELY(same_key(key_in(record), listed_key(&q->keys, entry)))) break;
        memcpy(next, record + RECORD_IDS, COPIED_IDS * sizeof *next);
        if (!LIKELY(count <= COPIED_IDS)) {
            if (count >= UNCONFIRMED) break;
            memcpy(next, record + RECORD_IDS, (SHORT_PIECE + 1) * sizeof *next);
        }
        next += count;
    }
    out->count = (size_t)(next - out->items);
    return entry;
}

static bpe_status write_ids(bpe_encoder *e) {
    for (size_t entry = 0, end = e->queue->keys.count; entry < end;) {
        TRY(id_list_reserve(&e->out, (SHORT_PIECE + 1) * (end - entry)));
        entry = write_hits(e->cache.records.items, e->queue, entry, &e->out);
        if (entry < end) TRY(write_slowly(e, entry++));
    }
    return BPE_OK;
}

// %% nbs/02_csrc/21_queue.ipynb cell 11 fence 0
typedef struct {
    size_t count, entries[LANES];
    uint32_t *slots[LANES]; /* which are claimed */
    span pieces[LANES];
    uint8_t room[LANES][16];
} new_entries;

/* Merge and remember them, and empty the list. Their ids pass through the spare room of e->out. */
static NEVER_INLINE bpe_status merge_new_entries(bpe_encoder *e, new_entries *list) {
    const model *m = &e->tokenizer->model;
    merge_in_lanes(m, &e->tokenizer->pairs, e->lanes, list->pieces, list->count);
    TRY(id_list_reserve(&e->out, MAX_SCANNED + COPIED_IDS));
    for (size_t i = 0; i < list->count; i++) {
        id_list ids = {e->out.items + e->out.count, 0, MAX_SCANNED + COPIED_IDS};
        ids.count = ids_in_lane(&e->lanes->lanes[i], ids.items);
        TRY(expand_hidden(m, &ids, 0)); /* to one id a byte at most, so the list does not move */
        const piece_key key = listed_key(&e->queue->keys, list->entries[i]);
        TRY(remember(&e->cache, list->slots[i], key, list->pieces[i].data, ids.items, ids.count));
        e->queue->records[list->entries[i]] = *list->slots[i] >> 8;
    }
    list->count = 0;
    return BPE_OK;
}

static inline bool fits_a_lane(const bpe_tokenizer *t, piece_key key, span piece) {
    return key.high != ID_KEY && piece.length <= MAX_SCANNED && !has_missing_byte(t, piece) &&
           (key.high & FRAGMENT_KEY || whole_id(t, piece) == BPE_NO_ID);
}

// %% nbs/02_csrc/21_queue.ipynb cell 12 fence 0
/* Take each entry's first slot for its own, and return how many are doubtful. */
static NEVER_INLINE size_t probe_first_slots(const piece_cache *c, queue *q) {
    const uint32_t *slots = c->slots, *records = c->records.items; /* copies, which can stay in registers */
    const unsigned shift = c->shift;
    size_t count = 0;
    UNROLL(2)
    for (size_t entry = 0, end = q->keys.count; entry < end; entry++) {
        uint32_t hash = q->keys.hashes[entry], slot = slots[hash >> shift];
        q->records[entry] = slot >> 8;
        PREFETCH(records + (slot >> 8));
        PREFETCH(records + (slot >> 8) + RECORD_IDS + COPIED_IDS - 1); /* it may lie across two lines */
        q->doubtful[count] = (uint16_t)entry;
        count += (uint8_t)slot != (uint8_t)hash;
    }
    return count;
}

static NEVER_INLINE bpe_status probe_slots(bpe_encoder *e) {
    queue *q = e->queue;
    new_entries list;
    list.count = 0;
    for (size_t i = 0, count = probe_first_slots(&e->cache, q); i < count; i++) {
        const size_t entry = q->doubtful[i];
        const uint32_t hash = q->keys.hashes[entry];
        uint32_t *slot = next_with_tag(&e->cache, hash, hash >> e->cache.shift);
        q->records[entry] = *slot >> 8;
        PREFETCH(e->cache.records.items + (*slot >> 8));
        if (*slot) continue;
        const span piece = piece_in(q, entry, list.room[list.count]);
        if (!fits_a_lane(e->tokenizer, listed_key(&q->keys, entry), piece)) continue;
        claim(&e->cache, slot, hash);
        list.slots[list.count] = slot;
        list.pieces[list.count] = piece;
        list.entries[list.count++] = entry;
        if (list.count == LANES) TRY(merge_new_entries(e, &list));
    }
    return list.count ? merge_new_entries(e, &list) : BPE_OK;
}

/* Append the ids of all that is queued to e->out, or drop it if queueing has failed. */
static bpe_status finish_queue(bpe_encoder *e, bpe_status status) {
    queue *q = e->queue;
    if (status == BPE_OK) status = make_room(&e->cache, q->keys.count);
    if (status == BPE_OK) status = probe_slots(e);
    if (status == BPE_OK) status = write_ids(e);
    q->keys.count = q->long_pieces.count = 0;
    return status;
}

static inline bpe_status finish_if_full(bpe_encoder *e) {
    return e->queue->keys.count < QUEUED ? BPE_OK : finish_queue(e, BPE_OK);
}

// %% nbs/02_csrc/21_queue.ipynb cell 13 fence 0
static bpe_status queue_any(bpe_encoder *e, span text, span piece, uint64_t mark) {
    queue *q = e->queue;
    if (piece.length > MAX_CACHED_PIECE) {
        TRY(finish_queue(e, BPE_OK));
        return encode_uncached(e, piece, mark);
    }
    piece_key key = key_of(piece.data, piece.length, text.data + text.length);
    key.high |= mark;
    q->bytes_at[q->keys.count] = (uint32_t)q->long_pieces.count;
    add_key(&q->keys, &e->cache, key);
    return is_long(key) ? append_bytes(&q->long_pieces, piece.data, piece.data + piece.length) : BPE_OK;
}

/* An id, or END_OF_TEXT. It waits only behind others, so the queue stays empty for those who go round it. */
static bpe_status queue_id(bpe_encoder *e, uint32_t id) {
    if (!e->queue->keys.count) return write_id(e, id);
    add_key(&e->queue->keys, &e->cache, (piece_key){id, ID_KEY});
    return finish_if_full(e);
}

// %% nbs/02_csrc/21_queue.ipynb cell 13 fence 1
static bpe_status queue_fragments(bpe_encoder *e, span text, size_t start, size_t end);

/* Queue the text from `start` to each of `ends` in turn. A long piece is replaced by its fragments. */
static ALWAYS_INLINE bpe_status queue_batch(bpe_encoder *e, span text, size_t start, const size_t *ends,
                                            size_t count, bool fragments) {
    TRY(report_work(&e->poller, count));
    const uint64_t mark = fragments && e->tokenizer->takes_whole ? FRAGMENT_KEY : 0;
    for (size_t i = 0; i < count; start = ends[i - 1]) {
        const span piece = {text.data + start, ends[i] - start};
        size_t taken = 0;
        if (piece.length <= SHORT_PIECE && !mark)
            taken = add_short_keys(&e->queue->keys, &e->cache, e->splitter.vectors, text, start, ends + i,
                                   count - i);
        if (taken) i += taken;
        else if (piece.length > SHORT_PIECE && !fragments && whole_id(e->tokenizer, piece) == BPE_NO_ID)
            TRY(queue_fragments(e, text, start, ends[i++]));
        else {
            TRY(queue_any(e, text, piece, mark));
            i++;
        }
    }
    return finish_if_full(e);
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
