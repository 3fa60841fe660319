// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/31_binding_many.ipynb cell 1 fence 0
/* A Python object that owns a block from malloc, and shows it as a buffer. */
typedef struct {
    PyObject base;
    void *data;
    size_t size;
    handle *lender;  /* or NULL */
    size_t capacity; /* of a lent block, in ids */
} owner;

static PyTypeObject *owner_type; /* made when the module is loaded */

static int view_owned(PyObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, self, ((owner *)self)->data, (Py_ssize_t)((owner *)self)->size, 0, flags);
}

static bool give_back(handle *h, id_list ids) {
    bool kept;
    GUARDED(h->capsule, h->capsule,
            if ((kept = h->spare_ids_count < MAX_IDLE)) h->spare_ids[h->spare_ids_count++] = ids);
    Py_DECREF(h->capsule);
    return kept;
}

static void free_owner(PyObject *object) {
    owner *self = (owner *)object;
    if (!self->lender || !give_back(self->lender, (id_list){self->data, 0, self->capacity})) {
        PyThreadState *thread = unlock_for(self->size / 8); /* unmapping a large block is slow */
        free(self->data);
        relock_after(thread);
    }
    PyObject_Free(self);
    Py_DECREF(owner_type);
}

static bool make_owner_type(void) {
    static PyType_Slot slots[] = {
        {Py_bf_getbuffer, (void *)view_owned}, {Py_tp_dealloc, (void *)free_owner}, {0}};
    static PyType_Spec spec = {"bpe_nbdev._engine.Owner", sizeof(owner), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return owner_type || (owner_type = (PyTypeObject *)PyType_FromSpec(&spec));
}

/* Take over the block, and give back what it has beyond `size`. */
static PyObject *owner_of(void *data, size_t size) {
    PyThreadState *thread = unlock_for(size / 8);
    void *smaller = realloc(data, size + 1);
    relock_after(thread);
    owner *self = smaller ? PyObject_New(owner, owner_type) : NULL;
    if (self) self->data = smaller, self->size = size, self->lender = NULL;
    else free(smaller ? smaller : data);
    return self ? (PyObject *)self : PyErr_NoMemory();
}

static PyObject *lend_ids(handle *h, id_list *ids) {
    owner *self = PyObject_New(owner, owner_type);
    if (!self) return NULL;
    self->data = ids->items, self->size = 4 * ids->count, self->lender = h, self->capacity = ids->capacity;
    Py_INCREF(h->capsule);
    *ids = (id_list){0};
    return (PyObject *)self;
}

/* In place of the encoder's own list, so that there are never more spare ones than were lent at once. */
static void reuse_ids(handle *h, id_list *ids) {
    id_list spare = {0};
    GUARDED(h->capsule, h->capsule, if (h->spare_ids_count) spare = h->spare_ids[--h->spare_ids_count]);
    if (spare.items) free(ids->items), *ids = spare;
}

// %% nbs/02_csrc/31_binding_many.ipynb cell 2 fence 0
#define FEW_IDS_HELD (1 << 14)
#define STRETCH (1 << 16) /* of a long text, in bytes */

/* Empty e->out into a list of 16-bit ids. */
static bpe_status narrow_ids(bpe_encoder *e, byte_list *narrow) {
    id_list *ids = &e->out;
    TRY(byte_list_reserve(narrow, 2 * ids->count));
    uint16_t *restrict to = (void *)(narrow->items + narrow->count);
    const uint32_t *restrict from = ids->items;
    size_t left = ids->count;
    for (; left >= 16; left -= 16, to += 16, from += 16) /* a fixed length becomes vector instructions */
        for (int i = 0; i < 16; i++) to[i] = (uint16_t)from[i];
    while (left--) *to++ = (uint16_t)*from++;
    narrow->count += 2 * ids->count;
    e->ids_taken += ids->count;
    ids->count = 0;
    return BPE_OK;
}

/* Like queue_text. A long text goes in stretches, from one safe cut to the next. */
static bpe_status encode_narrowly(bpe_encoder *e, span text, const uint8_t *allowed, byte_list *narrow) {
    const unsigned eos = e->flags & BPE_ADD_EOS;
    e->flags -= eos;
    for (size_t cut;
         text.length > 2 * STRETCH && (cut = find_cut(e->tokenizer, text, STRETCH, text.length, false));) {
        TRY(encode_text(e, (span){text.data, cut}, allowed));
        TRY(narrow_ids(e, narrow));
        text = (span){text.data + cut, text.length - cut};
        e->flags |= CONTINUES;
    }
    e->flags += eos;
    return queue_text(e, text, allowed);
}

// %% nbs/02_csrc/31_binding_many.ipynb cell 2 fence 1
#define BYTES_AN_ID 4 /* a guess: too low costs another stretch, and too high some needless ids */
#define LEAST_STRETCH 16

/* Encode until the text ends, or has given `enough` ids. This is not for BPE_ADD_EOS. */
static bpe_status encode_head(bpe_encoder *e, span text, const uint8_t *allowed, size_t enough) {
    for (const size_t goal = e->out.count + enough; e->out.count < goal; e->flags |= CONTINUES) {
        size_t reach = BYTES_AN_ID * smaller(goal - e->out.count, text.length) + LEAST_STRETCH;
        size_t cut = find_cut(e->tokenizer, text, reach, text.length, false);
        if (!cut) return encode_text(e, text, allowed);
        TRY(encode_text(e, (span){text.data, cut}, allowed));
        text = (span){text.data + cut, text.length - cut};
    }
    return BPE_OK;
}

// %% nbs/02_csrc/31_binding_many.ipynb cell 3 fence 0
static bpe_status queue_each(bpe_encoder *e, text_list *texts, byte_list *narrow, const uint8_t *allowed,
                             double dropout, uint64_t first_seed, size_t enough) {
    const unsigned flags = e->flags;
    dropper d = {0};
    if (dropout) start_dropout(&d, e, dropout);
    for (size_t i = 0; i < texts->texts.count; i++) {
        e->flags = flags;
        if (i) e->flags &= ~CONTINUES;
        if (i == texts->texts.count - 1 && flags & LAST_GOES_ON) e->flags &= ~(unsigned)BPE_ADD_EOS;
        span text;
        TRY(next_text(texts, &text));
        if (i == 0 || !(flags & AS_PIECES)) set_seed(&d, first_seed + i);
        TRY(flags & AS_PIECES      ? (dropout ? dropout_piece(&d, text) : queue_piece(e, text))
            : flags & AS_FRAGMENTS ? encode_uncached(e, text, true)
            : flags & NARROW_IDS   ? encode_narrowly(e, text, allowed, narrow)
            : enough               ? encode_head(e, text, allowed, enough)
                                   : queue_text(e, text, allowed));
        TRY(queue_id(e, END_OF_TEXT));
        if (flags & NARROW_IDS && e->out.count >= FEW_IDS_HELD) TRY(narrow_ids(e, narrow));
    }
    return BPE_OK;
}

static bpe_status encode_each(bpe_encoder *e, text_list *texts, byte_list *narrow, const uint8_t *allowed,
                              double dropout, uint64_t first_seed, size_t enough, uint64_t *ends) {
    const unsigned flags = e->flags;
    /* Room costs nothing until it is written to. A code point may be three bytes. */
    size_t likely = smaller(texts->size + 2 * texts->wide_size, 1 << 26) + (SHORT_PIECE + 1) * QUEUE_ROOM;
    if (flags & LEND_IDS) likely = (size_t)1 << bits_for(likely); /* so that it fits the later jobs too */
    TRY(flags & NARROW_IDS ? byte_list_reserve(narrow, 2 * likely) : id_list_reserve(&e->out, likely));
    e->text_ends = ends;
    e->ids_taken = 0;
    TRY(finish_queue(e, queue_each(e, texts, narrow, allowed, dropout, first_seed, enough)));
    return flags & NARROW_IDS ? narrow_ids(e, narrow) : BPE_OK;
}

// %% nbs/02_csrc/31_binding_many.ipynb cell 4 fence 0
static PyObject *copy_out(const void *data, size_t size) {
    PyObject *copy = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!copy || !size) return copy;
    char *bytes = PyByteArray_AsString(copy);
    PyThreadState *thread = unlock_for(size);
    memcpy(bytes, data, size);
    relock_after(thread);
    return copy;
}

