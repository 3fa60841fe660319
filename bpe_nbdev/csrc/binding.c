// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/26_binding.ipynb cell 1 fence 0
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030B0000
#endif
#include <Python.h>
#include <stdlib.h>
#include <time.h>

#ifdef __linux__
#include <sys/mman.h>
#define HUGE_PAGE (1 << 21)
static void advise_table(void *address, size_t size) {
    if (size >= HUGE_PAGE) madvise((void *)((uintptr_t)address & ~(uintptr_t)4095), size, MADV_HUGEPAGE);
}
#define BPE_ADVISE_TABLE advise_table

/* Only aligned memory can be a huge page, and the start of the cache is its busiest part. */
static void *allocate_cache(size_t size) {
    void *memory = size < HUGE_PAGE ? malloc(size) : aligned_alloc(HUGE_PAGE, size);
    if (memory) advise_table(memory, size);
    return memory;
}
#define BPE_ALLOCATE_CACHE allocate_cache
#endif

#ifdef __GLIBC__
#include <malloc.h>
static void release_free_memory(void) { malloc_trim(0); }
#else
static void release_free_memory(void) {}
#endif

static uint64_t hash_seed; /* drawn when the module is loaded */
#define BPE_HASH_SEED hash_seed

#include "bpe.c"
#include "cuts.c"
#include "count.c"
#include "train.c"
#include "dropout.c"

/* Raise the exception for a status, and return NULL. */
static PyObject *fail(bpe_status status, const char *detail) {
    if (status == BPE_INTERRUPTED) return NULL; /* the poll has raised one already */
    if (status == BPE_NO_MEMORY) return PyErr_NoMemory();
    return PyErr_Format(PyExc_ValueError, detail ? "%s (%s)" : "%s", bpe_status_text(status), detail);
}

static PyObject *fail_on_byte(uint8_t byte) {
    return PyErr_Format(PyExc_ValueError,
                        "the vocabulary has no token for the byte 0x%02x: remove it from the text, "
                        "or drop such bytes with drop_missing=True (--drop-missing)",
                        byte);
}

// %% nbs/02_csrc/26_binding.ipynb cell 5 fence 0
typedef struct {
    PyThreadState *thread;
    PyObject *poll;        /* called with the number of merges so far; or None */
    const id_list *merges; /* or NULL */
    clock_t polled;
} unlocked;

static bool poll_python(void *context) {
    unlocked *u = context;
    clock_t now = clock();
    if (now >= u->polled && now - u->polled < CLOCKS_PER_SEC / 20) return false;
    u->polled = now;
    PyEval_RestoreThread(u->thread);
    if (PyErr_CheckSignals() == 0 && u->poll != Py_None)
        Py_XDECREF(PyObject_CallFunction(u->poll, "n", (Py_ssize_t)(u->merges ? u->merges->count / 2 : 0)));
    bool stop = PyErr_Occurred() != NULL;
    u->thread = PyEval_SaveThread();
    return stop;
}

static poller unlock(unlocked *u, PyObject *poll, const id_list *merges) {
    *u = (unlocked){.poll = poll, .merges = merges, .polled = clock()};
    u->thread = PyEval_SaveThread();
    return (poller){poll_python, u, 0};
}

static void relock(unlocked *u) { PyEval_RestoreThread(u->thread); }

// %% nbs/02_csrc/26_binding.ipynb cell 6 fence 0
static inline span span_of(const Py_buffer *view) { return (span){view->buf, (size_t)view->len}; }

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

static PyObject *utf8_of(PyObject *text) {
    PyObject *bytes = PyUnicode_AsUTF8String(text), *type, *error, *trace;
    if (bytes || !PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) return bytes;
    PyErr_Fetch(&type, &error, &trace);
    PyErr_NormalizeException(&type, &error, &trace);
    PyUnicodeEncodeError_SetReason(error,
                                   "a lone surrogate is no character: remove it, or give the text as bytes");
    PyErr_Restore(type, error, trace);
    return NULL;
}

