// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/32_binding_decoding.ipynb cell 1 fence 0
#define DECODE_BATCH 512

/* A number that does not fit becomes BPE_NO_ID, which is never valid. */
static inline uint32_t as_id(long long number) {
    return number < 0 || number >= MAX_IDS ? BPE_NO_ID : (uint32_t)number;
}

/* An int below 2**30 is stored as one digit, and can be read without a call. */
#if PY_VERSION_HEX >= 0x030C0000
#define IS_SMALL_INT(item) PyUnstable_Long_IsCompact((PyLongObject *)(item))
#define SMALL_INT(item) PyUnstable_Long_CompactValue((PyLongObject *)(item))
#else
#define IS_SMALL_INT(item) ((size_t)Py_SIZE(item) <= 1)
#define SMALL_INT(item) (Py_SIZE(item) * ((PyLongObject *)(item))->ob_digit[0])
#endif

static inline bool read_id(PyObject *item, uint32_t *id) {
    if (LIKELY(PyLong_CheckExact(item) && IS_SMALL_INT(item))) {
        *id = as_id(SMALL_INT(item));
        return true;
    }
    int overflow;
    Py_INCREF(item); /* its __index__ could empty the list that holds it */
    long number = PyLong_AsLongAndOverflow(item, &overflow);
    Py_DECREF(item);
    *id = as_id(number);
    return number != -1 || !PyErr_Occurred();
}

typedef struct {
    PyObject *source;
    Py_buffer array; /* unless the source is a list */
    size_t count;
} id_source;

/* If this succeeds, release ids->array. */
static bool open_ids(PyObject *source, id_source *ids) {
    *ids = (id_source){.source = source};
    if (PyList_Check(source)) ids->count = (size_t)Py_SIZE(source);
    else if (PyObject_GetBuffer(source, &ids->array, PyBUF_ND) < 0) return false;
    else ids->count = (size_t)ids->array.len / (ids->array.itemsize == 8 ? 8 : 4);
    return true;
}

static bool read_ids(const id_source *ids, size_t first, size_t count, uint32_t *copy) {
    const uint8_t *data = ids->array.buf;
    if (!ids->array.obj)
        for (size_t i = 0; i < count; i++) {
            if (first + i >= (size_t)Py_SIZE(ids->source))
                return PyErr_Format(PyExc_IndexError, "the list of ids shrank while it was read") != NULL;
            if (!read_id(PyList_GET_ITEM(ids->source, first + i), &copy[i])) return false;
        }
    else if (ids->array.itemsize == 8)
        for (size_t i = 0; i < count; i++) {
            int64_t number;
            memcpy(&number, data + 8 * (first + i), 8);
            copy[i] = as_id(number);
        }
    else memcpy(copy, data + 4 * first, 4 * count);
    return true;
}

// %% nbs/02_csrc/32_binding_decoding.ipynb cell 2 fence 0
static PyObject *fail_on_id(const bpe_tokenizer *t, PyObject *id, size_t position) {
    return PyErr_Format(PyExc_ValueError,
                        "id %S at position %zu is not in the vocabulary, whose highest id is %ld: use the "
                        "tokenizer that made these ids",
                        id, position, (long)t->model.public_size - 1);
}

/* Raise the error that the id at `index` met, counting positions from `first_position`. Returns false. */
static bool fail_at(const bpe_tokenizer *t, bpe_status status, const id_source *ids, size_t index,
                    size_t first_position) {
    PyObject *id =
        status == BPE_UNKNOWN_ID ? PySequence_GetItem(ids->source, (Py_ssize_t)index) : fail(status, NULL);
    if (id) fail_on_id(t, id, first_position + index);
    Py_XDECREF(id);
    return false;
}

