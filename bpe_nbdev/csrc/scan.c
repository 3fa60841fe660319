// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/2_engine/07_scan.ipynb cell 1 fence 0
#define MAX_SCANNED 32
#define NO_KEY UINT32_MAX

typedef struct { uint32_t ids[MAX_SCANNED], keys[MAX_SCANNED], results[MAX_SCANNED]; } short_piece;

/* The places of the lowest and the highest bit that is set. At least one is. */
#if defined(__GNUC__)
static inline unsigned lowest_bit(uint64_t bits) { return (unsigned)__builtin_ctzll(bits); }
static inline unsigned highest_bit(uint64_t bits) { return 63u - (unsigned)__builtin_clzll(bits); }
#else
static inline unsigned lowest_bit(uint64_t bits) { return bits & 1 ? 0 : 1 + lowest_bit(bits >> 1); }
static inline unsigned highest_bit(uint64_t bits) { return bits == 1 ? 0 : 1 + highest_bit(bits >> 1); }
#endif

/* Asking for all of a step's slots before reading any lets their waits for memory overlap. */
static ALWAYS_INLINE void ask_for(const pair_table *pairs, const short_piece *p, unsigned left, unsigned right) {
    PREFETCH(&pairs->slots[pair_home(pairs, p->ids[left], p->ids[right])]);
}

static inline void look_up(const pair_table *pairs, short_piece *p, unsigned left, unsigned right) {
    p->keys[left] = NO_KEY;
    if (!may_merge(pairs, p->ids[left], p->ids[right])) return;
    const pair_slot *slot = find_pair(pairs, p->ids[left], p->ids[right]);
    p->keys[left] = slot->rank ? slot->rank * MAX_SCANNED + left : NO_KEY;
    p->results[left] = slot->result;
}

/* Append the ids of 1 to MAX_SCANNED bytes to `out`, which has room for one a byte. Every byte must have an id. */
static void merge_by_scanning(const model *m, const pair_table *pairs, span piece, id_list *out) {
    short_piece p;
    unsigned length = (unsigned)piece.length;
    uint64_t starts = (UINT64_C(1) << length) - 1;
    for (unsigned i = 0; i < length; i++) p.ids[i] = word_at(m, BYTE_IDS, piece.data[i]);
    for (unsigned i = 0; i + 1 < length; i++) ask_for(pairs, &p, i, i + 1);
    for (unsigned i = 0; i + 1 < length; i++) look_up(pairs, &p, i, i + 1);
    for (;;) {
        uint32_t best = NO_KEY;
        for (unsigned i = 0; i + 1 < length; i++) best = p.keys[i] < best ? p.keys[i] : best;
        if (best == NO_KEY) break;
        unsigned left = best % MAX_SCANNED;
        uint64_t before = starts & ((UINT64_C(1) << left) - 1), after = starts & ~UINT64_C(1) << left;
        p.ids[left] = p.results[left];
        p.keys[left] = p.keys[lowest_bit(after)] = NO_KEY;
        after &= after - 1; /* the right-hand token is gone */
        starts = before | UINT64_C(1) << left | after;
        ask_for(pairs, &p, highest_bit(before | 1), left);
        ask_for(pairs, &p, left, lowest_bit(after | UINT64_C(1) << (length - 1)));
        if (before) look_up(pairs, &p, highest_bit(before), left);
        if (after) look_up(pairs, &p, left, lowest_bit(after));
    }
    for (; starts; starts &= starts - 1) out->items[out->count++] = p.ids[lowest_bit(starts)];
}
