// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/08_training/14_runs.ipynb cell 12 fence 0
/* Pieces as ids. A piece's ids are ids[ends[i - 1] : ends[i]]. */
typedef struct {
    const uint32_t *ids;
    const uint64_t *ends, *counts;
    size_t count;
} encoded_pieces;

/* Where the pair that ends at *id belongs, in a table of fewer than 2**32 slots. */
static inline size_t slot_of_pair(const uint32_t *id, size_t slots) {
    return (size_t)((pair_hash(id[-1], id[0]) >> 32) * slots >> 32);
}

/* A count stops at the highest that fits, which is as common as any floor. */
static void add_pair_counts(encoded_pieces pieces, uint32_t *pair_counts, size_t slots) {
    const uint32_t *id = pieces.ids;
    for (size_t i = 0; i < pieces.count; i++) {
        const uint64_t count = pieces.counts[i];
        const uint32_t *end = pieces.ids + pieces.ends[i];
        for (id++; id < end; id++) {
            uint32_t *slot = &pair_counts[slot_of_pair(id, slots)];
            uint64_t sum = *slot + count;
            *slot = sum < UINT32_MAX ? (uint32_t)sum : UINT32_MAX;
        }
    }
}

// %% nbs/08_training/14_runs.ipynb cell 12 fence 1
typedef struct {
    counter counter;
    u64_list edges; /* of one piece's runs */
    byte_list text; /* of the runs that wait to be counted, as one batch */
    size_t ends[BATCH], waiting;
    uint64_t counts[BATCH];
} run_counter;

static bpe_status count_waiting_runs(run_counter *r, poller *w) {
    span text = {r->text.items, r->text.count};
    if (r->waiting) TRY(add_batch(&r->counter, w, NO_VECTORS, text, 0, r->ends, r->counts, r->waiting));
    r->waiting = r->text.count = 0;
    return BPE_OK;
}

static inline bpe_status add_run(run_counter *r, const model *m, const uint32_t *id, const uint32_t *end,
                                 uint64_t count) {
    for (; id < end; id++) {
        if (!has_token(m, *id)) return BPE_UNKNOWN_ID;
        span token = token_of(m, *id);
        TRY(byte_list_reserve(&r->text, token.length + COPY_SLACK));
        copy_token(r->text.items + r->text.count, COPY_SLACK, token);
        r->text.count += token.length;
    }
    r->ends[r->waiting] = r->text.count;
    r->counts[r->waiting++] = count;
    return BPE_OK;
}

// %% nbs/08_training/14_runs.ipynb cell 12 fence 2
/* Return how many edges there are. There is room for one an id, and one more. */
static size_t find_edges(const uint32_t *ids, size_t count, span is_common, uint64_t *edges) {
    size_t found = 0;
    for (size_t i = 1; i < count; i++) {
        edges[found] = i - 1;
        found += (found ^ is_common.data[slot_of_pair(ids + i, is_common.length)]) & 1;
    }
    edges[found] = count - 1;
    return found + found % 2;
}

static bpe_status count_runs(run_counter *r, const model *m, poller *w, encoded_pieces pieces,
                             span is_common) {
    for (size_t i = 0, start = 0; i < pieces.count; start = (size_t)pieces.ends[i++]) {
        const uint32_t *ids = pieces.ids + start;
        size_t count = (size_t)pieces.ends[i] - start;
        TRY(u64_list_reserve(&r->edges, count + 1));
        const uint64_t *edges = r->edges.items;
        for (size_t edge = 0, found = find_edges(ids, count, is_common, r->edges.items); edge < found;
             edge += 2) {
            TRY(add_run(r, m, ids + edges[edge], ids + edges[edge + 1] + 1, pieces.counts[i]));
            if (r->waiting == BATCH) TRY(count_waiting_runs(r, w));
        }
    }
    return count_waiting_runs(r, w);
}

// %% nbs/08_training/14_runs.ipynb cell 13 fence 0
static int to_encoded(PyObject *triple, encoded_pieces *pieces) {
    piece_list list; /* which has the same shape, with ids for bytes */
    if (!to_pieces(triple, &list)) return false;
    *pieces = (encoded_pieces){(const void *)list.data, list.ends, list.counts, list.count};
    size_t id_count = (size_t)Py_SIZE(PyTuple_GetItem(triple, 0)) / sizeof *pieces->ids;
    if (!list.count || list.ends[list.count - 1] <= id_count) return true;
    PyErr_SetString(PyExc_ValueError, "the pieces end after their ids do");
    return false;
}

static PyObject *py_add_pair_counts(PyObject *Py_UNUSED(module), PyObject *args) {
    encoded_pieces pieces;
    Py_buffer table;
    if (!PyArg_ParseTuple(args, "O&w*", to_encoded, &pieces, &table)) return NULL;
    size_t slots = (size_t)table.len / sizeof(uint32_t);
    PyThreadState *thread = PyEval_SaveThread();
    if (slots) add_pair_counts(pieces, table.buf, slots);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&table);
    return Py_NewRef(Py_None);
}

static PyObject *py_count_runs(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    encoded_pieces pieces;
    PyObject *table;
    if (!PyArg_ParseTuple(args, "O&O&S", to_handle, &h, to_encoded, &pieces, &table)) return NULL;
    span is_common = {(const void *)PyBytes_AsString(table), (size_t)Py_SIZE(table)};
    run_counter runs = {.counter = take_counter(h)};
    unlocked u;
    poller w = unlock(&u, Py_None, NULL);
    bpe_status status = count_runs(&runs, &h->tokenizer->model, &w, pieces, is_common);
    relock(&u);
    PyObject *result = status == BPE_OK ? pieces_of(&runs.counter) : fail(status, NULL);
    free(runs.edges.items);
    free(runs.text.items);
    return_counter(h, runs.counter);
    return result;
}