static bool view_text(PyObject *text, Py_buffer *view) {
    bool is_str = PyUnicode_Check(text);
    if (!is_str && !PyBytes_Check(text) && !PyByteArray_Check(text) && !PyMemoryView_Check(text)) {
        PyObject *name = PyType_GetName(Py_TYPE(text));
        if (name) PyErr_Format(PyExc_TypeError, "text must be str or bytes, not %U", name);
        Py_XDECREF(name);
        return false;
    }
    if (!is_str && cannot_change(text) && PyObject_GetBuffer(text, view, PyBUF_SIMPLE) == 0) return true;
    if (!is_str) PyErr_Clear(); /* one with strides needs a copy too */
    PyObject *bytes = is_str ? utf8_of(text) : PyBytes_FromObject(text);
    bool viewed = bytes && PyObject_GetBuffer(bytes, view, PyBUF_SIMPLE) == 0;
    Py_XDECREF(bytes); /* the view holds it now */
    return viewed;
}

static void release_texts(Py_buffer *views, size_t count) {
    for (size_t i = 0; i < count; i++) PyBuffer_Release(&views[i]);
    free(views);
}

static Py_buffer *view_texts(PyObject *tuple, size_t *count) {
    Py_buffer *views = new_table((size_t)PyTuple_Size(tuple), sizeof *views);
    if (!views) PyErr_NoMemory();
    for (*count = 0; views && *count < (size_t)PyTuple_Size(tuple); ++*count)
        if (!view_text(PyTuple_GetItem(tuple, (Py_ssize_t)*count), &views[*count])) {
            release_texts(views, *count);
            return NULL;
        }
    return views;
}

// %% nbs/02_csrc/26_binding.ipynb cell 7 fence 0
#ifdef Py_GIL_DISABLED
#define GUARDED(first, second, statement)                                                                    \
    Py_BEGIN_CRITICAL_SECTION2(first, second);                                                               \
    statement;                                                                                               \
    Py_END_CRITICAL_SECTION2()
#else
#define GUARDED(first, second, statement) statement
#endif

// %% nbs/02_csrc/26_binding.ipynb cell 7 fence 1
#define MAX_IDLE 64

typedef struct {
    uint8_t bytes[COPY_SLACK - 1], length;
} short_token; /* a length of 0: not known, or not short */

typedef struct {
    bpe_tokenizer *tokenizer;
    bpe_encoder *idle[MAX_IDLE];
    size_t idle_count;
    PyObject **numbers; /* by id: its Python int, once it has been needed */
    short_token *short_tokens;
    PyThread_type_lock building; /* held while the trie is built */
    PyObject *capsule;           /* which owns this */
} handle;

static void free_handle(handle *h) {
    while (h->idle_count) bpe_encoder_free(h->idle[--h->idle_count]);
    for (uint32_t id = 0; h->numbers && id < h->tokenizer->model.vocab_size; id++) Py_XDECREF(h->numbers[id]);
    if (h->building) PyThread_free_lock(h->building);
    free(h->numbers);
    free(h->short_tokens);
    bpe_free(h->tokenizer);
    free(h);
}

static void free_handle_capsule(PyObject *capsule) {
    free_handle(PyCapsule_GetPointer(capsule, "tokenizer"));
}
static int to_handle(PyObject *capsule, handle **h) {
    return (*h = PyCapsule_GetPointer(capsule, "tokenizer")) != NULL;
}

static bpe_encoder *take_encoder(handle *h, unsigned flags) {
    bpe_encoder *e;
    GUARDED(h->capsule, h->capsule, e = h->idle_count ? h->idle[--h->idle_count] : NULL);
    if (!e && bpe_encoder_new(h->tokenizer, &e) != BPE_OK) return (bpe_encoder *)PyErr_NoMemory();
    e->flags = flags;
    e->out.count = 0;
    e->poller = (poller){0};
    e->segmenter.on_text = encode_segment;
    e->segmenter.text_context = e;
    return e;
}

