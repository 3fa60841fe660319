// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/10_heap.ipynb cell 7 fence 0
#define NO_RANK UINT32_MAX

typedef struct {
    uint32_t made_at, result;
} rule; /* made_at is the rank + 1; zeros mean no rule */
typedef struct {
    uint64_t hash;
    rule rule;
} pair_slot;

typedef struct {
    pair_slot *slots;
    uint64_t *filter; /* a word for every eight slots */
    unsigned shift;   /* a hash, shifted down by this, is its first slot */
} pair_index;

static inline uint64_t pair_hash(uint32_t left, uint32_t right) {
    return ((uint64_t)left << 32 | right) * GOLDEN;
}

/* The pair's slot, or the empty one where it would go. */
static inline pair_slot *find_pair(pair_index index, uint64_t hash) {
    uint64_t at = hash >> index.shift;
    while (index.slots[at].hash != hash && index.slots[at].rule.made_at)
        at = (at + 1) & UINT64_MAX >> index.shift;
    return &index.slots[at];
}

// %% nbs/02_csrc/10_heap.ipynb cell 9 fence 0
static inline uint64_t *filter_word(pair_index index, uint64_t hash) {
    return &index.filter[hash >> index.shift >> 3];
}

static inline bool may_merge(pair_index index, uint64_t hash) {
    uint64_t word = *filter_word(index, hash);
    return word >> (hash >> 32 & 63) & word >> (hash >> 38 & 63) & 1;
}

static inline uint32_t rank_of(pair_index index, uint32_t left, uint32_t right) {
    uint64_t hash = pair_hash(left, right);
    return may_merge(index, hash) ? find_pair(index, hash)->rule.made_at - 1 : NO_RANK;
}

// %% nbs/02_csrc/10_heap.ipynb cell 9 fence 1
typedef struct {
    pair_index index;
    rule (*of_bytes)[256];  /* the rule that joins two single bytes */
    bool (*crossable)[256]; /* whether any merge joins a token that ends in one byte to one that starts with
                               the other */
} pair_table;

static bpe_status add_rule(pair_table *t, model *m, uint32_t rank) {
    merge ids = merge_at(m, rank);
    uint64_t hash = pair_hash(ids.left, ids.right);
    pair_slot *slot = find_pair(t->index, hash);
    if (slot->rule.made_at) return refuse(m, BPE_INCONSISTENT, "a pair is merged twice");
    *slot = (pair_slot){hash, {rank + 1, ids.result}};
    *filter_word(t->index, hash) |= UINT64_C(1) << (hash >> 32 & 63) | UINT64_C(1) << (hash >> 38 & 63);
    span result = token_of(m, ids.result);
    const uint8_t *join = result.data + token_of(m, ids.left).length;
    t->crossable[join[-1]][join[0]] = true;
    if (result.length == 2 && ids.left == byte_id(m, join[-1]) && ids.right == byte_id(m, join[0]))
        t->of_bytes[join[-1]][join[0]] = slot->rule;
    return BPE_OK;
}

static void free_pairs(pair_table *t) {
    free(t->index.slots);
    free(t->index.filter);
    free(t->of_bytes);
    free(t->crossable);
}

static bpe_status build_pairs(pair_table *t, model *m) {
    size_t slots = (size_t)1 << bits_for((size_t)m->merge_count * 5 / 4 + 1);
    t->index =
        (pair_index){new_table(slots, sizeof(pair_slot)), new_table(slots / 8, 8), 64 - bits_for(slots)};
    t->of_bytes = new_table(256, sizeof *t->of_bytes);
    t->crossable = new_table(256, sizeof *t->crossable);
    if (!t->index.slots || !t->index.filter || !t->of_bytes || !t->crossable) return BPE_NO_MEMORY;
    for (uint32_t rank = 0; rank < m->merge_count; rank++) TRY(add_rule(t, m, rank));
    for (unsigned byte = 0; byte < 256;
         byte++) /* if a byte with no id is dropped, its neighbours may merge */
        for (unsigned other = 0; other < 256 && byte_id(m, byte) == BPE_NO_ID; other++)
            t->crossable[byte][other] = t->crossable[other][byte] = true;
    return BPE_OK;
}

// %% nbs/02_csrc/10_heap.ipynb cell 14 fence 0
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

// %% nbs/02_csrc/10_heap.ipynb cell 15 fence 0
#define MAX_HEAP_PIECE (UINT32_MAX - 2) /* positions have 32 bits */

typedef struct {
    uint32_t id, rank, before, after;
} node;
DEFINE_LIST(node_list, node)

typedef struct {
    node_list nodes;
    u64_list heap;
} heap_scratch;

static inline void offer(const pair_table *pairs, heap_scratch *s, uint32_t position) {
    node *nodes = s->nodes.items, *n = &nodes[position];
    n->rank = rank_of(pairs->index, n->id, nodes[n->after].id);
    if (n->rank != NO_RANK) heap_push(&s->heap, (uint64_t)n->rank << 32 | position);
}

/* Write the id of each byte. Every byte must have one. */
static bpe_status spell_in_ids(const model *m, span piece, uint32_t *ids) {
    if (piece.length > MAX_HEAP_PIECE) return BPE_OVER_LIMIT;
    for (size_t i = 0; i < piece.length; i++) ids[i] = byte_id(m, piece.data[i]);
    return BPE_OK;
}

/* Make a node of each id, and offer each pair. */
static bpe_status start_heap(const pair_table *pairs, heap_scratch *s, poller *w, const uint32_t *ids,
                             size_t count) {
    uint32_t length = (uint32_t)count;
    s->heap.count = 0;
    TRY(node_list_reserve(&s->nodes, count + 2));
    TRY(u64_list_reserve(&s->heap, 2 * count)); /* a merge takes one entry and adds at most two */
    node *nodes = s->nodes.items;
    nodes[0] = nodes[length + 1] = (node){BPE_NO_ID, NO_RANK, 0, 1}; /* the two ends, which are in no pair */
    for (uint32_t i = length; i > 0; i--) {
        nodes[i] = (node){ids[i - 1], NO_RANK, i - 1, i + 1};
        offer(pairs, s, i);
        TRY(report_work(w, 1));
    }
    return BPE_OK;
}

// %% nbs/02_csrc/10_heap.ipynb cell 15 fence 1
static inline bool is_stale(const heap_scratch *s, uint64_t entry) {
    return s->nodes.items[(uint32_t)entry].rank != entry >> 32;
}

static inline void merge_entry(const pair_table *pairs, heap_scratch *s, uint64_t entry) {
    uint32_t position = (uint32_t)entry;
    node *nodes = s->nodes.items, *left = &nodes[position], *right = &nodes[left->after];
    left->id = find_pair(pairs->index, pair_hash(left->id, right->id))->rule.result;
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

static bpe_status merge_with_heap(const pair_table *pairs, heap_scratch *s, poller *w, const uint32_t *ids,
                                  size_t count, id_list *out) {
    TRY(start_heap(pairs, s, w, ids, count));
    while (s->heap.count) {
        TRY(report_work(w, 1));
        uint64_t entry = heap_pop(&s->heap);
        if (!is_stale(s, entry)) merge_entry(pairs, s, entry);
    }
    collect_ids(s, out);
    return BPE_OK;
}