static bool decode_into(const bpe_tokenizer *t, const id_source *ids, unsigned flags, size_t first_position,
                        byte_list *text) {
    uint32_t batch[DECODE_BATCH];
    size_t likely = 5 * ids->count + COPY_SLACK * smaller(ids->count, DECODE_BATCH);
    if (byte_list_reserve(text, likely) != BPE_OK) return PyErr_NoMemory() != NULL;
    for (size_t first = 0, done = 0; first < ids->count; first += DECODE_BATCH) {
        size_t count = smaller(DECODE_BATCH, ids->count - first);
        if (!read_ids(ids, first, count, batch)) return false;
        bpe_status status = append_tokens(t, batch, count, &flags, text, &done);
        if (status != BPE_OK) return fail_at(t, status, ids, first + done, first_position);
    }
    return true;
}

/* With the name of an error handler this gives a str, and else bytes. */
static PyObject *decode(const handle *h, PyObject *source, unsigned flags, const char *errors,
                        size_t first_position) {
    id_source ids;
    if (!open_ids(source, &ids)) return NULL;
    byte_list text = {0};
    bool decoded;
    GUARDED(source, source, decoded = decode_into(h->tokenizer, &ids, flags, first_position, &text));
    PyObject *result = !decoded ? NULL
                       : errors ? PyUnicode_DecodeUTF8((char *)text.items, (Py_ssize_t)text.count, errors)
                                : bytes_of((span){text.items, text.count});
    PyBuffer_Release(&ids.array);
    free(text.items);
    return result;
}

static PyObject *py_decode(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    PyObject *source;
    unsigned flags;
    Py_ssize_t first_position;
    if (!PyArg_ParseTuple(args, "O&OIn", to_handle, &h, &source, &flags, &first_position)) return NULL;
    return decode(h, source, flags, NULL, (size_t)first_position);
}

// %% nbs/02_csrc/32_binding_decoding.ipynb cell 8 fence 0
typedef struct {
    PyObject base;
    bpe_stream *stream;
    PyObject *capsule, *errors; /* the first keeps the tokenizer alive, and the second `handler` */
    const char *handler;
    size_t position; /* of the next id, for messages */
} stream_object;

static bool read_prompt(bpe_stream *s, const id_source *prompt) {
    for (size_t i = 0; i < prompt->count; i++) {
        uint32_t id;
        if (!read_ids(prompt, i, 1, &id)) return false;
        bpe_status status = feed_id(s, id);
        if (status != BPE_OK) return fail_at(s->tokenizer, status, prompt, i, 0);
    }
    return true;
}

static bool add_stops(bpe_stream *s, PyObject *stops) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(stops); i++) {
        Py_ssize_t length;
        const char *stop = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(stops, i), &length);
        if (!stop) return false;
        bpe_status status = bpe_stream_stop_at(s, stop, (size_t)length);
        if (status != BPE_OK) return fail(status, NULL) != NULL;
    }
    return true;
}

/* From a handle, flags, errors, a prompt and a tuple of stop strings. */
static int start_stream(PyObject *object, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    stream_object *self = (stream_object *)object;
    handle *h;
    unsigned flags;
    PyObject *errors, *source, *stops;
    id_source prompt;
    if (self->capsule) return PyErr_Format(PyExc_TypeError, "a stream is started only once"), -1;
    if (!PyArg_ParseTuple(args, "O&IUOO!", to_handle, &h, &flags, &errors, &source, &PyTuple_Type, &stops))
        return -1;
    self->capsule = Py_NewRef(h->capsule);
    self->errors = Py_NewRef(errors);
    if (!(self->handler = PyUnicode_AsUTF8AndSize(errors, NULL))) return -1;
    bpe_status status = bpe_stream_new(h->tokenizer, NULL, 0, flags, &self->stream);
    if (status != BPE_OK) return fail(status, NULL), -1;
    if (strcmp(self->handler, "replace")) self->stream->flags |= KEEP_INVALID;
    if (!open_ids(source, &prompt)) return -1;
    bool started;
    GUARDED(object, source, started = read_prompt(self->stream, &prompt) && add_stops(self->stream, stops));
    PyBuffer_Release(&prompt.array);
    return started ? 0 : -1;
}

