// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/39_module.ipynb cell 1 fence 0
#include "binding.c"
#include "binding_text.c"
#include "binding_encoding.c"
#include "binding_many.c"
#include "binding_decoding.c"
#include "binding_files.c"
#include "binding_training.c"
#include "offsets.c"
#include "rows.c"
#include "shortcut.c"

static PyMethodDef functions[] = {
    {"load", py_load, METH_O, NULL},
    {"parsed", py_parsed, METH_O, NULL},
    {"needs_python", py_needs_python, METH_O, NULL},
    {"encode", (PyCFunction)(void (*)(void))py_encode, METH_FASTCALL, NULL},
    {"encode_many", py_encode_many, METH_VARARGS, NULL},
    {"offsets", py_offsets, METH_VARARGS, NULL},
    {"shortcut", py_shortcut, METH_VARARGS, NULL},
    {"take_shortcut", (PyCFunction)(void (*)(void))py_take_shortcut, METH_FASTCALL, NULL},
    {"fill_rows", py_fill_rows, METH_VARARGS, NULL},
    {"encode_usual", (PyCFunction)(void (*)(void))py_encode_usual, METH_FASTCALL, NULL},
    {"id_lists", py_id_lists, METH_VARARGS, NULL},
    {"decode", (PyCFunction)(void (*)(void))py_decode, METH_FASTCALL, NULL},
    {"decode_bytes", py_decode_bytes, METH_VARARGS, NULL},
    {"split", py_split, METH_VARARGS, NULL},
    {"utf8_prefix", py_utf8_prefix, METH_O, NULL},
    {"texts_at", py_texts_at, METH_VARARGS, NULL},
    {"places_between", py_places_between, METH_VARARGS, NULL},
    {"filled_places", py_filled_places, METH_VARARGS, NULL},
    {"count_byte", py_count_byte, METH_VARARGS, NULL},
    {"unix_newlines", py_unix_newlines, METH_O, NULL},
    {"json_places", py_json_places, METH_VARARGS, NULL},
    {"take", py_take, METH_VARARGS, NULL},
    {"spellings", py_spellings, METH_VARARGS, NULL},
    {"find_cut", py_find_cut, METH_VARARGS, NULL},
    {"count", py_count, METH_VARARGS, NULL},
    {"add_up", py_add_up, METH_VARARGS, NULL},
    {"new_total", py_new_total, METH_NOARGS, NULL},
    {"add_to", py_add_to, METH_VARARGS, NULL},
    {"take_bucket", py_take_bucket, METH_VARARGS, NULL},
    {"select", py_select, METH_VARARGS, NULL},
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
    use_vectors = has_vectors();
    PyObject *module = random && make_owner_type() ? PyModule_Create(&definition) : NULL;
    Py_XDECREF(random);
    Py_XDECREF(os);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    if (module && PyModule_AddStringConstant(module, "SOURCE_DIGEST", QUOTED_VALUE(SOURCE_DIGEST)) < 0)
        Py_CLEAR(module);
    if (module && !add_stream_type(module)) Py_CLEAR(module);
    return module;
}
