// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/09_splitter.ipynb cell 9 fence 0
/* Write the ends of the next pieces, at least one, to ends[BATCH_ROOM], and return how many. */
static size_t split_batch(const split_rule *rule, vector_level vectors, span text, size_t start,
                          size_t *ends) {
    size_t count = 0, resume = vectors && rule->family != SUPERWORD ? 0 : SIZE_MAX;
    while (count < BATCH && start < text.length) {
        if (start >= resume && text.length - start >= WORTH_A_BLOCK) {
            resume = split_blocks(rule, vectors, text, start, ends, &count) + 1;
            if (count) start = ends[count - 1];
            if (count >= BATCH) break;
        }
        ends[count++] = start =
            (size_t)(piece_end(text.data + start, text.data + text.length, rule) - text.data);
    }
    return count;
}

// %% nbs/02_csrc/09_splitter.ipynb cell 9 fence 1
typedef struct {
    const split_rule *rule;
    split_tables *tables; /* if not NULL, these take the place of the rule */
    vector_level vectors;
    byte_list room; /* scratch for the tables, which the user of this copy frees */
} splitter;

/* Receives the pieces from `start` to each of `ends` in turn. */
typedef bpe_status (*on_pieces)(void *context, span text, size_t start, const size_t *ends, size_t count);

// %% nbs/02_csrc/09_splitter.ipynb cell 10 fence 0
#define WINDOW 16384

static size_t window_end(const split_tables *t, span text, size_t start) {
    const uint8_t *p = text.data + smaller(start + WINDOW, text.length), *end = text.data + text.length;
    while (p < end && (continues(*p) || !can_cut(t, character_before(text.data, p), character_at(p, end))))
        p++;
    return (size_t)(p - text.data);
}

/* Append the place of each 1 among flags[*at .. length], until the batch is full. Zeros follow the last. */
static ALWAYS_INLINE WITH_VECTORS size_t take_flags(bool is_wide, span flags, size_t origin, size_t *at,
                                                    size_t *ends) {
    size_t *next = ends, place = *at;
    for (; place < flags.length && next - ends < BATCH; place += 64)
        next = write_places(next, origin + place, having((block){flags.data + place, is_wide}, 1), is_wide);
    *at = place;
    return (size_t)(next - ends);
}

static WITH_VECTORS size_t take_narrow_flags(span flags, size_t origin, size_t *at, size_t *ends) {
    return take_flags(false, flags, origin, at, ends);
}

static MAY_BE_UNUSED WITH_WIDE_VECTORS size_t take_wide_flags(span flags, size_t origin, size_t *at,
                                                              size_t *ends) {
    return take_flags(true, flags, origin, at, ends);
}

static size_t batch_of_flags(vector_level vectors, span flags, size_t origin, size_t *at, size_t *ends) {
    IF_WIDE(vectors == WIDE_VECTORS, return take_wide_flags(flags, origin, at, ends));
    if (vectors) return take_narrow_flags(flags, origin, at, ends);
    size_t count = 0, place = *at;
    for (; place < flags.length && count < BATCH; place++) {
        ends[count] = origin + place;
        count += flags.data[place];
    }
    *at = place;
    return count;
}

static bpe_status split_window(splitter *s, span text, size_t start, size_t end, on_pieces handle,
                               void *context) {
    const span window = {text.data + start, end - start};
    TRY(byte_list_reserve(&s->room, 2 * (window.length + 64)));
    const span flags = {find_starts(s->tables, s->vectors, window, s->room.items), window.length};
    size_t ends[BATCH_ROOM];
    for (size_t origin = start, at = 1; start < end;) {
        size_t count = batch_of_flags(s->vectors, flags, origin, &at, ends);
        if (at >= flags.length) ends[count++] = end;
        TRY(handle(context, text, start, ends, count));
        start = ends[count - 1];
    }
    return BPE_OK;
}

// %% nbs/02_csrc/09_splitter.ipynb cell 10 fence 1
static bpe_status split_text(splitter *s, span text, on_pieces handle, void *context) {
    size_t ends[BATCH_ROOM];
    for (size_t start = 0, end; start < text.length; start = end) {
        if (s->tables) {
            end = window_end(s->tables, text, start);
            TRY(split_window(s, text, start, end, handle, context));
        } else {
            size_t count = split_batch(s->rule, s->vectors, text, start, ends);
            end = ends[count - 1];
            TRY(handle(context, text, start, ends, count));
        }
    }
    return BPE_OK;
}