static void return_encoder(handle *h, bpe_encoder *e) {
    trim_scratch(e, KEPT_SCRATCH);
    bool kept;
    GUARDED(h->capsule, h->capsule, if ((kept = h->idle_count < MAX_IDLE)) h->idle[h->idle_count++] = e);
    if (!kept) bpe_encoder_free(e);
}

// %% nbs/02_csrc/26_binding.ipynb cell 7 fence 2
static bpe_status finish_under_lock(void *host, bool *finished) {
    handle *h = host;
    if (!PyThread_acquire_lock(h->building, NOWAIT_LOCK)) return BPE_OK; /* the heap will do meanwhile */
    bpe_status status = finish_tokenizer(h->tokenizer);
    PyThread_release_lock(h->building);
    *finished = status == BPE_OK;
    return status;
}

static bpe_status load_lazily(handle *h, span file) {
    bpe_tokenizer *t = h->tokenizer;
    TRY(start_tokenizer(t, file));
    if (t->model.switches & WHOLE_PIECES) TRY(finish_tokenizer(t));
    t->finish_late = finish_under_lock;
    t->host = h;
    return BPE_OK;
}

static PyObject *py_load(PyObject *Py_UNUSED(module), PyObject *data) {
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(data, &bytes, &size) < 0) return NULL;
    handle *h = calloc(1, sizeof *h);
    if (!h) return PyErr_NoMemory();
    bpe_tokenizer *t = h->tokenizer = calloc(1, sizeof *t);
    bpe_status status = t && (h->building = PyThread_allocate_lock())
                            ? load_lazily(h, (span){(uint8_t *)bytes, (size_t)size})
                            : BPE_NO_MEMORY;
    if (status == BPE_OK && (!(h->numbers = calloc(t->model.vocab_size + 1, sizeof *h->numbers)) ||
                             !(h->short_tokens = calloc(t->model.vocab_size + 1, sizeof *h->short_tokens))))
        status = BPE_NO_MEMORY;
    PyObject *capsule = status == BPE_OK ? PyCapsule_New(h, "tokenizer", free_handle_capsule)
                                         : fail(status, t ? t->model.fault : NULL);
    if (capsule) h->capsule = capsule;
    else free_handle(h);
    return capsule;
}

// %% nbs/02_csrc/26_binding.ipynb cell 7 fence 3
/* Py_BuildValue's "y#" will not do: built against 3.13, it fails on the versions before. */
static PyObject *bytes_of(span text) {
    return PyBytes_FromStringAndSize((char *)text.data, (Py_ssize_t)text.length);
}
static PyObject *str_of(span text) {
    return PyUnicode_FromStringAndSize((char *)text.data, (Py_ssize_t)text.length);
}

static PyObject *describe(const model *m) {
    PyObject *steps = PyList_New(0), *sections = steps ? PyTuple_New(SECTION_COUNT) : NULL;
    for (int i = 0; sections && i < SECTION_COUNT; i++) {
        PyObject *section = i == METADATA ? str_of(m->sections[i]) : bytes_of(m->sections[i]);
        if (!section || PyTuple_SetItem(sections, i, section) < 0) Py_CLEAR(sections);
    }
    uint32_t kind;
    for (span rest = m->sections[SPLIT], text; sections && next_step(&rest, &kind, &text);) {
        PyObject *step = Py_BuildValue("IN", kind, str_of(text));
        if (!step || PyList_Append(steps, step) < 0) Py_CLEAR(sections);
        Py_XDECREF(step);
    }
    return Py_BuildValue("I(III)NN", m->switches, m->bos_id, m->eos_id, m->pad_id, steps, sections);
}

static PyObject *py_needs_python(PyObject *Py_UNUSED(module), PyObject *capsule) {
    handle *h;
    return to_handle(capsule, &h) ? PyBool_FromLong(h->tokenizer->needs_python) : NULL;
}

