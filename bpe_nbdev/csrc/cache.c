// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/19_cache.ipynb cell 9 fence 0
#define SHORT_PIECE 15

typedef struct {
    uint64_t low, high;
} piece_key; /* the top byte: a short piece's length, or LONG_KEY */
#define LONG_KEY (UINT64_C(16) << 56)

static inline bool is_long(piece_key key) { return key.high & LONG_KEY; }
static inline size_t length_of(piece_key key) {
    return (size_t)(is_long(key) ? key.high % LONG_KEY : key.high >> 56 & 15);
}
static inline bool same_key(piece_key a, piece_key b) { return !((a.low ^ b.low) | (a.high ^ b.high)); }
static inline uint64_t hash_with(piece_key key, uint64_t seed) {
    return ((key.high + seed) * GOLDEN ^ key.low) * GOLDEN;
}
static inline uint64_t key_hash(piece_key key) { return hash_with(key, BPE_HASH_SEED); }

static NEVER_INLINE piece_key long_key(const uint8_t *p, size_t length) {
    uint64_t hash = BPE_HASH_SEED;
    for (size_t i = 0; i + 8 < length; i += 8) {
        hash = (hash ^ read_u64(p + i)) * GOLDEN;
        hash ^= hash >> 32;
    }
    hash = (hash ^ read_u64(p + length - 8)) * GOLDEN;
    return (piece_key){hash ^ hash >> 32, LONG_KEY | length};
}

// %% nbs/02_csrc/19_cache.ipynb cell 9 fence 1
#define FOR_EACH_LENGTH(f)                                                                                   \
    {f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)}
#define FULL_BYTES(count) ((UINT64_C(1) << 8 * (count)) - 1)
#define LOW_MASK(length) ((length) < 8 ? FULL_BYTES((length) % 8) : UINT64_MAX)
#define HIGH_MASK(length) ((length) < 8 ? 0 : FULL_BYTES((length) % 8))
#define TOP_BYTE(length) ((uint64_t)(length) << 56)

/* Sixteen bytes can be read at p. */
static ALWAYS_INLINE piece_key short_key(const uint8_t *p, size_t length) {
    static const struct {
        uint64_t low[16], high[16], top[16];
    } masks = {FOR_EACH_LENGTH(LOW_MASK), FOR_EACH_LENGTH(HIGH_MASK), FOR_EACH_LENGTH(TOP_BYTE)};
    return (piece_key){read_u64(p) & masks.low[length],
                       (read_u64(p + 8) & masks.high[length]) | masks.top[length]};
}

/* The key of the piece at p, in a text that may be read up to `end`. */
static ALWAYS_INLINE piece_key key_of(const uint8_t *p, size_t length, const uint8_t *end) {
    if (!LIKELY(length <= SHORT_PIECE)) return long_key(p, length);
    if (LIKELY(end - p >= 16)) return short_key(p, length);
    piece_key key = {0, TOP_BYTE(length)};
    for (size_t i = 0; i < length && i < 8; i++) key.low |= (uint64_t)p[i] << 8 * i;
    for (size_t i = 8; i < length; i++) key.high |= (uint64_t)p[i] << 8 * (i - 8);
    return key;
}

// %% nbs/02_csrc/19_cache.ipynb cell 12 fence 0
#define MAX_CACHED_PIECE 256
#define COPIED_IDS 8 /* ids are copied so many at a time, so every list has that many to spare */

/* A record is 32-bit words: the key, the number of ids, the ids, and for a long piece its bytes. */
enum { RECORD_COUNT = 4, RECORD_IDS = 5, LONGEST_RECORD = RECORD_IDS + MAX_CACHED_PIECE / 4 * 5 };
#define UNCONFIRMED (1u << 16) /* added to a long piece's count, since its key proves nothing */

typedef struct {
    id_list records; /* the first is all zeros, and matches no key */
    uint32_t *slots; /* a record's place above its tag; 0 if free */
    unsigned shift;  /* a hash, shifted down by this, is its first slot */
    size_t stored;
} piece_cache;

static inline uint32_t cache_hash(piece_key key) { return (uint32_t)(key_hash(key) >> 32); }
static inline size_t count_in(const uint32_t *record) { return record[RECORD_COUNT] % UNCONFIRMED; }

static inline piece_key key_in(const uint32_t *record) {
    piece_key key;
    memcpy(&key, record, sizeof key);
    return key;
}

/* From this slot on, the first that is free or has the hash's tag. */
static inline uint32_t *next_with_tag(const piece_cache *c, uint32_t hash, size_t slot) {
    size_t mask = UINT32_MAX >> c->shift;
    while (c->slots[slot & mask] && (uint8_t)c->slots[slot & mask] != (uint8_t)hash) slot++;
    return &c->slots[slot & mask];
}

