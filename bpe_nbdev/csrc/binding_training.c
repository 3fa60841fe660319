// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/35_binding_training.ipynb cell 1 fence 0
static int to_pieces(PyObject *triple, piece_list *pieces) {
    PyObject *data, *ends, *counts;
    if (!PyArg_ParseTuple(triple, "SSS", &data, &ends, &counts)) return false;
    const piece_list list = *pieces =
        (piece_list){(void *)PyBytes_AsString(data), (void *)PyBytes_AsString(ends),
                     (void *)PyBytes_AsString(counts), (size_t)Py_SIZE(ends) / 8};
    bool valid = Py_SIZE(counts) == Py_SIZE(ends);
    uint64_t size = (uint64_t)Py_SIZE(data), end = 0;
    PyThreadState *thread = unlock_for(8 * list.count);
    for (size_t i = 0; valid && i < list.count; end = list.ends[i++])
        valid = list.counts[i] && list.ends[i] > end;
    relock_after(thread);
    if (valid && end <= size) return true;
    PyErr_SetString(PyExc_ValueError, "every piece must have at least one byte and a count of at least 1");
    return false;
}

/* Its contents are for the caller to write. */
static PyObject *new_bytes(size_t size) {
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (bytes) BPE_ADVISE_TABLE(PyBytes_AsString(bytes), size);
    return bytes;
}

static void *bytes_in(PyObject *tuple, int index) { return PyBytes_AsString(PyTuple_GetItem(tuple, index)); }
static piece_room room_in(PyObject *tuple) {
    return (piece_room){bytes_in(tuple, 0), bytes_in(tuple, 1), bytes_in(tuple, 2), 0};
}

static PyObject *new_pieces(size_t count, size_t size) {
    return Py_BuildValue("NNN", new_bytes(size), new_bytes(8 * count), new_bytes(8 * count));
}

static PyObject *pieces_of(const counter *c) {
    PyObject *result = new_pieces(c->ends.count, c->data.count);
    if (!result) return NULL;
    piece_room room = room_in(result);
    PyThreadState *thread = unlock_for(8 * c->ends.count);
    list_pieces(c, room);
    relock_after(thread);
    return result;
}

// %% nbs/02_csrc/35_binding_training.ipynb cell 2 fence 0
/* A large job's counter is kept for the next, since growing a new one takes a fifth of the time. */
static counter take_counter(handle *h) {
    counter c;
    GUARDED(h->capsule, h->capsule, c = h->spare_count ? h->spare[--h->spare_count] : (counter){0});
    return c;
}

static void return_counter(handle *h, counter c) {
    bool kept = c.bits >= 16 && c.bits <= 21 && c.data.capacity < 1 << 24;
    if (kept) {
        PyThreadState *thread = PyEval_SaveThread();
        memset(c.slots, 0, sizeof *c.slots << c.bits);
        PyEval_RestoreThread(thread);
        c.keys.count = c.data.count = c.ends.count = 0;
        GUARDED(h->capsule, h->capsule,
                if ((kept = h->spare_count < MAX_IDLE)) h->spare[h->spare_count++] = c);
    }
    if (!kept) free_counter(&c);
}

static bpe_status count_each(counter *c, const bpe_tokenizer *t, poller *w, text_list *texts,
                             text_place place) {
    for (span text; texts->done < texts->texts.count; place = AT_START) {
        TRY(next_text(texts, &text));
        TRY(count_from(c, t, w, text, place));
    }
    return BPE_OK;
}

static PyObject *py_count(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    PyObject *tuple, *poll;
    int starts = true; /* whether the first text starts a document */
    if (!PyArg_ParseTuple(args, "O&O!O|p", to_handle, &h, &PyTuple_Type, &tuple, &poll, &starts)) return NULL;
    text_list texts;
    counter c = take_counter(h);
    PyObject *result = NULL;
    if (open_texts(&texts, tuple)) {
        poller w = unlock(&texts.lock, poll, NULL);
        bpe_status status = count_each(&c, h->tokenizer, &w, &texts, starts ? AT_START : IN_SEGMENT);
        relock(&texts.lock);
        result = status == BPE_OK             ? pieces_of(&c)
                 : status == BPE_BAD_ARGUMENT ? fail_on_text(&texts)
                                              : fail(status, NULL);
    }
    close_texts(&texts);
    return_counter(h, c);
    return result;
}

