// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/30_binding_text.ipynb cell 1 fence 0
#define CODES_AT_ONCE 16

static inline bool is_surrogate(uint32_t code) { return code >> 11 == 0xD800 >> 11; }

/* For a code below 0x10000: its UTF-8 from the lowest byte up, and in the top byte the length of that. */
static inline uint32_t packed_utf8(uint32_t code) {
    uint32_t one = 1 << 24 | code;
    uint32_t two = 2 << 24 | 0x80C0 | code >> 6 | (code & 63) << 8;
    uint32_t three = 3 << 24 | 0x8080E0 | code >> 12 | (code >> 6 & 63) << 8 | (code & 63) << 16;
    return code < 0x80 ? one : code < 0x800 ? two : three;
}

#ifdef IS_X86
static inline WITH_WIDE_VECTORS uint8_t *wide_write_packed(uint8_t *out, const uint32_t *packed) {
    const __m512i words = _mm512_loadu_si512(packed);
    const __m512i lengths =
        _mm512_shuffle_epi8(words, _mm512_set4_epi32(0x0F0F0F0F, 0x0B0B0B0B, 0x07070707, 0x03030303));
    const uint64_t wanted = _mm512_cmplt_epu8_mask(_mm512_set1_epi32(0x03020100), lengths);
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi8(wanted, words));
    return out + _mm_popcnt_u64(wanted);
}
#endif

/* There is room for 64 bytes. */
static ALWAYS_INLINE uint8_t *write_packed(uint8_t *out, const uint32_t *packed, bool is_wide) {
    IF_WIDE(is_wide, return wide_write_packed(out, packed));
    UNROLL(16)
    for (int i = 0; i < CODES_AT_ONCE; i++) {
        uint32_t word = packed[i];
        const uint8_t bytes[] = {(uint8_t)word, (uint8_t)(word >> 8), (uint8_t)(word >> 16),
                                 (uint8_t)(word >> 24)};
        memcpy(out, bytes, 4);
        out += word >> 24;
    }
    return out;
}

// %% nbs/02_csrc/30_binding_text.ipynb cell 2 fence 0
/* Return the end of what was written, or NULL if some code is a surrogate or needs four bytes. `width` is the
 * bytes in each code. */
static ALWAYS_INLINE uint8_t *write_at_once(uint8_t *restrict out, const void *restrict codes, int width,
                                            bool is_wide) {
    const uint64_t beyond_ascii = width == 1   ? HIGH_BITS
                                  : width == 2 ? UINT64_C(0xFF80FF80FF80FF80)
                                               : UINT64_C(0xFFFFFF80FFFFFF80);
    uint64_t all = 0;
    UNROLL(8)
    for (int i = 0; i < CODES_AT_ONCE * width; i += 8) {
        uint64_t several;
        memcpy(&several, (const char *)codes + i, 8);
        all |= several;
    }
    if (!(all & beyond_ascii)) {
        for (int i = 0; i < CODES_AT_ONCE; i++) out[i] = (uint8_t)PyUnicode_READ(width, codes, i);
        return out + CODES_AT_ONCE;
    }
    uint32_t unusual = 0, packed[CODES_AT_ONCE];
    for (int i = 0; i < CODES_AT_ONCE; i++) {
        uint32_t code = PyUnicode_READ(width, codes, i);
        unusual |= (uint32_t)is_surrogate(code) | code >> 16;
        packed[i] = packed_utf8(code);
    }
    return unusual ? NULL : write_packed(out, packed, is_wide);
}

/* Return the end of what was written, or NULL at a surrogate. */
static ALWAYS_INLINE uint8_t *write_codes(uint8_t *out, const uint8_t *codes, size_t count, int width,
                                          bool is_wide) {
    for (size_t taken; count; count -= taken, codes += taken * (size_t)width) {
        taken = smaller(count, CODES_AT_ONCE);
        PREFETCH((const void *)((uintptr_t)codes + 2048)); /* which may lie past the end */
        uint8_t *end = taken == CODES_AT_ONCE ? write_at_once(out, codes, width, is_wide) : NULL;
        for (size_t i = 0; !end && i < taken; i++) {
            uint32_t code = PyUnicode_READ(width, codes, (Py_ssize_t)i);
            if (is_surrogate(code)) return NULL;
            out = write_character(out, code);
        }
        if (end) out = end;
    }
    return out;
}