static void free_stream(PyObject *object) {
    stream_object *self = (stream_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    bpe_stream_free(self->stream);
    Py_XDECREF(self->capsule);
    Py_XDECREF(self->errors);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}

// %% nbs/02_csrc/32_binding_decoding.ipynb cell 9 fence 0
static PyObject *next_text_of(stream_object *self, PyObject *number) {
    uint32_t id;
    const char *text;
    size_t length;
    if (number && !read_id(number, &id)) return NULL;
    bpe_status status = number ? bpe_stream_step(self->stream, id, &text, &length)
                               : bpe_stream_flush(self->stream, &text, &length);
    if (status == BPE_UNKNOWN_ID) return fail_on_id(self->stream->tokenizer, number, self->position);
    if (status != BPE_OK) return fail(status, NULL);
    self->position = number ? self->position + 1 : 0;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)length, self->handler);
}

static PyObject *stream_step(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    if (count + named != 1 ||
        (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "token_id")))
        return PyErr_Format(PyExc_TypeError, "step takes one argument, token_id");
    PyObject *text;
    GUARDED(self, self, text = next_text_of((stream_object *)self, args[0]));
    return text;
}

static PyObject *stream_flush(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    PyObject *text;
    GUARDED(self, self, text = next_text_of((stream_object *)self, NULL));
    return text;
}

static PyObject *stream_stopped(PyObject *self, void *Py_UNUSED(context)) {
    return PyBool_FromLong(bpe_stream_stopped(((stream_object *)self)->stream));
}

// %% nbs/02_csrc/32_binding_decoding.ipynb cell 10 fence 0
static PyObject *state_of(bpe_stream *s) {
    drop_shown(s);
    return Py_BuildValue("NNiii", bytes_of((span){s->text.items, s->text.count}),
                         bytes_of((span){s->bytes.items, s->bytes.count}), !!(s->flags & CONTINUES),
                         s->stopped, s->flushed);
}

static PyObject *stream_state(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    bpe_stream *s = ((stream_object *)self)->stream;
    PyObject *state;
    GUARDED(self, self, state = s ? state_of(s) : fail(BPE_BAD_ARGUMENT, NULL));
    return state;
}

static PyObject *stream_restore(PyObject *self, PyObject *args) {
    bpe_stream *s = ((stream_object *)self)->stream;
    PyObject *text, *unfinished;
    int continues, stopped, flushed;
    if (!PyArg_ParseTuple(args, "SSppp", &text, &unfinished, &continues, &stopped, &flushed)) return NULL;
    bpe_status status = s ? take_bytes(s, span_of_bytes(text), false) : BPE_BAD_ARGUMENT;
    if (status == BPE_OK) status = take_bytes(s, span_of_bytes(unfinished), false);
    if (status != BPE_OK) return fail(status, NULL);
    if (continues) s->flags |= CONTINUES;
    s->stopped = stopped;
    s->flushed = flushed;
    Py_RETURN_NONE;
}

static bool add_stream_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"step", (PyCFunction)(void (*)(void))stream_step, METH_FASTCALL | METH_KEYWORDS,
         "step($self, token_id)\n--\n\nTake the next id, and return the text that can now be shown."},
        {"_flush", stream_flush, METH_NOARGS, NULL},
        {"_state", stream_state, METH_NOARGS, NULL},
        {"_restore", stream_restore, METH_VARARGS, NULL},
        {0}};
    static PyGetSetDef properties[] = {
        {"stopped", stream_stopped, NULL, "Whether the text has met a stop string.", NULL}, {0}};
    static PyType_Slot slots[] = {{Py_tp_init, (void *)start_stream},
                                  {Py_tp_dealloc, (void *)free_stream},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, properties},
                                  {0}};
    static PyType_Spec spec = {"bpe_nbdev._engine.Stream", sizeof(stream_object), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return add_type(module, &spec);
}
