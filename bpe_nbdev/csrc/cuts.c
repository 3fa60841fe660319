// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/2_engine/15_cuts.ipynb cell 1 fence 0
static bool piece_must_end(split_family family, character before, character after, uint8_t next_byte) {
    if (family == UNSPLIT) return false;
    if (family == SUPERWORD) return before.bits & NUMBER && !(after.bits & NUMBER);
    return before.bits & (LETTER | NUMBER) && after.bits & (SPACE | OTHER) && !(after.bits & UPPER) && next_byte != '\'';
}

// %% nbs/2_engine/15_cuts.ipynb cell 1 fence 1
static bool merges_cannot_cross(const bpe_tokenizer *t, const uint8_t *p, character before, character after) {
    bool long_pieces = t->split->family == UNSPLIT || (t->split->family == SUPERWORD && !(after.bits & NUMBER));
    return long_pieces && !(t->model.switches & WHOLE_PIECES) && !(before.bits & after.bits & SPACE) &&
           word_at(&t->model, BYTE_IDS, p[-1]) != BPE_NO_ID && word_at(&t->model, BYTE_IDS, p[0]) != BPE_NO_ID &&
           !crossable(&t->pairs, p[-1], p[0]);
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

/* The first position from `from`, and before `limit`, at which the text can be cut; or 0. */
static size_t find_cut(const bpe_tokenizer *t, span text, size_t from, size_t limit, bool for_counting) {
    bool nfc = t->model.switches & NFC;
    if (t->custom_split || (nfc && t->passes[1].any) || (for_counting && t->split->family == UNSPLIT)) return 0;
    for (size_t position = from ? from : 1; position < smaller(limit, text.length); position++) {
        const uint8_t *p = text.data + position;
        if (continues(*p) || (t->model.switches & PREFIX_SPACE && *p != ' ')) continue;
        if (nfc && (p[-1] > 127 || *p > ' ')) continue; /* NFC changes nothing across ASCII and a space */
        character before = character_before(text.data, p), after = character_at(p, text.data + text.length);
        bool safe = piece_must_end(t->split->family, before, after, *p) ||
                    (!for_counting && merges_cannot_cross(t, p, before, after));
        if (!safe) continue;
        size_t token_end = touching_added_end(t, text, position);
        if (!token_end) return position;
        position = token_end; /* the same token touches every position up to there */
    }
    return 0;
}
