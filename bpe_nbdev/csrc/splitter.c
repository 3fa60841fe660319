// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/07_splitter.ipynb cell 1 fence 0
/* Write the ends of the next pieces, at least one, to ends[BATCH_ROOM], and return how many. */
static size_t split_batch(const split_rule *rule, bool use_blocks, span text, size_t start, size_t *ends) {
    size_t count = 0, resume = use_blocks ? 0 : SIZE_MAX;
    while (count < BATCH && start < text.length) {
        if (start >= resume && text.length - start >= BLOCK_READ) {
            resume = split_blocks(rule, text, start, ends, &count) + 1;
            if (count) start = ends[count - 1];
            if (count >= BATCH) break;
        }
        ends[count++] = start =
            (size_t)(piece_end(text.data + start, text.data + text.length, rule) - text.data);
    }
    return count;
}

// %% nbs/02_csrc/07_splitter.ipynb cell 1 fence 1
typedef struct {
    const split_rule *rule;
    bool use_blocks;
} splitter;

/* Receives the pieces from `start` to each of `ends` in turn. */
typedef bpe_status (*on_pieces)(void *context, span text, size_t start, const size_t *ends, size_t count);

static bpe_status split_text(splitter *s, span text, on_pieces handle, void *context) {
    size_t ends[BATCH_ROOM];
    for (size_t start = 0, count; start < text.length; start = ends[count - 1]) {
        count = split_batch(s->rule, s->use_blocks, text, start, ends);
        TRY(handle(context, text, start, ends, count));
    }
    return BPE_OK;
}
