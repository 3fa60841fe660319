// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/09_splitter.ipynb cell 9 fence 0
/* Write the ends of the next pieces, at least one, to ends[BATCH_ROOM], and return how many. */
static size_t split_batch(const split_rule *rule, bool use_blocks, span text, size_t start, size_t *ends) {
    size_t count = 0, resume = use_blocks && rule->family != SUPERWORD ? 0 : SIZE_MAX;
    while (count < BATCH && start < text.length) {
        if (start >= resume && text.length - start >= WORTH_A_BLOCK) {
            resume = split_blocks(rule, text, start, ends, &count) + 1;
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
    bool use_blocks;
    byte_list room; /* scratch for the tables, which the user of this copy frees */
} splitter;

/* Receives the pieces from `start` to each of `ends` in turn. */
typedef bpe_status (*on_pieces)(void *context, span text, size_t start, const size_t *ends, size_t count);

// %% nbs/02_csrc/09_splitter.ipynb cell 11 fence 0
#define WINDOW 16384

static size_t window_end(const split_tables *t, span text, size_t start) {
    const uint8_t *p = text.data + smaller(start + WINDOW, text.length), *end = text.data + text.length;
    while (p < end && (continues(*p) || !can_cut(t, character_before(text.data, p), character_at(p, end))))
        p++;
    return (size_t)(p - text.data);
}

static bpe_status split_window(splitter *s, span text, size_t start, size_t end, on_pieces handle,
                               void *context) {
    TRY(byte_list_reserve(&s->room, 2 * (end - start + 64)));
    const uint8_t *starts = find_starts(s->tables, (span){text.data + start, end - start}, s->room.items) + 1;
    size_t ends[BATCH_ROOM], *next = ends;
    for (size_t at = start + 1; at < end; at += 64, starts += 64) {
        uint64_t bits = 0;
        UNROLL(8)
        for (int i = 0; i < 64; i += 8)
            bits |= read_u64(starts + i) * UINT64_C(0x0102040810204080) >> 56 << i;
        if (s->use_blocks) next = write_places(next, at, bits);
        else
            for (; bits; bits &= bits - 1) *next++ = at + lowest_bit(bits);
        if (next - ends < BATCH) continue;
        TRY(handle(context, text, start, ends, (size_t)(next - ends)));
        start = next[-1], next = ends;
    }
    *next++ = end;
    return handle(context, text, start, ends, (size_t)(next - ends));
}

// %% nbs/02_csrc/09_splitter.ipynb cell 11 fence 1
static bpe_status split_text(splitter *s, span text, on_pieces handle, void *context) {
    size_t ends[BATCH_ROOM];
    for (size_t start = 0, end; start < text.length; start = end) {
        if (s->tables) {
            end = window_end(s->tables, text, start);
            TRY(split_window(s, text, start, end, handle, context));
        } else {
            size_t count = split_batch(s->rule, s->use_blocks, text, start, ends);
            end = ends[count - 1];
            TRY(handle(context, text, start, ends, count));
        }
    }
    return BPE_OK;
}