static ALWAYS_INLINE uint8_t *write_str(uint8_t *out, PyObject *str, bool is_wide) {
    const size_t count = (size_t)PyUnicode_GET_LENGTH(str), width = PyUnicode_KIND(str);
    const void *codes = PyUnicode_DATA(str);
    if (width == 1) return write_codes(out, codes, count, 1, is_wide);
    return width == 2 ? write_codes(out, codes, count, 2, is_wide)
                      : write_codes(out, codes, count, 4, is_wide);
}

static WITH_WIDE_VECTORS uint8_t *wide_write_str(uint8_t *out, PyObject *str) {
    return write_str(out, str, true);
}

// %% nbs/02_csrc/30_binding_text.ipynb cell 3 fence 0
static vector_level host_vectors; /* set when the module is loaded */

static PyObject *py_limit_vectors(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!PyArg_ParseTuple(args, "I", &most_vectors)) return NULL;
    host_vectors = best_vectors();
    return PyLong_FromLong(host_vectors);
}

/* Point *text at the UTF-8 of a str, which is written to `scratch`. A surrogate is a BPE_BAD_ARGUMENT. */
static bpe_status write_utf8(PyObject *str, byte_list *scratch, span *text) {
    const size_t count = (size_t)PyUnicode_GET_LENGTH(str), width = PyUnicode_KIND(str);
    TRY(byte_list_reserve(scratch, smaller(width + 1, 4) * count + 64));
    uint8_t *end = host_vectors == WIDE_VECTORS ? wide_write_str(scratch->items, str)
                                                : write_str(scratch->items, str, false);
    if (!end) return BPE_BAD_ARGUMENT;
    *text = (span){scratch->items, (size_t)(end - scratch->items)};
    return BPE_OK;
}

/* The function, unlike the macro, readies a str from the old C API. A compact one is ready. */
static inline size_t length_of_str(PyObject *str) {
    return (size_t)(PyUnicode_IS_COMPACT(str) ? PyUnicode_GET_LENGTH(str) : PyUnicode_GetLength(str));
}

/* An ASCII str's own bytes. Any other gets a span with no data, which stands for so many characters. */
static inline span span_of_str(PyObject *str) {
    const size_t length = length_of_str(str);
    return (span){PyUnicode_IS_ASCII(str) ? PyUnicode_DATA(str) : NULL, length};
}

/* Python is asked to encode the str, for the sake of its error. */
static PyObject *fail_on_surrogate(PyObject *str) {
    PyObject *type, *error, *trace;
    Py_XDECREF(PyUnicode_AsUTF8String(str));
    if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) return NULL;
    PyErr_Fetch(&type, &error, &trace);
    PyErr_NormalizeException(&type, &error, &trace);
    PyUnicodeEncodeError_SetReason(error, "a lone surrogate is no character: use errors=\"replace\" or "
                                          "replace_surrogates(text), or give the text as bytes");
    PyErr_Restore(type, error, trace);
    return NULL;
}

// %% nbs/02_csrc/30_binding_text.ipynb cell 4 fence 0
static inline span span_of(const Py_buffer *view) { return (span){view->buf, (size_t)view->len}; }
static inline span span_of_bytes(PyObject *bytes) {
    return (span){(uint8_t *)PyBytes_AsString(bytes), (size_t)Py_SIZE(bytes)};
}

/* Bytes, or a memoryview of something that is itself read-only. */
static bool cannot_change(PyObject *text) {
    if (!PyMemoryView_Check(text)) return PyBytes_Check(text);
    Py_buffer view;
    PyObject *owner = PyObject_GetAttrString(text, "obj");
    bool viewed = owner && PyObject_GetBuffer(owner, &view, PyBUF_FULL_RO) == 0,
         read_only = viewed && view.readonly;
    if (viewed) PyBuffer_Release(&view);
    Py_XDECREF(owner);
    return read_only;
}

/* If it is not, this raises the error. */
static bool is_text(PyObject *text) {
    if (PyUnicode_Check(text) || PyBytes_Check(text) || PyByteArray_Check(text) || PyMemoryView_Check(text))
        return true;
    PyObject *name = PyType_GetName(Py_TYPE(text));
    if (name) PyErr_Format(PyExc_TypeError, "text must be str or bytes, not %U", name);
    Py_XDECREF(name);
    return false;
}

