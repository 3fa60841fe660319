// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/10_data/11_packing.ipynb cell 12 fence 0
/* False unless the list has just so many plain ints, and each fits. No Python code runs meanwhile. */
static bool copy_small_ints(PyObject *list, Py_ssize_t count, int32_t *numbers) {
    if (Py_SIZE(list) != count) return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyList_GET_ITEM(list, i);
        if (!PyLong_CheckExact(item)) return false;
        int overflow = 0;
        long long number =
            IS_SMALL_INT(item) ? SMALL_INT(item) : PyLong_AsLongLongAndOverflow(item, &overflow);
        if (overflow || number < INT32_MIN || number > INT32_MAX) return false;
        numbers[i] = (int32_t)number;
    }
    return true;
}

/* A list's numbers as 32-bit integers, or None. */
static PyObject *py_small_ints(PyObject *Py_UNUSED(module), PyObject *list) {
    if (!PyList_CheckExact(list)) return Py_NewRef(Py_None);
    Py_ssize_t count = PyList_Size(list);
    PyObject *result = new_bytes((size_t)count * sizeof(int32_t));
    if (!result) return NULL;
    bool copied;
    GUARDED(list, list, copied = copy_small_ints(list, count, (void *)PyBytes_AsString(result)));
    if (copied) return result;
    Py_DECREF(result);
    return Py_NewRef(Py_None);
}
