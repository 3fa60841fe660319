// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/21_queue_phrases.ipynb cell 7 fence 0
static bool crosses_a_space(const model *m, merge ids) {
    span left = token_of(m, ids.left);
    uint8_t before = left.data[left.length - 1];
    return before >= '!' && before <= '~' && token_of(m, ids.right).data[0] == ' ';
}

/* Whether every merge from this rank on makes a higher id than any that was used before. */
static bool makes_new_ids(const model *m, uint32_t first_rank) {
    uint32_t highest = 0;
    for (uint32_t rank = 0; rank < m->merge_count; rank++) {
        merge ids = merge_at(m, rank);
        if (ids.left > highest) highest = ids.left;
        if (ids.right > highest) highest = ids.right;
        if (ids.result > highest) highest = ids.result;
        else if (rank >= first_rank) return false;
    }
    return true;
}

/* The number of early merges, or 0 if the tokenizer is not to be encoded in two stages. */
static uint32_t count_early_merges(const bpe_tokenizer *t) {
    const model *m = &t->model;
    bool has_phrases = false; /* a quick test, which spares other tokenizers the search */
    for (unsigned letter = 'a'; letter <= 'z'; letter++) has_phrases |= t->pairs.crossable[letter][' '];
    if (!has_phrases || t->lacks_bytes || m->switches & WHOLE_PIECES) return 0;
    uint32_t rank = 0;
    while (rank < m->merge_count && !crosses_a_space(m, merge_at(m, rank))) rank++;
    return rank >= m->merge_count / 4 && makes_new_ids(m, rank) ? rank : 0;
}

// %% nbs/02_csrc/21_queue_phrases.ipynb cell 8 fence 0
#define CROSSING_BITS 18

struct phrase_table {
    bpe_tokenizer *words; /* with only the early merges, and no split */
    pair_table late;
    uint8_t crossings[1 << CROSSING_BITS >> 3];
};

static inline size_t crossing_bit(uint32_t left, uint32_t right) {
    return (size_t)(pair_hash(left, right) >> (64 - CROSSING_BITS));
}

static bpe_status list_crossings(phrase_table *p, const model *late) {
    struct {
        uint32_t first, last;
    } *edges = new_table(late->vocab_size, sizeof *edges); /* each token's outermost early tokens */
    if (!edges) return BPE_NO_MEMORY;
    for (uint32_t id = 0; id < late->vocab_size; id++) edges[id].first = edges[id].last = id;
    for (uint32_t rank = 0; rank < late->merge_count; rank++) {
        merge ids = merge_at(late, rank);
        size_t bit = crossing_bit(edges[ids.left].last, edges[ids.right].first);
        p->crossings[bit / 8] |= (uint8_t)(1 << bit % 8);
        edges[ids.result].first = edges[ids.left].first;
        edges[ids.result].last = edges[ids.right].last;
    }
    free(edges);
    return BPE_OK;
}

// %% nbs/02_csrc/21_queue_phrases.ipynb cell 8 fence 1
static bpe_status build_words(bpe_tokenizer *words, const bpe_tokenizer *whole, uint32_t early_count) {
    words->model = whole->model;
    words->model.merge_count = early_count;
    words->model.public_size = whole->model.vocab_size; /* hidden ids stay until the late merges are made */
    words->splitter = whole->splitter;
    words->splitter.rule = &split_rules[0];
    words->splitter.tables = NULL;
    TRY(build_merge_tables(words));
    return build_seams(&words->seams, &words->model, &words->pairs);
}

static bpe_status build_phrases(bpe_tokenizer *t) {
    uint32_t early_count = count_early_merges(t);
    if (!early_count) return BPE_OK;
    phrase_table *p = t->phrases = calloc(1, sizeof *p);
    if (!p || !(p->words = calloc(1, sizeof *p->words))) return BPE_NO_MEMORY;
    TRY(build_words(p->words, t, early_count));
    model late = t->model;
    late.sections[MERGES].data += sizeof(merge) * early_count;
    late.merge_count -= early_count;
    TRY(build_pairs(&p->late, &late));
    return list_crossings(p, &late);
}

static void free_phrases(phrase_table *p) {
    if (!p) return;
    bpe_free(p->words);
    free_pairs(&p->late);
    free(p);
}

// %% nbs/02_csrc/21_queue_phrases.ipynb cell 9 fence 0
/* Whether nothing can merge across the place before *id. */
static inline bool can_cut_before(const phrase_table *p, const uint32_t *id) {
    size_t bit = crossing_bit(id[-1], id[0]);
    return id[-1] == BPE_NO_ID || id[0] == BPE_NO_ID || !(p->crossings[bit / 8] >> bit % 8 & 1);
}

