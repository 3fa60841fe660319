/* The first bytes choose a vocabulary and the rest are a text. The fast paths equal the plain ones, and
 * decode back. */
#include "../c/harness.h"

enum { MOST_MERGES = 63, LONGEST = 400 };

typedef struct {
    uint8_t bytes[SECTION_COUNT][256 + MOST_MERGES * LONGEST + 64];
    size_t sizes[SECTION_COUNT];
    uint32_t token_count;
} draft;

static uint8_t take(span *input) { return input->length ? (input->length--, *input->data++) : 0; }

static void put_bytes(draft *d, int section, span text) {
    memcpy(d->bytes[section] + d->sizes[section], text.data, text.length);
    d->sizes[section] += text.length;
}

static void put_word(draft *d, int section, size_t word) {
    write_u32(d->bytes[section] + d->sizes[section], word);
    d->sizes[section] += 4;
}

static uint32_t put_token(draft *d, span text) {
    put_bytes(d, TOKEN_DATA, text);
    put_word(d, OFFSETS, d->sizes[TOKEN_DATA]);
    return d->token_count++;
}

static span drafted_token(const draft *d, uint32_t id) {
    uint32_t start = read_u32(d->bytes[OFFSETS] + 4 * id);
    return (span){d->bytes[TOKEN_DATA] + start, read_u32(d->bytes[OFFSETS] + 4 * id + 4) - start};
}

/* A high byte names an earlier merge's token, so that merges often build on each other. */
static uint32_t take_id(const draft *d, span *input) {
    uint32_t choice = take(input), made = d->token_count - 256;
    return choice >= 208 && made ? 256 + (choice - 208) % made : choice;
}

static void put_merge(draft *d, uint32_t left, uint32_t right) {
    for (size_t at = 0; at < d->sizes[MERGES]; at += 12)
        if (read_u32(d->bytes[MERGES] + at) == left && read_u32(d->bytes[MERGES] + at + 4) == right) return;
    span first = drafted_token(d, left), second = drafted_token(d, right);
    if (first.length + second.length > LONGEST) return;
    uint8_t bytes[LONGEST];
    memcpy(bytes, first.data, first.length);
    memcpy(bytes + first.length, second.data, second.length);
    span joined = {bytes, first.length + second.length};
    uint32_t result = 256;
    while (result < d->token_count && compare_spans(drafted_token(d, result), joined)) result++;
    if (result == d->token_count) put_token(d, joined);
    put_word(d, MERGES, left), put_word(d, MERGES, right), put_word(d, MERGES, result);
}

static void swap_ranks(draft *d, size_t a, size_t b) {
    uint8_t *merges = d->bytes[MERGES], kept[12];
    size_t count = d->sizes[MERGES] / 12;
    if (!count) return;
    memcpy(kept, merges + a % count * 12, 12);
    memmove(merges + a % count * 12, merges + b % count * 12, 12);
    memcpy(merges + b % count * 12, kept, 12);
}

static void draft_vocabulary(draft *d, span *input) {
    const char *split = split_rules[take(input) % (sizeof split_rules / sizeof *split_rules)].name;
    if (*split) put_word(d, SPLIT, 0), put_word(d, SPLIT, strlen(split));
    put_bytes(d, SPLIT, (span){(const uint8_t *)split, strlen(split)});
    uint8_t lacking = take(input);
    put_word(d, OFFSETS, 0);
    for (unsigned byte = 0; byte < 256; byte++) {
        uint32_t id = put_token(d, (span){&(uint8_t){(uint8_t)byte}, 1});
        put_word(d, BYTE_IDS, byte == lacking && lacking % 4 == 1 ? BPE_NO_ID : id);
    }
    for (int count = take(input) % (MOST_MERGES + 1); count--;) {
        uint32_t left = take_id(d, input);
        put_merge(d, left, take_id(d, input));
    }
    for (int count = take(input) % 4; count--;) {
        size_t rank = take(input);
        swap_ranks(d, rank, take(input));
    }
    const char *added[] = {"<s>", "<s> a", "a<"};
    for (int i = 0, count = take(input) % 4; i < count; i++) {
        put_word(d, ADDED, put_token(d, (span){(const uint8_t *)added[i], strlen(added[i])}));
        put_word(d, ADDED, take(input) % (2 * NORMALIZED));
    }
}

static bpe_tokenizer *take_tokenizer(span *input) {
    static draft d;
    static uint8_t file[HEADER_SIZE + sizeof d.bytes];
    memset(d.sizes, 0, sizeof d.sizes);
    d.token_count = 0;
    uint32_t switches = take(input);
    write_u32(file + 16, switches & PREFIX_ALWAYS ? switches & ~(uint32_t)PREFIX_FIRST : switches);
    memset(file + 20, 255, 12); /* no BOS, EOS or padding */
    draft_vocabulary(&d, input);
    size_t size = HEADER_SIZE;
    for (int i = 0; i < SECTION_COUNT; size += d.sizes[i++]) {
        write_u32(file + 32 + 4 * i, d.sizes[i]);
        memcpy(file + size, d.bytes[i], d.sizes[i]);
    }
    seal(file, size, FORMAT_VERSION);
    bpe_tokenizer *t;
    CHECK(bpe_load_memory(file, size, &t) == BPE_OK);
    return t;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    span input = {data, size};
    bpe_tokenizer *t = take_tokenizer(&input);
    check_text(t, input);
    check_text(t, (span){token_of(&t->model, 255).data, t->model.sections[TOKEN_DATA].length - 255});
    if (size % 4 == 0) { /* training costs more than all the rest */
        id_list merges;
        CHECK(learn_from(t, input, (tie_rule)(size % 3), &merges) == BPE_OK);
        free(merges.items);
    }
    bpe_free(t);
    return 0;
}
