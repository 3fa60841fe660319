// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/37_binding_methods.ipynb cell 1 fence 0
#include <structmember.h>

typedef struct {
    PyObject base;
    vectorcallfunc call;
    PyObject *quick, *plain, *weak_references;
} direct_method;

static PyObject *call_method(PyObject *object, PyObject *const *args, size_t count, PyObject *keywords) {
    direct_method *self = (direct_method *)object;
    PyObject *result = PyObject_Vectorcall(self->quick, args, count, keywords);
    if (result != Py_None) return result;
    Py_DECREF(result);
    return PyObject_Vectorcall(self->plain, args, count, keywords);
}

static PyObject *new_method(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *quick, *plain;
    if (!PyArg_ParseTuple(args, "OO", &quick, &plain)) return NULL;
    direct_method *self = PyObject_New(direct_method, type);
    if (!self) return NULL;
    self->call = call_method;
    self->weak_references = NULL;
    self->quick = Py_NewRef(quick);
    self->plain = Py_NewRef(plain);
    return (PyObject *)self;
}

static void free_method(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    PyObject_ClearWeakRefs(object);
    Py_DECREF(((direct_method *)object)->quick);
    Py_DECREF(((direct_method *)object)->plain);
    PyObject_Free(object);
    Py_DECREF(type);
}

// %% nbs/02_csrc/37_binding_methods.ipynb cell 2 fence 0
static PyObject *bind_method(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    return instance ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *get_from_plain(PyObject *self, PyObject *name) {
    return PyObject_GetAttr(((direct_method *)self)->plain, name);
}

static int set_on_plain(PyObject *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(((direct_method *)self)->plain, name, value);
}

static bool add_method_type(PyObject *module) {
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(direct_method, call), READONLY, NULL},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(direct_method, weak_references), READONLY, NULL},
        {0}};
    static PyType_Slot slots[] = {{Py_tp_new, (void *)new_method},
                                  {Py_tp_dealloc, (void *)free_method},
                                  {Py_tp_call, (void *)PyVectorcall_Call},
                                  {Py_tp_descr_get, (void *)bind_method},
                                  {Py_tp_getattro, (void *)get_from_plain},
                                  {Py_tp_setattro, (void *)set_on_plain},
                                  {Py_tp_members, members},
                                  {0}};
    static PyType_Spec spec = {"bpe_nbdev._engine.DirectMethod", sizeof(direct_method), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_VECTORCALL |
                                   Py_TPFLAGS_METHOD_DESCRIPTOR,
                               slots};
    return add_type(module, &spec);
}

// %% nbs/02_csrc/37_binding_methods.ipynb cell 7 fence 0
typedef struct {
    handle *h;
    PyObject *argument;
    unsigned flags;
    const char *errors; /* or NULL if none was given */
} usual_call;

static bool is_word(PyObject *value, const char *word) {
    return PyUnicode_CheckExact(value) && !PyUnicode_CompareWithASCIIString(value, word);
}

static bool is_empty(PyObject *value) {
    if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) return !Py_SIZE(value);
    return PyAnySet_CheckExact(value) ? !PySet_GET_SIZE(value) : value == Py_None;
}

static bool read_switch(usual_call *call, PyObject *value, unsigned flag) {
    if (value == Py_True) call->flags |= flag;
    return PyBool_Check(value);
}

/* Whether the option has a usual value. */
static bool read_option(usual_call *call, int name, PyObject *value) {
    switch (name) {
    case NAME_bos: return read_switch(call, value, BPE_ADD_BOS);
    case NAME_eos: return read_switch(call, value, BPE_ADD_EOS);
    case NAME_drop_missing: return read_switch(call, value, BPE_DROP_MISSING);
    case NAME_skip_special: return read_switch(call, value, BPE_SKIP_SPECIAL);
    case NAME_skip_unknown: return read_switch(call, value, BPE_SKIP_UNKNOWN);
    case NAME_allowed_special:
        return is_word(value, "all") ? read_switch(call, Py_True, BPE_ALLOW_SPECIAL) : is_empty(value);
    case NAME_threads:
        return value == Py_None || (PyLong_CheckExact(value) && IS_SMALL_INT(value) && SMALL_INT(value) > 0);
    case NAME_errors:
        if (is_word(value, "strict")) call->errors = "strict";
        if (is_word(value, "replace")) call->errors = "replace";
        return call->errors != NULL;
    default: return false;
    }
}

