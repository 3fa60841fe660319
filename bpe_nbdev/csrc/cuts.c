// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/19_cuts.ipynb cell 1 fence 0
static inline bool piece_must_end(split_family family, character before, character after, uint8_t next_byte) {
    switch (family) {
    case GPT2:
    case SMOLLM:
    case LLAMA3:
    case CL100K:
    case O200K:
        return before.bits & (LETTER | NUMBER) && after.bits & (SPACE | OTHER) && !(after.bits & UPPER) &&
               next_byte != '\'';
    case SUPERWORD: return before.bits & NUMBER && !(after.bits & NUMBER);
    case UNSPLIT: break;
    }
    return false;
}

// %% nbs/02_csrc/19_cuts.ipynb cell 1 fence 1
static inline bool merges_cannot_cross(const bpe_tokenizer *t, const uint8_t *p, character before,
                                       character after) {
    bool before_digit = t->splitter.rule->family == SUPERWORD && after.bits & NUMBER;
    return !t->pairs.crossable[p[-1]][p[0]] && !before_digit && !(before.bits & after.bits & SPACE);
}

/* The end of an added token that touches this position, or 0 if none does. */
static size_t touching_added_end(const bpe_tokenizer *t, span text, size_t position) {
    for (size_t back = 0; back <= smaller(position, t->longest_added); back++)
        for (int pass = 0; pass < 2; pass++) {
            const uint8_t *start = text.data + position - back;
            uint32_t id = added_at(t, &t->passes[pass], t->added_flags, start, text.data + text.length);
            size_t length = id == BPE_NO_ID ? 0 : token_of(&t->model, id).length;
            if (length && length >= back) return position - back + length;
        }
    return 0;
}

// %% nbs/02_csrc/19_cuts.ipynb cell 1 fence 2
/* The first position from `position`, and before `limit`, that is safe but for added tokens; or 0. */
static size_t next_boundary(const bpe_tokenizer *t, span text, size_t position, size_t limit,
                            bool for_counting) {
    const split_family family = t->splitter.rule->family;
    const bool by_merges =
        !for_counting && !(t->model.switches & WHOLE_PIECES) && (family == UNSPLIT || family == SUPERWORD);
    for (; position < limit; position++) {
        const uint8_t *p = text.data + position;
        if (continues(*p)) continue;
        character before = character_before(text.data, p), after = character_at(p, text.data + text.length);
        if (!piece_must_end(family, before, after, *p) &&
            !(by_merges && merges_cannot_cross(t, p, before, after)))
            continue;
        if (t->model.switches & PREFIX_SPACE && *p != ' ') continue;
        if (t->model.switches & NFC && (p[-1] > 127 || *p > ' '))
            continue; /* NFC changes nothing across ASCII and a space */
        return position;
    }
    return 0;
}

/* The first position from `from`, and before `limit`, at which the text can be cut; or 0. */
static size_t find_cut(const bpe_tokenizer *t, span text, size_t from, size_t limit, bool for_counting) {
    if (t->custom_split || (t->model.switches & NFC && t->passes[1].any) ||
        (for_counting && t->splitter.rule->family == UNSPLIT))
        return 0;
    limit = smaller(limit, text.length);
    for (size_t position = from ? from : 1;
         (position = next_boundary(t, text, position, limit, for_counting));) {
        size_t token_end = touching_added_end(t, text, position);
        if (!token_end) return position;
        position = token_end + 1; /* the same token touches every position up to there */
    }
    return 0;
}