/* For a text that is no str. */
static bool view_text(PyObject *text, Py_buffer *view) {
    if (!is_text(text)) return false;
    if (cannot_change(text) && PyObject_GetBuffer(text, view, PyBUF_SIMPLE) == 0) return true;
    PyErr_Clear(); /* one with strides needs a copy too */
    PyObject *bytes = PyBytes_FromObject(text);
    bool viewed = bytes && PyObject_GetBuffer(bytes, view, PyBUF_SIMPLE) == 0;
    Py_XDECREF(bytes); /* the view holds it now */
    return viewed;
}

// %% nbs/02_csrc/30_binding_text.ipynb cell 8 fence 0
/* A `str` or `bytes` as it is, and anything else that is text as a copy. Takes over the reference. */
static PyObject *frozen(PyObject *text) {
    if (PyUnicode_CheckExact(text) || PyBytes_CheckExact(text)) return text;
    PyObject *copy = !is_text(text)          ? NULL
                     : PyUnicode_Check(text) ? PyUnicode_FromObject(text)
                                             : PyBytes_FromObject(text);
    Py_DECREF(text);
    return copy;
}

DEFINE_LIST(object_list, PyObject *)

/* Only a hint. Without the GIL, another thread might be resizing the list. */
static ALWAYS_INLINE void prefetch_item(PyObject *list, size_t index) {
#ifdef Py_GIL_DISABLED
    (void)list, (void)index;
#else
    if (PyList_CheckExact(list) && index < (size_t)PyList_GET_SIZE(list)) {
        PREFETCH(PyList_GET_ITEM(list, (Py_ssize_t)index));
        PREFETCH((char *)PyList_GET_ITEM(list, (Py_ssize_t)index) + 32);
    }
#endif
}

static PyObject *py_take(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *iterator, *text, *source = Py_None;
    Py_ssize_t room, position = 0;
    if (!PyArg_ParseTuple(args, "On|On", &iterator, &room, &source, &position)) return NULL;
    if (!PyIter_Check(iterator)) return PyErr_Format(PyExc_TypeError, "take needs an iterator");
    object_list taken = {0};
    while (room > 0 && (object_list_reserve(&taken, 1) == BPE_OK || PyErr_NoMemory()) &&
           (text = PyIter_Next(iterator)) && (text = frozen(text))) {
        prefetch_item(source, (size_t)position + taken.count + 32);
        taken.items[taken.count++] = text;
        room -= 1 + (PyUnicode_CheckExact(text) ? (Py_ssize_t)length_of_str(text) : Py_SIZE(text));
    }
    PyObject *tuple = PyErr_Occurred() ? NULL : PyTuple_New((Py_ssize_t)taken.count);
    for (size_t i = 0; i < taken.count; i++)
        if (tuple) PyTuple_SET_ITEM(tuple, (Py_ssize_t)i, taken.items[i]);
        else Py_DECREF(taken.items[i]);
    if (tuple && taken.count)
        PyObject_GC_UnTrack(tuple); /* texts refer to nothing, so the collector need not visit them */
    free(taken.items);
    return tuple;
}

// %% nbs/02_csrc/30_binding_text.ipynb cell 8 fence 1
DEFINE_LIST(view_list, Py_buffer)
DEFINE_LIST(span_list, span)

typedef struct {
    span_list texts;  /* one with no data stands for the next of `wide` */
    object_list wide; /* the strs that are not ASCII */
    size_t done, size, wide_done, wide_size;
    unlocked lock; /* of the caller, while it reads the texts */
    view_list views;
    byte_list utf8; /* scratch */
} text_list;

static inline bool add_span(text_list *list, span text) {
    if (span_list_reserve(&list->texts, 1) != BPE_OK) return PyErr_NoMemory() != NULL;
    list->texts.items[list->texts.count++] = text;
    list->size += text.length;
    return true;
}

static Py_buffer *next_view(text_list *list) {
    if (view_list_reserve(&list->views, 1) != BPE_OK) return (Py_buffer *)PyErr_NoMemory();
    return &list->views.items[list->views.count];
}

static bool add_view(text_list *list, PyObject *text) {
    Py_buffer *view = next_view(list);
    if (!view || !view_text(text, view)) return false;
    list->views.count++;
    return add_span(list, span_of(view));
}

static inline bool add_str(text_list *list, PyObject *str) {
    span text = span_of_str(str);
    if (!text.data) {
        if (object_list_reserve(&list->wide, 1) != BPE_OK) return PyErr_NoMemory() != NULL;
        list->wide.items[list->wide.count++] = str;
        list->wide_size += text.length;
    }
    return add_span(list, text);
}

// %% nbs/02_csrc/30_binding_text.ipynb cell 9 fence 0

