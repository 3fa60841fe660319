// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/2_engine/17_train.ipynb cell 2 fence 0
#define SEPARATOR UINT32_MAX /* also written where a token no longer starts */
#define MAX_CELLS INT32_MAX  /* there are two positions a cell, numbered in 32 bits */
#define LOOK_AHEAD 16

typedef enum { BY_ID, BY_FIRST, BY_BYTES } tie_rule;

typedef struct {
    size_t merge_count;
    tie_rule tie_break;
    uint64_t min_frequency, max_token_bytes, max_vocab_bytes;
    unsigned flags; /* for encoding the pieces with the base tokenizer */
} train_options;

typedef struct {
    uint64_t count; /* an upper bound */
    uint32_t left, right;
    uint32_t first, size; /* its list is positions[first], and so on */
} candidate;
DEFINE_LIST(candidate_list, candidate)

typedef struct { uint32_t start, length, width; } trained_token; /* its bytes in `spellings`; its cells */
typedef struct { uint64_t count; uint32_t size, next; } tally;
typedef struct { uint32_t position, neighbours[2]; } site; /* a token with the ids on its left and right */
DEFINE_LIST(site_list, site)

typedef struct {
    const bpe_tokenizer *base; /* the tokens that training starts from */
    train_options options;
    watch *watch;
    uint32_t *cells, *positions;
    uint32_t cell_count, positions_used;
    uint32_t *piece_of; /* by cell; NULL when every piece occurs once */
    const uint64_t *piece_counts;
    trained_token *tokens;
    byte_list spellings;
    candidate_list heap;
    site_list sites;
    tally *tallies;    /* by id; all zero between uses */
    uint32_t *tallied; /* the ids in use there */
    id_list merges;    /* the result: left, right, left, right, ... */
    bool out_of_bytes;
    uint8_t missing_byte;
} trainer;

static inline uint64_t weight_at(const trainer *t, uint32_t position) {
    return t->piece_of ? t->piece_counts[t->piece_of[position]] : 1;
}

// %% nbs/2_engine/17_train.ipynb cell 2 fence 1
static int compare_spellings(const trainer *t, uint32_t a, uint32_t b) {
    if (a == b) return 0;
    trained_token x = t->tokens[a], y = t->tokens[b];
    int order = memcmp(t->spellings.items + x.start, t->spellings.items + y.start, smaller(x.length, y.length));
    return order ? order : (x.length > y.length) - (x.length < y.length);
}

static inline bool outranks(const trainer *t, const candidate *a, const candidate *b) {
    if (a->count != b->count) return a->count > b->count;
    if (t->options.tie_break == BY_ID) return a->left != b->left ? a->left < b->left : a->right < b->right;
    if (t->options.tie_break == BY_FIRST) return t->positions[a->first] < t->positions[b->first];
    int order = compare_spellings(t, a->left, b->left);
    return (order ? order : compare_spellings(t, a->right, b->right)) > 0;
}

static void push_candidate(trainer *t, candidate c) {
    candidate *heap = t->heap.items;
    size_t hole = t->heap.count++;
    for (; hole && outranks(t, &c, &heap[(hole - 1) / 2]); hole = (hole - 1) / 2) heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = c;
}

static candidate pop_candidate(trainer *t) {
    candidate *heap = t->heap.items, top = heap[0], last = heap[--t->heap.count];
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < t->heap.count; hole = child) {
        child += child + 1 < t->heap.count && outranks(t, &heap[child + 1], &heap[child]);
        if (!outranks(t, &heap[child], &last)) break;
        heap[hole] = heap[child];
    }
    heap[hole] = last;
    return top;
}

// %% nbs/2_engine/17_train.ipynb cell 3 fence 0
enum { LEFT, RIGHT };

/* List the pairs of `token` with its neighbours on one side, from positions[*next] on, and advance *next. */
static bpe_status add_pairs(trainer *t, uint32_t token, int side, uint32_t *next) {
    const site *sites = t->sites.items;
    size_t site_count = t->sites.count, distinct = 0;
    for (size_t i = 0; i < site_count; i++) {
        uint32_t other = sites[i].neighbours[side];
        if (other == SEPARATOR) continue;
        if (!t->tallies[other].size++) t->tallied[distinct++] = other;
        t->tallies[other].count += weight_at(t, sites[i].position);
    }
    for (size_t i = 0; i < distinct; i++) {
        tally *tally = &t->tallies[t->tallied[i]];
        uint64_t length = (uint64_t)t->tokens[token].length + t->tokens[t->tallied[i]].length;
        if (tally->count < t->options.min_frequency || length > t->options.max_token_bytes) tally->size = 0;
        tally->next = *next;
        *next += tally->size;
    }
    for (size_t i = 0; i < site_count; i++) {
        uint32_t other = sites[i].neighbours[side];
        if (other != SEPARATOR && t->tallies[other].size)
            t->positions[t->tallies[other].next++] = sites[i].position - (side == LEFT ? t->tokens[other].width : 0);
    }
    TRY(candidate_list_reserve(&t->heap, distinct));
    for (size_t i = 0; i < distinct; i++) {
        uint32_t other = t->tallied[i];
        tally done = t->tallies[other];
        t->tallies[other] = (tally){0};
        uint32_t left = side == LEFT ? other : token, right = side == LEFT ? token : other;
        if (done.size) push_candidate(t, (candidate){done.count, left, right, done.next - done.size, done.size});
    }
    return report_work(t->watch, site_count);
}

