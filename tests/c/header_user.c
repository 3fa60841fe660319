/* Uses every function of bpe.h as its comments describe. The vocabulary: 256 is "hi", 257 is <s>, 258 is
 * </s>. */
#include <assert.h>
#include <errno.h>
#include <string.h>

#include "bpe.h"
#include "tokenizer_data.h"

static void encode_and_decode(const bpe_tokenizer *t) {
    uint32_t ids[8] = {7};
    size_t count, length;
    assert(bpe_encode(t, "hi\0!", 4, 0, NULL, 0, &count) == BPE_BUFFER_TOO_SMALL && count == 3);
    assert(bpe_encode(t, "hi\0!", 4, 0, ids, 2, &count) == BPE_BUFFER_TOO_SMALL && ids[0] == 7);
    assert(bpe_encode(t, NULL, 0, 0, NULL, 0, &count) == BPE_OK && count == 0);
    assert(bpe_encode(t, "x", 1, BPE_SKIP_SPECIAL, ids, 8, &count) == BPE_BAD_ARGUMENT);
    assert(bpe_encode(t, "hi", 2, BPE_ADD_BOS | BPE_ADD_EOS, ids, 8, &count) == BPE_OK && count == 3);
    assert(ids[0] == 257 && ids[1] == 256 && ids[2] == 258);

    char text[16] = "...............";
    assert(bpe_decode(t, ids, 3, 0, NULL, 0, &length) == BPE_BUFFER_TOO_SMALL && length == 9);
    assert(bpe_decode(t, ids, 3, 0, text, 16, &length) == BPE_OK && !strcmp(text, "<s>hi</s>......"));
    assert(bpe_decode(t, ids, 3, BPE_SKIP_SPECIAL, text, 2, &length) == BPE_OK && !memcmp(text, "hi>", 3));
    ids[1] = 259;
    assert(bpe_decode(t, ids, 3, 0, text, 16, &length) == BPE_UNKNOWN_ID);
}

static void allow_one_special_token(const bpe_tokenizer *t) {
    bpe_encoder *e;
    uint32_t ids[8];
    size_t count;
    assert(bpe_encoder_new(t, &e) == BPE_OK);
    assert(bpe_encoder_encode(e, "<s></s>", 7, 0, ids, 8, &count) == BPE_OK && count == 7);
    assert(bpe_encoder_allow(e, 256, true) == BPE_NO_SUCH_TOKEN && bpe_encoder_allow(e, 258, true) == BPE_OK);
    assert(bpe_encoder_encode(e, "<s></s>", 7, 0, ids, 8, &count) == BPE_OK && count == 4 && ids[3] == 258);
    assert(bpe_encoder_encode(e, "<s></s>", 7, BPE_ALLOW_SPECIAL, ids, 8, &count) == BPE_OK && count == 2);
    bpe_encoder_free(e);
    bpe_encoder_free(NULL);
}

int main(void) {
    bpe_tokenizer *t;
    size_t length;
    assert(bpe_load_file("absent.bpe", &t) == BPE_CANNOT_READ && errno == ENOENT && !t);
    assert(bpe_load_file("bpe.h", &t) == BPE_NOT_A_TOKENIZER);
    assert(bpe_load_file("custom.bpe", &t) == BPE_NEEDS_PYTHON && !t);
    assert(bpe_load_memory(bpe_tokenizer_data, bpe_tokenizer_data_size - 1, &t) == BPE_TRUNCATED);
    assert(strstr(bpe_status_text(BPE_TRUNCATED), "truncated"));
    bpe_free(NULL);

    assert(bpe_load_memory(bpe_tokenizer_data, bpe_tokenizer_data_size, &t) == BPE_OK);
    assert(bpe_vocab_size(t) == 259 && bpe_bos_id(t) == 257 && bpe_eos_id(t) == 258 &&
           bpe_pad_id(t) == BPE_NO_ID);
    assert(bpe_special_id(t, "</s>", 4) == 258 && bpe_special_id(t, "</s>!", 5) == BPE_NO_ID);
    assert(!memcmp(bpe_token_bytes(t, 256, &length), "hi", 2) && length == 2);
    assert(!bpe_token_bytes(t, 259, &length) && length == 0);
    encode_and_decode(t);
    allow_one_special_token(t);
    bpe_free(t);
    return 0;
}
