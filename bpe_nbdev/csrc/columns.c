// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/17_drop_in/05_rows.ipynb cell 15 fence 0
#define MOST_COLUMNS 4

/* It points into the tuple that it was read from. */
typedef struct {
    row_layout layout;
    size_t count;
    column columns[MOST_COLUMNS];
    PyObject *names[MOST_COLUMNS];
} column_set;

static run run_in(PyObject *bytes) {
    return (run){(const void *)PyBytes_AS_STRING(bytes), 0, (size_t)Py_SIZE(bytes) / 4};
}

static bool read_column(column_set *set, PyObject *parts) {
    column *c = &set->columns[set->count];
    PyObject *before, *after;
    int holds_ids;
    if (!PyArg_ParseTuple(parts, "UpSSII", &set->names[set->count], &holds_ids, &before, &after, &c->inside,
                          &c->filler))
        return false;
    c->holds_ids = holds_ids;
    c->before = run_in(before);
    c->after = run_in(after);
    const size_t added = c->before.count + c->after.count;
    if (!set->count++) set->layout.added = added;
    return added == set->layout.added || fail(BPE_BAD_ARGUMENT, "the columns differ in length");
}

static int to_column_set(PyObject *tuple, column_set *set) {
    Py_ssize_t room, width, multiple;
    int cuts_left, pads_left;
    PyObject *columns;
    if (!PyArg_ParseTuple(tuple, "(np)(nnp)O!", &room, &cuts_left, &width, &multiple, &pads_left,
                          &PyTuple_Type, &columns))
        return false;
    if (room < 1 || width < -1 || multiple < 1 || !Py_SIZE(columns) || Py_SIZE(columns) > MOST_COLUMNS)
        return fail(BPE_BAD_ARGUMENT, "no such layout") != NULL;
    *set = (column_set){.layout = {(size_t)room, 0, (size_t)width, (size_t)multiple, cuts_left, pads_left}};
    for (Py_ssize_t i = 0; i < Py_SIZE(columns); i++)
        if (!read_column(set, PyTuple_GET_ITEM(columns, i))) return false;
    return true;
}

// %% nbs/17_drop_in/05_rows.ipynb cell 16 fence 0
typedef enum { ONE_LIST, LISTS, ARRAY } column_form;

static bool put_run(PyObject **items, run r) {
    if (r.values || !r.count) return put_ids(items, r.values, r.count);
    PyObject *number = items[0] = number_of(r.value);
    if (!number) return false;
    for (size_t i = 1; i < r.count; i++) items[i] = number;
    for (size_t i = 1; i < r.count; i++) Py_INCREF(number); /* alone, this loop becomes one addition */
    return true;
}

static bool put_row(PyObject **items, const row_runs *row) {
    for (size_t i = 0; i < COUNT_OF(row->runs); items += row->runs[i++].count)
        if (!put_run(items, row->runs[i])) return false;
    return true;
}

static inline PyObject *list_of_row(row_runs row) {
    PyObject *list = row.length > PY_SSIZE_T_MAX ? PyErr_NoMemory() : PyList_New((Py_ssize_t)row.length);
    if (!list || !row.length) return list;
    bool filled;
    GUARDED(NUMBERS_GUARD, NUMBERS_GUARD, filled = put_row(PySequence_Fast_ITEMS(list), &row));
    if (!filled) Py_CLEAR(list);
    return list;
}

static PyObject *column_as_lists(const row_layout *layout, const column *c, id_rows rows, size_t width) {
    PyObject *lists = PyList_New((Py_ssize_t)rows.count);
    bool paused = pause_collector();
    for (size_t row = 0; lists && row < rows.count; row++) {
        PyObject *list = list_of_row(runs_of(layout, c, kept_ids(layout, rows, row), width));
        if (list) PyList_SET_ITEM(lists, (Py_ssize_t)row, list);
        else Py_CLEAR(lists);
    }
    resume_collector(paused);
    return lists;
}

// %% nbs/17_drop_in/05_rows.ipynb cell 17 fence 0
static bool is_rectangle(const row_layout *layout, id_rows rows, size_t width) {
    const size_t length = rows.count ? row_length(layout, kept_ids(layout, rows, 0), width) : 0;
    for (size_t row = 1; row < rows.count; row++)
        if (row_length(layout, kept_ids(layout, rows, row), width) != length) return false;
    return length > 0;
}

/* Like new_array, but None if the tensor is not in the processor's memory. */
static PyObject *new_tensor(PyObject *make, PyObject *shape, void **items) {
    PyObject *tensor = PyObject_Call(make, shape, NULL);
    PyObject *is_cpu = tensor ? PyObject_GetAttr(tensor, names[NAME_is_cpu]) : NULL;
    PyObject *address = is_cpu == Py_True ? PyObject_CallMethodNoArgs(tensor, names[NAME_data_ptr]) : NULL;
    *items = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    Py_XDECREF(is_cpu);
    if (*items) return tensor;
    Py_XDECREF(tensor);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *column_as_array(const row_layout *layout, const column *c, id_rows rows, size_t width,
                                 PyObject *make_tensor) {
    if (!is_rectangle(layout, rows, width)) Py_RETURN_NONE;
    const size_t length = row_length(layout, kept_ids(layout, rows, 0), width);
    PyObject *shape = Py_BuildValue("KK", (unsigned long long)rows.count, (unsigned long long)length);
    if (!shape) return NULL;
    void *items = NULL;
    PyObject *array = make_tensor == Py_None ? new_array(shape, sizeof(int64_t), &items)
                                             : new_tensor(make_tensor, shape, &items);
    Py_DECREF(shape);
    for (size_t row = 0; items && row < rows.count; row++) {
        row_runs runs = runs_of(layout, c, kept_ids(layout, rows, row), width);
        write_row((int64_t *)items + row * length, &runs);
    }
    return array;
}

// %% nbs/17_drop_in/05_rows.ipynb cell 18 fence 0
static PyObject *column_of(const row_layout *layout, const column *c, id_rows rows, column_form form,
                           PyObject *make_tensor) {
    const size_t width = padded_width(layout, rows);
    if (form == ONE_LIST) return list_of_row(runs_of(layout, c, kept_ids(layout, rows, 0), width));
    if (form == LISTS) return column_as_lists(layout, c, rows, width);
    return column_as_array(layout, c, rows, width, make_tensor);
}

static PyObject *columns_of(const column_set *set, id_rows rows, column_form form, PyObject *make_tensor) {
    PyObject *columns = PyDict_New();
    for (size_t i = 0; columns && i < set->count; i++) {
        PyObject *values = column_of(&set->layout, &set->columns[i], rows, form, make_tensor);
        if (values == Py_None) {
            Py_DECREF(columns);
            return values;
        }
        if (!values || PyDict_SetItem(columns, set->names[i], values) < 0) Py_CLEAR(columns);
        Py_XDECREF(values);
    }
    return columns;
}

static PyObject *py_columns(PyObject *Py_UNUSED(module), PyObject *args) {
    column_set set;
    Py_buffer ids;
    PyObject *offsets, *columns = NULL;
    int as_arrays;
    if (!PyArg_ParseTuple(args, "O&y*Sp", to_column_set, &set, &ids, &offsets, &as_arrays)) return NULL;
    id_rows rows;
    if (to_rows(span_of(&ids), span_of_bytes(offsets), &rows))
        columns = columns_of(&set, rows, as_arrays ? ARRAY : LISTS, Py_None);
    PyBuffer_Release(&ids);
    return columns;
}