// %% nbs/02_csrc/37_binding_methods.ipynb cell 7 fence 1
#define TAKES(option) (1u << NAME_##option)
#define FOR_ENCODING (TAKES(allowed_special) | TAKES(bos) | TAKES(eos) | TAKES(drop_missing) | TAKES(errors))
#define FOR_DECODING (TAKES(skip_special) | TAKES(skip_unknown))

/* Whether the call is a usual one. This raises no error. */
static bool read_call(usual_call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                      unsigned taken) {
    if (count != 2) return false;
    *call = (usual_call){.argument = args[1]};
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        int name = 0;
        while (name < NAME_COUNT && names[name] != PyTuple_GET_ITEM(keywords, i)) name++;
        if (!(taken >> name & 1) || !read_option(call, name, args[count + i])) return false;
    }
    PyObject *capsule = PyObject_GetAttr(args[0], names[NAME__handle]);
    bool found = capsule && to_handle(capsule, &call->h);
    Py_XDECREF(capsule); /* a tokenizer never changes, so it keeps the handle alive */
    if (!found) PyErr_Clear();
    return found;
}

#define DIRECT_FUNCTION(name)                                                                                \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,              \
                          PyObject *keywords)

// %% nbs/02_csrc/37_binding_methods.ipynb cell 8 fence 0
#define ONE_JOB (1 << 20) /* bytes, or characters */

static bool can_encode(const usual_call *call) {
    const bpe_tokenizer *t = call->h->tokenizer;
    if (call->flags & BPE_ADD_BOS && t->model.bos_id == BPE_NO_ID) return false;
    if (call->flags & BPE_ADD_EOS && t->model.eos_id == BPE_NO_ID) return false;
    return !t->needs_python;
}

/* Of a str or bytes. Anything else counts as too long. */
static size_t length_of_text(PyObject *text) {
    if (PyUnicode_Check(text)) return (size_t)PyUnicode_GET_LENGTH(text);
    return PyBytes_CheckExact(text) ? (size_t)Py_SIZE(text) : SIZE_MAX / 2;
}

/* If there is no result because of this error, drop the error and decline the call. */
static PyObject *declining_on(PyObject *error, PyObject *result) {
    if (result || !PyErr_ExceptionMatches(error)) return result;
    PyErr_Clear();
    Py_RETURN_NONE;
}

static PyObject *try_one_text(PyObject *const *args, Py_ssize_t count, PyObject *keywords, result_form form) {
    usual_call call;
    const unsigned taken = form == AS_LIST ? FOR_ENCODING : FOR_ENCODING | TAKES(threads);
    if (!read_call(&call, args, count, keywords, taken) || !can_encode(&call)) Py_RETURN_NONE;
    if (form != AS_LIST && length_of_text(call.argument) > ONE_JOB) Py_RETURN_NONE;
    PyObject *result = encode_one(call.h, call.argument, NULL, call.flags, form);
    return call.errors ? declining_on(PyExc_UnicodeEncodeError, result) : result;
}

DIRECT_FUNCTION(py_try_encode) { return try_one_text(args, count, keywords, AS_LIST); }
DIRECT_FUNCTION(py_try_encode_array) { return try_one_text(args, count, keywords, AS_ARRAY); }
DIRECT_FUNCTION(py_try_count) { return try_one_text(args, count, keywords, AS_COUNT); }

// %% nbs/02_csrc/37_binding_methods.ipynb cell 9 fence 0
/* A list or a tuple as a tuple of our own. Else None. */
static PyObject *as_tuple(PyObject *items) {
    if (PyList_CheckExact(items)) return PyList_AsTuple(items);
    return Py_NewRef(PyTuple_CheckExact(items) ? items : Py_None);
}

#define MANY_TEXTS 8192 /* a longer list is seldom one job, so it is not copied to find out */

static bool is_small_batch(PyObject *texts) {
    size_t total = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(texts); i++) {
        total += 1 + length_of_text(PyTuple_GET_ITEM(texts, i));
        if (total > ONE_JOB / 4) return false;
    }
    return true;
}

