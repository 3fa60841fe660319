// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/23_decode.ipynb cell 6 fence 0
#define DECODING_FLAGS (BPE_SKIP_SPECIAL | BPE_SKIP_UNKNOWN)

/* Whether decoding takes a space off this token, when it is the first to be shown. */
static inline bool has_prefix_space(const model *m, uint32_t id) {
    return m->fallback_id != BPE_NO_ID && m->switches & PREFIX_SPACE && *token_of(m, id).data == ' ' &&
           id != m->fallback_id + ' ';
}

/* The bytes that an id adds to the text, if any. */
static ALWAYS_INLINE bpe_status shown_bytes(const bpe_tokenizer *t, uint32_t id, unsigned *flags,
                                            span *token) {
    *token = (span){t->model.sections[TOKEN_DATA].data, 0};
    if (!LIKELY(is_public(&t->model, id))) return *flags & BPE_SKIP_UNKNOWN ? BPE_OK : BPE_UNKNOWN_ID;
    if (*flags & BPE_SKIP_SPECIAL && t->added_flags[id] & SPECIAL) return BPE_OK;
    *token = token_of(&t->model, id);
    if (LIKELY(*flags & CONTINUES)) return BPE_OK;
    if (has_prefix_space(&t->model, id)) *token = (span){token->data + 1, token->length - 1};
    *flags |= CONTINUES;
    return BPE_OK;
}

// %% nbs/02_csrc/23_decode.ipynb cell 6 fence 1
static ALWAYS_INLINE void copy_token(uint8_t *to, size_t room, span token) {
    if (LIKELY(token.length <= COPY_SLACK && room >= COPY_SLACK)) memcpy(to, token.data, COPY_SLACK);
    else memcpy(to, token.data, token.length);
}

// %% nbs/02_csrc/23_decode.ipynb cell 7 fence 0
/* Add up the tokens' lengths. Unless `text` is NULL, also copy them there: *length is then their known total.
 */
static ALWAYS_INLINE bpe_status join_tokens(const bpe_tokenizer *t, const uint32_t *ids, size_t count,
                                            unsigned flags, uint8_t *text, size_t *length) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        span token;
        TRY(shown_bytes(t, ids[i], &flags, &token));
        if (text) copy_token(text + total, *length - total, token);
        if ((total += token.length) > SIZE_MAX / 2) return BPE_OVER_LIMIT;
    }
    *length = total;
    return BPE_OK;
}

bpe_status bpe_decode(const bpe_tokenizer *t, const uint32_t *ids, size_t count, unsigned flags, void *text,
                      size_t capacity, size_t *length) {
    if (length) *length = 0;
    if (!t || !length || (!ids && count) || (!text && capacity) || flags & ~(unsigned)DECODING_FLAGS)
        return BPE_BAD_ARGUMENT;
    TRY(join_tokens(t, ids, count, flags, NULL, length));
    return *length > capacity ? BPE_BUFFER_TOO_SMALL : join_tokens(t, ids, count, flags, text, length);
}

const char *bpe_token_bytes(const bpe_tokenizer *t, uint32_t id, size_t *length) {
    span token = is_public(&t->model, id) ? token_of(&t->model, id) : (span){NULL, 0};
    if (length) *length = token.length;
    return (const char *)token.data;
}

bool bpe_is_special(const bpe_tokenizer *t, uint32_t id) {
    return is_public(&t->model, id) && t->added_flags[id] & SPECIAL;
}

// %% nbs/02_csrc/23_decode.ipynb cell 7 fence 1
/* On BPE_UNKNOWN_ID, *done is the position of that id. */
static MAY_BE_UNUSED bpe_status append_tokens(const bpe_tokenizer *restrict t, const uint32_t *ids,
                                              size_t count, unsigned *flags, byte_list *text, size_t *done) {
    TRY(byte_list_reserve(text, COPY_SLACK * count)); /* so that only a long token need ask for room */
    uint8_t *next = text->items + text->count;
    unsigned own_flags = *flags; /* a copy, which can stay in a register */
    for (size_t i = 0; i < count; i++) {
        span token;
        if (shown_bytes(t, ids[i], &own_flags, &token) != BPE_OK) {
            *done = i;
            return BPE_UNKNOWN_ID;
        }
        if (!LIKELY(token.length <= COPY_SLACK)) {
            text->count = (size_t)(next - text->items);
            TRY(byte_list_reserve(text, token.length + COPY_SLACK * count));
            next = text->items + text->count;
        }
        copy_token(next, COPY_SLACK, token);
        next += token.length;
    }
    text->count = (size_t)(next - text->items);
    *flags = own_flags;
    return BPE_OK;
}