/* The parsed file's switches, three roles, split steps and sections: of a handle, or of bytes, with no tables
 * built. */
static PyObject *py_parsed(PyObject *Py_UNUSED(module), PyObject *source) {
    handle *h;
    if (!PyBytes_Check(source)) return to_handle(source, &h) ? describe(&h->tokenizer->model) : NULL;
    bpe_tokenizer *t = calloc(1, sizeof *t);
    if (!t) return PyErr_NoMemory();
    bpe_status status =
        copy_and_parse(t, (span){(uint8_t *)PyBytes_AsString(source), (size_t)PyBytes_Size(source)});
    PyObject *result = status == BPE_OK ? describe(&t->model) : fail(status, t->model.fault);
    bpe_free(t);
    return result;
}

// %% nbs/02_csrc/27_binding_encoding.ipynb cell 1 fence 0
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

static PyObject *list_of_ids(handle *h, id_list ids) {
    PyObject *list = PyList_New((Py_ssize_t)ids.count);
    for (size_t i = 0; list && i < ids.count; i++) {
        PyObject **number = &h->numbers[ids.items[i]];
        if (!*number && !(*number = PyLong_FromUnsignedLong(ids.items[i]))) Py_CLEAR(list);
        else PyList_SetItem(list, (Py_ssize_t)i, Py_NewRef(*number));
    }
    return list;
}

static PyObject *fail_to_encode(const bpe_encoder *e, bpe_status status) {
    if (status == BPE_MISSING_BYTE) return fail_on_byte(e->missing_byte);
    return fail(status,
                status == BPE_OVER_LIMIT ? "4 GiB of text without a safe cut: divide it yourself" : NULL);
}

static PyObject *py_encode(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    handle *h;
    const uint8_t *allowed;
    Py_buffer text;
    if (count != 4) return PyErr_Format(PyExc_TypeError, "encode takes a handle, a text, a mask and flags");
    long flags = PyLong_AsLong(args[3]);
    if (flags < 0) return PyErr_Format(PyExc_ValueError, "flags must be a whole number");
    if (!to_handle(args[0], &h) || !to_allowed(h, args[2], &allowed) || !view_text(args[1], &text))
        return NULL;
    bpe_encoder *e = take_encoder(h, (unsigned)flags);
    PyObject *result = NULL;
    if (e) {
        unlocked u;
        if (text.len >= WORTH_UNLOCKING) e->poller = unlock(&u, Py_None, NULL);
        bpe_status status = encode_text(e, span_of(&text), allowed);
        if (text.len >= WORTH_UNLOCKING) relock(&u);
        GUARDED(h->capsule, h->capsule,
                result = status == BPE_OK ? list_of_ids(h, e->out) : fail_to_encode(e, status));
        return_encoder(h, e);
    }
    PyBuffer_Release(&text);
    return result;
}

// %% nbs/02_csrc/27_binding_encoding.ipynb cell 5 fence 0
enum { AS_SEGMENTS = 1 << 17, AS_PIECES = 1 << 18, LAST_GOES_ON = 1 << 20 };

static bpe_status encode_each(bpe_encoder *e, const Py_buffer *texts, size_t count, const uint8_t *allowed,
                              double dropout, uint64_t first_seed, uint64_t *ends) {
    unsigned flags = e->flags;
    dropper d = {e, (uint64_t)(dropout * 0x1p53), 0};
    e->segmenter.on_text = dropout ? dropout_segment : encode_segment;
    e->segmenter.text_context = dropout ? (void *)&d : e;
    for (size_t i = 0; i < count; i++) {
        e->flags = flags;
        if (i) e->flags &= ~CONTINUES;
        e->segmenter.place = AFTER_TOKEN;
        if (i == count - 1 && flags & LAST_GOES_ON) e->flags &= ~(unsigned)BPE_ADD_EOS;
        span text = span_of(&texts[i]);
        if (i == 0 || !(flags & AS_PIECES)) d.state = scrambled(first_seed + i);
        TRY(flags & AS_PIECES     ? (dropout ? dropout_piece(&d, text) : encode_piece(e, text))
            : flags & AS_SEGMENTS ? visit_ordinary(&e->segmenter, text)
                                  : encode_text(e, text, allowed));
        ends[i] = e->out.count;
    }
    return BPE_OK;
}

