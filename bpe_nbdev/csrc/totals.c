// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/26_totals.ipynb cell 1 fence 0
#define BUCKETS 32

typedef struct {
    counter counter;
    u64_list first_seen; /* by the piece's place in the counter */
    uint64_t latest;     /* no number so far was higher */
} bucket;

typedef struct {
    piece_key key;
    size_t index; /* in the job */
} keyed_piece;

/* The counter uses the hash's top bits, so these are others. */
static inline size_t bucket_of(piece_key key) { return (size_t)(key_hash(key) >> 27) % BUCKETS; }

static inline piece_key key_at(piece_list pieces, size_t index) {
    span piece = piece_at(pieces.data, pieces.ends, index);
    return key_of(piece.data, piece.length, pieces.data + pieces.ends[pieces.count - 1]);
}

/* Bucket b gets `sorted` from starts[b] to starts[b + 1]. */
static void sort_by_bucket(piece_list pieces, keyed_piece *sorted, size_t starts[BUCKETS + 1]) {
    size_t next[BUCKETS] = {0};
    for (size_t i = 0; i < pieces.count; i++) next[bucket_of(key_at(pieces, i))]++;
    starts[0] = 0;
    for (size_t b = 0; b < BUCKETS; b++) {
        starts[b + 1] = starts[b] + next[b];
        next[b] = starts[b];
    }
    for (size_t i = 0; i < pieces.count; i++) {
        piece_key key = key_at(pieces, i);
        sorted[next[bucket_of(key)]++] = (keyed_piece){key, i};
    }
}

/* Ask for the slot and the end of a far piece, and for what those lead to for a near one. Unless it is
 * inlined at once, GCC sees a function that does nothing, and drops the call. */
static ALWAYS_INLINE void prefetch_ahead(const counter *c, piece_list pieces, keyed_piece near_one,
                                         keyed_piece far_one) {
    PREFETCH(&c->slots[home_of(far_one.key, c->bits)]);
    PREFETCH(&pieces.ends[far_one.index]);
    PREFETCH(&c->keys.items[c->slots[home_of(near_one.key, c->bits)]]);
    PREFETCH(&pieces.data[pieces.ends[near_one.index] - 1]);
    PREFETCH(&pieces.counts[near_one.index]);
}

static bpe_status add_to_bucket(bucket *b, piece_list pieces, uint64_t first_number, const keyed_piece *mine,
                                size_t count) {
    counter *c = &b->counter;
    TRY(reserve_pieces(c, count));
    TRY(u64_list_reserve(&b->first_seen, count));
    bool overtaken = first_number < b->latest; /* by a later job */
    if (!overtaken) b->latest = first_number + pieces.count;
    for (size_t i = 0, place; i < count; i++) {
        prefetch_ahead(c, pieces, mine[smaller(i + 16, count - 1)], mine[smaller(i + 32, count - 1)]);
        size_t index = mine[i].index;
        TRY(add_piece(c, piece_at(pieces.data, pieces.ends, index), mine[i].key, pieces.counts[index],
                      &place));
        uint64_t number = first_number + index;
        bool is_new = place == b->first_seen.count;
        if (is_new || (overtaken && number < b->first_seen.items[place])) b->first_seen.items[place] = number;
        b->first_seen.count += is_new;
    }
    return BPE_OK;
}

// %% nbs/02_csrc/26_totals.ipynb cell 5 fence 0
/* A place in a list that is being written. */
typedef struct {
    uint8_t *data;
    uint64_t *ends, *counts;
    uint64_t start; /* the bytes that come before it */
} piece_room;

static void write_texts(const uint8_t *data, const uint64_t *ends, size_t count, piece_room out) {
    if (count) memcpy(out.data, data, (size_t)ends[count - 1]);
    for (size_t i = 0; i < count; i++) out.ends[i] = out.start + ends[i];
}

static void list_pieces(const counter *c, piece_room out) {
    write_texts(c->data.items, c->ends.items, c->ends.count, out);
    list_counts(c, out.counts);
}

static void copy_pieces(piece_list pieces, piece_room out) {
    write_texts(pieces.data, pieces.ends, pieces.count, out);
    memcpy(out.counts, pieces.counts, pieces.count * sizeof *out.counts);
}

/* The bytes that the chosen pieces take go to *size. False if one does not exist. */
static bool measure_chosen(piece_list pieces, const uint64_t *chosen, size_t count, size_t *size) {
    *size = 0;
    for (size_t i = 0; i < count; i++) {
        if (chosen[i] >= pieces.count) return false;
        *size += piece_at(pieces.data, pieces.ends, (size_t)chosen[i]).length;
    }
    return true;
}

static void select_pieces(piece_list pieces, const uint64_t *chosen, size_t count, piece_room out) {
    for (size_t i = 0, size = 0; i < count; i++) {
        span piece = piece_at(pieces.data, pieces.ends, (size_t)chosen[i]);
        memcpy(out.data + size, piece.data, piece.length);
        size += piece.length;
        out.ends[i] = out.start + size;
        out.counts[i] = pieces.counts[chosen[i]];
    }
}
