// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/31_binding_encoding.ipynb cell 1 fence 0
static PyObject *numbers[1 << 19]; /* by id: its Python int, once it has been needed */
#define NUMBERS_GUARD ((PyObject *)&PyLong_Type)

static inline PyObject *number_of(uint32_t id) {
    if (id >= COUNT_OF(numbers)) return PyLong_FromUnsignedLong(id);
    if (!LIKELY(numbers[id])) numbers[id] = PyLong_FromUnsignedLong(id);
    return Py_XNewRef(numbers[id]);
}

#define NUMBERS_AT_ONCE 256

/* `items` are places in a new list. The caller holds NUMBERS_GUARD. */
static inline bool put_ids(PyObject **items, const uint32_t *ids, size_t count) {
    for (size_t start = 0; start < count; start += NUMBERS_AT_ONCE) {
        const size_t end = smaller(count, start + NUMBERS_AT_ONCE);
        for (size_t i = start; i < end; i++) PREFETCH(numbers[ids[i] % COUNT_OF(numbers)]);
        for (size_t i = start; i < end; i++)
            if (!(items[i] = number_of(ids[i]))) return false;
    }
    return true;
}

static PyObject *list_of_ids(const uint32_t *ids, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    if (!list) return NULL;
    bool filled;
    GUARDED(NUMBERS_GUARD, NUMBERS_GUARD, filled = put_ids(PySequence_Fast_ITEMS(list), ids, count));
    if (!filled) Py_CLEAR(list);
    return list;
}

// %% nbs/02_csrc/31_binding_encoding.ipynb cell 2 fence 0
static bool pause_collector(void) { return PY_VERSION_HEX < 0x030C0000 && PyGC_Disable(); }

static void resume_collector(bool paused) {
    if (paused) PyGC_Enable();
}

/* The ids of text i are those from offsets[i] to offsets[i + 1]. */
typedef struct {
    const uint32_t *ids;
    const uint64_t *offsets;
    size_t count;
} id_rows;

/* From buffers of uint32 and of int64. If they do not fit together, this raises the error. */
static bool to_rows(span ids, span offsets, id_rows *rows) {
    size_t count = offsets.length < 8 ? 0 : offsets.length / 8 - 1;
    *rows = (id_rows){(const void *)ids.data, (const void *)offsets.data, count};
    for (size_t row = 0; row < count; row++)
        if (!fits(rows->offsets + row, (span){ids.data, ids.length / 4})) return false;
    return true;
}

static PyObject *lists_of_rows(id_rows rows) {
    PyObject *lists = PyList_New((Py_ssize_t)rows.count);
    bool paused = pause_collector();
    for (size_t row = 0; lists && row < rows.count; row++) {
        const uint64_t *place = rows.offsets + row;
        PyObject *list = list_of_ids(rows.ids + place[0], (size_t)(place[1] - place[0]));
        if (list) PyList_SET_ITEM(lists, (Py_ssize_t)row, list);
        else Py_CLEAR(lists);
    }
    resume_collector(paused);
    return lists;
}

/* The offsets come as bytes, so that no other thread can change them after they are checked. */
static PyObject *py_id_lists(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer ids;
    PyObject *offsets;
    id_rows rows;
    if (!PyArg_ParseTuple(args, "y*S", &ids, &offsets)) return NULL;
    PyObject *lists = to_rows(span_of(&ids), span_of_bytes(offsets), &rows) ? lists_of_rows(rows) : NULL;
    PyBuffer_Release(&ids);
    return lists;
}

// %% nbs/02_csrc/31_binding_encoding.ipynb cell 3 fence 0
static struct {
    PyObject *uint32, *int64, *empty;
} numpy;

static bool import_numpy(void) {
    if (numpy.empty) return true;
    PyObject *module = PyImport_ImportModule("numpy");
    if (!module) return false;
    numpy.uint32 = PyObject_CallMethod(module, "dtype", "s", "uint32");
    if (numpy.uint32) numpy.int64 = PyObject_CallMethod(module, "dtype", "s", "int64");
    if (numpy.uint32 && numpy.int64) numpy.empty = PyObject_GetAttrString(module, "empty");
    Py_DECREF(module);
    return numpy.empty != NULL;
}

