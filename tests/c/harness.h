/* The whole engine in one translation unit, and what the C tests and fuzz targets check with it. */
#include "bpe.c"
#include "cuts.c"
#include "count.c"
#include "train.c"
#include "train_start.c"
#include "train_parity.c"
#include "dropout.c"

#define CHECK(condition)                                                                                     \
    ((condition) ? (void)0                                                                                   \
                 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

/* In a block of exactly its size, so that AddressSanitizer sees a read of one byte too many. */
static inline span exact_copy(span text) {
    uint8_t *copy = malloc(text.length ? text.length : 1);
    CHECK(copy);
    if (text.length) memcpy(copy, text.data, text.length);
    return (span){copy, text.length};
}

static inline span file_contents(const char *path) {
    FILE *stream = fopen(path, "rb");
    CHECK(stream && !fseek(stream, 0, SEEK_END));
    size_t size = (size_t)ftell(stream);
    uint8_t *data = malloc(size ? size : 1);
    rewind(stream);
    CHECK(data && fread(data, 1, size, stream) == size && !fclose(stream));
    return (span){data, size};
}

static inline void write_u32(uint8_t *p, size_t value) {
    for (int i = 0; i < 4; i++) p[i] = (uint8_t)(value >> 8 * i);
}

#define HEADER_SIZE (SIZES_AT + 4 * SECTION_COUNT) /* of the latest version */

/* Give a file the right magic number and checksum. */
static inline void seal(uint8_t *file, size_t size, uint32_t version) {
    memcpy(file,
           "\x89"
           "BPE\r\n\x1a\n",
           8);
    write_u32(file + 8, version);
    write_u32(file + 12, checksum(file + 16, size - 16));
}

static inline bool same_ids(id_list a, id_list b) {
    return a.count == b.count && (!a.count || !memcmp(a.items, b.items, 4 * a.count));
}

/* The oracle: the portable splitter, no cache, and the heap for every piece. */
static inline id_list plain_ids(bpe_tokenizer *t, span text, unsigned flags) {
    bpe_encoder *e;
    CHECK(bpe_encoder_new(t, &e) == BPE_OK);
    e->flags = flags | HEAP_ONLY;
    e->splitter.vectors = NO_VECTORS;
    CHECK(encode_text(e, text, NULL) == BPE_OK);
    id_list ids = e->out;
    e->out = (id_list){0};
    bpe_encoder_free(e);
    return ids;
}

/* Through the header, into a buffer of exactly the size that it asks for. */
static inline id_list fast_ids(bpe_encoder *e, span text, unsigned flags) {
    id_list ids = {0};
    bpe_status status = bpe_encoder_encode(e, text.data, text.length, flags, NULL, 0, &ids.capacity);
    CHECK(status == (ids.capacity ? BPE_BUFFER_TOO_SMALL : BPE_OK));
    if (ids.capacity) ids.items = malloc(4 * ids.capacity);
    CHECK(bpe_encoder_encode(e, text.data, text.length, flags, ids.items, ids.capacity, &ids.count) ==
          BPE_OK);
    return ids;
}

/* A stream gives valid UTF-8: the decoded text itself if that is valid, up to the first stop string. */
static inline void check_stream(const bpe_tokenizer *t, id_list ids, span decoded) {
    bpe_stream *s;
    CHECK(bpe_stream_new(t, NULL, 0, 0, &s) == BPE_OK && bpe_stream_stop_at(s, "aab", 3) == BPE_OK);
    size_t stop = 0, total = 0, length;
    while (stop < decoded.length && (decoded.length - stop < 3 || memcmp(decoded.data + stop, "aab", 3)))
        stop++;
    const bool is_valid = utf8_prefix(decoded) == decoded.length;
    for (size_t i = 0; i <= ids.count; i++, total += length) {
        const char *shown;
        CHECK((i < ids.count ? bpe_stream_step(s, ids.items[i], &shown, &length)
                             : bpe_stream_flush(s, &shown, &length)) == BPE_OK);
        CHECK(utf8_prefix((span){(const uint8_t *)shown, length}) == length);
        CHECK(!is_valid || (total + length <= stop && !memcmp(shown, decoded.data + total, length)));
    }
    CHECK(bpe_stream_stopped(s) == (stop < decoded.length) && (!is_valid || total == stop));
    bpe_stream_free(s);
}

static inline void check_decoding(const bpe_tokenizer *t, id_list ids, span text, bool lossless) {
    size_t length;
    bpe_status status = bpe_decode(t, ids.items, ids.count, 0, NULL, 0, &length);
    CHECK(status == (length ? BPE_BUFFER_TOO_SMALL : BPE_OK));
    uint8_t *decoded = malloc(length ? length : 1);
    CHECK(bpe_decode(t, ids.items, ids.count, 0, decoded, length, &length) == BPE_OK);
    CHECK(!lossless || (length == text.length && !memcmp(decoded, text.data, length)));
    check_stream(t, ids, (span){decoded, length});
    free(decoded);
}

static inline bool is_lossless(const bpe_tokenizer *t) {
    for (uint32_t i = 0; i < t->model.added_count; i++)
        if (word_at(&t->model, ADDED, 2 * i + 1) & (LSTRIP | RSTRIP)) return false;
    for (uint32_t i = 0; i < t->model.added_count; i++)
        if (word_at(&t->model, ADDED, 2 * i + 1) & MARKED) return false;
    return !t->lacks_bytes && !(t->model.switches & ~(unsigned)WHOLE_PIECES);
}

/* Vocabularies hide most wrong cuts, so the two splitters are also compared directly. */
static inline void check_splitters(const bpe_tokenizer *t, span text) {
    size_t ends[BATCH_ROOM];
    for (size_t start = 0; !t->splitter.tables && start < text.length;)
        for (size_t i = 0, count = split_batch(t->splitter.rule, t->splitter.vectors, text, start, ends);
             i < count; start = ends[i++])
            CHECK(text.data + ends[i] ==
                  piece_end(text.data + start, text.data + text.length, t->splitter.rule));
}

/* A fuzzed table may call a cut safe that is not. It must still do no harm to memory. */
static bool tables_are_true = true;

static inline void check_cut(bpe_encoder *e, span text, unsigned flags, id_list whole) {
    size_t cut = find_cut(e->tokenizer, text, text.length / 2, text.length, false);
    if (!cut) return;
    e->flags = flags;
    e->out.count = 0;
    CHECK(encode_text(e, (span){text.data, cut}, NULL) == BPE_OK);
    e->flags |= CONTINUES;
    CHECK(encode_text(e, (span){text.data + cut, text.length - cut}, NULL) == BPE_OK);
    CHECK(same_ids(e->out, whole) || !tables_are_true);
}

static inline bpe_status encode_with_dropout(bpe_encoder *e, span text) {
    dropper d = {e, UINT64_C(1) << 51, text.length};
    e->flags = BPE_DROP_MISSING;
    e->out.count = 0;
    return dropout_segment(&d, text);
}

/* Count the text's pieces, add them to a second counter, and learn merges from that. The caller frees them.
 */
static inline bpe_status learn_from(const bpe_tokenizer *t, span text, tie_rule rule, id_list *merges) {
    counter first = {0}, total = {0};
    poller w = {0};
    trainer learner = {.base = t,
                       .poller = &w,
                       .options = {.merge_count = 40,
                                   .tie_break = rule,
                                   .min_frequency = 1,
                                   .max_token_bytes = UINT64_MAX,
                                   .max_vocab_bytes = MAX_VOCAB_BYTES,
                                   .flags = BPE_DROP_MISSING}};
    uint64_t *counts = NULL;
    bpe_status status = count_text(&first, t, &w, text);
    if (status == BPE_OK && !(counts = new_table(first.ends.count, sizeof *counts))) status = BPE_NO_MEMORY;
    if (status == BPE_OK) {
        list_counts(&first, counts);
        counts[0] <<= 30; /* too heavy for a cell */
        status = add_pieces(&total, &w,
                            (piece_list){first.data.items, first.ends.items, counts, first.ends.count});
    }
    if (status == BPE_OK)
        status = train(&learner, (piece_list){total.data.items, total.ends.items, counts, total.ends.count});
    free_counter(&first);
    free_counter(&total);
    free(counts);
    *merges = learner.merges;
    return status;
}

/* Everything that must hold for any tokenizer and any text. */
static inline void check_text(bpe_tokenizer *t, span given) {
    span text = exact_copy(given);
    bpe_encoder *e;
    CHECK(bpe_encoder_new(t, &e) == BPE_OK);
    check_splitters(t, text);
    for (unsigned special = 0; special <= BPE_ALLOW_SPECIAL; special++) {
        unsigned flags = special | BPE_DROP_MISSING;
        id_list plain = plain_ids(t, text, flags), fast = fast_ids(e, text, flags);
        CHECK(same_ids(plain, fast));
        check_decoding(t, fast, text, is_lossless(t));
        check_cut(e, text, flags, plain);
        free(plain.items);
        free(fast.items);
    }
    CHECK(encode_with_dropout(e, text) == BPE_OK);
    check_decoding(t, e->out, text, !t->lacks_bytes && t->model.fallback_id == BPE_NO_ID);
    bpe_encoder_free(e);
    free((void *)text.data);
}
