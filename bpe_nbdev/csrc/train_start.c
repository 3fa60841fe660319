// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/28_train_start.ipynb cell 6 fence 0
static bpe_status fill_cells(trainer *t, bpe_encoder *e, source *from) {
    const piece_list pieces = from->pieces;
    bool only_bytes = !t->base->model.merge_count && !t->base->unmerged_count && !t->base->lacks_bytes;
    const uint32_t separator = UINT32_MAX; /* every bit, so that it has a count too, which is never used */
    if (!t->cell_count) t->cells[t->cell_count++] = separator;
    for (size_t index = 0; index < pieces.count; index++) {
        span piece = piece_at(pieces.data, pieces.ends, index);
        uint32_t *cells = t->cells + t->cell_count;
        size_t count = piece.length;
        if (only_bytes) {
            for (size_t i = 0; i < count; i++) cells[i] = byte_id(&t->base->model, piece.data[i]);
        } else {
            e->out.count = 0;
            TRY(encode_piece(e, piece));
            count = e->out.count;
            memcpy(cells, e->out.items, count * sizeof *cells);
        }
        TRY(report_work(t->poller, piece.length));
        from->tokens += count * pieces.counts[index];
        if (count < 2) continue;
        cells[count] = separator;
        if (pieces.counts[index] <= UINT32_MAX >> t->id_bits) {
            for (size_t i = 0; i < count; i++) cells[i] |= (uint32_t)pieces.counts[index] << t->id_bits;
        } else {
            TRY(u64_list_reserve(&t->heavy, 2));
            t->heavy.items[t->heavy.count++] = t->cell_count;
            t->heavy.items[t->heavy.count++] = pieces.counts[index];
        }
        t->cell_count += (uint32_t)count + 1;
    }
    from->end = t->cell_count;
    return BPE_OK;
}

// %% nbs/02_csrc/28_train_start.ipynb cell 7 fence 0
#define FEW_IDS 256

typedef struct {
    bin bins[FEW_IDS + 1][FEW_IDS + 1]; /* the last row and column take the separators */
    uint32_t next[FEW_IDS + 1]
                 [FEW_IDS + 1]; /* as in a bin, but so close together that they stay in the cache */
} square;

static inline size_t row_of_cell(uint32_t cell, uint32_t id_mask) { return smaller(cell & id_mask, FEW_IDS); }

/* The square is zeroed. Every token is one cell wide. */
static bpe_status list_pairs_of_few(trainer *t, square *s) {
    const uint32_t *cells = t->cells, id_mask = t->separator, last = t->cell_count - 1;
    for (size_t p = 0, left = FEW_IDS, right; p < last; p++, left = right) {
        right = row_of_cell(cells[p + 1], id_mask);
        s->bins[left][right].size++;
        s->bins[left][right].count += weight_of(t, cells[p], (uint32_t)p);
        if (p % 65536 == 65535) TRY(report_work(t->poller, 65536));
    }
    uint32_t used = 0, *positions = t->positions;
    for (uint32_t left = 0; left <= FEW_IDS; left++)
        for (uint32_t right = 0; right <= FEW_IDS; used += s->bins[left][right++].size)
            s->next[left][right] = used;
    for (size_t p = 0, left = FEW_IDS, right; p < last; p++, left = right) {
        right = row_of_cell(cells[p + 1], id_mask);
        deal(positions, &s->next[left][right], (uint32_t)p);
        if (p % 65536 == 65535) TRY(report_work(t->poller, 65536));
    }
    t->positions_used = used;
    for (uint32_t left = 0; left < FEW_IDS; left++) {
        TRY(candidate_list_reserve(&t->heap, FEW_IDS));
        for (uint32_t right = 0; right < FEW_IDS; right++) {
            bin pair = s->bins[left][right];
            uint32_t first = s->next[left][right] - pair.size;
            if (pair.size) TRY(consider(t, (candidate){pair.count, left, right, first, pair.size}));
        }
    }
    return BPE_OK;
}

// %% nbs/02_csrc/28_train_start.ipynb cell 7 fence 1
/* The start of the token after the one at p, or of the next piece. */
static inline uint32_t next_start(const trainer *t, uint32_t p) {
    return p + t->tokens[t->cells[p] & t->separator].width;
}

/* `ends` has id_count + 2 zeros. The neighbours travel with the positions, in the half of that array which is
 * still free, so that the cells are read only in order. */
static bpe_status list_pairs_of_many(trainer *t, uint32_t id_count, uint32_t *ends) {
    const uint32_t *cells = t->cells, id_mask = t->separator, last = t->cell_count - 1;
    for (uint32_t p = 0; p < last; p = next_start(t, p))
        ends[smaller(cells[p] & id_mask, id_count) + 1]++; /* separators last */
    for (uint32_t id = 1; id <= id_count; id++) ends[id] += ends[id - 1];
    uint32_t *following = t->positions + t->cell_count;
    for (uint32_t p = 0; p < last; p = next_start(t, p)) {
        uint32_t slot = ends[smaller(cells[p] & id_mask, id_count)]++;
        t->positions[slot] = p;
        following[slot] = (cells[p] & ~id_mask) | (cells[next_start(t, p)] & id_mask);
        TRY(report_work(t->poller, 1));
    }
    t->positions_used = 0;
    for (uint32_t id = 0, start = 0; id < id_count; start = ends[id++]) {
        t->sites.count = 0;
        TRY(site_list_reserve(&t->sites, ends[id] - start));
        for (uint32_t i = start; i < ends[id]; i++)
            t->sites.items[t->sites.count++] = (site){t->positions[i], {0, following[i]}};
        TRY(add_pairs(t, NULL, id, RIGHT, &t->positions_used));
    }
    return BPE_OK;
}

