// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/2_engine/07_heap.ipynb cell 2 fence 0
#define NO_RANK UINT32_MAX

typedef struct { uint32_t left, right, rank, result; } pair_slot; /* rank + 1, so that 0 is an empty slot */

typedef struct {
    pair_slot *slots;
    uint64_t *filter; /* a word for every eight slots */
    unsigned bits;
    uint8_t crossable[256][32]; /* a bit for each pair of bytes that some merge joins */
} pair_table;

static inline uint64_t pair_hash(uint32_t left, uint32_t right) { return ((uint64_t)left << 24 ^ right) * GOLDEN; }

static inline size_t pair_home(const pair_table *t, uint32_t left, uint32_t right) {
    return (size_t)(pair_hash(left, right) >> (64 - t->bits));
}

/* The pair's slot, or the empty one where it would go. */
static inline pair_slot *find_pair(const pair_table *t, uint32_t left, uint32_t right) {
    size_t index = pair_home(t, left, right), mask = ((size_t)1 << t->bits) - 1;
    while (t->slots[index].rank && (t->slots[index].left != left || t->slots[index].right != right))
        index = (index + 1) & mask;
    return &t->slots[index];
}

static inline uint64_t *filter_word(const pair_table *t, uint64_t hash) { return &t->filter[hash >> (67 - t->bits)]; }

static inline uint64_t filter_bits(uint64_t hash) {
    return UINT64_C(1) << (hash >> 24 & 63) | UINT64_C(1) << (hash >> 30 & 63) | UINT64_C(1) << (hash >> 36 & 63);
}

static inline bool may_merge(const pair_table *t, uint32_t left, uint32_t right) {
    uint64_t hash = pair_hash(left, right);
    return !(filter_bits(hash) & ~*filter_word(t, hash));
}

static inline uint32_t rank_of(const pair_table *t, uint32_t left, uint32_t right) {
    return may_merge(t, left, right) ? find_pair(t, left, right)->rank - 1 : NO_RANK;
}

static inline bool crossable(const pair_table *t, uint8_t before, uint8_t after) {
    return t->crossable[before][after / 8] >> after % 8 & 1;
}

static bpe_status build_pairs(pair_table *t, model *m) {
    t->bits = bits_for((size_t)m->merge_count * 5 / 4 + 1);
    t->slots = new_table((size_t)1 << t->bits, sizeof *t->slots);
    t->filter = new_table((size_t)1 << (t->bits - 3), sizeof *t->filter);
    if (!t->slots || !t->filter) return BPE_NO_MEMORY;
    for (uint32_t rank = 0; rank < m->merge_count; rank++) {
        merge ids = merge_at(m, rank);
        pair_slot *slot = find_pair(t, ids.left, ids.right);
        if (slot->rank) return refuse(m, BPE_INCONSISTENT, "a pair is merged twice");
        *slot = (pair_slot){ids.left, ids.right, rank + 1, ids.result};
        uint64_t hash = pair_hash(ids.left, ids.right);
        *filter_word(t, hash) |= filter_bits(hash);
        const uint8_t *join = token_of(m, ids.result).data + token_of(m, ids.left).length;
        t->crossable[join[-1]][join[0] / 8] |= (uint8_t)(1 << join[0] % 8);
    }
    return BPE_OK;
}

// %% nbs/2_engine/07_heap.ipynb cell 3 fence 0
/* The caller has reserved room. */
static inline void heap_push(u64_list *heap, uint64_t entry) {
    size_t hole = heap->count++;
    for (; hole && entry < heap->items[(hole - 1) / 2]; hole = (hole - 1) / 2)
        heap->items[hole] = heap->items[(hole - 1) / 2];
    heap->items[hole] = entry;
}

static inline uint64_t heap_pop(u64_list *heap) {
    uint64_t *items = heap->items, top = items[0], last = items[--heap->count];
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < heap->count; hole = child) {
        child += child + 1 < heap->count && items[child + 1] < items[child];
        if (last <= items[child]) break;
        items[hole] = items[child];
    }
    items[hole] = last;
    return top;
}

// %% nbs/2_engine/07_heap.ipynb cell 4 fence 0
#define MAX_HEAP_PIECE (UINT32_MAX - 2) /* positions have 32 bits */

typedef struct { uint32_t id, rank, before, after; } node;
DEFINE_LIST(node_list, node)

typedef struct { node_list nodes; u64_list heap; } heap_scratch;

static inline void offer(const pair_table *pairs, heap_scratch *s, uint32_t position) {
    node *nodes = s->nodes.items, *n = &nodes[position];
    n->rank = rank_of(pairs, n->id, nodes[n->after].id);
    if (n->rank != NO_RANK) heap_push(&s->heap, (uint64_t)n->rank << 32 | position);
}

/* Make a node of each byte, and offer each pair. Every byte must have an id. */
static bpe_status start_heap(const model *m, const pair_table *pairs, heap_scratch *s, watch *w, span piece) {
    if (piece.length > MAX_HEAP_PIECE) return BPE_OVER_LIMIT;
    uint32_t length = (uint32_t)piece.length;
    s->heap.count = 0;
    TRY(node_list_reserve(&s->nodes, piece.length + 2));
    TRY(u64_list_reserve(&s->heap, 2 * piece.length)); /* a merge takes one entry and adds at most two */
    node *nodes = s->nodes.items;
    nodes[0] = nodes[length + 1] = (node){BPE_NO_ID, NO_RANK, 0, 1}; /* the two ends, which are in no pair */
    for (uint32_t i = length; i > 0; i--) {
        nodes[i] = (node){word_at(m, BYTE_IDS, piece.data[i - 1]), NO_RANK, i - 1, i + 1};
        offer(pairs, s, i);
        TRY(report_work(w, 1));
    }
    return BPE_OK;
}

static inline bool is_stale(const heap_scratch *s, uint64_t entry) { return s->nodes.items[(uint32_t)entry].rank != entry >> 32; }

static inline void merge_entry(const pair_table *pairs, heap_scratch *s, uint64_t entry) {
    uint32_t position = (uint32_t)entry;
    node *nodes = s->nodes.items, *left = &nodes[position], *right = &nodes[left->after];
    left->id = find_pair(pairs, left->id, right->id)->result;
    left->after = right->after;
    right->rank = NO_RANK;
    nodes[left->after].before = position;
    offer(pairs, s, left->before);
    offer(pairs, s, position);
}

/* Append the list's ids to `out`, which has room for one a byte. */
static void collect_ids(const heap_scratch *s, id_list *out) {
    const node *nodes = s->nodes.items;
    for (uint32_t i = 1; nodes[i].id != BPE_NO_ID; i = nodes[i].after) out->items[out->count++] = nodes[i].id;
}

static bpe_status merge_with_heap(const model *m, const pair_table *pairs, heap_scratch *s, watch *w, span piece,
                                  id_list *out) {
    TRY(start_heap(m, pairs, s, w, piece));
    while (s->heap.count) {
        TRY(report_work(w, 1));
        uint64_t entry = heap_pop(&s->heap);
        if (!is_stale(s, entry)) merge_entry(pairs, s, entry);
    }
    collect_ids(s, out);
    return BPE_OK;
}
