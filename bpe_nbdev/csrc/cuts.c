// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/24_cuts.ipynb cell 6 fence 0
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

// %% nbs/02_csrc/24_cuts.ipynb cell 6 fence 1
static inline bool merges_cannot_cross(const bpe_tokenizer *t, const uint8_t *p, character after) {
    bool before_digit = t->splitter.rule->family == SUPERWORD && after.bits & NUMBER;
    return !t->pairs.crossable[p[-1]][p[0]] && !before_digit;
}

/* The end of an added token that touches this position, or 0 if none does. */
static size_t touching_added_end(const bpe_tokenizer *t, span text, size_t position) {
    for (size_t back = 0; back <= smaller(position, t->longest_added); back++)
        for (int pass = 0; pass < 2; pass++) {
            const uint8_t *start = text.data + position - back;
            uint32_t id;
            size_t length =
                (size_t)(added_at(t, &t->passes[pass], t->added_flags, start, text.data + text.length, &id) -
                         start);
            if (length && length >= back) return position - back + length;
        }
    return 0;
}

// %% nbs/02_csrc/24_cuts.ipynb cell 7 fence 0
/* The end of the last character near this position that the model might change, or 0 if there is none. */
static size_t unstable_end(const bpe_tokenizer *t, span text, size_t position) {
    unsigned switches = t->model.switches,
             unstable = switches & (NFC | NFKC) ? ORDER | unstable_bit(switches) : 0;
    if (!(switches & (NFC | NFKC | SPACE_MARKS | REPLACE_INVALID | PREFIX_ALWAYS | SQUEEZE_SPACES))) return 0;
    size_t reach = 4 + t->passes[1].any * t->longest_added, found = 0;
    if (position < reach) return reach; /* a prefix space could be part of an added token */
    const uint8_t *p = text.data + position, *end = text.data + text.length;
    while (p > text.data + position - reach) p -= character_before(text.data, p).size;
    for (character c; p < end && p <= text.data + position + reach;) {
        p += (c = character_at(p, end)).size;
        bool may_go = /* a space that would end the first part, or that has another after it */
            switches & SQUEEZE_SPACES && c.code == ' ' &&
            (p == text.data + position || (p < end && *p == ' '));
        if (normal_bits(c.code) & unstable || is_respelt(c, switches) || may_go)
            found = (size_t)(p - text.data);
    }
    return found;
}

// %% nbs/02_csrc/24_cuts.ipynb cell 7 fence 1
/* The first position from `position`, and before `limit`, that is safe but for added tokens; or 0. */
static size_t next_boundary(const bpe_tokenizer *t, span text, size_t position, size_t limit,
                            bool for_counting) {
    const split_family family = t->splitter.rule->family;
    const split_tables *tables = t->splitter.tables;
    const unsigned switches = t->model.switches;
    const bool by_merges =
        !tables && !for_counting && !(switches & WHOLE_PIECES) && (family == UNSPLIT || family == SUPERWORD);
    if (for_counting && (switches & PREFIX_ALWAYS || (!tables && family == UNSPLIT))) return 0;
    for (; position < limit; position++) {
        const uint8_t *p = text.data + position;
        if (continues(*p) || (switches & PREFIX_SPACE && for_counting && *p != ' ')) continue;
        character before = character_before(text.data, p), after = character_at(p, text.data + text.length);
        /* An added token may swallow the spaces, and then what follows them gets a prefix space. */
        if (before.bits & SPACE && (after.bits & SPACE || switches & PREFIX_SPACE)) continue;
        if (tables ? can_cut(tables, before, after) : piece_must_end(family, before, after, *p))
            return position;
        if (by_merges && merges_cannot_cross(t, p, after)) return position;
    }
    return 0;
}

/* The first position from `from`, and before `limit`, at which the text can be cut; or 0. */
static size_t find_cut(const bpe_tokenizer *t, span text, size_t from, size_t limit, bool for_counting) {
    if (t->needs_python) return 0;
    limit = smaller(limit, text.length);
    for (size_t position = from ? from : 1;
         (position = next_boundary(t, text, position, limit, for_counting));) {
        size_t obstacle_end = unstable_end(t, text, position);
        if (!obstacle_end && !(obstacle_end = touching_added_end(t, text, position))) return position;
        position = (obstacle_end > position ? obstacle_end : position) + 1; /* it is in the way up to there */
    }
    return 0;
}
