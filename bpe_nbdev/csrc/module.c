// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/39_module.ipynb cell 1 fence 0
#include "binding.c"
#include "binding_text.c"
#include "binding_encoding.c"
#include "binding_many.c"
#include "binding_decoding.c"
#include "binding_methods.c"
#include "binding_files.c"
#include "binding_merges.c"
#include "binding_training.c"
#include "offsets.c"
#include "binding_offsets.c"
#include "rows.c"
#include "columns.c"
#include "shortcut.c"
#include "int_lists.c"
#include "runs.c"
#include "last_merges.c"

#define FAST_CALL(function) (PyCFunction)(void (*)(void)) function, METH_FASTCALL
#define DIRECT_CALL(function) FAST_CALL(function) | METH_KEYWORDS

static PyMethodDef functions[] = {
    {"load", py_load, METH_O, NULL},
    {"parsed", py_parsed, METH_O, NULL},
    {"needs_python", py_needs_python, METH_O, NULL},
    {"encode", FAST_CALL(py_encode), NULL},
    {"encode_many", py_encode_many, METH_VARARGS, NULL},
    {"offsets", py_offsets, METH_VARARGS, NULL},
    {"columns", py_columns, METH_VARARGS, NULL},
    {"shortcut", py_shortcut, METH_VARARGS, NULL},
    {"take_shortcut", FAST_CALL(py_take_shortcut), NULL},
    {"id_lists", py_id_lists, METH_VARARGS, NULL},
    {"decode", py_decode, METH_VARARGS, NULL},
    {"try_encode", DIRECT_CALL(py_try_encode), NULL},
    {"try_encode_array", DIRECT_CALL(py_try_encode_array), NULL},
    {"try_count", DIRECT_CALL(py_try_count), NULL},
    {"try_encode_batch", DIRECT_CALL(py_try_encode_batch), NULL},
    {"try_decode", DIRECT_CALL(py_try_decode), NULL},
    {"try_decode_bytes", DIRECT_CALL(py_try_decode_bytes), NULL},
    {"try_decode_batch", DIRECT_CALL(py_try_decode_batch), NULL},
    {"try_token_id", DIRECT_CALL(py_try_token_id), NULL},
    {"try_token_bytes", DIRECT_CALL(py_try_token_bytes), NULL},
    {"without_surrogates", py_without_surrogates, METH_O, NULL},
    {"try_call_transformers", DIRECT_CALL(py_try_call_transformers), NULL},
    {"try_encode_transformers", DIRECT_CALL(py_try_encode_transformers), NULL},
    {"limit_vectors", py_limit_vectors, METH_VARARGS, NULL},
    {"split", py_split, METH_VARARGS, NULL},
    {"utf8_prefix", py_utf8_prefix, METH_O, NULL},
    {"texts_at", py_texts_at, METH_VARARGS, NULL},
    {"offsets_between", py_offsets_between, METH_VARARGS, NULL},
    {"filled_offsets", py_filled_offsets, METH_VARARGS, NULL},
    {"count_byte", py_count_byte, METH_VARARGS, NULL},
    {"unix_newlines", py_unix_newlines, METH_O, NULL},
    {"json_offsets", py_json_offsets, METH_VARARGS, NULL},
    {"json_merges", py_json_merges, METH_O, NULL},
    {"take", py_take, METH_VARARGS, NULL},
    {"spellings", py_spellings, METH_VARARGS, NULL},
    {"find_cut", py_find_cut, METH_VARARGS, NULL},
    {"count", py_count, METH_VARARGS, NULL},
    {"add_up", py_add_up, METH_VARARGS, NULL},
    {"new_total", py_new_total, METH_NOARGS, NULL},
    {"add_to", py_add_to, METH_VARARGS, NULL},
    {"new_pieces", py_new_pieces, METH_VARARGS, NULL},
    {"copy_pieces", py_copy_pieces, METH_VARARGS, NULL},
    {"bucket_sizes", py_bucket_sizes, METH_O, NULL},
    {"move_bucket", py_move_bucket, METH_VARARGS, NULL},
    {"select", py_select, METH_VARARGS, NULL},
    {"train", py_train, METH_VARARGS, NULL},
    {"last_merges", py_last_merges, METH_O, NULL},
    {"add_pair_counts", py_add_pair_counts, METH_VARARGS, NULL},
    {"count_runs", py_count_runs, METH_VARARGS, NULL},
    {"small_ints", py_small_ints, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

// %% nbs/02_csrc/39_module.ipynb cell 2 fence 0
static const struct {
    const char *name;
    long value;
} flags_by_name[] = {
    {"ALLOW_SPECIAL", BPE_ALLOW_SPECIAL},
    {"ADD_BOS", BPE_ADD_BOS},
    {"ADD_EOS", BPE_ADD_EOS},
    {"DROP_MISSING", BPE_DROP_MISSING},
    {"SKIP_SPECIAL", BPE_SKIP_SPECIAL},
    {"SKIP_UNKNOWN", BPE_SKIP_UNKNOWN},
    {"HEAP_ONLY", HEAP_ONLY},
    {"AS_PIECES", AS_PIECES},
    {"AS_FRAGMENTS", AS_FRAGMENTS},
    {"FIRST_CONTINUES", CONTINUES},
    {"LAST_GOES_ON", LAST_GOES_ON},
    {"NARROW_IDS", NARROW_IDS},
    {"LEND_IDS", LEND_IDS},
    {"FROM_ZERO", FROM_ZERO},
};

#define QUOTED(text) #text
#define QUOTED_VALUE(macro) QUOTED(macro)

static bool add_constants(PyObject *module) {
    for (size_t i = 0; i < COUNT_OF(flags_by_name); i++)
        if (PyModule_AddIntConstant(module, flags_by_name[i].name, flags_by_name[i].value) < 0) return false;
    return PyModule_AddStringConstant(module, "SOURCE_DIGEST", QUOTED_VALUE(SOURCE_DIGEST)) == 0;
}

// %% nbs/02_csrc/39_module.ipynb cell 2 fence 1
static bool draw_hash_seed(void) {
    if (hash_seed) return true; /* tables that were built with it may still be in use */
    PyObject *os = PyImport_ImportModule("os");
    PyObject *random = os ? PyObject_CallMethod(os, "urandom", "i", 8) : NULL;
    Py_XDECREF(os);
    if (!random) return false;
    hash_seed = read_u64((uint8_t *)PyBytes_AsString(random));
    Py_DECREF(random);
    return true;
}

PyMODINIT_FUNC PyInit__engine(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "bpe_nbdev._engine",
                                     .m_methods = functions};
    host_vectors = best_vectors();
    if (!draw_hash_seed() || !intern_names() || !make_owner_type()) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    if (!add_constants(module) || !add_stream_type(module) || !add_method_type(module)) Py_CLEAR(module);
    return module;
}
