// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/29_binding.ipynb cell 1 fence 0
#include <Python.h>
#include <stdlib.h>
#include <time.h>

#ifdef __linux__
#include <sys/mman.h>
#define HUGE_PAGE (1 << 21)
static void advise_table(void *address, size_t size) {
    if (size >= HUGE_PAGE)
        madvise((void *)((uintptr_t)address & ~(uintptr_t)4095), size + (uintptr_t)address % 4096,
                MADV_HUGEPAGE);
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

static unsigned most_vectors = 2; /* tests lower it */
#define BPE_MOST_VECTORS most_vectors

#include "bpe.c"
#include "cuts.c"
#include "count.c"
#include "totals.c"
#include "train.c"
#include "train_start.c"
#include "train_parity.c"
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
                        "or drop such bytes with drop_missing=True",
                        byte);
}

// %% nbs/02_csrc/29_binding.ipynb cell 6 fence 0
typedef struct {
    PyThreadState *thread;
    PyObject *poll;        /* called with the number of merges so far; or None */
    const id_list *merges; /* or NULL */
    clock_t polled;
} unlocked;

static bool poll_python(void *context) {
    unlocked *u = context;
    clock_t now = clock();
    if (!u->polled) u->polled = now; /* not sooner, as a short call should not pay for reading the clock */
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
    *u = (unlocked){.poll = poll, .merges = merges};
    u->thread = PyEval_SaveThread();
    return (poller){poll_python, u, 0};
}

static void relock(unlocked *u) { PyEval_RestoreThread(u->thread); }

/* For one quick pass over so many bytes. A short one is not worth the wait for the lock afterwards. */
static PyThreadState *unlock_for(size_t bytes) { return bytes >= 1 << 16 ? PyEval_SaveThread() : NULL; }

static void relock_after(PyThreadState *thread) {
    if (thread) PyEval_RestoreThread(thread);
}

// %% nbs/02_csrc/29_binding.ipynb cell 7 fence 0
/* clang-format off */
#define EACH_NAME(X) \
    X(allowed_special) X(bos) X(eos) X(drop_missing) X(errors) X(threads) X(skip_special) X(skip_unknown) \
    X(_handle) X(_batch) X(_known_ids) X(decode) X(decode_bytes) \
    X(_tokenizer) X(_bpe_nbdev_shortcuts) X(call) X(data) X(_encodings) X(_n_sequences) X(is_cpu) X(data_ptr)
/* clang-format on */
#define AS_NUMBER(name) NAME_##name,
#define AS_STRING(name) #name,

enum { EACH_NAME(AS_NUMBER) NAME_COUNT };
static PyObject *names[NAME_COUNT];

static bool intern_names(void) {
    const char *strings[] = {EACH_NAME(AS_STRING)};
    for (int i = 0; i < NAME_COUNT; i++)
        if (!(names[i] = PyUnicode_InternFromString(strings[i]))) return false;
    return true;
}

static bool add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromSpec(spec);
    bool added = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return added;
}

// %% nbs/02_csrc/29_binding.ipynb cell 8 fence 0
#ifdef Py_GIL_DISABLED
#define GUARDED(first, second, statement)                                                                    \
    Py_BEGIN_CRITICAL_SECTION2(first, second);                                                               \
    statement;                                                                                               \
    Py_END_CRITICAL_SECTION2()
#else
#define GUARDED(first, second, statement) statement
#endif

// %% nbs/02_csrc/29_binding.ipynb cell 8 fence 1
#define MAX_IDLE 64

typedef struct {
    bpe_tokenizer *tokenizer;
    bpe_encoder *idle[MAX_IDLE];
    size_t idle_count;
    counter spare[MAX_IDLE]; /* empty, but with their memory */
    size_t spare_count;
    id_list spare_ids[MAX_IDLE]; /* the same */
    size_t spare_ids_count;
    PyThread_type_lock building; /* held while the trie is built */
    PyObject *capsule;           /* which owns this */
} handle;

static void free_handle(handle *h) {
    while (h->idle_count) bpe_encoder_free(h->idle[--h->idle_count]);
    while (h->spare_count) free_counter(&h->spare[--h->spare_count]);
    while (h->spare_ids_count) free(h->spare_ids[--h->spare_ids_count].items);
    if (h->building) PyThread_free_lock(h->building);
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
    e->segmenter.on_token = emit_id;
    e->segmenter.text_context = e->segmenter.token_context = e;
    return e;
}

static void return_encoder(handle *h, bpe_encoder *e) {
    trim_scratch(e, KEPT_SCRATCH);
    bool kept;
    GUARDED(h->capsule, h->capsule, if ((kept = h->idle_count < MAX_IDLE)) h->idle[h->idle_count++] = e);
    if (!kept) bpe_encoder_free(e);
}

// %% nbs/02_csrc/29_binding.ipynb cell 9 fence 0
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
    PyObject *capsule = status == BPE_OK ? PyCapsule_New(h, "tokenizer", free_handle_capsule)
                                         : fail(status, t ? t->model.fault : NULL);
    if (capsule) h->capsule = capsule;
    else free_handle(h);
    return capsule;
}

// %% nbs/02_csrc/29_binding.ipynb cell 9 fence 1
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
