// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/13_seams.ipynb cell 8 fence 0
#define MAX_TRIE_TOKEN 255

typedef struct {
    uint32_t left, right;
    uint32_t
        made_at; /* 1 + the rank of the merge that makes it; 0 for a byte; NEVER if no text encodes to it */
    uint32_t shorter_and_length; /* the longest token that is a proper prefix of it, above its length */
} token_parts;
#define NEVER UINT32_MAX

typedef struct {
    token_parts *tokens;
    trie trie;
    bool usable;
} seam_table;

/* Would a merge of a rank below `limit` cross between these two tokens, or between their parts? */
static inline bool seam_breaks(const seam_table *s, const pair_table *pairs, uint32_t left, uint32_t right,
                               uint32_t limit, size_t *steps) {
    for (; rank_of(pairs->index, left, right) >= limit; ++*steps) {
        const token_parts *l = &s->tokens[left], *r = &s->tokens[right];
        if (!(l->made_at | r->made_at)) return false;
        bool undo_left = l->made_at > r->made_at;
        limit = undo_left ? l->made_at - 1 : r->made_at;
        left = undo_left ? l->right : left;
        right = undo_left ? right : r->left;
    }
    return true;
}

// %% nbs/02_csrc/13_seams.ipynb cell 9 fence 0
static bool can_fire(const seam_table *s, const pair_table *pairs, merge ids) {
    size_t steps = 0;
    return s->tokens[ids.result].made_at == NEVER && s->tokens[ids.left].made_at != NEVER &&
           s->tokens[ids.right].made_at != NEVER && !seam_breaks(s, pairs, ids.left, ids.right, 0, &steps);
}

static void find_token_parts(seam_table *s, const model *m, const pair_table *pairs) {
    for (uint32_t id = 0; id < m->vocab_size; id++) s->tokens[id].made_at = NEVER;
    for (unsigned byte = 0; byte < 256; byte++)
        if (byte_id(m, byte) != BPE_NO_ID) s->tokens[byte_id(m, byte)].made_at = 0;
    for (uint32_t rank = 0; rank < m->merge_count; rank++) {
        merge ids = merge_at(m, rank);
        if (can_fire(s, pairs, ids)) s->tokens[ids.result] = (token_parts){ids.left, ids.right, rank + 1, 0};
    }
    s->usable = true;
    for (uint32_t rank = 0; rank < m->merge_count && s->usable; rank++)
        s->usable = !can_fire(s, pairs, merge_at(m, rank));
}

// %% nbs/02_csrc/13_seams.ipynb cell 9 fence 1
static bpe_status build_seams(seam_table *s, const model *m, const pair_table *pairs) {
    s->tokens = new_table(m->vocab_size, sizeof *s->tokens);
    keyword *words = new_table(m->vocab_size, sizeof *words);
    uint32_t *shorter = new_table(m->vocab_size, sizeof *shorter);
    bpe_status status = BPE_NO_MEMORY;
    if (s->tokens && words && shorter) {
        find_token_parts(s, m, pairs);
        size_t count = 0;
        for (uint32_t id = 0; id < m->vocab_size; id++)
            if (s->tokens[id].made_at != NEVER && token_of(m, id).length <= MAX_TRIE_TOKEN)
                words[count++] = (keyword){token_of(m, id), id};
        status = build_trie(&s->trie, words, count, shorter);
        for (uint32_t id = 0; id < m->vocab_size; id++)
            s->tokens[id].shorter_and_length = shorter[id] << 8 | (uint8_t)token_of(m, id).length;
    }
    free(words);
    free(shorter);
    if (status != BPE_OK) {
        free(s->tokens);
        free(s->trie.items);
        *s = (seam_table){0};
    }
    return status;
}

// %% nbs/02_csrc/13_seams.ipynb cell 12 fence 0
/* The same seams come up again and again, so an encoder remembers its latest answers. */
#define SEAM_CACHE_BITS 14
typedef struct {
    uint64_t slots[1 << SEAM_CACHE_BITS];
} seam_cache; /* two ids, a 1, and whether their seam breaks */

static inline bool seam_is_bad(const seam_table *s, const pair_table *pairs, seam_cache *known, uint32_t left,
                               uint32_t right, size_t *steps) {
    uint64_t key = ((uint64_t)left << 24 | right) << 2 | 2;
    uint64_t *slot = &known->slots[pair_hash(left, right) >> (64 - SEAM_CACHE_BITS)];
    if (*slot >> 1 != key >> 1) *slot = key | seam_breaks(s, pairs, left, right, NO_RANK, steps);
    return *slot & 1;
}

// %% nbs/02_csrc/13_seams.ipynb cell 12 fence 1
/* Append the piece's ids to `out`, which has room for one a byte, or append nothing if the search gives up.
 * Every byte must have an id. */
static bpe_status merge_by_seams(const seam_table *s, const pair_table *pairs, seam_cache *known, poller *w,
                                 span piece, id_list *out) {
    uint32_t *ids = out->items + out->count;
    size_t count = 0, position = 0, steps = 0;
    uint32_t token = longest_token(&s->trie, piece, &steps);
    while (steps++ < 64 * position + 65536) {
        if (!count || !seam_is_bad(s, pairs, known, ids[count - 1], token, &steps)) {
            ids[count++] = token;
            position += (uint8_t)s->tokens[token].shorter_and_length;
            if (position == piece.length) {
                out->count += count;
                break;
            }
            TRY(report_work(w, 1));
            token = longest_token(&s->trie, (span){piece.data + position, piece.length - position}, &steps);
            continue;
        }
        while ((token = s->tokens[token].shorter_and_length >> 8) == NO_TOKEN) {
            if (!count) return BPE_OK; /* the answer holds a token too long for the trie */
            token = ids[--count];
            position -= (uint8_t)s->tokens[token].shorter_and_length;
        }
    }
    return BPE_OK;
}