// %% nbs/2_engine/17_train.ipynb cell 3 fence 1
/* Drop the stale positions from the pair's list, and make its count exact. */
static void recount(const trainer *t, candidate *c) {
    uint32_t *list = t->positions + c->first, width = t->tokens[c->left].width, size = 0;
    const uint32_t *cells = t->cells;
    for (uint32_t i = 0; i < c->size; i++) {
        PREFETCH(&cells[list[i + LOOK_AHEAD]]); /* the array has room for this past its last list */
        uint32_t position = list[size] = list[i];
        size += (cells[position] == c->left) & (cells[position + width] == c->right);
    }
    if (size == c->size) return;
    c->count = c->size = size;
    if (!t->piece_of) return;
    c->count = 0;
    for (uint32_t i = 0; i < size; i++) {
        PREFETCH(&t->piece_of[list[i + LOOK_AHEAD]]);
        c->count += weight_at(t, list[i]);
    }
}

// %% nbs/2_engine/17_train.ipynb cell 3 fence 2
static bpe_status apply_merge(trainer *t, candidate c, uint32_t token) {
    uint32_t *cells = t->cells, left_width = t->tokens[c.left].width, width = t->tokens[token].width;
    const uint32_t *list = t->positions + c.first;
    t->sites.count = 0;
    TRY(site_list_reserve(&t->sites, c.size));
    site *next = t->sites.items;
    for (uint32_t i = 0; i < c.size; i++) {
        PREFETCH(&cells[list[i + LOOK_AHEAD]]);
        if (t->piece_of) PREFETCH(&t->piece_of[list[i + LOOK_AHEAD]]);
        uint32_t position = list[i], before = cells[position - 1];
        if (cells[position] != c.left) continue; /* in a run, the merge before used it up */
        cells[position + left_width] = SEPARATOR;
        cells[position] = cells[position + width - 1] = token;
        if (before == token) { /* two new tokens touch: that is one pair, and the first of them lists it */
            next[-1].neighbours[RIGHT] = token;
            before = SEPARATOR;
        }
        *next++ = (site){position, {before, cells[position + width]}};
    }
    t->sites.count = (size_t)(next - t->sites.items);
    TRY(add_pairs(t, token, RIGHT, &c.first));
    return add_pairs(t, token, LEFT, &t->positions_used);
}

static bpe_status merge_pair(trainer *t, candidate c) {
    trained_token left = t->tokens[c.left], right = t->tokens[c.right];
    uint32_t length = left.length + right.length;
    if ((t->out_of_bytes = t->spellings.count + length > t->options.max_vocab_bytes)) return BPE_OK;
    TRY(byte_list_reserve(&t->spellings, length));
    uint8_t *spelling = t->spellings.items + t->spellings.count;
    memcpy(spelling, t->spellings.items + left.start, left.length);
    memcpy(spelling + left.length, t->spellings.items + right.start, right.length);
    span text = {spelling, length};
    if (find_unmerged(t->base, text) != BPE_NO_ID || find_added(t->base, text) != BPE_NO_ID)
        return BPE_OK; /* the base has this token already, though its merges do not reach it */

    uint32_t token = t->base->model.vocab_size + (uint32_t)(t->merges.count / 2);
    t->tokens[token] = (trained_token){(uint32_t)t->spellings.count, length, left.width + right.width};
    t->spellings.count += length;
    TRY(id_list_reserve(&t->merges, 2));
    t->merges.items[t->merges.count++] = c.left;
    t->merges.items[t->merges.count++] = c.right;
    return apply_merge(t, c, token);
}

static bpe_status learn(trainer *t) {
    while (t->heap.count && t->merges.count / 2 < t->options.merge_count && !t->out_of_bytes) {
        candidate best = pop_candidate(t);
        TRY(report_work(t->watch, best.size + 32));
        recount(t, &best);
        if (best.count < t->options.min_frequency) continue;
        if (t->heap.count && outranks(t, &t->heap.items[0], &best)) push_candidate(t, best);
        else TRY(merge_pair(t, best));
    }
    return BPE_OK;
}

