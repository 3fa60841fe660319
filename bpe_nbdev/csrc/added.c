// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/13_added.ipynb cell 1 fence 0
typedef struct {
    const bpe_tokenizer *tokenizer;
    const uint8_t *allowed; /* by id, not 0 for each allowed special token; or NULL for none */
    bpe_status (*on_text)(void *context, span text);
    bpe_status (*on_token)(void *context, uint32_t id);
    void *text_context, *token_context;
    poller *poller;
    byte_list spaced; /* scratch, for a segment with its prefix space */
} segmenter;

/* The longest token that starts at p and counts as one now, or BPE_NO_ID. */
static uint32_t added_at(const bpe_tokenizer *t, const added_pass *pass, const uint8_t *allowed,
                         const uint8_t *p, const uint8_t *end) {
    uint32_t longest = BPE_NO_ID;
    for (trie_node node = pass->trie.items[TRIE_ROOT]; p < end && trie_step(&pass->trie, &node, *p); p++) {
        uint32_t id = token_at(node);
        if (id != NO_TOKEN && (!(t->added_flags[id] & SPECIAL) || (allowed && allowed[id]))) longest = id;
    }
    return longest;
}

// %% nbs/02_csrc/13_added.ipynb cell 1 fence 1
static const uint8_t *next_candidate(const added_pass *pass, const uint8_t *p, const uint8_t *end) {
    if (pass->only_start >= 0) return memchr(p, pass->only_start, (size_t)(end - p));
    while (p < end && !pass->starts[*p]) p++;
    return p < end ? p : NULL;
}

static bpe_status visit_ordinary(segmenter *s, span text) {
    if (!text.length) return BPE_OK;
    if (s->tokenizer->model.switches & PREFIX_SPACE && text.data[0] != ' ') {
        TRY(byte_list_reserve(&s->spaced, text.length + 1));
        s->spaced.items[0] = ' ';
        memcpy(s->spaced.items + 1, text.data, text.length);
        text = (span){s->spaced.items, text.length + 1};
    }
    return s->on_text(s->text_context, text);
}

/* Cut out one pass's tokens, and give the text between them to the next pass. */
static bpe_status visit_segments(segmenter *s, span text, int pass_number) {
    if (pass_number == 2 || !text.length) return visit_ordinary(s, text);
    const bpe_tokenizer *t = s->tokenizer;
    const added_pass *pass = &t->passes[pass_number];
    const uint8_t *done = text.data, *end = text.data + text.length, *p = done;
    while ((s->allowed ? pass->any : pass->any_ordinary) && (p = next_candidate(pass, p, end))) {
        TRY(report_work(s->poller, t->longest_added));
        uint32_t id = added_at(t, pass, s->allowed, p, end);
        const uint8_t *start = p;
        p += id == BPE_NO_ID ? 1 : token_of(&t->model, id).length;
        if (id == BPE_NO_ID) continue;
        unsigned flags = t->added_flags[id];
        if (flags & SINGLE_WORD &&
            (character_before(text.data, start).bits | character_at(p, end).bits) & WORD)
            continue;
        for (character c; flags & LSTRIP && (c = character_before(done, start)).bits & SPACE;)
            start -= c.size;
        if (flags & RSTRIP) p = skip(p, end, SPACE);
        TRY(visit_segments(s, (span){done, (size_t)(start - done)}, pass_number + 1));
        TRY(s->on_token(s->token_context, id));
        done = p;
    }
    return visit_segments(s, (span){done, (size_t)(end - done)}, pass_number + 1);
}