/* An array of uint32 or of int64, by `item_size`. The caller writes its items, at *items. */
static PyObject *new_array(PyObject *shape, size_t item_size, void **items) {
    bool imported;
    GUARDED(NUMBERS_GUARD, NUMBERS_GUARD, imported = import_numpy());
    if (!imported) return NULL;
    PyObject *args[] = {shape, item_size == 4 ? numpy.uint32 : numpy.int64};
    PyObject *array = PyObject_Vectorcall(numpy.empty, args, COUNT_OF(args), NULL);
    Py_buffer view;
    if (!array || PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0) {
        Py_XDECREF(array);
        return NULL;
    }
    *items = view.buf; /* which stays put, since nobody else has the array yet */
    PyBuffer_Release(&view);
    return array;
}

static PyObject *array_of(const void *values, size_t count, size_t item_size) {
    void *items;
    PyObject *shape = PyLong_FromSize_t(count);
    PyObject *array = shape ? new_array(shape, item_size, &items) : NULL;
    if (array && count) memcpy(items, values, count * item_size);
    Py_XDECREF(shape);
    return array;
}

// %% nbs/02_csrc/31_binding_encoding.ipynb cell 4 fence 0
#define WORTH_UNLOCKING 4096 /* bytes, or characters */

/* None, or bytes with one for each id. */
static bool to_allowed(const handle *h, PyObject *mask, const uint8_t **allowed) {
    *allowed = NULL;
    if (mask == Py_None) return true;
    if (PyBytes_Size(mask) == (Py_ssize_t)h->tokenizer->model.public_size)
        *allowed = (uint8_t *)PyBytes_AsString(mask);
    else PyErr_SetString(PyExc_ValueError, "the mask of allowed tokens must be bytes, one for each id");
    return *allowed;
}

static PyObject *fail_to_encode(const bpe_encoder *e, bpe_status status) {
    if (status == BPE_MISSING_BYTE) return fail_on_byte(e->missing_byte);
    return fail(status,
                status == BPE_OVER_LIMIT ? "4 GiB of text without a safe cut: divide it yourself" : NULL);
}

/* Append the ids of a text of any kind to e->out, or raise an error. */
static bool encode_object(bpe_encoder *e, PyObject *given, const uint8_t *allowed) {
    Py_buffer view;
    const bool is_str = PyUnicode_Check(given);
    if (!is_str && !view_text(given, &view)) return false;
    span text = is_str ? span_of_str(given) : span_of(&view);
    const bool is_long = text.length >= WORTH_UNLOCKING;
    unlocked u;
    if (is_long) e->poller = unlock(&u, Py_None, NULL);
    byte_list utf8 = {0};
    bpe_status status = is_str && !text.data ? write_utf8(given, &utf8, &text) : BPE_OK;
    if (status == BPE_OK) status = encode_text(e, text, allowed);
    free(utf8.items);
    if (is_long) relock(&u);
    if (!is_str) PyBuffer_Release(&view);
    if (status == BPE_BAD_ARGUMENT) fail_on_surrogate(given);
    else if (status != BPE_OK) fail_to_encode(e, status);
    return status == BPE_OK;
}

// %% nbs/02_csrc/31_binding_encoding.ipynb cell 4 fence 1
typedef enum { AS_LIST, AS_ARRAY, AS_COUNT } result_form;

static PyObject *result_of(id_list ids, result_form form) {
    if (form == AS_LIST) return list_of_ids(ids.items, ids.count);
    if (form == AS_ARRAY) return array_of(ids.items, ids.count, sizeof *ids.items);
    return PyLong_FromSize_t(ids.count);
}

static PyObject *encode_one(handle *h, PyObject *text, const uint8_t *allowed, unsigned flags,
                            result_form form) {
    bpe_encoder *e = take_encoder(h, flags);
    if (!e) return NULL;
    PyObject *result = encode_object(e, text, allowed) ? result_of(e->out, form) : NULL;
    return_encoder(h, e);
    return result;
}

static PyObject *py_encode(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    handle *h;
    const uint8_t *allowed;
    if (count != 4) return PyErr_Format(PyExc_TypeError, "encode takes a handle, a text, a mask and flags");
    long flags = PyLong_AsLong(args[3]);
    if (flags < 0) return PyErr_Format(PyExc_ValueError, "flags must be a whole number");
    if (!to_handle(args[0], &h) || !to_allowed(h, args[2], &allowed)) return NULL;
    return encode_one(h, args[1], allowed, (unsigned)flags, AS_LIST);
}
