// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/17_drop_in/04_offsets.ipynb cell 6 fence 0
/* `before` is the pair of the token before, or NULL, and it ends at `before_end`. */
static PyObject *offset_pair(const text_walk *w, PyObject *before, size_t before_end) {
    bool touches = before && before_end == w->start;
    PyObject *start = touches ? Py_NewRef(PyTuple_GetItem(before, 1)) : PyLong_FromSize_t(w->start);
    PyObject *end = start ? PyLong_FromSize_t(w->end) : NULL;
    PyObject *pair = end ? PyTuple_Pack(2, start, end) : NULL;
    Py_XDECREF(start);
    Py_XDECREF(end);
    if (pair) PyObject_GC_UnTrack(pair); /* numbers refer to nothing, so the collector need not visit it */
    return pair;
}

typedef struct {
    span data, starts, kinds; /* `starts` holds a uint32 for each id, and one more */
} token_table;

/* An empty span if `number` is no id. */
static inline span token_in(const token_table *table, PyObject *number, uint8_t *kind) {
    int overflow;
    long id = number && PyLong_CheckExact(number) ? PyLong_AsLongAndOverflow(number, &overflow) : -1;
    uint32_t ends[2];
    if (id < 0 || (size_t)id >= table->kinds.length || (size_t)id + 2 > table->starts.length / 4)
        return (span){0};
    memcpy(ends, table->starts.data + 4 * id, sizeof ends);
    if (ends[0] > ends[1] || ends[1] > table->data.length) return (span){0};
    *kind = table->kinds.data[id];
    return (span){table->data.data + ends[0], ends[1] - ends[0]};
}

// %% nbs/17_drop_in/04_offsets.ipynb cell 6 fence 1
/* Returns a list of (start, end), or None if the tokens do not spell the text. */
static PyObject *py_offsets(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *data, *starts, *kinds, *text, *ids;
    int prefix_rule, trim;
    Py_ssize_t first, stop;
    if (!PyArg_ParseTuple(args, "SSSiiSO!nn", &data, &starts, &kinds, &prefix_rule, &trim, &text,
                          &PyList_Type, &ids, &first, &stop))
        return NULL;
    Py_ssize_t count = PyList_Size(ids);
    if (first < 0 || first > stop || stop > count) return PyErr_Format(PyExc_ValueError, "no such tokens");
    token_table table = {span_of_bytes(data), span_of_bytes(starts), span_of_bytes(kinds)};
    text_walk w = {.text = span_of_bytes(text), .prefix_rule = prefix_rule, .starts_segment = true};
    PyObject *pairs = PyList_New(stop - first), *pair = NULL;
    bool spells = true;
    for (Py_ssize_t i = 0; pairs && spells && i < count; i++) {
        uint8_t kind = 0;
        size_t before_end = w.end;
        span token = token_in(&table, PyList_GetItem(ids, i), &kind);
        spells = pass_token(&w, token, kind);
        if (!spells || i < first || i >= stop) continue;
        if (trim) trim_offsets(&w, token, trim == TRIM_BUT_PREFIX && (i == first || w.start == 0));
        if ((pair = offset_pair(&w, pair, before_end))) PyList_SetItem(pairs, i - first, pair);
        else Py_CLEAR(pairs);
    }
    if (!pairs || (spells && w.bytes == w.text.length)) return pairs;
    Py_DECREF(pairs);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