typedef struct {
    const uint64_t *items; /* start, end, start, end, ... */
    size_t count;
} offset_list;

static offset_list offsets_in(PyObject *bytes) {
    return (offset_list){(const void *)PyBytes_AsString(bytes), (size_t)Py_SIZE(bytes) / 16};
}

/* If it does not, this raises the error. */
static bool fits(const uint64_t *bounds, span data) {
    if (bounds[0] <= bounds[1] && bounds[1] <= data.length) return true;
    return PyErr_Format(PyExc_ValueError, "the offsets do not fit the data") != NULL;
}

static bool add_each(text_list *list, PyObject *tuple);

static bool add_pair(text_list *list, PyObject *pair) {
    PyObject *texts, *bytes;
    if (PyTuple_GET_SIZE(pair) == 2 && PyTuple_GET_ITEM(pair, 1) == Py_None)
        return PyArg_ParseTuple(pair, "O!O", &PyTuple_Type, &texts, &bytes) && add_each(list, texts);
    Py_buffer *view = next_view(list);
    if (!view || !PyArg_ParseTuple(pair, "y*S", view, &bytes)) return false;
    list->views.count++;
    span data = span_of(view);
    offset_list offsets = offsets_in(bytes);
    for (const uint64_t *bounds = offsets.items; bounds < offsets.items + 2 * offsets.count; bounds += 2)
        if (!fits(bounds, data) ||
            !add_span(list, (span){data.data + bounds[0], (size_t)(bounds[1] - bounds[0])}))
            return false;
    return true;
}

// %% nbs/02_csrc/30_binding_text.ipynb cell 9 fence 1
#define TEXTS_WORTH_UNLOCKING 4096

/* Add the tuple's first texts, for as long as they are plain, and return how many. Room has been reserved, so
 * this raises no error and needs no GIL. */
static size_t add_plain(text_list *list, PyObject *const *items, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i + 16 < count) PREFETCH((char *)items[i + 16] + 16);
        if (PyUnicode_CheckExact(items[i]) && PyUnicode_IS_COMPACT(items[i])) add_str(list, items[i]);
        else if (PyBytes_CheckExact(items[i])) add_span(list, span_of_bytes(items[i]));
        else return i;
    }
    return count;
}

static bool add_each(text_list *list, PyObject *tuple) {
    const size_t count = (size_t)PyTuple_GET_SIZE(tuple);
    PyObject *const *items = PySequence_Fast_ITEMS(tuple);
    bool good = span_list_reserve(&list->texts, count) == BPE_OK || PyErr_NoMemory();
    size_t done = 0;
    if (good && count >= TEXTS_WORTH_UNLOCKING && object_list_reserve(&list->wide, count) == BPE_OK) {
        PyThreadState *thread = PyEval_SaveThread();
        done = add_plain(list, items, count);
        PyEval_RestoreThread(thread);
    }
    for (size_t i = done; good && i < count; i++) {
        PyObject *text = items[i];
        if (i + 16 < count) PREFETCH((char *)items[i + 16] + 16);
        good = PyUnicode_Check(text)      ? add_str(list, text)
               : PyBytes_CheckExact(text) ? add_span(list, span_of_bytes(text))
               : PyTuple_Check(text)      ? add_pair(list, text)
                                          : add_view(list, text);
    }
    return good;
}

/* Whether or not this succeeds, call close_texts. */
static bool open_texts(text_list *list, PyObject *tuple) {
    *list = (text_list){0};
    return add_each(list, tuple);
}

static bpe_status next_text(text_list *list, span *text) {
    *text = list->texts.items[list->done++];
    if (text->data || !text->length) return BPE_OK;
    return write_utf8(list->wide.items[list->wide_done++], &list->utf8, text);
}

/* Raise the error of the text at which next_text stopped. */
static PyObject *fail_on_text(const text_list *list) {
    return fail_on_surrogate(list->wide.items[list->wide_done - 1]);
}

/* This needs no GIL, and can take long enough to matter. */
static void free_scratch(text_list *list) {
    free(list->utf8.items);
    list->utf8 = (byte_list){0};
}

static void close_texts(text_list *list) {
    free_scratch(list);
    while (list->views.count) PyBuffer_Release(&list->views.items[--list->views.count]);
    void *owned[] = {list->texts.items, list->wide.items, list->views.items};
    for (size_t i = 0; i < COUNT_OF(owned); i++) free(owned[i]);
}
