// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/40_json_merges.ipynb cell 3 fence 1
#include "json_merges.c"

static PyObject *names_of(const merges_reader *r) {
    PyObject *list = PyList_New((Py_ssize_t)r->names.count);
    for (size_t i = 0; list && i < r->names.count; i++) {
        const name_slot entry = r->names.items[i];
        PyObject *name = PyUnicode_DecodeUTF8((char *)r->strings + entry.start, entry.length, NULL);
        if (name) PyList_SET_ITEM(list, (Py_ssize_t)i, name);
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *ids_of_names(const merges_reader *r) {
    PyObject *ids = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(4 * r->names.count));
    for (size_t i = 0; ids && i < r->names.count; i++)
        memcpy(PyBytes_AS_STRING(ids) + 4 * i, &r->names.items[i].id, 4);
    return ids;
}

static PyObject *rest_of(span file, span first, span second) {
    const span null = {(const uint8_t *)"null", 4};
    const uint8_t *between = first.data + first.length, *after = second.data + second.length;
    const span parts[] = {{file.data, (size_t)(first.data - file.data)},
                          null,
                          {between, (size_t)(second.data - between)},
                          null,
                          {after, (size_t)(file.data + file.length - after)}};
    const size_t size = file.length - first.length - second.length + 2 * null.length;
    PyObject *rest = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    for (size_t i = 0, done = 0; rest && i < COUNT_OF(parts); done += parts[i++].length)
        memcpy(PyBytes_AsString(rest) + done, parts[i].data, parts[i].length);
    return rest;
}

static PyObject *py_json_merges(PyObject *Py_UNUSED(module), PyObject *bytes) {
    if (!PyBytes_AsString(bytes)) return NULL;
    const span file = span_of_bytes(bytes);
    merges_reader r;
    PyThreadState *thread = unlock_for(file.length);
    bool found = read_merges(&r, file);
    relock_after(thread);
    PyObject *listed = found ? names_of(&r) : NULL;
    PyObject *ids = listed ? ids_of_names(&r) : NULL;
    PyObject *merges = ids ? bytes_of((span){(uint8_t *)r.merges.items, 4 * r.merges.count}) : NULL;
    PyObject *rest = merges ? rest_of(file, r.vocabulary_place, r.merges_place) : NULL;
    free_merges_reader(&r);
    return found ? Py_BuildValue("NNNN", listed, ids, merges, rest) : Py_NewRef(Py_None);
}
