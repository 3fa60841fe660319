// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/17_drop_in/09_shortcut.ipynb cell 1 fence 0
typedef struct {
    PyObject *arguments; /* which keep the other objects alive */
    handle *h;
    const uint8_t *allowed;
    unsigned flags;
    column_set columns;
    PyObject *state; /* each an owner, the name of an attribute, and its value */
    Py_ssize_t warns_above;
    PyObject *warn, *stand_in, *layout;
    PyTypeObject *result_class, *encodings_class;
    int as_arrays;
    PyObject *make_tensor; /* or None */
} shortcut;

static void free_shortcut(PyObject *capsule) {
    shortcut *s = PyCapsule_GetPointer(capsule, "shortcut");
    Py_XDECREF(s->arguments);
    free(s);
}

static bool read_shortcut(shortcut *s, PyObject *args) {
    PyObject *mask, *any;
    s->arguments = Py_NewRef(args);
    if (!PyArg_ParseTuple(args, "(O&OI)O&O!(nO)(O!O!OO)(pO)", to_handle, &s->h, &mask, &s->flags,
                          to_column_set, &s->columns, &PyTuple_Type, &s->state, &s->warns_above, &s->warn,
                          &PyType_Type, &s->result_class, &PyType_Type, &s->encodings_class, &s->stand_in,
                          &s->layout, &s->as_arrays, &s->make_tensor))
        return false;
    for (Py_ssize_t i = 0; i < Py_SIZE(s->state); i++)
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(s->state, i), "OUO", &any, &any, &any)) return false;
    return to_allowed(s->h, mask, &s->allowed);
}

static PyObject *py_shortcut(PyObject *Py_UNUSED(module), PyObject *args) {
    shortcut *s = calloc(1, sizeof *s);
    PyObject *capsule = s ? PyCapsule_New(s, "shortcut", free_shortcut) : PyErr_NoMemory();
    if (!capsule) free(s);
    else if (!read_shortcut(s, args)) Py_CLEAR(capsule);
    return capsule;
}

// %% nbs/17_drop_in/09_shortcut.ipynb cell 1 fence 1
/* 1 or 0, or -1 after an error. */
static int holds(const shortcut *s, PyObject *tokenizer, PyObject *backend) {
    int same = 1;
    for (Py_ssize_t i = 0; same == 1 && i < Py_SIZE(s->state); i++) {
        PyObject *watched = PyTuple_GET_ITEM(s->state, i), *holder = PyTuple_GET_ITEM(watched, 0);
        if (PyBool_Check(holder)) holder = holder == Py_True ? tokenizer : backend;
        PyObject *value = PyObject_GetAttr(holder, PyTuple_GET_ITEM(watched, 1));
        same = value ? PyObject_RichCompareBool(value, PyTuple_GET_ITEM(watched, 2), Py_EQ) : -1;
        Py_XDECREF(value);
    }
    return same;
}

// %% nbs/17_drop_in/09_shortcut.ipynb cell 2 fence 0
/* Takes over `value`, which may be NULL after an error. On any error the object is dropped. */
static PyObject *with_attribute(PyObject *object, int name, PyObject *value) {
    if (object && (!value || PyObject_SetAttr(object, names[name], value) < 0)) Py_CLEAR(object);
    Py_XDECREF(value);
    return object;
}

static PyObject *instance_of(PyTypeObject *type) {
    PyObject *nothing = PyTuple_New(0), *object = PyBaseObject_Type.tp_new(type, nothing, NULL);
    Py_DECREF(nothing);
    return object;
}

/* Takes over `columns`. */
static PyObject *result_with(const shortcut *s, PyObject *columns, PyObject *texts) {
    PyObject *result = with_attribute(instance_of(s->result_class), NAME_data, columns);
    PyObject *encodings = result ? PyType_GenericAlloc(s->encodings_class, 0) : NULL;
    PyObject *call = encodings ? PyTuple_Pack(3, s->stand_in, texts, s->layout) : NULL;
    encodings = with_attribute(encodings, NAME_call, call);
    result = with_attribute(result, NAME__encodings, encodings);
    return with_attribute(result, NAME__n_sequences, PyLong_FromLong(1));
}

/* Returns false after an error. */
static bool warn_of_length(const shortcut *s, PyObject *tokenizer, id_rows rows) {
    const row_layout *layout = &s->columns.layout;
    const size_t width = padded_width(layout, rows);
    for (size_t row = 0; row < rows.count; row++) {
        Py_ssize_t length = (Py_ssize_t)row_length(layout, kept_ids(layout, rows, row), width);
        if (length <= s->warns_above) continue;
        PyObject *warned = PyObject_CallFunction(s->warn, "On", tokenizer, length);
        Py_XDECREF(warned);
        return warned != NULL;
    }
    return true;
}

// %% nbs/17_drop_in/09_shortcut.ipynb cell 3 fence 0
typedef struct {
    PyObject *tokenizer, *backend;
    PyObject *texts; /* a str, or a tuple of them */
    bool only_ids;
} request;

static PyObject *answer_with(const shortcut *s, request r, id_rows rows) {
    const column_set *set = &s->columns;
    const column_form form = s->as_arrays ? ARRAY : PyTuple_Check(r.texts) ? LISTS : ONE_LIST;
    PyObject *answer = r.only_ids ? column_of(&set->layout, &set->columns[0], rows, form, s->make_tensor)
                                  : columns_of(set, rows, form, s->make_tensor);
    if (!answer || answer == Py_None) return answer;
    if (!warn_of_length(s, r.tokenizer, rows)) Py_CLEAR(answer);
    return answer && !r.only_ids ? result_with(s, answer, r.texts) : answer;
}

