// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/38_train_parity.ipynb cell 6 fence 0
typedef struct {
    candidate_list heap;
    uint64_t recent; /* how many of the window's merges it had */
} language;

typedef struct {
    uint32_t first, size;
} whole_list;
DEFINE_LIST(whole_lists, whole_list)

struct parity {
    size_t language_count; /* they are the first sources; any others are their parallel texts */
    const double *ratios;  /* used only if there are no parallel texts */
    uint64_t window;       /* or 0 */
    language *languages;
    whole_lists lists; /* of the pairs that are in some heap, by rising `first` */
    id_list turns;     /* the language that chose each merge */
};

static source *source_at(const trainer *t, uint32_t position) {
    size_t low = 0, high = t->source_count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (position < t->sources[middle].end) high = middle;
        else low = middle + 1;
    }
    return &t->sources[low];
}

// %% nbs/02_csrc/38_train_parity.ipynb cell 7 fence 0
static bpe_status offer_to_languages(trainer *t, candidate c) {
    parity *p = t->parity;
    bool wanted = false;
    for (uint32_t next = c.first, end = c.first + c.size; next < end;) {
        const source *text = source_at(t, t->positions[next]);
        if (text >= t->sources + p->language_count) break;
        candidate slice = {0, c.left, c.right, next, 0};
        for (; next < end && t->positions[next] < text->end; next++)
            slice.count += weight_of(t, t->cells[t->positions[next]], t->positions[next]);
        slice.size = next - slice.first;
        if (slice.count < t->floor) continue;
        candidate_list *heap = &p->languages[text - t->sources].heap;
        TRY(candidate_list_reserve(heap, 1));
        push_candidate(t, heap, slice);
        wanted = true;
    }
    TRY(whole_lists_reserve(&p->lists, 1));
    if (wanted) p->lists.items[p->lists.count++] = (whole_list){c.first, c.size};
    return BPE_OK;
}

// %% nbs/02_csrc/38_train_parity.ipynb cell 7 fence 1
static candidate widened(const parity *p, candidate slice) {
    size_t low = 0, high = p->lists.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (p->lists.items[middle].first <= slice.first) low = middle;
        else high = middle;
    }
    slice.first = p->lists.items[low].first;
    slice.size = p->lists.items[low].size;
    return slice;
}

// %% nbs/02_csrc/38_train_parity.ipynb cell 8 fence 0
static void count_savings(trainer *t) {
    source *text = t->sources;
    for (size_t i = 0; i < t->sites.count; i++) {
        uint32_t position = t->sites.items[i].position;
        if (position >= text->end) text = source_at(t, position);
        text->tokens -= weight_of(t, t->cells[position], position);
    }
}

/* The lower, the worse off. */
static double standing(const trainer *t, size_t number) {
    const parity *p = t->parity;
    if (t->source_count > p->language_count) return -(double)t->sources[p->language_count + number].tokens;
    return (double)t->sources[number].size / (double)t->sources[number].tokens / p->ratios[number];
}

/* The worst off of those that have candidates, and are within the window if that is asked; or NULL. */
static language *worst_off(const trainer *t, bool within_window) {
    const parity *p = t->parity;
    language *worst = NULL;
    double lowest = 0;
    for (size_t number = 0; number < p->language_count; number++) {
        language *l = &p->languages[number];
        if (!l->heap.count || (within_window && l->recent * p->language_count > 2 * p->window)) continue;
        double its_standing = standing(t, number);
        if (worst && its_standing >= lowest) continue;
        worst = l;
        lowest = its_standing;
    }
    return worst;
}

static bpe_status note_turn(parity *p, language *chosen) {
    if (!p->window) return BPE_OK;
    TRY(id_list_reserve(&p->turns, 1));
    p->turns.items[p->turns.count++] = (uint32_t)(chosen - p->languages);
    chosen->recent++;
    if (p->turns.count > p->window) p->languages[p->turns.items[p->turns.count - p->window - 1]].recent--;
    return BPE_OK;
}

// %% nbs/02_csrc/38_train_parity.ipynb cell 9 fence 0
static bpe_status take_turns(trainer *t) {
    t->floor = t->options.min_frequency;
    TRY(list_pairs(t));
    while (wants_more(t)) {
        language *chosen = worst_off(t, true);
        if (!chosen) chosen = worst_off(t, false);
        if (!chosen) break;
        candidate best;
        size_t merged_before = t->merges.count;
        TRY(report_work(t->poller, t->parity->language_count));
        TRY(take_best(t, &chosen->heap, &best));
        if (best.size) TRY(merge_pair(t, widened(t->parity, best)));
        if (t->merges.count == merged_before) continue;
        count_savings(t);
        TRY(note_turn(t->parity, chosen));
    }
    return BPE_OK;
}

static bpe_status learn_with_parity(trainer *t) {
    parity *p = t->parity;
    if (!(p->languages = new_table(p->language_count, sizeof *p->languages))) return BPE_NO_MEMORY;
    bpe_status status = take_turns(t);
    for (size_t number = 0; number < p->language_count; number++) free(p->languages[number].heap.items);
    free(p->languages);
    free(p->lists.items);
    free(p->turns.items);
    return status;
}