#define WORTH_LOSSES (1 << 16) /* cells. With fewer, recounting costs less than the table's new pages. */

/* List every pair afresh. The heap is empty. */
static bpe_status list_pairs(trainer *t) {
    uint32_t id_count = t->base->model.vocab_size + (uint32_t)(t->merges.count / 2);
    bool few = id_count <= FEW_IDS && t->separator >= FEW_IDS && !t->merges.count;
    void *scratch = few ? new_table(1, sizeof(square)) : new_table(id_count + 2, sizeof(uint32_t));
    bool keeps_losses = !t->parity && t->cell_count > WORTH_LOSSES;
    free(t->losses);
    t->losses = keeps_losses ? calloc(EARLY_IDS * smaller(t->separator, EARLY_IDS), sizeof *t->losses) : NULL;
    bool has_memory = scratch && (t->losses || !keeps_losses);
    bpe_status status = !has_memory ? BPE_NO_MEMORY
                        : few       ? list_pairs_of_few(t, scratch)
                                    : list_pairs_of_many(t, id_count, scratch);
    free(scratch);
    return status;
}

// %% nbs/02_csrc/28_train_start.ipynb cell 8 fence 0
#define BYTES_A_COUNT 128

static bpe_status learn_above(trainer *t, uint64_t floor) {
    t->floor = floor;
    TRY(list_pairs(t));
    return learn(t);
}

static bpe_status learn_all(trainer *t) {
    uint64_t guess =
        t->sources->size / BYTES_A_COUNT / (t->base->model.merge_count + t->options.merge_count + 1);
    if (guess > t->options.min_frequency) TRY(learn_above(t, guess));
    return wants_more(t) ? learn_above(t, t->options.min_frequency) : BPE_OK;
}

/* The size of each source's text. No pair's count can be larger than their sum, so none can overflow. */
static bpe_status measure_sources(trainer *t) {
    uint64_t total = 0;
    for (source *s = t->sources; s < t->sources + t->source_count; total += s++->size)
        for (size_t i = 0; i < s->pieces.count; i++) {
            uint64_t length = piece_at(s->pieces.data, s->pieces.ends, i).length;
            if (s->pieces.counts[i] > (UINT64_MAX - total - s->size) / length) return BPE_OVER_LIMIT;
            s->size += s->pieces.counts[i] * length;
        }
    return BPE_OK;
}

// %% nbs/02_csrc/28_train_start.ipynb cell 9 fence 0
static bpe_status allocate(trainer *t) {
    uint64_t cells = 1, positions_a_cell = t->parity ? 3 : 2;
    for (const source *s = t->sources; s < t->sources + t->source_count; s++)
        cells += (s->pieces.count ? s->pieces.ends[s->pieces.count - 1] : 0) + s->pieces.count;
    if (cells > UINT32_MAX / positions_a_cell) return BPE_OVER_LIMIT; /* positions are numbered in 32 bits */
    const model *m = &t->base->model;
    t->options.merge_count = smaller(t->options.merge_count, smaller((size_t)cells, MAX_IDS - m->vocab_size));
    t->id_bits = bits_for(m->vocab_size + t->options.merge_count + 1);
    size_t ids = (size_t)1 << t->id_bits;
    t->separator = (uint32_t)ids - 1;
    t->cells = new_table((size_t)cells, sizeof *t->cells);
    t->positions =
        new_table((size_t)cells + LINE_OF_POSITIONS, sizeof *t->positions * (size_t)positions_a_cell);
    t->tokens = new_table(ids, sizeof *t->tokens);
    t->bins = new_table(ids, sizeof *t->bins);
    t->used_bins = new_table(ids + 1, sizeof *t->used_bins);
    if (!t->cells || !t->positions || !t->tokens || !t->bins || !t->used_bins) return BPE_NO_MEMORY;
    TRY(byte_list_reserve(&t->spellings, m->sections[TOKEN_DATA].length));
    t->spellings.count = m->sections[TOKEN_DATA].length;
    memcpy(t->spellings.items, m->sections[TOKEN_DATA].data, t->spellings.count);
    for (uint32_t id = 0; id < m->vocab_size; id++)
        t->tokens[id] = (trained_token){word_at(m, OFFSETS, id), (uint32_t)token_of(m, id).length, 1};
    t->tokens[t->separator].width = 1;
    return BPE_OK;
}

// %% nbs/02_csrc/28_train_start.ipynb cell 9 fence 1
static bpe_status learn_with_parity(trainer *t);

/* Train a trainer that is zeroed but for its base, options, poller, sources and parity. No piece is empty,
 * and no count is 0. The caller frees t->merges.items, whatever the status. */
static bpe_status train_on_sources(trainer *t) {
    bpe_encoder *e = NULL;
    bpe_status status = measure_sources(t);
    if (status == BPE_OK) status = bpe_encoder_new(t->base, &e);
    if (status == BPE_OK) status = allocate(t);
    for (size_t i = 0; status == BPE_OK && i < t->source_count; i++) {
        e->flags = t->options.flags;
        e->poller = *t->poller;
        status = fill_cells(t, e, &t->sources[i]);
        t->missing_byte = e->missing_byte;
    }
    bpe_encoder_free(e);
    if (status == BPE_OK) status = t->parity ? learn_with_parity(t) : learn_all(t);
    void *owned[] = {t->cells,      t->positions,   t->heavy.items, t->tokens,    t->spellings.items,
                     t->heap.items, t->sites.items, t->bins,        t->used_bins, t->losses};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
    return status;
}

static inline bpe_status train(trainer *t, piece_list pieces) {
    source only = {.pieces = pieces};
    t->sources = &only;
    t->source_count = 1;
    bpe_status status = train_on_sources(t);
    t->sources = NULL;
    return status;
}