/* Encode into e->out, and return the rows' offsets, which the caller frees; or NULL after an error.
 * Unless `enough` is 0, a text need not give more ids than that. */
static uint64_t *encode_rows(bpe_encoder *e, PyObject *tuple, const uint8_t *allowed, size_t enough) {
    text_list texts;
    if (!open_texts(&texts, tuple)) {
        close_texts(&texts);
        return NULL;
    }
    uint64_t *offsets = calloc(texts.texts.count + 1, sizeof *offsets);
    const bool is_long = texts.size >= WORTH_UNLOCKING;
    if (is_long) e->poller = unlock(&texts.lock, Py_None, NULL);
    bpe_status status =
        offsets ? encode_each(e, &texts, &(byte_list){0}, allowed, 0, 0, enough, offsets + 1) : BPE_NO_MEMORY;
    if (is_long) relock(&texts.lock);
    if (status == BPE_BAD_ARGUMENT) fail_on_text(&texts);
    else if (status != BPE_OK) fail_to_encode(e, status);
    close_texts(&texts);
    if (status == BPE_OK) return offsets;
    free(offsets);
    return NULL;
}

/* The tokenizer's own method makes the Batch. */
static PyObject *batch_of(PyObject *tokenizer, id_rows rows, bool with_eos) {
    PyObject *ids = array_of(rows.ids, (size_t)rows.offsets[rows.count], sizeof *rows.ids);
    PyObject *offsets = ids ? array_of(rows.offsets, rows.count + 1, sizeof *rows.offsets) : NULL;
    PyObject *args[] = {tokenizer, ids, offsets, with_eos ? Py_True : Py_False};
    PyObject *batch =
        offsets ? PyObject_VectorcallMethod(names[NAME__batch], args, COUNT_OF(args), NULL) : NULL;
    Py_XDECREF(ids);
    Py_XDECREF(offsets);
    return batch;
}

static PyObject *encode_small_batch(PyObject *tokenizer, const usual_call *call, PyObject *texts) {
    bpe_encoder *e = take_encoder(call->h, call->flags);
    if (!e) return NULL;
    uint64_t *offsets = encode_rows(e, texts, NULL, 0);
    id_rows rows = {e->out.items, offsets, (size_t)PyTuple_GET_SIZE(texts)};
    PyObject *batch = offsets ? batch_of(tokenizer, rows, call->flags & BPE_ADD_EOS) : NULL;
    free(offsets);
    return_encoder(call->h, e);
    return call->errors ? declining_on(PyExc_UnicodeEncodeError, batch) : batch;
}

DIRECT_FUNCTION(py_try_encode_batch) {
    usual_call call;
    if (!read_call(&call, args, count, keywords, FOR_ENCODING | TAKES(threads)) || !can_encode(&call))
        Py_RETURN_NONE;
    if (PyList_CheckExact(call.argument) && Py_SIZE(call.argument) > MANY_TEXTS) Py_RETURN_NONE;
    PyObject *texts = as_tuple(call.argument);
    if (!texts || texts == Py_None) return texts;
    PyObject *batch = is_small_batch(texts) ? encode_small_batch(args[0], &call, texts) : Py_NewRef(Py_None);
    Py_DECREF(texts);
    return batch;
}

// %% nbs/02_csrc/37_binding_methods.ipynb cell 10 fence 0
static PyObject *try_list(const usual_call *call, PyObject *ids, const char *errors) {
    if (!PyList_Check(ids)) Py_RETURN_NONE;
    return decode(call->h, ids, call->flags, errors, 0);
}

/* Whether a subclass has its own version of a direct method, which those that build on it must then call. */
static bool is_overridden(PyObject *tokenizer, int name) {
    PyObject *method = PyObject_GetAttr((PyObject *)Py_TYPE(tokenizer), names[name]);
    if (!method) PyErr_Clear();
    const bool is_ours = method && Py_TYPE(method)->tp_dealloc == free_method;
    Py_XDECREF(method);
    return !is_ours;
}

