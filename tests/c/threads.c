/* threads TEXT TOKENIZER...: several threads encode, decode, count and train with one tokenizer. */
#include <pthread.h>

#include "harness.h"

static span text;
static id_list expected;

static void *work(void *tokenizer) {
    bpe_encoder *e;
    CHECK(bpe_encoder_new(tokenizer, &e) == BPE_OK);
    id_list ids = fast_ids(e, text, BPE_ALLOW_SPECIAL | BPE_DROP_MISSING), merges;
    CHECK(same_ids(ids, expected));
    check_decoding(tokenizer, ids, text, is_lossless(tokenizer));
    CHECK(learn_from(tokenizer, text, BY_FIRST, &merges) == BPE_OK);
    bpe_encoder_free(e);
    free(ids.items);
    free(merges.items);
    return NULL;
}

int main(int argc, char **argv) {
    text = file_contents(argv[1]);
    for (int i = 2; i < argc; i++) {
        bpe_tokenizer *t;
        CHECK(bpe_load_file(argv[i], &t) == BPE_OK);
        expected = plain_ids(t, text, BPE_ALLOW_SPECIAL | BPE_DROP_MISSING);
        pthread_t threads[4];
        for (int n = 0; n < 4; n++) CHECK(!pthread_create(&threads[n], NULL, work, t));
        for (int n = 0; n < 4; n++) CHECK(!pthread_join(threads[n], NULL));
        free(expected.items);
        bpe_free(t);
    }
    return 0;
}