// %% nbs/2_engine/17_train.ipynb cell 4 fence 0
static bpe_status fill_cells(trainer *t, bpe_encoder *e, piece_list pieces) {
    bool only_bytes = !t->base->model.merge_count && !t->base->unmerged_count && !t->base->lacks_bytes;
    t->cells[t->cell_count++] = SEPARATOR;
    for (size_t index = 0; index < pieces.count; index++) {
        span piece = piece_at(pieces.data, pieces.ends, index);
        uint32_t *cells = t->cells + t->cell_count;
        size_t count = piece.length;
        if (only_bytes) {
            for (size_t i = 0; i < count; i++) cells[i] = word_at(&t->base->model, BYTE_IDS, piece.data[i]);
        } else {
            e->out.count = 0;
            TRY(encode_piece(e, piece));
            memcpy(cells, e->out.items, (count = e->out.count) * sizeof *cells);
        }
        TRY(report_work(t->watch, piece.length));
        if (count < 2) continue;
        cells[count] = SEPARATOR;
        for (size_t i = 0; t->piece_of && i < count; i++) t->piece_of[t->cell_count + i] = (uint32_t)index;
        t->cell_count += (uint32_t)count + 1;
    }
    return BPE_OK;
}

/* Sort the positions by their id, and then each id's by its right-hand neighbour. */
static bpe_status add_first_pairs(trainer *t, uint32_t *starts) {
    for (uint32_t p = 0; p < t->cell_count; p++)
        if (t->cells[p] != SEPARATOR) starts[t->cells[p]]++;
    uint32_t id_count = t->base->model.vocab_size;
    for (uint32_t id = 1; id <= id_count; id++) starts[id] += starts[id - 1];
    for (uint32_t p = t->cell_count; p--;) {
        if (t->cells[p] != SEPARATOR) t->positions[--starts[t->cells[p]]] = p;
        if (p % 65536 == 0) TRY(report_work(t->watch, 65536));
    }
    for (uint32_t id = 0; id < id_count; id++) {
        const uint32_t *list = t->positions + starts[id];
        size_t size = starts[id + 1] - starts[id];
        t->sites.count = 0;
        TRY(site_list_reserve(&t->sites, size));
        for (size_t i = 0; i < size; i++) {
            PREFETCH(&t->cells[list[i + LOOK_AHEAD]]);
            t->sites.items[i] = (site){list[i], {SEPARATOR, t->cells[list[i] + 1]}};
        }
        t->sites.count = size;
        TRY(add_pairs(t, id, RIGHT, &t->positions_used));
    }
    return BPE_OK;
}

static bpe_status allocate(trainer *t, piece_list pieces) {
    uint64_t cells = (pieces.count ? pieces.ends[pieces.count - 1] : 0) + pieces.count + 1, total = 0;
    if (cells > MAX_CELLS - LOOK_AHEAD) return BPE_OVER_LIMIT;
    bool weighted = false;
    for (size_t i = 0; i < pieces.count; i++) { /* no pair's count may overflow */
        uint64_t length = piece_at(pieces.data, pieces.ends, i).length;
        if (pieces.counts[i] > (UINT64_MAX - total) / length) return BPE_OVER_LIMIT;
        total += pieces.counts[i] * length;
        weighted |= pieces.counts[i] != 1;
    }
    const model *m = &t->base->model;
    t->options.merge_count = smaller(t->options.merge_count, smaller((size_t)cells, MAX_IDS - m->vocab_size));
    size_t ids = m->vocab_size + t->options.merge_count;
    t->piece_counts = pieces.counts;
    if (!(t->cells = new_table((size_t)cells, 4)) || !(t->positions = new_table((size_t)cells + LOOK_AHEAD, 8)) ||
        (weighted && !(t->piece_of = new_table((size_t)cells, 4))) || !(t->tokens = new_table(ids, sizeof *t->tokens)) ||
        !(t->tallies = new_table(ids, sizeof *t->tallies)) || !(t->tallied = new_table(ids, 4)))
        return BPE_NO_MEMORY;
    TRY(byte_list_reserve(&t->spellings, m->sections[TOKEN_DATA].length));
    memcpy(t->spellings.items, m->sections[TOKEN_DATA].data, t->spellings.count = m->sections[TOKEN_DATA].length);
    for (uint32_t id = 0; id < m->vocab_size; id++)
        t->tokens[id] = (trained_token){word_at(m, OFFSETS, id), (uint32_t)token_of(m, id).length, 1};
    return BPE_OK;
}

/* Train a trainer that is zeroed but for its base, options and watch. No piece is empty, and no count is 0.
 * The caller frees t->merges.items, whatever the status. */
static bpe_status train(trainer *t, piece_list pieces) {
    bpe_encoder *e = NULL;
    uint32_t *starts = new_table(t->base->model.vocab_size + 1, sizeof *starts);
    bpe_status status = starts ? bpe_encoder_new(t->base, &e) : BPE_NO_MEMORY;
    if (status == BPE_OK) status = allocate(t, pieces);
    if (status == BPE_OK) {
        e->flags = t->options.flags;
        e->watch = *t->watch;
        status = fill_cells(t, e, pieces);
        t->missing_byte = e->missing_byte;
    }
    bpe_encoder_free(e);
    if (status == BPE_OK) status = add_first_pairs(t, starts);
    if (status == BPE_OK) status = learn(t);
    void *owned[] = {starts, t->cells, t->positions, t->piece_of, t->tokens, t->spellings.items, t->heap.items,
                     t->sites.items, t->tallies, t->tallied};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
    return status;
}
