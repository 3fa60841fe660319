// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/36_web.ipynb cell 1 fence 0
#include "bpe.c"
#include "count.c"
#include "train.c"
#include "train_start.c"
#include "train_parity.c"

uint32_t bpe_checksum(const uint8_t *data, size_t length) { return checksum(data, length); }

/* Learn up to `most` merges after the tokenizer's own. `pairs` gets a left and a right id for each. */
bpe_status bpe_learn(const bpe_tokenizer *t, const uint8_t *text, size_t length, size_t most, uint32_t *pairs,
                     size_t *count) {
    counter pieces = {0};
    poller nobody = {0};
    trainer learner = {.base = t,
                       .poller = &nobody,
                       .options = {.merge_count = most,
                                   .min_frequency = 1,
                                   .max_token_bytes = 256,
                                   .max_vocab_bytes = MAX_VOCAB_BYTES}};
    uint64_t *counts = NULL;
    bpe_status status = count_text(&pieces, t, &nobody, (span){text, length});
    if (status == BPE_OK && !(counts = new_table(pieces.ends.count + 1, sizeof *counts)))
        status = BPE_NO_MEMORY;
    if (status == BPE_OK) {
        list_counts(&pieces, counts);
        status =
            train(&learner, (piece_list){pieces.data.items, pieces.ends.items, counts, pieces.ends.count});
    }
    *count = status == BPE_OK ? learner.merges.count / 2 : 0;
    if (*count) memcpy(pairs, learner.merges.items, 2 * *count * sizeof *pairs);
    free_counter(&pieces);
    free(counts);
    free(learner.merges.items);
    return status;
}
