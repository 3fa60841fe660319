// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/27_train.ipynb cell 10 fence 0
#define LOOK_AHEAD 128 /* positions: enough to keep the memory busy */
#define LIST_BATCH 1024
#define LINE_OF_POSITIONS 16 /* in one line of the processor's cache */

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

typedef struct {
    uint32_t start, length, width;
} trained_token; /* its bytes in `spellings`; its cells */
typedef struct {
    uint64_t count;
    uint32_t size, next;
} bin; /* one pair in a counting sort: its weight, its positions, and where the next of those goes */
typedef struct {
    uint32_t position, neighbours[2];
} site; /* a token, with the cells on its left and right */
DEFINE_LIST(site_list, site)

typedef struct {
    piece_list pieces;
    uint64_t size, tokens; /* of the text that the pieces stand for */
    uint32_t end;          /* of its cells */
} source;
typedef struct parity parity;

// %% nbs/02_csrc/27_train.ipynb cell 10 fence 1
typedef struct {
    const bpe_tokenizer *base; /* the tokens that training starts from */
    train_options options;
    poller *poller;
    source *sources; /* just one, unless there is parity */
    size_t source_count;
    parity *parity; /* or NULL */
    uint32_t *cells, *positions;
    uint32_t cell_count, positions_used;
    unsigned id_bits;
    uint32_t separator; /* all the id bits: no token's id, and so also the mask for them */
    u64_list heavy;     /* first cell, count, first cell, count, ...: the pieces whose counts do not fit */
    trained_token *tokens;
    byte_list spellings;
    candidate_list heap;
    site_list sites;
    bin *bins;           /* by id; all zero between uses */
    uint32_t *used_bins; /* the ids in use there */
    uint64_t *losses;    /* by pair of early ids: how much of its count in the heap is gone */
    uint64_t floor;      /* rarer pairs are not in the heap */
    id_list merges;      /* the result: left, right, left, right, ... */
    bool out_of_bytes;
    uint8_t missing_byte;
} trainer;

static NEVER_INLINE uint64_t heavy_weight(const trainer *t, uint32_t position) {
    size_t low = 0, high = t->heavy.count / 2;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (t->heavy.items[2 * middle] <= position) low = middle;
        else high = middle;
    }
    return t->heavy.items[2 * low + 1];
}

/* The count of the piece that holds this cell. A count of 0 in the cell means that it did not fit. */
static inline uint64_t weight_of(const trainer *t, uint32_t cell, uint32_t position) {
    return LIKELY(cell >> t->id_bits) ? cell >> t->id_bits : heavy_weight(t, position);
}

// %% nbs/02_csrc/27_train.ipynb cell 11 fence 0
static int compare_spellings(const trainer *t, uint32_t a, uint32_t b) {
    if (a == b) return 0;
    trained_token x = t->tokens[a], y = t->tokens[b];
    int order =
        memcmp(t->spellings.items + x.start, t->spellings.items + y.start, smaller(x.length, y.length));
    return order ? order : (x.length > y.length) - (x.length < y.length);
}

static inline uint64_t ids_of(const candidate *c) { return (uint64_t)c->left << 32 | c->right; }

static inline bool outranks(const trainer *t, const candidate *a, const candidate *b) {
    if (t->options.tie_break == BY_ID) /* with no branch, since ties are as common as not */
        return (a->count > b->count) | ((a->count == b->count) & (ids_of(a) < ids_of(b)));
    if (a->count != b->count) return a->count > b->count;
    if (t->options.tie_break == BY_FIRST) return t->positions[a->first] < t->positions[b->first];
    int order = compare_spellings(t, a->left, b->left);
    return (order ? order : compare_spellings(t, a->right, b->right)) > 0;
}