static PyObject *copy_out(const void *data, size_t size) {
    return PyByteArray_FromStringAndSize(data, (Py_ssize_t)size);
}

static PyObject *py_encode_many(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    PyObject *tuple, *mask, *poll, *result = NULL;
    const uint8_t *allowed;
    unsigned flags;
    size_t count;
    Py_buffer *texts;
    double dropout;
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "O&O!OIdKO", to_handle, &h, &PyTuple_Type, &tuple, &mask, &flags, &dropout,
                          &seed, &poll) ||
        !to_allowed(h, mask, &allowed) || !(texts = view_texts(tuple, &count)))
        return NULL;
    uint64_t *ends = new_table(count, sizeof *ends);
    bpe_encoder *e = ends ? take_encoder(h, flags) : (bpe_encoder *)PyErr_NoMemory();
    if (e) {
        unlocked u;
        e->poller = unlock(&u, poll, NULL);
        bpe_status status = encode_each(e, texts, count, allowed, dropout, seed, ends);
        relock(&u);
        result = status == BPE_OK ? Py_BuildValue("NN", copy_out(e->out.items, 4 * e->out.count),
                                                  copy_out(ends, 8 * count))
                                  : fail_to_encode(e, status);
        return_encoder(h, e);
    }
    free(ends);
    release_texts(texts, count);
    return result;
}

// %% nbs/02_csrc/27_binding_encoding.ipynb cell 6 fence 0
static bpe_status list_pieces_of(void *list, span text, size_t start, const size_t *ends, size_t count) {
    for (size_t i = 0; i < count; start = ends[i++]) {
        PyObject *piece = bytes_of((span){text.data + start, ends[i] - start});
        bool appended = piece && PyList_Append(list, piece) == 0;
        Py_XDECREF(piece);
        if (!appended) return BPE_NO_MEMORY;
    }
    return BPE_OK;
}

static PyObject *py_split(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    Py_buffer text;
    int use_blocks;
    if (!PyArg_ParseTuple(args, "O&y*p", to_handle, &h, &text, &use_blocks)) return NULL;
    PyObject *pieces = PyList_New(0);
    splitter s = h->tokenizer->splitter;
    s.use_blocks &= use_blocks;
    if (pieces && split_text(&s, span_of(&text), list_pieces_of, pieces) != BPE_OK) Py_CLEAR(pieces);
    free(s.room.items);
    PyBuffer_Release(&text);
    return pieces ? pieces : PyErr_NoMemory();
}

static PyObject *py_utf8_prefix(PyObject *Py_UNUSED(module), PyObject *bytes) {
    char *data;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0) return NULL;
    return PyLong_FromSize_t(utf8_prefix((span){(uint8_t *)data, (size_t)size}));
}

static PyObject *py_find_cut(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    Py_buffer text;
    Py_ssize_t from, limit;
    int for_counting;
    if (!PyArg_ParseTuple(args, "O&y*nnp", to_handle, &h, &text, &from, &limit, &for_counting)) return NULL;
    size_t cut =
        limit > 0 ? find_cut(h->tokenizer, span_of(&text), (size_t)from, (size_t)limit, for_counting) : 0;
    PyBuffer_Release(&text);
    return PyLong_FromSize_t(cut);
}

// %% nbs/02_csrc/28_binding_decoding.ipynb cell 1 fence 0
#define DECODE_BATCH 512
#define SKIP_UNKNOWN (1u << 21) /* a flag, beside BPE_SKIP_SPECIAL and CONTINUES */