static PyObject *take_ids(handle *h, bpe_encoder *e, byte_list *narrow) {
    PyObject *ids;
    if (narrow->items) ids = owner_of(narrow->items, narrow->count), *narrow = (byte_list){0};
    else if (e->flags & LEND_IDS && e->out.count <= 2 * KEPT_SCRATCH) ids = lend_ids(h, &e->out);
    else if (e->out.capacity <= KEPT_SCRATCH) ids = copy_out(e->out.items, 4 * e->out.count);
    else ids = owner_of(e->out.items, 4 * e->out.count), e->out = (id_list){0};
    return ids;
}

static PyObject *py_encode_many(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    PyObject *tuple, *mask, *poll, *result = NULL;
    const uint8_t *allowed;
    unsigned flags;
    double dropout;
    unsigned long long seed;
    Py_ssize_t enough = 0;
    if (!PyArg_ParseTuple(args, "O&O!OIdKO|n", to_handle, &h, &PyTuple_Type, &tuple, &mask, &flags, &dropout,
                          &seed, &poll, &enough) ||
        !to_allowed(h, mask, &allowed))
        return NULL;
    text_list texts;
    PyObject *ends = NULL;
    bpe_encoder *e;
    const size_t zeros = flags & FROM_ZERO ? 1 : 0;
    if (open_texts(&texts, tuple) &&
        (ends = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)(8 * (zeros + texts.texts.count)))) &&
        (e = take_encoder(h, flags))) {
        uint64_t *end_of = (void *)PyByteArray_AsString(ends);
        if (zeros) *end_of++ = 0;
        byte_list narrow = {0};
        if (flags & LEND_IDS) reuse_ids(h, &e->out);
        e->poller = unlock(&texts.lock, poll, NULL);
        bpe_status status = encode_each(e, &texts, &narrow, allowed, dropout, seed, (size_t)enough, end_of);
        free_scratch(&texts);
        relock(&texts.lock);
        if (status == BPE_OK) result = Py_BuildValue("NO", take_ids(h, e, &narrow), ends);
        else if (status == BPE_BAD_ARGUMENT) fail_on_text(&texts);
        else fail_to_encode(e, status);
        free(narrow.items);
        return_encoder(h, e);
    }
    Py_XDECREF(ends);
    close_texts(&texts);
    return result;
}