static inline void sift_up(const trainer *t, candidate *heap, size_t hole, candidate c) {
    for (; hole && outranks(t, &c, &heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = c;
}

static void push_candidate(const trainer *t, candidate_list *heap, candidate c) {
    sift_up(t, heap->items, heap->count++, c);
}

/* The last candidate nearly always belongs at the bottom, so the hole goes all the way down before it is
 * tried. */
static candidate pop_candidate(const trainer *t, candidate_list *list) {
    candidate *heap = list->items, top = heap[0];
    size_t hole = 0, last = --list->count;
    for (size_t child; (child = 2 * hole + 1) < last; hole = child) {
        PREFETCH(&heap[smaller(4 * child + 4, last)]);
        PREFETCH(&heap[smaller(4 * child + 7, last)]);
        PREFETCH(&heap[smaller(4 * child + 10, last)]);
        child += outranks(t, &heap[child + 1], &heap[child]) & (child + 1 < last);
        heap[hole] = heap[child];
    }
    sift_up(t, heap, hole, heap[last]);
    return top;
}

// %% nbs/02_csrc/27_train.ipynb cell 14 fence 0
#define EARLY_IDS 1024

static inline uint64_t *losses_of(const trainer *t, uint32_t left, uint32_t right) {
    bool early = left < EARLY_IDS && right < EARLY_IDS && left != t->separator && right != t->separator;
    return early && t->losses ? &t->losses[left * EARLY_IDS + right] : NULL;
}

static inline void note_loss(trainer *t, const candidate *merged, uint32_t token, candidate made) {
    uint64_t *losses = losses_of(t, made.left == token ? merged->right : made.left,
                                 made.right == token ? merged->left : made.right);
    if (losses) *losses += made.count;
}

// %% nbs/02_csrc/27_train.ipynb cell 14 fence 1
enum { LEFT, RIGHT };

static bpe_status offer_to_languages(trainer *t, candidate c);

/* The heap has room. */
static inline bpe_status consider(trainer *t, candidate c) {
    if (c.left == t->separator || c.right == t->separator || c.count < t->floor ||
        (uint64_t)t->tokens[c.left].length + t->tokens[c.right].length > t->options.max_token_bytes)
        return BPE_OK;
    if (t->parity) return offer_to_languages(t, c);
    push_candidate(t, &t->heap, c);
    return BPE_OK;
}

/* Add a position to a slice, and ask for the memory that the slice will reach next. */
static inline void deal(uint32_t *positions, uint32_t *next, uint32_t position) {
    uint32_t place = (*next)++;
    PREFETCH(&positions[place] + LINE_OF_POSITIONS);
    positions[place] = position;
}

/* List the pairs of `token` with its neighbours on one side, from positions[*next] on, and advance *next. */
static ALWAYS_INLINE bpe_status add_pairs(trainer *t, const candidate *merged, uint32_t token, int side,
                                          uint32_t *next) {
    const site *sites = t->sites.items;
    size_t site_count = t->sites.count, distinct = 0;
    bin *bins = t->bins;
    uint32_t *used_bins = t->used_bins, *positions = t->positions, id_mask = t->separator;
    for (size_t i = 0; i < site_count; i++) {
        uint32_t cell = sites[i].neighbours[side], other = cell & id_mask;
        used_bins[distinct] = other; /* written always, and kept only if it is new */
        distinct += !bins[other].size;
        bins[other].size++;
        bins[other].count += weight_of(t, cell, sites[i].position);
    }
    for (size_t i = 0; i < distinct; i++) {
        bins[used_bins[i]].next = *next;
        *next += bins[used_bins[i]].size;
    }
    for (size_t i = 0; i < site_count; i++) {
        uint32_t other = sites[i].neighbours[side] & id_mask;
        deal(positions, &bins[other].next, sites[i].position - (side == LEFT ? t->tokens[other].width : 0));
    }
    TRY(candidate_list_reserve(&t->heap, distinct));
    for (size_t i = 0; i < distinct; i++) {
        uint32_t other = used_bins[i], left = side == LEFT ? other : token,
                 right = side == LEFT ? token : other;
        bin done = bins[other];
        bins[other] = (bin){0};
        candidate made = {done.count, left, right, done.next - done.size, done.size};
        TRY(consider(t, made));
        if (merged) note_loss(t, merged, token, made);
    }
    return report_work(t->poller, site_count);
}

// %% nbs/02_csrc/27_train.ipynb cell 15 fence 0
/* A merge touches everything from the left neighbour to the right one. */
static ALWAYS_INLINE void prefetch_cells(const uint32_t *start, uint32_t reach) {
    PREFETCH(start - 1);
    PREFETCH(start + reach);
}

/* Copy the live positions among list[0 : size] to `live_ones`, which may be the list itself, and return how
 * many. Their weights add up to *count. */
static inline uint32_t keep_live(const trainer *t, const candidate *c, const uint32_t *list, uint32_t size,
                                 uint32_t *live_ones, uint64_t *count) {
    const uint32_t *cells = t->cells, left = c->left, right = c->right, width = t->tokens[left].width,
                   id_mask = t->separator;
    uint32_t kept = 0, reach = width + t->tokens[right].width;
    uint64_t total = 0;
    for (uint32_t i = 0; i < size && i < LOOK_AHEAD; i++) prefetch_cells(cells + list[i], reach);
    for (uint32_t i = 0; i < size; i++) {
        if (i + LOOK_AHEAD < size) prefetch_cells(cells + list[i + LOOK_AHEAD], reach);
        uint32_t position = list[i], cell = cells[position];
        live_ones[kept] = position;
        bool live = !(((cell ^ left) | (cells[position + width] ^ right)) & id_mask);
        kept += live;
        if (count) total += live * weight_of(t, cell, position);
    }
    if (count) *count = total;
    return kept;
}

// %% nbs/02_csrc/27_train.ipynb cell 15 fence 1
/* Merge at these live positions, and note the sites from `next` on. Return the end of those. */
static inline site *merge_at_each(trainer *t, const candidate *c, uint32_t token, const uint32_t *list,
                                  uint32_t size, site *next) {
    uint32_t *cells = t->cells;
    const uint32_t left = c->left, left_width = t->tokens[left].width, width = t->tokens[token].width,
                   separator = t->separator;
    for (uint32_t i = 0; i < size; i++) {
        uint32_t position = list[i], cell = cells[position], before = cells[position - 1];
        if ((cell & separator) != left) continue;  /* in a run, the merge before used it up */
        cells[position + left_width] |= separator; /* no token starts there any more */
        cell = (cell & ~separator) | token;
        cells[position] = cells[position + width - 1] = cell;
        if (before == cell) { /* two new tokens touch: that is one pair, and the first of them lists it */
            next[-1].neighbours[RIGHT] = cell;
            before |= separator;
        }
        *next++ = (site){position, {before, cells[position + width]}};
    }
    return next;
}

/* The list is taken a batch at a time, so that the cells fetched to check it are still at hand to be changed.
 */
static bpe_status apply_merge(trainer *t, candidate c, uint32_t token) {
    t->sites.count = 0;
    TRY(site_list_reserve(&t->sites, c.size));
    site *next = t->sites.items;
    for (uint32_t done = 0; done < c.size; done += LIST_BATCH) {
        uint32_t live[LIST_BATCH], size = (uint32_t)smaller(LIST_BATCH, c.size - done);
        size = keep_live(t, &c, t->positions + c.first + done, size, live, NULL);
        next = merge_at_each(t, &c, token, live, size, next);
    }
    t->sites.count = (size_t)(next - t->sites.items);
    TRY(add_pairs(t, &c, token, RIGHT, t->parity ? &t->positions_used : &c.first));
    return add_pairs(t, &c, token, LEFT, &t->positions_used);
}

// %% nbs/02_csrc/27_train.ipynb cell 16 fence 0
static bpe_status merge_pair(trainer *t, candidate c) {
    trained_token left = t->tokens[c.left], right = t->tokens[c.right];
    uint32_t length = left.length + right.length;
    t->out_of_bytes = t->spellings.count + length > t->options.max_vocab_bytes;
    if (t->out_of_bytes) return BPE_OK;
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

// %% nbs/02_csrc/27_train.ipynb cell 16 fence 1
static bool is_outranked(const trainer *t, const candidate_list *heap, const candidate *c) {
    return heap->count && outranks(t, heap->items, c);
}

/* Take the commonest pair out of a heap. If there is none, its size is 0. */
static ALWAYS_INLINE bpe_status take_best(trainer *t, candidate_list *heap, candidate *taken) {
    *taken = (candidate){0};
    while (heap->count && !taken->size) {
        candidate best = pop_candidate(t, heap);
        TRY(report_work(t->poller, best.size + 32));
        uint64_t *losses = losses_of(t, best.left, best.right);
        if (losses) {
            best.count -= *losses;
            *losses = 0;
        }
        bool exact = losses && t->options.tie_break != BY_FIRST; /* which needs the first live position too */
        uint32_t *list = t->positions + best.first;
        if (!exact && !is_outranked(t, heap, &best))
            best.size = keep_live(t, &best, list, best.size, list, &best.count);
        if (best.count < t->floor) continue;
        if (is_outranked(t, heap, &best)) push_candidate(t, heap, best);
        else *taken = best;
    }
    return BPE_OK;
}

static bool wants_more(const trainer *t) {
    return t->merges.count / 2 < t->options.merge_count && !t->out_of_bytes;
}

static bpe_status learn(trainer *t) {
    while (t->heap.count && wants_more(t)) {
        candidate best;
        TRY(take_best(t, &t->heap, &best));
        if (best.size) TRY(merge_pair(t, best));
    }
    return BPE_OK;
}