/* The lane gets 1 to MAX_SCANNED ids, and that many can be read. */
static ALWAYS_INLINE void start_lane_from_ids(pair_index index, lookup *lookups, lane *l, const uint32_t *ids,
                                              size_t count) {
    memcpy(l->ids + 1, ids, MAX_SCANNED * sizeof *ids);
    clear_lane(l, count);
    for (size_t place = 1; place < count; place++) lookups[place - 1] = lookup_of(l, place, place + 1);
    answer_lookups(index, lookups, count - 1);
}

/* Append the ids in so many finished lanes, without the marks between pieces. */
static ALWAYS_INLINE void empty_lanes(const lane *lanes, size_t count, id_list *out) {
    uint32_t *next = out->items + out->count;
    for (const lane *l = lanes; l < lanes + count; l++)
        for (uint64_t starts = l->starts - 1; starts & (starts - 1); starts &= starts - 1) {
            *next = l->ids[lowest_bit(starts)];
            next += *next != BPE_NO_ID;
        }
    out->count = (size_t)(next - out->items);
}

// %% nbs/02_csrc/21_queue_phrases.ipynb cell 9 fence 1
/* Merge from *ids to the next safe cut, and move *ids there. */
static bpe_status merge_long_phrase(bpe_encoder *e, uint32_t **ids) {
    const phrase_table *p = e->tokenizer->phrases;
    uint32_t *first = *ids;
    do ++*ids;
    while (!can_cut_before(p, *ids));
    size_t count = (size_t)(*ids - first);
    if (count > MAX_HEAP_PIECE) return BPE_OVER_LIMIT;
    TRY(merge_in_sweeps(&p->late, &e->poller, first, &count));
    return merge_with_heap(&p->late, &e->scratch, &e->poller, first, count, &e->out);
}

/* The ids lie just past the end of e->out. *end is BPE_NO_ID. */
static ALWAYS_INLINE bpe_status merge_late(bpe_encoder *e, uint32_t *ids, const uint32_t *end) {
    const phrase_table *p = e->tokenizer->phrases;
    const pair_index index = p->late.index;
    while (ids < end) {
        size_t used = 0;
        for (; used < LANES && ids < end; used++) {
            size_t count = smaller(MAX_SCANNED, (size_t)(end - ids));
            while (count && !can_cut_before(p, ids + count)) count--;
            if (!count) break;
            start_lane_from_ids(index, e->lanes->lookups, &e->lanes->lanes[used], ids, count);
            ids += count;
        }
        run_lanes(index, e->lanes, used);
        empty_lanes(e->lanes->lanes, used, &e->out);
        if (used < LANES && ids < end) TRY(merge_long_phrase(e, &ids));
        TRY(report_work(&e->poller, used * PLACES));
    }
    return BPE_OK;
}

static WITH_VECTORS bpe_status merge_late_with_vectors(bpe_encoder *e, uint32_t *ids, const uint32_t *end) {
    return merge_late(e, ids, end);
}

// %% nbs/02_csrc/21_queue_phrases.ipynb cell 10 fence 0
/* Replace words->out with the ids of a batch of pieces. */
static bpe_status encode_batch_of_pieces(bpe_encoder *words, poller *w, span text, size_t start,
                                         const size_t *ends, size_t count) {
    words->out.count = 0;
    words->poller = *w;
    TRY(finish_queue(words, queue_pieces(words, text, start, ends, count)));
    *w = words->poller;
    return BPE_OK;
}

/* Copy the pieces' ids, each piece's with BPE_NO_ID after them. Return the end of the copy. */
static uint32_t *mark_piece_ends(const model *m, const uint32_t *ids, size_t start, const size_t *ends,
                                 size_t count, uint32_t *to) {
    for (size_t i = 0; i < count; i++) {
        for (; start < ends[i]; ids++) {
            start += token_of(m, *ids).length;
            *to++ = *ids;
        }
        *to++ = BPE_NO_ID;
    }
    return to;
}

static bpe_status encode_phrases(void *encoder, span text, size_t start, const size_t *ends, size_t count) {
    bpe_encoder *e = encoder, *words = e->words;
    TRY(encode_batch_of_pieces(words, &e->poller, text, start, ends, count));
    TRY(id_list_reserve(&e->out, words->out.count + count + MAX_SCANNED));
    uint32_t *ids = e->out.items + e->out.count;
    uint32_t *last = mark_piece_ends(&e->tokenizer->model, words->out.items, start, ends, count, ids) - 1;
    const size_t first = e->out.count;
    TRY(e->lanes->vectors ? merge_late_with_vectors(e, ids, last) : merge_late(e, ids, last));
    return expand_hidden(&e->tokenizer->model, &e->out, first);
}
