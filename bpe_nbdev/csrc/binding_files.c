// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/34_binding_files.ipynb cell 1 fence 0
#include "json_lines.c"

/* Pass over blocks of valid characters of up to three bytes. What is returned is the start of a character. */
static WITH_VECTORS const uint8_t *skip_valid_blocks(const uint8_t *p, const uint8_t *end) {
#ifdef HAS_VECTORS
    while (end - p >= 64) {
        block b = block_at(p);
        uint64_t wide = having(b, 0x80), cut = 0;
        if (wide) {
            uint64_t firsts = between(b, 0xC2, 0xEF), threes = between(b, 0xE0, 0xEF);
            uint64_t low = between(b, 0x80, 0x9F), high = between(b, 0xA0, 0xBF), tails = low | high;
            uint64_t overlong = equal_to(b, 0xE0) << 1 & low, surrogates = equal_to(b, 0xED) << 1 & high;
            if (wide != (firsts | tails) || tails != (firsts << 1 | threes << 2) || overlong || surrogates)
                break;
            cut = (firsts >> 63) + 2 * (threes >> 62 & 1); /* of a character that ends in the next block */
        }
        p += 64 - cut;
    }
#else
    (void)end;
#endif
    return p;
}

static size_t quick_utf8_prefix(span text) {
    const uint8_t *p = text.data, *end = p + text.length;
    for (size_t valid = 1; valid; p += valid) {
        if (host_vectors) p = skip_valid_blocks(p, end);
        valid = utf8_prefix((span){p, smaller(64, (size_t)(end - p))});
    }
    return (size_t)(p - text.data);
}

static PyObject *py_utf8_prefix(PyObject *Py_UNUSED(module), PyObject *bytes) {
    if (!PyBytes_AsString(bytes)) return NULL;
    span text = span_of_bytes(bytes);
    PyThreadState *thread = unlock_for(text.length);
    size_t length = quick_utf8_prefix(text);
    relock_after(thread);
    return PyLong_FromSize_t(length);
}

// %% nbs/02_csrc/34_binding_files.ipynb cell 1 fence 1
/* Copy the text with each CR LF or lone CR as LF, and return the length of that. With no `out`, only measure.
 */
static size_t unix_newlines(span text, uint8_t *out) {
    size_t length = 0;
    for (const uint8_t *p = text.data, *end = p + text.length, *cr; p < end; p = cr + 1) {
        if (!(cr = memchr(p, '\r', (size_t)(end - p)))) cr = end;
        if (out) memcpy(out + length, p, (size_t)(cr - p));
        length += (size_t)(cr - p);
        if (cr == end) break;
        if (cr + 1 < end && cr[1] == '\n') continue;
        if (out) out[length] = '\n';
        length++;
    }
    return length;
}

static PyObject *py_unix_newlines(PyObject *Py_UNUSED(module), PyObject *bytes) {
    if (!PyBytes_AsString(bytes)) return NULL;
    span text = span_of_bytes(bytes);
    PyThreadState *thread = unlock_for(text.length);
    size_t length = memchr(text.data, '\r', text.length) ? unix_newlines(text, NULL) : 0;
    relock_after(thread);
    if (!length) return Py_NewRef(bytes);
    PyObject *copy = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)length);
    if (!copy) return NULL;
    uint8_t *out = (uint8_t *)PyBytes_AsString(copy);
    thread = unlock_for(text.length);
    unix_newlines(text, out);
    relock_after(thread);
    return copy;
}

// %% nbs/02_csrc/34_binding_files.ipynb cell 2 fence 0
/* A list with the bytes at each of the offsets, or None for NOT_PLAIN. */
static PyObject *list_at(span data, offset_list offsets) {
    char **homes = new_table(offsets.count, sizeof *homes);
    PyObject *list = homes ? PyList_New((Py_ssize_t)offsets.count) : PyErr_NoMemory();
    size_t total = 0;
    for (size_t i = 0; list && i < offsets.count; i++) {
        const uint64_t *bounds = offsets.items + 2 * i, length = bounds[1] - bounds[0];
        PyObject *item = bounds[0] == NOT_PLAIN ? Py_NewRef(Py_None)
                         : fits(bounds, data)   ? PyBytes_FromStringAndSize(NULL, (Py_ssize_t)length)
                                                : NULL;
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
        else if (item != Py_None && length) homes[i] = PyBytes_AsString(item), total += (size_t)length;
    }
    PyThreadState *thread = unlock_for(total);
    for (size_t i = 0; list && i < offsets.count; i++) {
        const uint64_t *bounds = offsets.items + 2 * i;
        if (homes[i]) memcpy(homes[i], data.data + bounds[0], (size_t)(bounds[1] - bounds[0]));
    }
    relock_after(thread);
    free(homes);
    return list;
}

static PyObject *py_texts_at(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *offsets;
    Py_buffer data;
    if (!PyArg_ParseTuple(args, "y*S", &data, &offsets)) return NULL;
    PyObject *list = list_at(span_of(&data), offsets_in(offsets));
    PyBuffer_Release(&data);
    return list;
}

