// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/14_sweeps.ipynb cell 6 fence 0
#define MOST_READINGS 8

/* The hash of the pair of the lowest rank goes to *best. Return that rank. */
static uint32_t lowest_rank(pair_index index, const uint32_t *ids, size_t count, uint64_t *best) {
    uint32_t lowest = NO_RANK;
    for (size_t i = 1; i < count; i++) {
        if (i > 2 && ids[i] == ids[i - 2] && ids[i - 1] == ids[i - 3]) continue; /* it was just seen */
        uint32_t rank = rank_of(index, ids[i - 1], ids[i]);
        if (rank < lowest) lowest = rank, *best = pair_hash(ids[i - 1], ids[i]);
    }
    return lowest;
}

static bpe_status merge_in_sweeps(const pair_table *pairs, poller *w, uint32_t *ids, size_t *count) {
    uint64_t best = 0, read = 0, most = (uint64_t)MOST_READINGS * *count;
    for (size_t n; (read += n = *count) <= most && lowest_rank(pairs->index, ids, n, &best) != NO_RANK;) {
        uint32_t result = find_pair(pairs->index, best)->rule.result;
        size_t kept = 0;
        for (size_t i = 0; i < n; i++) {
            bool found = i + 1 < n && pair_hash(ids[i], ids[i + 1]) == best;
            ids[kept++] = found ? result : ids[i];
            i += found;
        }
        *count = kept;
        TRY(report_work(w, n));
    }
    return BPE_OK;
}
