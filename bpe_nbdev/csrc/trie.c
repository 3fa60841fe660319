// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/12_trie.ipynb cell 9 fence 0
#define NO_TOKEN 0xFFFFFF

typedef struct {
    uint32_t base;  /* 0 for a leaf */
    uint32_t label; /* the token that ends here, or NO_TOKEN, above the byte that leads here */
} trie_node;
DEFINE_LIST(trie, trie_node)

#define TRIE_ROOT 0

/* Move *node along one byte. False if there is no such edge. */
static inline bool trie_step(const trie *t, trie_node *node, uint8_t byte) {
    *node = t->items[node->base + byte];
    return (uint8_t)node->label == byte;
}

static inline uint32_t token_at(trie_node node) { return node.label >> 8; }

/* The longest token that the text starts with, or NO_TOKEN. *steps grows by the bytes walked. */
static inline uint32_t longest_token(const trie *t, span text, size_t *steps) {
    trie_node node = t->items[TRIE_ROOT];
    uint32_t longest = NO_TOKEN;
    size_t depth = 0;
    for (; depth < text.length && trie_step(t, &node, text.data[depth]); depth++)
        longest = token_at(node) == NO_TOKEN ? longest : token_at(node);
    *steps += depth;
    return longest;
}

// %% nbs/02_csrc/12_trie.ipynb cell 10 fence 0
typedef struct {
    span text;
    uint32_t id;
} keyword;
enum { SLOT_TAKEN = 1, BASE_TAKEN = 2 };

typedef struct {
    trie *trie;
    byte_list taken;
    size_t first_free;
    keyword *spare; /* room to sort in */
    uint32_t
        *shorter; /* if not NULL: receives, by id, each keyword's longest proper prefix among the keywords */
} trie_builder;

static bpe_status extend_trie(trie_builder *b, size_t size) {
    if (size > INT32_MAX) return BPE_OVER_LIMIT;
    size += 256;
    TRY(trie_reserve(b->trie, size - b->trie->count));
    TRY(byte_list_reserve(&b->taken, size - b->taken.count));
    for (size_t i = b->trie->count; i < size; i++) {
        b->trie->items[i] = (trie_node){0, (uint32_t)NO_TOKEN << 8 | (uint8_t)(i + 1)};
        b->taken.items[i] = i % 256 == 255 ? BASE_TAKEN : 0;
    }
    b->trie->count = b->taken.count = size;
    return BPE_OK;
}

/* Choose a base at which all of these bytes have free slots, and claim them. */
static bpe_status place_children(trie_builder *b, const uint8_t *bytes, size_t count, size_t *chosen) {
    for (size_t slot = b->first_free;; slot++) {
        if (slot + 256 > b->trie->count) TRY(extend_trie(b, slot + 256));
        uint8_t *taken = b->taken.items;
        size_t base = slot - bytes[0], fitting = 0;
        while (fitting < count && !(taken[base + bytes[fitting]] & SLOT_TAKEN)) fitting++;
        if (fitting < count || taken[base] & BASE_TAKEN) continue;
        taken[base] |= BASE_TAKEN;
        for (size_t i = 0; i < count; i++) taken[base + bytes[i]] |= SLOT_TAKEN;
        if (slot > b->first_free + 16) b->first_free = slot - 16;
        *chosen = base;
        return BPE_OK;
    }
}

// %% nbs/02_csrc/12_trie.ipynb cell 11 fence 0
/* 0 for a keyword that ends at this depth, so that it sorts first. */
static inline unsigned next_symbol(keyword word, size_t depth) {
    return depth < word.text.length ? word.text.data[depth] + 1u : 0;
}

static NEVER_INLINE void sort_by_symbol(keyword *words, size_t count, size_t depth, keyword *spare) {
    if (count < 24) { /* by insertion */
        for (size_t i = 1, hole; i < count; i++) {
            keyword word = words[i];
            for (hole = i; hole && next_symbol(words[hole - 1], depth) > next_symbol(word, depth); hole--)
                words[hole] = words[hole - 1];
            words[hole] = word;
        }
        return;
    }
    uint32_t starts[258] = {0}; /* by counting */
    for (size_t i = 0; i < count; i++) starts[next_symbol(words[i], depth) + 1]++;
    for (size_t i = 1; i < 258; i++) starts[i] += starts[i - 1];
    for (size_t i = 0; i < count; i++) spare[starts[next_symbol(words[i], depth)]++] = words[i];
    memcpy(words, spare, count * sizeof *words);
}

// %% nbs/02_csrc/12_trie.ipynb cell 11 fence 1
/* Fill in one node: its token (the first keyword that ends here) and its base. Those that end are taken off.
 */
static NEVER_INLINE bpe_status build_node(trie_builder *b, size_t slot, keyword **words, size_t *count,
                                          size_t depth, uint32_t *last_token) {
    sort_by_symbol(*words, *count, depth, b->spare);
    uint8_t byte = depth ? (*words)->text.data[depth - 1] : 1, children[256];
    uint32_t token = NO_TOKEN;
    if (*count && !next_symbol(**words, depth)) {
        token = (*words)->id;
        if (b->shorter) b->shorter[token] = *last_token;
        *last_token = token;
    }
    while (*count && !next_symbol(**words, depth)) ++*words, --*count;
    size_t child_count = 0, base = 0;
    for (size_t i = 0; i < *count; i++)
        if (!child_count || children[child_count - 1] != (*words)[i].text.data[depth])
            children[child_count++] = (*words)[i].text.data[depth];
    if (child_count) TRY(place_children(b, children, child_count, &base));
    b->trie->items[slot] = (trie_node){(uint32_t)base, token << 8 | byte};
    return BPE_OK;
}

static bpe_status build_subtree(trie_builder *b, size_t slot, keyword *words, size_t count, size_t depth,
                                uint32_t last_token) {
    TRY(build_node(b, slot, &words, &count, depth, &last_token));
    for (size_t first = 0, next; first < count; first = next) {
        uint8_t byte = words[first].text.data[depth];
        for (next = first + 1; next < count && words[next].text.data[depth] == byte;) next++;
        TRY(build_subtree(b, b->trie->items[slot].base + byte, words + first, next - first, depth + 1,
                          last_token));
    }
    return BPE_OK;
}

/* The keywords, of 1 to 1,024 bytes each, are reordered. Slots below 256 stay empty: leaves point there. */
static bpe_status build_trie(trie *t, keyword *words, size_t count, uint32_t *shorter) {
    trie_builder b = {t, {0}, 512, new_table(count, sizeof *words), shorter};
    bpe_status status = b.spare ? extend_trie(&b, 256) : BPE_NO_MEMORY;
    if (status == BPE_OK) status = build_subtree(&b, TRIE_ROOT, words, count, 0, NO_TOKEN);
    free(b.spare);
    free(b.taken.items);
    return status;
}