/* Take over the list. */
static PyObject *offsets_or_fail(bpe_status status, u64_list offsets) {
    PyObject *bytes =
        status == BPE_OK ? bytes_of((span){(uint8_t *)offsets.items, 8 * offsets.count}) : fail(status, NULL);
    free(offsets.items);
    return bytes;
}

// %% nbs/02_csrc/34_binding_files.ipynb cell 2 fence 1
static bpe_status find_between(span text, span separator, u64_list *offsets) {
    const uint8_t *start = text.data, *end = text.data + text.length;
    for (const uint8_t *p = start; (p = memchr(p, separator.data[0], (size_t)(end - p)));) {
        if ((size_t)(end - p) < separator.length || memcmp(p, separator.data, separator.length)) {
            p++;
            continue;
        }
        TRY(add_offsets(offsets, (size_t)(start - text.data), (size_t)(p - text.data)));
        start = p += separator.length;
    }
    return add_offsets(offsets, (size_t)(start - text.data), text.length);
}

static PyObject *py_offsets_between(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *data, *mark;
    if (!PyArg_ParseTuple(args, "SS", &data, &mark)) return NULL;
    span text = span_of_bytes(data), separator = span_of_bytes(mark);
    if (!separator.length) return PyErr_Format(PyExc_ValueError, "the separator is empty");
    u64_list offsets = {0};
    PyThreadState *thread = unlock_for(text.length);
    bpe_status status = find_between(text, separator, &offsets);
    relock_after(thread);
    return offsets_or_fail(status, offsets);
}

/* Returns the texts in one `bytes`, their offsets, and whether every line was plain. */
static PyObject *py_json_offsets(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *field, *result = NULL;
    Py_buffer lines;
    if (!PyArg_ParseTuple(args, "y*S", &lines, &field)) return NULL;
    PyObject *texts = PyBytes_FromStringAndSize(NULL, lines.len);
    if (texts) {
        span name = span_of_bytes(field);
        uint8_t *out = (uint8_t *)PyBytes_AsString(texts);
        u64_list offsets = {0};
        PyThreadState *thread = unlock_for((size_t)lines.len);
        bpe_status status = find_texts(span_of(&lines), name, out, &offsets);
        bool plain = true;
        for (size_t i = 0; i < offsets.count; i += 2) plain &= offsets.items[i] != NOT_PLAIN;
        relock_after(thread);
        result = Py_BuildValue("NNO", texts, offsets_or_fail(status, offsets), plain ? Py_True : Py_False);
    }
    PyBuffer_Release(&lines);
    return result;
}

// %% nbs/02_csrc/34_binding_files.ipynb cell 3 fence 0
static bpe_status keep_filled(span data, offset_list offsets, bool raw, bool paragraphs, u64_list *kept) {
    for (size_t i = 0; i < offsets.count; i++) {
        uint64_t start = offsets.items[2 * i], end = offsets.items[2 * i + 1], first = start;
        if (start > end || end > data.length) return BPE_BAD_ARGUMENT;
        while (!raw && first < end && (data.data[first] == ' ' || data.data[first] - 9u < 5)) first++;
        if (first == end) continue;
        while (paragraphs && start < end && data.data[start] == '\n') start++;
        while (paragraphs && start < end && data.data[end - 1] == '\n') end--;
        TRY(add_offsets(kept, start, end));
    }
    return BPE_OK;
}

static PyObject *py_filled_offsets(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *bytes, *array;
    int raw, paragraphs;
    if (!PyArg_ParseTuple(args, "SSpp", &bytes, &array, &raw, &paragraphs)) return NULL;
    span data = span_of_bytes(bytes);
    offset_list offsets = offsets_in(array);
    u64_list kept = {0};
    PyThreadState *thread = unlock_for(data.length);
    bpe_status status = keep_filled(data, offsets, raw, paragraphs, &kept);
    relock_after(thread);
    return offsets_or_fail(status, kept);
}

// %% nbs/02_csrc/34_binding_files.ipynb cell 3 fence 1
static size_t count_in_span(span text, uint8_t byte) {
    size_t count = 0;
    for (const uint8_t *p = text.data; p && (p = memchr(p, byte, text.length - (size_t)(p - text.data))); p++)
        count++;
    return count;
}

static PyObject *py_count_byte(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *tuple, *result = NULL;
    uint8_t byte;
    if (!PyArg_ParseTuple(args, "O!b", &PyTuple_Type, &tuple, &byte)) return NULL;
    text_list list;
    if (open_texts(&list, tuple)) {
        size_t count = 0;
        PyThreadState *thread = unlock_for(list.size);
        for (size_t i = 0; i < list.texts.count; i++) count += count_in_span(list.texts.items[i], byte);
        relock_after(thread);
        result = PyLong_FromSize_t(count);
    }
    close_texts(&list);
    return result;
}
