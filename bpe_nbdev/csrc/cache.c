// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/2_engine/12_cache.ipynb cell 4 fence 0
#define SHORT_PIECE 15

typedef struct { uint64_t low, high; } piece_key; /* the top byte: a short piece's length, or LONG_KEY */
#define LONG_KEY (UINT64_C(16) << 56)

static inline bool same_key(piece_key a, piece_key b) { return !((a.low ^ b.low) | (a.high ^ b.high)); }
static inline uint64_t key_hash(piece_key key) { return key.low * GOLDEN + key.high * UINT64_C(0xD6E8FEB86659FD93); }

static NEVER_INLINE piece_key long_key(const uint8_t *p, size_t length) {
    uint64_t hash = 0;
    for (size_t i = 0; i + 8 < length; i += 8) {
        hash = (hash ^ read_u64(p + i)) * GOLDEN;
        hash ^= hash >> 32;
    }
    hash = (hash ^ read_u64(p + length - 8)) * GOLDEN;
    return (piece_key){hash ^ hash >> 32, LONG_KEY | length};
}

/* The key of the piece at p, in a text that may be read up to `end`. */
static ALWAYS_INLINE piece_key key_of(const uint8_t *p, size_t length, const uint8_t *end) {
    static const uint8_t ones_then_zeros[32] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                255, 255, 255, 255, 255, 255, 255, 255};
    if (!LIKELY(length <= SHORT_PIECE)) return long_key(p, length);
    if (!LIKELY(end - p >= 16)) {
        piece_key key = {0, (uint64_t)length << 56};
        for (size_t i = 0; i < length && i < 8; i++) key.low |= (uint64_t)p[i] << 8 * i;
        for (size_t i = 8; i < length; i++) key.high |= (uint64_t)p[i] << 8 * (i - 8);
        return key;
    }
    const uint8_t *mask = ones_then_zeros + 16 - length;
    return (piece_key){read_u64(p) & read_u64(mask), (read_u64(p + 8) & read_u64(mask + 8)) | (uint64_t)length << 56};
}

// %% nbs/2_engine/12_cache.ipynb cell 5 fence 0
#define INLINE_IDS 3
#define MAX_CACHED_PIECE 256
#define MIN_CACHE_BITS 4
#define MAX_CACHE_BITS 20   /* 32 MB of entries */
#define MAX_SPILL (1 << 23) /* 32 MB */
#define OVERRUN 16          /* ids are copied in fixed amounts, so every list has this many to spare */

typedef struct {
    piece_key key;            /* all zero in a free slot */
    uint32_t ids[INLINE_IDS]; /* or, if spilled: where in the spill list, and how many ids */
    uint32_t count;           /* SPILLED, or up to INLINE_IDS */
} cache_entry;
#define SPILLED UINT32_MAX

typedef struct {
    void *allocation;
    cache_entry *entries; /* aligned, so that none lies across two lines */
    unsigned bits;
    size_t stored;
    id_list spill;
} piece_cache;

static inline size_t home_of(piece_key key, unsigned bits) { return (size_t)(key_hash(key) >> (64 - bits)); }

/* The entry with this key, or the free slot where it would go. */
static inline cache_entry *find_entry(const piece_cache *c, piece_key key) {
    cache_entry *entry = c->entries + home_of(key, c->bits), *end = c->entries + ((size_t)1 << c->bits);
    while (entry->key.high && !same_key(entry->key, key))
        if (++entry == end) entry = c->entries;
    return entry;
}

/* Append the entry's ids to `out`, if it is this piece's. */
static inline bool recall(const piece_cache *c, const cache_entry *entry, span piece, id_list *out) {
    if (!entry->key.high) return false;
    if (entry->count != SPILLED) {
        memcpy(out->items + out->count, entry->ids, sizeof entry->ids);
        out->count += entry->count;
        return true;
    }
    const uint32_t *ids = c->spill.items + entry->ids[0];
    size_t count = entry->ids[1];
    if (piece.length > SHORT_PIECE && memcmp(ids + count, piece.data, piece.length)) return false;
    for (size_t i = 0; i < count; i += OVERRUN) memcpy(out->items + out->count + i, ids + i, OVERRUN * sizeof *ids);
    out->count += count;
    return true;
}

// %% nbs/2_engine/12_cache.ipynb cell 5 fence 1
static bpe_status resize_cache(piece_cache *c, unsigned bits) {
    piece_cache old = *c;
    char *allocation = new_table(((size_t)1 << bits) + 2, sizeof *c->entries);
    if (!allocation) return BPE_NO_MEMORY;
    c->allocation = allocation;
    c->entries = (cache_entry *)(void *)(allocation + (64 - (uintptr_t)allocation % 64) % 64);
    c->bits = bits;
    for (size_t i = 0; old.entries && i < (size_t)1 << old.bits; i++)
        if (old.entries[i].key.high) *find_entry(c, old.entries[i].key) = old.entries[i];
    free(old.allocation);
    return BPE_OK;
}

static bpe_status make_room(piece_cache *c) {
    size_t slots = (size_t)1 << c->bits;
    if (c->bits < MAX_CACHE_BITS && c->stored > slots / 8 * 5)
        TRY(resize_cache(c, (unsigned)smaller(c->bits + 3, MAX_CACHE_BITS)));
    if (c->stored > (1 << MAX_CACHE_BITS) / 8 * 7 || c->spill.count > MAX_SPILL - 2 * MAX_CACHED_PIECE) {
        memset(c->entries, 0, sizeof *c->entries << c->bits);
        c->stored = c->spill.count = 0;
    }
    return id_list_reserve(&c->spill, 2 * MAX_CACHED_PIECE);
}

static bpe_status remember(piece_cache *c, piece_key key, span piece, const uint32_t *ids, size_t count) {
    TRY(make_room(c));
    cache_entry *entry = find_entry(c, key); /* a long piece replaces another with the same hash */
    size_t checked = piece.length > SHORT_PIECE ? piece.length : 0;
    c->stored++;
    if (count <= INLINE_IDS && !checked) {
        *entry = (cache_entry){key, {0}, (uint32_t)count};
        memcpy(entry->ids, ids, sizeof entry->ids);
        return BPE_OK;
    }
    *entry = (cache_entry){key, {(uint32_t)c->spill.count, (uint32_t)count, 0}, SPILLED};
    memcpy(c->spill.items + c->spill.count, ids, count * sizeof *ids);
    memcpy(c->spill.items + c->spill.count + count, piece.data, checked);
    c->spill.count += count + (checked + 3) / 4;
    return BPE_OK;
}