static NEVER_INLINE bpe_status append_slowly(handle *h, uint32_t id, unsigned flags, byte_list *text) {
    if (!is_public(&h->tokenizer->model, id)) return flags & SKIP_UNKNOWN ? BPE_OK : BPE_UNKNOWN_ID;
    bool special = h->tokenizer->added_flags[id] & SPECIAL;
    span token = token_of(&h->tokenizer->model, id);
    if (special && flags & BPE_SKIP_SPECIAL) return BPE_OK;
    if (!special && token.length < COPY_SLACK) {
        memcpy(h->short_tokens[id].bytes, token.data, token.length);
        h->short_tokens[id].length = (uint8_t)token.length;
    }
    TRY(byte_list_reserve(text, token.length + DECODE_BATCH * COPY_SLACK));
    memcpy(text->items + text->count, token.data, token.length);
    text->count += token.length;
    return BPE_OK;
}

/* On BPE_UNKNOWN_ID, *done is the position of that id. */
static bpe_status append_tokens(handle *h, const uint32_t *ids, size_t count, unsigned flags, byte_list *text,
                                size_t *done) {
    TRY(byte_list_reserve(text, DECODE_BATCH * COPY_SLACK));
    const short_token *known = h->short_tokens;
    const uint32_t vocab_size = h->tokenizer->model.vocab_size;
    for (size_t i = 0; i < count; i++) {
        uint8_t *next = text->items + text->count;
        for (size_t length; i < count && ids[i] < vocab_size && (length = known[ids[i]].length);
             i++, next += length)
            memcpy(next, &known[ids[i]], COPY_SLACK);
        text->count = (size_t)(next - text->items);
        if (i < count) TRY(append_slowly(h, ids[ *done = i], flags, text));
    }
    return BPE_OK;
}

// %% nbs/02_csrc/28_binding_decoding.ipynb cell 1 fence 1
/* A number that does not fit becomes BPE_NO_ID, which is never valid. */
static bool read_list(PyObject *list, size_t first, size_t count, uint32_t *ids) {
    for (size_t i = 0; i < count; i++) {
        PyObject *item = PyList_GetItem(list, (Py_ssize_t)(first + i));
        if (!item) return false;
        int overflow;
        bool plain = PyLong_CheckExact(item);
        if (!plain) Py_INCREF(item); /* its __index__ could empty the list */
        long id = PyLong_AsLongAndOverflow(item, &overflow);
        if (!plain) Py_DECREF(item);
        if (id == -1 && PyErr_Occurred()) return false;
        ids[i] = id < 0 || id >= MAX_IDS ? BPE_NO_ID : (uint32_t)id;
    }
    return true;
}

/* From a list of ints, or else from a buffer of uint32. Returns the position of an unknown id, or None. */
static PyObject *decode_into(handle *h, PyObject *list, span buffer, unsigned flags, byte_list *text,
                             bool *strip) {
    uint32_t ids[DECODE_BATCH];
    size_t total = list ? (size_t)PyList_Size(list) : buffer.length / 4;
    for (size_t first = 0, count, done = 0; first < total; first += count) {
        bool starts =
            !text->count && !(flags & CONTINUES); /* the first id to be shown may lose a prefix space */
        count = starts ? 1 : smaller(DECODE_BATCH, total - first);
        if (!list) memcpy(ids, buffer.data + 4 * first, 4 * count);
        else if (!read_list(list, first, count, ids)) return NULL;
        bpe_status status = append_tokens(h, ids, count, flags, text, &done);
        if (status != BPE_OK)
            return status == BPE_UNKNOWN_ID ? PyLong_FromSize_t(first + done) : PyErr_NoMemory();
        if (starts && text->count) *strip = has_prefix_space(&h->tokenizer->model, ids[0]);
    }
    return Py_NewRef(Py_None);
}