// %% nbs/02_csrc/35_binding_training.ipynb cell 3 fence 0
#define TOO_MANY "a piece's count passes 2**64: scale the counts down"

/* Add up the pieces that an iterable yields, holding only one of its items at a time. */
static PyObject *py_add_up(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *iterable;
    unsigned expected = 0;
    if (!PyArg_ParseTuple(args, "O|I", &iterable, &expected)) return NULL;
    PyObject *iterator = PyObject_GetIter(iterable), *item;
    counter c = {0};
    if (iterator && expected && reserve_pieces(&c, (size_t)expected + BATCH) != BPE_OK) PyErr_NoMemory();
    while (!PyErr_Occurred() && (item = PyIter_Next(iterator))) {
        piece_list pieces;
        if (to_pieces(item, &pieces)) {
            unlocked u;
            poller w = unlock(&u, Py_None, NULL);
            bpe_status status = add_pieces(&c, &w, pieces);
            relock(&u);
            if (status != BPE_OK) fail(status, TOO_MANY);
        }
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    PyObject *result = PyErr_Occurred() ? NULL : pieces_of(&c);
    free_counter(&c);
    if (c.bits >= 19) release_free_memory(); /* or a large table's room would count against max_memory */
    return result;
}

// %% nbs/02_csrc/35_binding_training.ipynb cell 3 fence 1
typedef struct {
    bucket buckets[BUCKETS];
    PyThread_type_lock locks[BUCKETS];
} total;

static void empty_bucket(bucket *b) {
    free_counter(&b->counter);
    free(b->first_seen.items);
    *b = (bucket){0};
}

static void free_total(total *t) {
    for (int i = 0; t && i < BUCKETS; i++) {
        empty_bucket(&t->buckets[i]);
        if (t->locks[i]) PyThread_free_lock(t->locks[i]);
    }
    free(t);
}

static void free_total_capsule(PyObject *capsule) { free_total(PyCapsule_GetPointer(capsule, "total")); }
static int to_total(PyObject *capsule, total **t) {
    return (*t = PyCapsule_GetPointer(capsule, "total")) != NULL;
}

static PyObject *py_new_total(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    total *t = calloc(1, sizeof *t);
    int made = 0;
    while (t && made < BUCKETS && (t->locks[made] = PyThread_allocate_lock())) made++;
    PyObject *capsule = made == BUCKETS ? PyCapsule_New(t, "total", free_total_capsule) : PyErr_NoMemory();
    if (!capsule) free_total(t);
    return capsule;
}

static PyObject *py_add_to(PyObject *Py_UNUSED(module), PyObject *args) {
    total *t;
    piece_list pieces;
    unsigned long long first_number;
    if (!PyArg_ParseTuple(args, "O&O&K", to_total, &t, to_pieces, &pieces, &first_number)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    size_t starts[BUCKETS + 1];
    keyed_piece *sorted = malloc((pieces.count + 1) * sizeof *sorted);
    bpe_status status = sorted ? BPE_OK : BPE_NO_MEMORY;
    if (sorted) sort_by_bucket(pieces, sorted, starts);
    for (size_t i = 0; i < BUCKETS && status == BPE_OK; i++) {
        size_t b = (size_t)(first_number + i) % BUCKETS;
        PyThread_acquire_lock(t->locks[b], WAIT_LOCK);
        status = add_to_bucket(&t->buckets[b], pieces, first_number, sorted + starts[b],
                               starts[b + 1] - starts[b]);
        PyThread_release_lock(t->locks[b]);
    }
    free(sorted);
    PyEval_RestoreThread(thread);
    return status == BPE_OK ? Py_NewRef(Py_None) : fail(status, TOO_MANY);
}

// %% nbs/02_csrc/35_binding_training.ipynb cell 4 fence 0
static PyObject *py_new_pieces(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_ssize_t count, size;
    if (!PyArg_ParseTuple(args, "nn", &count, &size)) return NULL;
    return new_pieces((size_t)count, (size_t)size);
}

static bool has_room(PyObject *bytes, size_t used, size_t needed) {
    return used <= (size_t)Py_SIZE(bytes) && needed <= (size_t)Py_SIZE(bytes) - used;
}

/* The place must have room for `count` pieces of `size` bytes in all. */
static bool to_room(PyObject *place, size_t count, size_t size, piece_room *room) {
    PyObject *data, *ends, *counts;
    Py_ssize_t first, start;
    if (!PyArg_ParseTuple(place, "(SSS)nn", &data, &ends, &counts, &first, &start)) return false;
    const size_t skipped = 8 * (size_t)first;
    if (!has_room(data, (size_t)start, size) || !has_room(ends, skipped, 8 * count) ||
        !has_room(counts, skipped, 8 * count))
        return PyErr_Format(PyExc_ValueError, "the pieces do not fit their place") != NULL;
    *room = (piece_room){(void *)(PyBytes_AsString(data) + start), (void *)(PyBytes_AsString(ends) + skipped),
                         (void *)(PyBytes_AsString(counts) + skipped), (uint64_t)start};
    return true;
}

static PyObject *py_copy_pieces(PyObject *Py_UNUSED(module), PyObject *args) {
    piece_list pieces;
    PyObject *place;
    piece_room room;
    if (!PyArg_ParseTuple(args, "O&O!", to_pieces, &pieces, &PyTuple_Type, &place)) return NULL;
    const size_t size = pieces.count ? (size_t)pieces.ends[pieces.count - 1] : 0;
    if (!to_room(place, pieces.count, size, &room)) return NULL;
    PyThreadState *thread = unlock_for(size + 16 * pieces.count);
    copy_pieces(pieces, room);
    relock_after(thread);
    Py_RETURN_NONE;
}

// %% nbs/02_csrc/35_binding_training.ipynb cell 5 fence 0
/* The number of pieces and of bytes in each bucket. */
static PyObject *py_bucket_sizes(PyObject *Py_UNUSED(module), PyObject *capsule) {
    total *t;
    PyObject *sizes = to_total(capsule, &t) ? PyTuple_New(BUCKETS) : NULL;
    for (int i = 0; sizes && i < BUCKETS; i++) {
        const counter *c = &t->buckets[i].counter;
        PyObject *pair = Py_BuildValue("nn", (Py_ssize_t)c->ends.count, (Py_ssize_t)c->data.count);
        if (pair) PyTuple_SetItem(sizes, i, pair);
        else Py_CLEAR(sizes);
    }
    return sizes;
}

/* Move a bucket's pieces to a place, and as many of their numbers as fit into a buffer. */
static PyObject *py_move_bucket(PyObject *Py_UNUSED(module), PyObject *args) {
    total *t;
    unsigned index;
    PyObject *place;
    Py_buffer numbers;
    if (!PyArg_ParseTuple(args, "O&IO!w*", to_total, &t, &index, &PyTuple_Type, &place, &numbers))
        return NULL;
    bucket *b = &t->buckets[index % BUCKETS];
    piece_room room;
    const bool has_place = to_room(place, b->counter.ends.count, b->counter.data.count, &room);
    if (has_place) {
        PyThreadState *thread = unlock_for(32 * b->counter.ends.count);
        list_pieces(&b->counter, room);
        const size_t wanted = smaller((size_t)numbers.len, 8 * b->first_seen.count);
        if (wanted) memcpy(numbers.buf, b->first_seen.items, wanted);
        empty_bucket(b);
        relock_after(thread);
    }
    PyBuffer_Release(&numbers);
    return has_place ? Py_NewRef(Py_None) : NULL;
}

// %% nbs/02_csrc/35_binding_training.ipynb cell 5 fence 1
static PyObject *py_select(PyObject *Py_UNUSED(module), PyObject *args) {
    piece_list pieces;
    PyObject *indices;
    if (!PyArg_ParseTuple(args, "O&S", to_pieces, &pieces, &indices)) return NULL;
    const uint64_t *chosen = (void *)PyBytes_AsString(indices);
    size_t size, count = (size_t)Py_SIZE(indices) / 8;
    PyThreadState *thread = unlock_for(8 * count);
    bool found = measure_chosen(pieces, chosen, count, &size);
    relock_after(thread);
    if (!found) return PyErr_Format(PyExc_IndexError, "there is no such piece");
    PyObject *result = new_pieces(count, size);
    if (!result) return NULL;
    piece_room room = room_in(result);
    thread = unlock_for(8 * count);
    select_pieces(pieces, chosen, count, room);
    relock_after(thread);
    return result;
}

// %% nbs/02_csrc/35_binding_training.ipynb cell 6 fence 0
static PyObject *run_trainer(trainer t, handle *h, PyObject *poll) {
    for (bool finished = false; !finished;)
        if (PyErr_CheckSignals() || finish_under_lock(h, &finished) != BPE_OK)
            return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    unlocked u;
    poller w = unlock(&u, poll, &t.merges);
    t.base = h->tokenizer;
    t.poller = &w;
    piece_list pieces = t.sources->pieces;
    if (t.parity || (pieces.count && pieces.ends[pieces.count - 1] > 1 << 20))
        release_free_memory(); /* what counting left behind */
    bpe_status status = train_on_sources(&t);
    relock(&u);
    PyObject *result =
        status == BPE_OK ? Py_BuildValue("Ni", copy_out(t.merges.items, 4 * t.merges.count), t.out_of_bytes)
        : status == BPE_MISSING_BYTE
            ? fail_on_byte(t.missing_byte)
            : fail(status, "training takes 2 GiB of distinct pieces, and counts that total under 2**64: "
                           "use a split or a sample");
    free(t.merges.items);
    return result;
}

// %% nbs/02_csrc/35_binding_training.ipynb cell 6 fence 1
static PyObject *run_with_parity(trainer t, handle *h, PyObject *poll, PyObject *texts) {
    size_t languages = t.parity->language_count;
    t.source_count = PyTuple_Check(texts) ? (size_t)PyTuple_Size(texts) : 0;
    if (!languages || (t.source_count != languages && t.source_count != 2 * languages))
        return PyErr_Format(PyExc_ValueError, "parity takes a tuple of one or two texts for each ratio");
    if (!(t.sources = calloc(t.source_count, sizeof *t.sources))) return PyErr_NoMemory();
    bool valid = true;
    for (size_t i = 0; valid && i < t.source_count; i++)
        valid = to_pieces(PyTuple_GetItem(texts, (Py_ssize_t)i), &t.sources[i].pieces);
    PyObject *result = valid ? run_trainer(t, h, poll) : NULL;
    free(t.sources);
    return result;
}

static PyObject *py_train(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    unsigned long long merge_count, min_frequency, max_token_bytes, max_vocab_bytes, window = 0;
    unsigned tie_break, flags;
    PyObject *pieces, *poll, *ratios = NULL;
    if (!PyArg_ParseTuple(args, "O&OKIKKKIO|SK", to_handle, &h, &pieces, &merge_count, &tie_break,
                          &min_frequency, &max_token_bytes, &max_vocab_bytes, &flags, &poll, &ratios,
                          &window))
        return NULL;
    trainer t = {.options = {(size_t)merge_count, (tie_rule)tie_break, min_frequency ? min_frequency : 1,
                             max_token_bytes, max_vocab_bytes, flags}};
    if (ratios) {
        t.parity = &(parity){.language_count = (size_t)Py_SIZE(ratios) / sizeof(double),
                             .ratios = (void *)PyBytes_AsString(ratios),
                             .window = window};
        return run_with_parity(t, h, poll, pieces);
    }
    t.sources = &(source){0};
    t.source_count = 1;
    return to_pieces(pieces, &t.sources->pieces) ? run_trainer(t, h, poll) : NULL;
}
