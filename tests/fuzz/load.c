/* Any bytes are refused as a native file, or make a tokenizer that works. */
#include "../c/harness.h"

/* Let the last sections take whatever is left of the file, so that their claimed sizes add up. */
static void fit_sections(uint8_t *file, size_t size, size_t count) {
    size_t left = size - SIZES_AT - 4 * count;
    for (size_t i = 0; i < count; i++) {
        size_t length = i == count - 1 ? left : smaller(read_u32(file + 32 + 4 * i), left);
        write_u32(file + 32 + 4 * i, length);
        left -= length;
    }
}

static void try_file(span file) {
    bpe_tokenizer *t;
    bpe_status status = bpe_load_memory(file.data, file.length, &t);
    CHECK((status == BPE_OK) == (t != NULL));
    if (!t) return;
    tables_are_true = !t->splitter.tables;
    check_text(t, t->model.sections[TOKEN_DATA]);
    check_text(t, t->model.sections[METADATA]);
    for (uint32_t id = 0; id <= bpe_vocab_size(t); id++) {
        size_t length;
        const char *token = bpe_token_bytes(t, id, &length);
        uint32_t special = bpe_special_id(t, token, length);
        CHECK(special == BPE_NO_ID || t->added_flags[special] & MARKED ||
              !compare_spans(token_of(&t->model, special), token_of(&t->model, id)));
    }
    bpe_free(t);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_file((span){data, size});
    if (size < HEADER_SIZE) return 0;
    uint8_t *file = (uint8_t *)exact_copy((span){data, size}).data;
    uint32_t version = file[8] == 1 ? 1 : FORMAT_VERSION;
    fit_sections(file, size, version == 1 ? FALLBACK : SECTION_COUNT);
    seal(file, size, version);
    if (memcmp(file, data, size)) try_file((span){file, size});
    free(file);
    return 0;
}
