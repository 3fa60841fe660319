// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/40_json_merges.ipynb cell 3 fence 1
#include "json_merges.c"

static PyObject *py_json_merges(PyObject *Py_UNUSED(module), PyObject *bytes) {
    if (!PyBytes_AsString(bytes)) return NULL;
    const span file = span_of_bytes(bytes);
    merges_reader r;
    PyThreadState *thread = unlock_for(file.length);
    bool found = read_merges(&r, file);
    relock_after(thread);
    PyObject *result = Py_NewRef(Py_None);
    if (found) {
        const Py_ssize_t start = r.place.data - file.data, end = start + (Py_ssize_t)r.place.length;
        PyObject *ids = bytes_of((span){(uint8_t *)r.merges.items, 4 * r.merges.count});
        Py_SETREF(result, Py_BuildValue("Nnn", ids, start, end));
    }
    free(r.merges.items);
    return result;
}
