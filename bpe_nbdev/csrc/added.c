// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/18_added.ipynb cell 6 fence 0
/* What came before the next segment. A prefix space depends on it. */
typedef enum { AT_START, AFTER_TOKEN, IN_SEGMENT } text_place;

typedef struct {
    const bpe_tokenizer *tokenizer;
    const uint8_t *allowed; /* by id, not 0 for each allowed special token; or NULL for none */
    bpe_status (*on_text)(void *context, span text);
    bpe_status (*on_token)(void *context, uint32_t id);
    void *text_context, *token_context;
    poller *poller;
    text_place place;
    byte_list spaced; /* scratch, for a segment with its prefix space */
    rewriter rewriter;
} segmenter;

static void free_segmenter(segmenter *s) {
    void *owned[] = {s->spaced.items, s->rewriter.squeezed.items, s->rewriter.normalized.items,
                     s->rewriter.respelt.items, s->rewriter.parts.items};
    for (size_t i = 0; i < COUNT_OF(owned); i++) free(owned[i]);
    memset(&s->spaced, 0, sizeof s->spaced);
    memset(&s->rewriter, 0, sizeof s->rewriter);
}

/* The end of the longest token that starts at p and counts as one now, whose id goes to *found; or p. */
static const uint8_t *added_at(const bpe_tokenizer *t, const added_pass *pass, const uint8_t *allowed,
                               const uint8_t *p, const uint8_t *end, uint32_t *found) {
    const uint8_t *longest = p;
    for (trie_node node = pass->trie.items[TRIE_ROOT]; p < end && trie_step(&pass->trie, &node, *p++);) {
        uint32_t id = token_at(node);
        if (id != NO_TOKEN && (!(t->added_flags[id] & SPECIAL) || (allowed && allowed[id])))
            longest = p, *found = id;
    }
    return longest;
}

// %% nbs/02_csrc/18_added.ipynb cell 6 fence 1
static const uint8_t *next_candidate(const added_pass *pass, const uint8_t *p, const uint8_t *end) {
    if (pass->start_count == 1) return memchr(p, pass->first_starts[0], (size_t)(end - p));
    for (size_t reach; pass->start_count == 2 && (reach = smaller(1024, (size_t)(end - p))); p += reach) {
        const uint8_t *one = memchr(p, pass->first_starts[0], reach);
        const uint8_t *other = memchr(p, pass->first_starts[1], one ? (size_t)(one - p) : reach);
        if (one || other) return other ? other : one;
    }
    const bool *s = pass->starts;
    while (end - p >= 8 && !(s[p[0]] | s[p[1]] | s[p[2]] | s[p[3]] | s[p[4]] | s[p[5]] | s[p[6]] | s[p[7]]))
        p += 8;
    while (p < end && !pass->starts[*p]) p++;
    return p < end ? p : NULL;
}

static bpe_status visit_ordinary(segmenter *s, span text) {
    if (!text.length) return BPE_OK;
    unsigned rule = s->tokenizer->model.switches & (PREFIX_SPACE | PREFIX_ALWAYS | PREFIX_FIRST);
    bool prefixes = rule == PREFIX_SPACE ? s->place != IN_SEGMENT
                                         : rule == (PREFIX_SPACE | PREFIX_FIRST) && s->place == AT_START;
    if (prefixes && text.data[0] != ' ') {
        TRY(byte_list_reserve(&s->spaced, text.length + 1));
        s->spaced.items[0] = ' ';
        memcpy(s->spaced.items + 1, text.data, text.length);
        text = (span){s->spaced.items, text.length + 1};
    }
    return s->on_text(s->text_context, text);
}

// %% nbs/02_csrc/18_added.ipynb cell 7 fence 0
/* Cut out one pass's tokens, and give the text between them to the next pass. */
static bpe_status visit_segments(segmenter *s, span text, int pass_number) {
    if (pass_number == 2 || !text.length) return visit_ordinary(s, text);
    const bpe_tokenizer *t = s->tokenizer;
    const added_pass *pass = &t->passes[pass_number];
    if (pass_number == 1) TRY(rewrite(&s->rewriter, t, s->place != IN_SEGMENT, s->poller, &text));
    const uint8_t *done = text.data, *end = text.data + text.length, *p = done;
    while ((s->allowed ? pass->any : pass->any_ordinary) && (p = next_candidate(pass, p, end))) {
        TRY(report_work(s->poller, t->longest_added));
        uint32_t id = BPE_NO_ID;
        const uint8_t *start = p;
        p = added_at(t, pass, s->allowed, start, end, &id);
        if (p == start) {
            p++;
            continue;
        }
        unsigned flags = t->added_flags[id];
        if (flags & SINGLE_WORD &&
            (character_before(text.data, start).bits | character_at(p, end).bits) & IN_WORD)
            continue;
        for (character c; flags & LSTRIP && (c = character_before(done, start)).bits & SPACE;)
            start -= c.size;
        if (flags & RSTRIP) p = skip(p, end, SPACE);
        TRY(visit_segments(s, (span){done, (size_t)(start - done)}, pass_number + 1));
        TRY(s->on_token(s->token_context, id));
        s->place = AFTER_TOKEN;
        done = p;
    }
    return visit_segments(s, (span){done, (size_t)(end - done)}, pass_number + 1);
}
