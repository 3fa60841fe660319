// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/2_engine/17_decode.ipynb cell 3 fence 0
static bpe_status measure_ids(const bpe_tokenizer *t, const uint32_t *ids, size_t count, bool skip_special,
                              size_t *length) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (!has_token(&t->model, ids[i])) return BPE_UNKNOWN_ID;
        if (skip_special && t->added_flags[ids[i]] & SPECIAL) continue;
        if ((total += token_of(&t->model, ids[i]).length) > SIZE_MAX / 2) return BPE_OVER_LIMIT;
    }
    *length = total;
    return BPE_OK;
}

/* The ids have been measured, and make exactly `length` bytes. */
static void copy_tokens(const bpe_tokenizer *t, const uint32_t *ids, size_t count, bool skip_special, uint8_t *text,
                        size_t length) {
    for (size_t i = 0; i < count && length; i++) {
        if (skip_special && t->added_flags[ids[i]] & SPECIAL) continue;
        span token = token_of(&t->model, ids[i]);
        if (LIKELY(token.length <= COPY_SLACK && length >= COPY_SLACK)) memcpy(text, token.data, COPY_SLACK);
        else memcpy(text, token.data, token.length);
        text += token.length;
        length -= token.length;
    }
}

// %% nbs/2_engine/17_decode.ipynb cell 3 fence 1
bpe_status bpe_decode(const bpe_tokenizer *t, const uint32_t *ids, size_t count, unsigned flags, void *text,
                      size_t capacity, size_t *length) {
    if (length) *length = 0;
    if (!t || !length || (!ids && count) || (!text && capacity) || flags & ~(unsigned)BPE_SKIP_SPECIAL)
        return BPE_BAD_ARGUMENT;
    size_t needed;
    TRY(measure_ids(t, ids, count, flags, &needed));
    *length = needed;
    if (needed > capacity) return BPE_BUFFER_TOO_SMALL;
    copy_tokens(t, ids, count, flags, text, needed);
    return BPE_OK;
}

const char *bpe_token_bytes(const bpe_tokenizer *t, uint32_t id, size_t *length) {
    span token = has_token(&t->model, id) ? token_of(&t->model, id) : (span){NULL, 0};
    if (length) *length = token.length;
    return (const char *)token.data;
}