/* Returns bytes; or with the name of an error handler, a str; or the position of the first unknown id. */
static PyObject *py_decode(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    PyObject *source;
    unsigned flags;
    const char *errors;
    Py_buffer view = {0};
    if (!PyArg_ParseTuple(args, "O&OIz", to_handle, &h, &source, &flags, &errors) ||
        (!PyList_Check(source) && PyObject_GetBuffer(source, &view, PyBUF_SIMPLE) < 0))
        return NULL;
    byte_list text = {0};
    bool strip = false;
    PyObject *result, *list = PyList_Check(source) ? source : NULL;
    GUARDED(h->capsule, source, result = decode_into(h, list, span_of(&view), flags, &text, &strip));
    if (result == Py_None) {
        Py_DECREF(result);
        const char *bytes = text.items ? (char *)text.items + strip : "";
        Py_ssize_t size = (Py_ssize_t)text.count - strip;
        result = errors ? PyUnicode_DecodeUTF8(bytes, size, errors) : PyBytes_FromStringAndSize(bytes, size);
    }
    PyBuffer_Release(&view);
    free(text.items);
    return result;
}

// %% nbs/02_csrc/29_binding_training.ipynb cell 1 fence 0
static int to_pieces(PyObject *triple, piece_list *pieces) {
    PyObject *data, *ends, *counts;
    if (!PyArg_ParseTuple(triple, "SSS", &data, &ends, &counts)) return false;
    *pieces = (piece_list){(void *)PyBytes_AsString(data), (void *)PyBytes_AsString(ends),
                           (void *)PyBytes_AsString(counts), (size_t)PyBytes_Size(ends) / 8};
    bool valid = PyBytes_Size(counts) == PyBytes_Size(ends);
    for (size_t i = 0; valid && i < pieces->count; i++)
        valid = pieces->counts[i] && pieces->ends[i] > (i ? pieces->ends[i - 1] : 0) &&
                pieces->ends[i] <= (uint64_t)PyBytes_Size(data);
    if (!valid)
        PyErr_SetString(PyExc_ValueError,
                        "every piece must have at least one byte and a count of at least 1");
    return valid;
}

static PyObject *pieces_of(const counter *c) {
    Py_ssize_t size = 8 * (Py_ssize_t)c->ends.count;
    PyObject *counts = PyBytes_FromStringAndSize(NULL, size);
    if (counts) list_counts(c, (void *)PyBytes_AsString(counts));
    return Py_BuildValue("NNN", PyBytes_FromStringAndSize((char *)c->data.items, (Py_ssize_t)c->data.count),
                         PyBytes_FromStringAndSize((char *)c->ends.items, size), counts);
}

// %% nbs/02_csrc/29_binding_training.ipynb cell 1 fence 1
static PyObject *py_count(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    PyObject *tuple, *poll;
    size_t count;
    Py_buffer *texts;
    if (!PyArg_ParseTuple(args, "O&O!O", to_handle, &h, &PyTuple_Type, &tuple, &poll) ||
        !(texts = view_texts(tuple, &count)))
        return NULL;
    counter c = {0};
    unlocked u;
    poller w = unlock(&u, poll, NULL);
    bpe_status status = BPE_OK;
    for (size_t i = 0; i < count && status == BPE_OK; i++)
        status = count_text(&c, h->tokenizer, &w, span_of(&texts[i]));
    relock(&u);
    release_texts(texts, count);
    PyObject *result = status == BPE_OK ? pieces_of(&c) : fail(status, NULL);
    free_counter(&c);
    return result;
}

