// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/08_training/06_anatomy.ipynb cell 11 fence 0
/* The rank of the merge that makes this token from its own bytes goes to *rank, or NO_RANK if none does. */
static bpe_status find_last_merge(const bpe_tokenizer *t, uint32_t id, heap_scratch *s, id_list *ids,
                                  poller *w, uint32_t *rank) {
    span token = token_of(&t->model, id);
    *rank = NO_RANK;
    if (token.length < 2 || has_missing_byte(t, token)) return BPE_OK;
    TRY(id_list_reserve(ids, token.length));
    TRY(spell_in_ids(&t->model, token, ids->items));
    TRY(start_heap(&t->pairs, s, w, ids->items, token.length));
    uint32_t last = NO_RANK;
    while (s->heap.count) {
        uint64_t entry = heap_pop(&s->heap);
        if (is_stale(s, entry)) continue;
        merge_entry(&t->pairs, s, entry);
        last = (uint32_t)(entry >> 32);
    }
    uint32_t joins = t->model.join_count; /* these come first, and are none of the model's own merges */
    if (s->nodes.items[1].id == id && last >= joins) *rank = last - joins;
    return BPE_OK;
}

static PyObject *py_last_merges(PyObject *Py_UNUSED(module), PyObject *capsule) {
    handle *h;
    if (!to_handle(capsule, &h)) return NULL;
    const bpe_tokenizer *t = h->tokenizer;
    PyObject *result = new_bytes(t->model.public_size * sizeof(uint32_t));
    if (!result) return NULL;
    uint32_t *ranks = (void *)PyBytes_AsString(result);
    heap_scratch scratch = {0};
    id_list ids = {0};
    unlocked u;
    poller w = unlock(&u, Py_None, NULL);
    bpe_status status = BPE_OK;
    for (uint32_t id = 0; status == BPE_OK && id < t->model.public_size; id++)
        status = find_last_merge(t, id, &scratch, &ids, &w, &ranks[id]);
    relock(&u);
    free(scratch.nodes.items);
    free(scratch.heap.items);
    free(ids.items);
    if (status == BPE_OK) return result;
    Py_DECREF(result);
    return fail(status, NULL);
}