// %% nbs/02_csrc/31_binding_many.ipynb cell 5 fence 0
static bpe_status find_spellings(const bpe_tokenizer *t, const added_pass *pass, span text, poller *w,
                                 id_list *found) {
    for (const uint8_t *p = text.data, *end = p + text.length;
         pass->any && p < end && (p = next_candidate(pass, p, end));) {
        uint32_t id = BPE_NO_ID;
        TRY(report_work(w, t->longest_added));
        const uint8_t *after = added_at(t, pass, t->added_flags, p, end, &id);
        p = after > p ? after : p + 1;
        if (id == BPE_NO_ID || !(t->added_flags[id] & SPECIAL)) continue;
        TRY(id_list_reserve(found, 1));
        found->items[found->count++] = id;
    }
    return BPE_OK;
}

static bpe_status spellings_in(const bpe_tokenizer *t, text_list *texts, poller *w, id_list *found) {
    for (span text; texts->done < texts->texts.count;) {
        TRY(next_text(texts, &text));
        for (int pass = 0; text.length && pass < 2; pass++)
            TRY(find_spellings(t, &t->passes[pass], text, w, found));
    }
    return BPE_OK;
}

static PyObject *py_spellings(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    PyObject *tuple, *poll, *result = NULL;
    if (!PyArg_ParseTuple(args, "O&O!O", to_handle, &h, &PyTuple_Type, &tuple, &poll)) return NULL;
    text_list texts;
    id_list found = {0};
    if (open_texts(&texts, tuple)) {
        poller w = unlock(&texts.lock, poll, NULL);
        bpe_status status = spellings_in(h->tokenizer, &texts, &w, &found);
        relock(&texts.lock);
        result = status == BPE_OK ? copy_out(found.items, 4 * found.count) : fail(status, NULL);
    }
    free(found.items);
    close_texts(&texts);
    return result;
}

// %% nbs/02_csrc/31_binding_many.ipynb cell 5 fence 1
static bpe_status list_pieces_of(void *list, span text, size_t start, const size_t *ends, size_t count) {
    for (size_t i = 0; i < count; start = ends[i++]) {
        PyObject *piece = bytes_of((span){text.data + start, ends[i] - start});
        bool appended = piece && PyList_Append(list, piece) == 0;
        Py_XDECREF(piece);
        if (!appended) return BPE_NO_MEMORY;
    }
    return BPE_OK;
}

static PyObject *py_split(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    Py_buffer text;
    int use_blocks;
    if (!PyArg_ParseTuple(args, "O&y*p", to_handle, &h, &text, &use_blocks)) return NULL;
    PyObject *pieces = PyList_New(0);
    splitter s = h->tokenizer->splitter;
    if (!use_blocks) s.vectors = NO_VECTORS;
    if (pieces && split_text(&s, span_of(&text), list_pieces_of, pieces) != BPE_OK) Py_CLEAR(pieces);
    free(s.room.items);
    PyBuffer_Release(&text);
    return pieces ? pieces : PyErr_NoMemory();
}

static PyObject *py_find_cut(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    Py_buffer text;
    Py_ssize_t from, limit;
    int for_counting;
    if (!PyArg_ParseTuple(args, "O&y*nnp", to_handle, &h, &text, &from, &limit, &for_counting)) return NULL;
    size_t cut =
        limit > 0 ? find_cut(h->tokenizer, span_of(&text), (size_t)from, (size_t)limit, for_counting) : 0;
    PyBuffer_Release(&text);
    return PyLong_FromSize_t(cut);
}