/* The piece's slot, or the free one where it would go. */
static inline uint32_t *find_slot(const piece_cache *c, piece_key key, const uint8_t *bytes) {
    uint32_t hash = cache_hash(key), *slot = next_with_tag(c, hash, hash >> c->shift);
    for (; *slot; slot = next_with_tag(c, hash, (size_t)(slot - c->slots) + 1)) {
        const uint32_t *record = c->records.items + (*slot >> 8);
        if (!same_key(key_in(record), key)) continue;
        if (!is_long(key) || !memcmp(record + RECORD_IDS + count_in(record), bytes, length_of(key))) break;
    }
    return slot;
}

// %% nbs/02_csrc/19_cache.ipynb cell 12 fence 1
static inline void copy_ids(uint32_t *to, const uint32_t *from, size_t count) {
    for (size_t i = 0; i < count; i += COPIED_IDS) memcpy(to + i, from + i, COPIED_IDS * sizeof *to);
}

static inline size_t record_size(piece_key key, size_t count) {
    return RECORD_IDS + count + (is_long(key) ? (length_of(key) + 3) / 4 : 0);
}

/* Take a free slot for a piece whose ids are not known yet. It points into the first record. */
static inline void claim(piece_cache *c, uint32_t *slot, uint32_t hash) {
    *slot = 1 << 8 | (uint8_t)hash;
    c->stored++;
}

/* Fill the slot that is free, or was claimed, for this piece. The caller has made room. */
static inline bpe_status remember(piece_cache *c, uint32_t *slot, piece_key key, const uint8_t *bytes,
                                  const uint32_t *ids, size_t count) {
    TRY(id_list_reserve(&c->records, LONGEST_RECORD + COPIED_IDS));
    uint32_t *record = c->records.items + c->records.count;
    memcpy(record, &key, sizeof key);
    record[RECORD_COUNT] = (uint32_t)count + is_long(key) * UNCONFIRMED;
    copy_ids(record + RECORD_IDS, ids, count);
    if (is_long(key)) memcpy(record + RECORD_IDS + count, bytes, length_of(key));
    c->stored += !*slot;
    *slot = (uint32_t)c->records.count << 8 | (uint8_t)cache_hash(key);
    c->records.count += record_size(key, count);
    return BPE_OK;
}

// %% nbs/02_csrc/19_cache.ipynb cell 13 fence 0
#define MAX_SLOTS (1 << 21)         /* 8 MB */
#define MAX_RECORD_WORDS (14 << 20) /* 56 MB */
#define FEW_RECORD_WORDS (1 << 18)

static bpe_status make_slots(piece_cache *c, size_t least) {
    unsigned bits = bits_for(least);
    uint32_t *slots = BPE_ALLOCATE_CACHE(sizeof *slots << bits), mask = (UINT32_C(1) << bits) - 1;
    if (!slots) return BPE_NO_MEMORY;
    free(c->slots);
    c->slots = memset(slots, 0, sizeof *slots << bits);
    c->shift = 32 - bits;
    for (size_t place = RECORD_IDS; place < c->records.count;) {
        const uint32_t *record = c->records.items + place;
        uint32_t hash = cache_hash(key_in(record)), slot = hash >> c->shift;
        while (slots[slot]) slot = (slot + 1) & mask;
        slots[slot] = (uint32_t)place << 8 | (uint8_t)hash;
        place += record_size(key_in(record), count_in(record));
    }
    return BPE_OK;
}

/* Move the records, once, to where they have room for good. */
static bpe_status move_records(id_list *records) {
    uint32_t *items = BPE_ALLOCATE_CACHE(MAX_RECORD_WORDS * sizeof *items);
    if (!items) return BPE_NO_MEMORY;
    memcpy(items, records->items, records->count * sizeof *items);
    free(records->items);
    *records = (id_list){items, records->count, MAX_RECORD_WORDS};
    return BPE_OK;
}

// %% nbs/02_csrc/19_cache.ipynb cell 13 fence 1
/* Make room for so many new pieces, with at most half of the slots in use. */
static inline bpe_status make_room(piece_cache *c, size_t extra) {
    size_t slots = (size_t)(UINT32_MAX >> c->shift) + 1;
    if (2 * (c->stored + extra) > MAX_SLOTS ||
        c->records.count + (extra + 2) * LONGEST_RECORD > MAX_RECORD_WORDS) {
        memset(c->slots, 0, slots * sizeof *c->slots);
        c->records.count = RECORD_IDS;
        c->stored = 0;
    }
    if (c->records.count > FEW_RECORD_WORDS && c->records.capacity < MAX_RECORD_WORDS)
        TRY(move_records(&c->records));
    return 2 * (c->stored + extra) <= slots ? BPE_OK
                                            : make_slots(c, smaller(4 * (c->stored + extra), MAX_SLOTS));
}

/* Start on a zeroed cache. */
static bpe_status start_cache(piece_cache *c) {
    TRY(id_list_reserve(&c->records, RECORD_IDS));
    c->records.count = RECORD_IDS;
    memset(c->records.items, 0, RECORD_IDS * sizeof *c->records.items);
    return make_slots(c, 64);
}
