// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/23_decode.ipynb cell 6 fence 0
/* Whether decoding takes a space off this token, when it is the first to be shown. */
static inline bool has_prefix_space(const model *m, uint32_t id) {
    return m->fallback_id != BPE_NO_ID && m->switches & PREFIX_SPACE && *token_of(m, id).data == ' ' &&
           id != m->fallback_id + ' ';
}

/* Add up the tokens' lengths. Unless `text` is NULL, also copy them there: *length is then their known total.
 */
static ALWAYS_INLINE bpe_status join_tokens(const bpe_tokenizer *t, const uint32_t *ids, size_t count,
                                            bool skip_special, uint8_t *text, size_t *length) {
    size_t total = 0, shown = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_public(&t->model, ids[i])) return BPE_UNKNOWN_ID;
        if (skip_special && t->added_flags[ids[i]] & SPECIAL) continue;
        span token = token_of(&t->model, ids[i]);
        if (!shown++ && has_prefix_space(&t->model, ids[i])) token.data++, token.length--;
        if (text && LIKELY(token.length <= COPY_SLACK && *length - total >= COPY_SLACK))
            memcpy(text + total, token.data, COPY_SLACK);
        else if (text) memcpy(text + total, token.data, token.length);
        if ((total += token.length) > SIZE_MAX / 2) return BPE_OVER_LIMIT;
    }
    *length = total;
    return BPE_OK;
}

// %% nbs/02_csrc/23_decode.ipynb cell 6 fence 1
bpe_status bpe_decode(const bpe_tokenizer *t, const uint32_t *ids, size_t count, unsigned flags, void *text,
                      size_t capacity, size_t *length) {
    if (length) *length = 0;
    if (!t || !length || (!ids && count) || (!text && capacity) || flags & ~(unsigned)BPE_SKIP_SPECIAL)
        return BPE_BAD_ARGUMENT;
    TRY(join_tokens(t, ids, count, flags, NULL, length));
    return *length > capacity ? BPE_BUFFER_TOO_SMALL : join_tokens(t, ids, count, flags, text, length);
}

const char *bpe_token_bytes(const bpe_tokenizer *t, uint32_t id, size_t *length) {
    span token = is_public(&t->model, id) ? token_of(&t->model, id) : (span){NULL, 0};
    if (length) *length = token.length;
    return (const char *)token.data;
}
