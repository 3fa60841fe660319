// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/31_binding_encoding.ipynb cell 1 fence 0
#define WORTH_UNLOCKING 4096

/* None, or bytes with one for each id. */
static bool to_allowed(const handle *h, PyObject *mask, const uint8_t **allowed) {
    *allowed = NULL;
    if (mask == Py_None) return true;
    if (PyBytes_Size(mask) == (Py_ssize_t)h->tokenizer->model.public_size)
        *allowed = (uint8_t *)PyBytes_AsString(mask);
    else PyErr_SetString(PyExc_ValueError, "the mask of allowed tokens must be bytes, one for each id");
    return *allowed;
}

static PyObject *numbers[1 << 19]; /* by id: its Python int, once it has been needed */
#define NUMBERS_GUARD ((PyObject *)&PyLong_Type)

static inline PyObject *number_of(uint32_t id) {
    if (id >= COUNT_OF(numbers)) return PyLong_FromUnsignedLong(id);
    if (!numbers[id]) numbers[id] = PyLong_FromUnsignedLong(id);
    return Py_XNewRef(numbers[id]);
}

static bool fill_list(PyObject *list, const uint32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        PyObject *number = number_of(ids[i]);
        if (!number) return false;
        PyList_SET_ITEM(list, (Py_ssize_t)i, number);
    }
    return true;
}

static PyObject *list_of_ids(const uint32_t *ids, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    bool filled;
    GUARDED(NUMBERS_GUARD, NUMBERS_GUARD, filled = list && fill_list(list, ids, count));
    if (!filled) Py_CLEAR(list);
    return list;
}

static PyObject *fail_to_encode(const bpe_encoder *e, bpe_status status) {
    if (status == BPE_MISSING_BYTE) return fail_on_byte(e->missing_byte);
    return fail(status,
                status == BPE_OVER_LIMIT ? "4 GiB of text without a safe cut: divide it yourself" : NULL);
}

// %% nbs/02_csrc/31_binding_encoding.ipynb cell 1 fence 1
typedef enum { AS_LIST, AS_ARRAY, AS_COUNT } result_form;

static PyObject *result_of(id_list ids, result_form form) {
    if (form == AS_LIST) return list_of_ids(ids.items, ids.count);
    if (form == AS_ARRAY) return PyByteArray_FromStringAndSize((char *)ids.items, 4 * (Py_ssize_t)ids.count);
    return PyLong_FromSize_t(ids.count);
}

static PyObject *encode_one(handle *h, PyObject *given, const uint8_t *allowed, unsigned flags,
                            result_form form) {
    Py_buffer view = {0};
    if (!PyUnicode_Check(given) && !view_text(given, &view)) return NULL;
    span text = view.obj ? span_of(&view) : span_of_str(given);
    bpe_encoder *e = take_encoder(h, flags);
    PyObject *result = NULL;
    if (e) {
        unlocked u;
        byte_list utf8 = {0};
        const bool is_long = text.length >= WORTH_UNLOCKING;
        if (is_long) e->poller = unlock(&u, Py_None, NULL);
        bpe_status status = view.obj || text.data ? BPE_OK : write_utf8(given, &utf8, &text);
        if (status == BPE_OK) status = encode_text(e, text, allowed);
        free(utf8.items);
        if (is_long) relock(&u);
        result = status == BPE_OK             ? result_of(e->out, form)
                 : status == BPE_BAD_ARGUMENT ? fail_on_surrogate(given)
                                              : fail_to_encode(e, status);
        return_encoder(h, e);
    }
    PyBuffer_Release(&view);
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

// %% nbs/02_csrc/31_binding_encoding.ipynb cell 1 fence 2
#define ONE_JOB (1 << 20) /* the array or count of a longer text is made on several threads */

/* From allowed_special, bos, eos and drop_missing. */
static bool usual_flags(const bpe_tokenizer *t, PyObject *const *options, unsigned *flags) {
    PyObject *allowed = options[0];
    bool all = PyUnicode_CheckExact(allowed) && !PyUnicode_CompareWithASCIIString(allowed, "all");
    bool none = PyTuple_CheckExact(allowed) || PyList_CheckExact(allowed) ? !Py_SIZE(allowed)
                : PyAnySet_CheckExact(allowed)                            ? !PySet_GET_SIZE(allowed)
                                                                          : allowed == Py_None;
    if (!all && !none) return false;
    *flags = all ? BPE_ALLOW_SPECIAL : 0;
    const unsigned switches[] = {BPE_ADD_BOS, BPE_ADD_EOS, BPE_DROP_MISSING};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (options[1 + i] == Py_True) *flags |= switches[i];
        else if (options[1 + i] != Py_False) return false;
    }
    if (*flags & BPE_ADD_BOS && t->model.bos_id == BPE_NO_ID) return false;
    if (*flags & BPE_ADD_EOS && t->model.eos_id == BPE_NO_ID) return false;
    return !t->needs_python;
}

static PyObject *py_encode_usual(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    handle *h;
    unsigned flags;
    if (count != 7) return PyErr_Format(PyExc_TypeError, "give a handle, a form, a text and four options");
    long form = PyLong_AsLong(args[1]);
    if (form == -1 && PyErr_Occurred()) return NULL;
    if (!to_handle(args[0], &h) || !is_text(args[2])) return NULL;
    Py_ssize_t length = form == AS_LIST ? 0 : PyObject_Length(args[2]);
    if (length < 0) return NULL;
    if (length > ONE_JOB || !usual_flags(h->tokenizer, args + 3, &flags)) Py_RETURN_NONE;
    return encode_one(h, args[2], NULL, flags, (result_form)form);
}

// %% nbs/02_csrc/31_binding_encoding.ipynb cell 1 fence 3
static PyObject *lists_between(span ids, span offsets) {
    size_t rows = offsets.length < 8 ? 0 : offsets.length / 8 - 1;
    PyObject *lists = PyList_New((Py_ssize_t)rows);
    for (size_t row = 0; lists && row < rows; row++) {
        uint64_t place[2];
        memcpy(place, offsets.data + 8 * row, sizeof place);
        PyObject *list =
            fits(place, (span){ids.data, ids.length / 4})
                ? list_of_ids((const uint32_t *)ids.data + place[0], (size_t)(place[1] - place[0]))
                : NULL;
        if (list) PyList_SetItem(lists, (Py_ssize_t)row, list);
        else Py_CLEAR(lists);
    }
    return lists;
}

/* From buffers of uint32 and of int64. */
static PyObject *py_id_lists(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer ids, offsets;
    if (!PyArg_ParseTuple(args, "y*y*", &ids, &offsets)) return NULL;
    PyObject *lists = lists_between(span_of(&ids), span_of(&offsets));
    PyBuffer_Release(&ids);
    PyBuffer_Release(&offsets);
    return lists;
}