/* Add up the pieces that an iterable yields, holding only one of its items at a time. */
static PyObject *py_add_up(PyObject *Py_UNUSED(module), PyObject *iterable) {
    PyObject *iterator = PyObject_GetIter(iterable), *item;
    counter c = {0};
    while (!PyErr_Occurred() && (item = PyIter_Next(iterator))) {
        piece_list pieces;
        if (to_pieces(item, &pieces)) {
            unlocked u;
            poller w = unlock(&u, Py_None, NULL);
            bpe_status status = add_pieces(&c, &w, pieces);
            relock(&u);
            if (status != BPE_OK) fail(status, "a piece's count passes 2**64: scale the counts down");
        }
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    PyObject *result = PyErr_Occurred() ? NULL : pieces_of(&c);
    free_counter(&c);
    return result;
}

// %% nbs/02_csrc/29_binding_training.ipynb cell 1 fence 2
static PyObject *py_train(PyObject *Py_UNUSED(module), PyObject *args) {
    handle *h;
    piece_list pieces;
    unsigned long long merge_count, min_frequency, max_token_bytes, max_vocab_bytes;
    unsigned tie_break, flags;
    PyObject *poll;
    if (!PyArg_ParseTuple(args, "O&O&KIKKKIO", to_handle, &h, to_pieces, &pieces, &merge_count, &tie_break,
                          &min_frequency, &max_token_bytes, &max_vocab_bytes, &flags, &poll))
        return NULL;
    for (bool finished = false; !finished;)
        if (PyErr_CheckSignals() || finish_under_lock(h, &finished) != BPE_OK)
            return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    unlocked u;
    trainer t = {.base = h->tokenizer,
                 .options = {(size_t)merge_count, (tie_rule)tie_break, min_frequency ? min_frequency : 1,
                             max_token_bytes, max_vocab_bytes, flags}};
    poller w = unlock(&u, poll, &t.merges);
    t.poller = &w;
    if (pieces.count && pieces.ends[pieces.count - 1] > 1 << 20)
        release_free_memory(); /* what counting left behind */
    bpe_status status = train(&t, pieces);
    relock(&u);
    PyObject *result =
        status == BPE_OK ? Py_BuildValue("Ni", copy_out(t.merges.items, 4 * t.merges.count), t.out_of_bytes)
        : status == BPE_MISSING_BYTE
            ? fail_on_byte(t.missing_byte)
            : fail(status, "training takes 2 GiB of distinct pieces, and counts that total under 2**64: "
                           "use a split or a sample");
    free(t.merges.items);
    return result;
}

// %% nbs/02_csrc/29_binding_training.ipynb cell 5 fence 0
static PyMethodDef functions[] = {
    {"load", py_load, METH_O, NULL},
    {"parsed", py_parsed, METH_O, NULL},
    {"needs_python", py_needs_python, METH_O, NULL},
    {"encode", (PyCFunction)(void (*)(void))py_encode, METH_FASTCALL, NULL},
    {"encode_many", py_encode_many, METH_VARARGS, NULL},
    {"decode", py_decode, METH_VARARGS, NULL},
    {"split", py_split, METH_VARARGS, NULL},
    {"utf8_prefix", py_utf8_prefix, METH_O, NULL},
    {"find_cut", py_find_cut, METH_VARARGS, NULL},
    {"count", py_count, METH_VARARGS, NULL},
    {"add_up", py_add_up, METH_O, NULL},
    {"train", py_train, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

#define QUOTED(text) #text
#define QUOTED_VALUE(macro) QUOTED(macro)

PyMODINIT_FUNC PyInit__engine(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "bpe_nbdev._engine",
                                     .m_methods = functions};
    PyObject *os = PyImport_ImportModule("os"),
             *random = os ? PyObject_CallMethod(os, "urandom", "i", 8) : NULL;
    if (random && !hash_seed) hash_seed = read_u64((uint8_t *)PyBytes_AsString(random));
    PyObject *module = random ? PyModule_Create(&definition) : NULL;
    Py_XDECREF(random);
    Py_XDECREF(os);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    if (module && PyModule_AddStringConstant(module, "SOURCE_DIGEST", QUOTED_VALUE(SOURCE_DIGEST)) < 0)
        Py_CLEAR(module);
    return module;
}