/* How many ids of each text are needed, or 0 for all. */
static size_t enough_ids(const row_layout *layout) {
    return layout->cuts_left || layout->room == PY_SSIZE_T_MAX ? 0 : layout->room;
}

static PyObject *answer_line(const shortcut *s, bpe_encoder *e, request r) {
    if (!encode_object(e, r.texts, s->allowed)) return NULL;
    const uint64_t offsets[] = {0, e->out.count};
    return answer_with(s, r, (id_rows){e->out.items, offsets, 1});
}

static PyObject *answer_texts(const shortcut *s, bpe_encoder *e, request r) {
    PyObject *tuple = PyTuple_Check(r.texts) ? Py_NewRef(r.texts) : PyTuple_Pack(1, r.texts);
    if (!tuple) return NULL;
    uint64_t *offsets = encode_rows(e, tuple, s->allowed, enough_ids(&s->columns.layout));
    id_rows rows = {e->out.items, offsets, (size_t)PyTuple_GET_SIZE(tuple)};
    PyObject *answer = offsets ? answer_with(s, r, rows) : NULL;
    free(offsets);
    Py_DECREF(tuple);
    return answer;
}

// %% nbs/17_drop_in/09_shortcut.ipynb cell 4 fence 0
#define WORTH_THREADS 1000000 /* characters */
#define CHARACTERS_AN_ID 4

static bool suits_one_thread(PyObject *texts, size_t enough) {
    size_t work = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(texts); i++) {
        PyObject *text = PyTuple_GET_ITEM(texts, i);
        if (!PyUnicode_CheckExact(text)) return false;
        size_t ids = length_of_text(text) / CHARACTERS_AN_ID;
        work += CHARACTERS_AN_ID * (enough ? smaller(ids, enough) : ids);
        if (work >= WORTH_THREADS) return false;
    }
    return PyTuple_GET_SIZE(texts) > 0;
}

static PyObject *answer_request(const shortcut *s, request r) {
    const size_t enough = enough_ids(&s->columns.layout);
    const bool is_batch = PyTuple_Check(r.texts);
    if (is_batch && !suits_one_thread(r.texts, enough)) Py_RETURN_NONE;
    int same = holds(s, r.tokenizer, r.backend);
    if (same != 1) return same ? NULL : Py_NewRef(Py_None);
    bpe_encoder *e = take_encoder(s->h, s->flags);
    if (!e) return NULL;
    const bool is_line = !is_batch && (!enough || length_of_text(r.texts) / CHARACTERS_AN_ID <= enough);
    PyObject *answer = is_line ? answer_line(s, e, r) : answer_texts(s, e, r);
    return_encoder(s->h, e);
    return declining_on(PyExc_ValueError, answer);
}

/* Returns None if the call must go the longer way. Here r.texts is still as the caller gave it. */
static PyObject *take_shortcut(PyObject *capsule, request r) {
    const shortcut *s = PyCapsule_GetPointer(capsule, "shortcut");
    if (!s) return NULL;
    if (PyUnicode_CheckExact(r.texts)) return answer_request(s, r);
    r.texts = as_tuple(r.texts);
    if (!r.texts || r.texts == Py_None) return r.texts;
    PyObject *answer = answer_request(s, r);
    Py_DECREF(r.texts);
    return answer;
}

static PyObject *py_take_shortcut(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "give a shortcut, a tokenizer, its backend and texts");
    return take_shortcut(args[0], (request){args[1], args[2], args[3], false});
}

// %% nbs/17_drop_in/09_shortcut.ipynb cell 5 fence 0
static PyObject *key_of_options(PyObject *const *values, PyObject *keywords) {
    const Py_ssize_t count = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    PyObject *key = PyTuple_New(3 * count);
    for (Py_ssize_t i = 0; key && i < count; i++) {
        PyTuple_SET_ITEM(key, i, Py_NewRef(PyTuple_GET_ITEM(keywords, i)));
        PyTuple_SET_ITEM(key, count + i, Py_NewRef(values[i]));
        PyTuple_SET_ITEM(key, 2 * count + i, Py_NewRef(Py_TYPE(values[i])));
    }
    return key;
}

/* NULL with an error if there is none, or if an option cannot be hashed. */
static PyObject *shortcut_on(PyObject *backend, PyObject *const *values, PyObject *keywords) {
    PyObject *shortcuts = PyObject_GetAttr(backend, names[NAME__bpe_nbdev_shortcuts]);
    PyObject *key = shortcuts ? key_of_options(values, keywords) : NULL;
    PyObject *capsule = key ? PyObject_GetItem(shortcuts, key) : NULL;
    Py_XDECREF(key);
    Py_XDECREF(shortcuts);
    return capsule;
}

static PyObject *try_shortcut(PyObject *const *args, Py_ssize_t count, PyObject *keywords, bool only_ids) {
    if (count != 2) Py_RETURN_NONE;
    PyObject *backend = PyObject_GetAttr(args[0], names[NAME__tokenizer]);
    PyObject *capsule = backend ? shortcut_on(backend, args + count, keywords) : NULL;
    PyObject *answer = capsule ? take_shortcut(capsule, (request){args[0], backend, args[1], only_ids})
                               : declining_on(PyExc_Exception, NULL);
    Py_XDECREF(capsule);
    Py_XDECREF(backend);
    return answer;
}

DIRECT_FUNCTION(py_try_call_transformers) { return try_shortcut(args, count, keywords, false); }
DIRECT_FUNCTION(py_try_encode_transformers) { return try_shortcut(args, count, keywords, true); }