DIRECT_FUNCTION(py_try_decode_bytes) {
    usual_call call;
    if (!read_call(&call, args, count, keywords, FOR_DECODING)) Py_RETURN_NONE;
    return try_list(&call, call.argument, NULL);
}

DIRECT_FUNCTION(py_try_decode) {
    usual_call call;
    if (!read_call(&call, args, count, keywords, FOR_DECODING | TAKES(errors))) Py_RETURN_NONE;
    if (is_overridden(args[0], NAME_decode_bytes)) Py_RETURN_NONE;
    return try_list(&call, call.argument, call.errors ? call.errors : "replace");
}

static PyObject *try_lists(const usual_call *call, PyObject *rows) {
    PyObject *texts = PyList_New(PyTuple_GET_SIZE(rows));
    for (Py_ssize_t i = 0; texts && i < PyTuple_GET_SIZE(rows); i++) {
        PyObject *text = try_list(call, PyTuple_GET_ITEM(rows, i), call->errors ? call->errors : "replace");
        if (!text || text == Py_None) {
            Py_DECREF(texts);
            return text;
        }
        PyList_SET_ITEM(texts, i, text);
    }
    return texts;
}

DIRECT_FUNCTION(py_try_decode_batch) {
    usual_call call;
    if (!read_call(&call, args, count, keywords, FOR_DECODING | TAKES(errors))) Py_RETURN_NONE;
    if (is_overridden(args[0], NAME_decode) || is_overridden(args[0], NAME_decode_bytes)) Py_RETURN_NONE;
    PyObject *rows = as_tuple(call.argument);
    if (!rows || rows == Py_None) return rows;
    PyObject *texts = try_lists(&call, rows);
    Py_DECREF(rows);
    return texts;
}

// %% nbs/02_csrc/37_binding_methods.ipynb cell 11 fence 0
DIRECT_FUNCTION(py_try_token_id) {
    if (count != 2 || keywords || !(PyUnicode_CheckExact(args[1]) || PyBytes_CheckExact(args[1])))
        Py_RETURN_NONE;
    PyObject *spelling = PyBytes_CheckExact(args[1]) ? Py_NewRef(args[1]) : PyUnicode_AsUTF8String(args[1]);
    PyObject *ids = spelling ? PyObject_GetAttr(args[0], names[NAME__known_ids]) : NULL;
    PyObject *id = ids ? Py_XNewRef(PyDict_GetItemWithError(ids, spelling)) : NULL;
    Py_XDECREF(ids);
    Py_XDECREF(spelling);
    if (!id && !PyErr_Occurred()) Py_RETURN_NONE;
    return declining_on(PyExc_Exception, id);
}

DIRECT_FUNCTION(py_try_token_bytes) {
    usual_call call;
    if (!read_call(&call, args, count, keywords, 0)) Py_RETURN_NONE;
    if (!PyLong_CheckExact(call.argument) || !IS_SMALL_INT(call.argument)) Py_RETURN_NONE;
    size_t length;
    const char *token = bpe_token_bytes(call.h->tokenizer, as_id(SMALL_INT(call.argument)), &length);
    return token ? PyBytes_FromStringAndSize(token, (Py_ssize_t)length) : Py_NewRef(Py_None);
}

// %% nbs/02_csrc/37_binding_methods.ipynb cell 11 fence 1
static PyObject *py_without_surrogates(PyObject *Py_UNUSED(module), PyObject *text) {
    const Py_ssize_t length = PyUnicode_GetLength(text);
    if (length < 0) return NULL;
    const int width = PyUnicode_KIND(text);
    const void *codes = PyUnicode_DATA(text);
    Py_ssize_t place = width == 1 ? length : 0;
    while (place < length && !is_surrogate(PyUnicode_READ(width, codes, place))) place++;
    if (place == length) return Py_NewRef(text);
    PyObject *copy = PyUnicode_New(length, PyUnicode_MAX_CHAR_VALUE(text));
    if (!copy) return NULL;
    memcpy(PyUnicode_DATA(copy), codes, (size_t)length * (size_t)width);
    for (; place < length; place++)
        if (is_surrogate(PyUnicode_READ(width, codes, place)))
            PyUnicode_WRITE(width, PyUnicode_DATA(copy), place, 0xFFFD);
    return copy;
}
