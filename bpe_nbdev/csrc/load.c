// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/16_load.ipynb cell 1 fence 0
#define SPACE_MARK 0x2581 /* how SentencePiece writes a space */
#define IS_ADDED 128      /* beside the file's flags, so that an added token's are never 0 */
#define COPY_SLACK 16     /* decoding reads this far past a token's start */

/* Added tokens are looked for in two passes: those without the NORMALIZED flag, and then those with it. */
typedef struct {
    trie trie;
    bool starts[256];        /* the bytes that a token can start with */
    uint8_t first_starts[2]; /* the first two of those */
    unsigned start_count;
    bool any, any_ordinary;
} added_pass;

/* In phrases.c. */
typedef struct phrase_table phrase_table;
static bpe_status build_phrases(bpe_tokenizer *t);
static void free_phrases(phrase_table *p);

struct bpe_tokenizer {
    uint8_t *file;
    model model;
    splitter splitter; /* each user takes a copy */
    bool needs_python, lacks_bytes;
    bool takes_whole; /* the whole-piece rule is in force, and makes a difference */
    pair_table pairs;
    seam_table seams;
    phrase_table *phrases; /* NULL, unless its later merges cross spaces */
    wide_joins
        *joins; /* NULL if a byte has no id: were it dropped, bytes that are not neighbours could join */
    uint8_t *added_flags; /* by id */
    added_pass passes[2];
    size_t longest_added;
    keyword *unmerged; /* sorted: the ordinary tokens that merging may not arrive at */
    size_t unmerged_count;
    /* NULL, unless the host has put off finish_tokenizer. It sets *finished once that has been done. */
    bpe_status (*finish_late)(void *host, bool *finished);
    void *host;
};

// %% nbs/02_csrc/16_load.ipynb cell 1 fence 1
static bpe_status choose_split(bpe_tokenizer *t) {
    span steps = t->model.sections[SPLIT], text;
    t->splitter.rule = &split_rules[0];
    uint32_t kind;
    for (size_t seen = 0; next_step(&steps, &kind, &text); seen++) {
        const split_rule *named = NULL;
        for (size_t i = 1; i < sizeof split_rules / sizeof *split_rules; i++)
            if (strlen(split_rules[i].name) == text.length &&
                !memcmp(split_rules[i].name, text.data, text.length))
                named = &split_rules[i];
        if (kind == STEP_NAME && !named)
            return refuse(&t->model, BPE_NEWER_VERSION, "its split has an unknown name");
        t->needs_python = kind != STEP_NAME || seen;
        t->splitter.rule = t->needs_python ? &split_rules[0] : named;
    }
    if (steps.length) return refuse(&t->model, BPE_INCONSISTENT, "the split is malformed");
    if (!t->needs_python || !t->model.sections[TABLES].length) return BPE_OK;
    t->needs_python = false;
    if (!(t->splitter.tables = calloc(1, sizeof *t->splitter.tables))) return BPE_NO_MEMORY;
    bpe_status status = load_tables(t->splitter.tables, t->model.sections[TABLES]);
    return status == BPE_INCONSISTENT ? refuse(&t->model, status, "the split's tables are malformed")
                                      : status;
}

// %% nbs/02_csrc/16_load.ipynb cell 5 fence 0
/* The added token with exactly this spelling, or BPE_NO_ID. */
static uint32_t find_added(const bpe_tokenizer *t, span text) {
    for (int pass = 0; pass < 2; pass++) {
        const trie *spellings = &t->passes[pass].trie;
        trie_node node = spellings->items[TRIE_ROOT];
        size_t depth = 0;
        while (depth < text.length && trie_step(spellings, &node, text.data[depth])) depth++;
        if (depth == text.length && token_at(node) != NO_TOKEN) return token_at(node);
    }
    return BPE_NO_ID;
}

/* What an added token is found by. A marked one's spelling is written at *room, which has three bytes for
 * each. */
static span spelling_of(span token, unsigned flags, uint8_t **room) {
    if (!(flags & MARKED)) return token;
    uint8_t *start = *room;
    for (size_t i = 0; i < token.length; i++)
        if (token.data[i] == ' ') *room = write_character(*room, SPACE_MARK);
        else *(*room)++ = token.data[i];
    return (span){start, (size_t)(*room - start)};
}

// %% nbs/02_csrc/16_load.ipynb cell 5 fence 1
/* `words` receives every added token, those of this pass from *count on. */
static bpe_status build_added_pass(bpe_tokenizer *t, unsigned normalized, keyword *words, size_t *count,
                                   uint8_t **room) {
    added_pass *pass = &t->passes[normalized != 0];
    size_t first = *count;
    for (uint32_t i = 0; i < t->model.added_count; i++) {
        uint32_t id = word_at(&t->model, ADDED, 2 * i), flags = word_at(&t->model, ADDED, 2 * i + 1);
        if ((flags & NORMALIZED) != normalized) continue;
        span text = spelling_of(token_of(&t->model, id), flags, room);
        if (text.length > MAX_ADDED_TOKEN_BYTES)
            return refuse(&t->model, BPE_OVER_LIMIT, "an added token's spelling has over 1,024 bytes");
        words[(*count)++] = (keyword){text, id};
        t->added_flags[id] = (uint8_t)(flags | IS_ADDED);
        if (text.length > t->longest_added) t->longest_added = text.length;
        if (!pass->starts[text.data[0]] && pass->start_count++ < 2)
            pass->first_starts[pass->start_count - 1] = text.data[0];
        pass->starts[text.data[0]] = pass->any = true;
        pass->any_ordinary |= !(flags & SPECIAL);
    }
    return build_trie(&pass->trie, words + first, *count - first, NULL);
}

static bpe_status build_added(bpe_tokenizer *t) {
    keyword *words = new_table(t->model.added_count, sizeof *words);
    uint8_t *spellings = malloc(3 * smaller(t->model.sections[TOKEN_DATA].length, MAX_ADDED_BYTES) + 1),
            *room = spellings;
    size_t count = 0;
    bpe_status status =
        words && spellings && (t->added_flags = new_table(t->model.vocab_size, 1)) ? BPE_OK : BPE_NO_MEMORY;
    if (status == BPE_OK) status = build_added_pass(t, 0, words, &count, &room);
    if (status == BPE_OK) status = build_added_pass(t, NORMALIZED, words, &count, &room);
    for (size_t i = 0; status == BPE_OK && i < count; i++)
        if (utf8_prefix(words[i].text) < words[i].text.length || find_added(t, words[i].text) != words[i].id)
            status =
                refuse(&t->model, BPE_INCONSISTENT, "an added token is not UTF-8, or has another's spelling");
    free(words);
    free(spellings);
    return status;
}

// %% nbs/02_csrc/16_load.ipynb cell 6 fence 0
static int compare_spans(span a, span b) {
    return a.length != b.length ? (a.length > b.length) - (a.length < b.length)
                                : memcmp(a.data, b.data, a.length);
}

static int compare_keywords(const void *a, const void *b) {
    const keyword *x = a, *y = b;
    int order = compare_spans(x->text, y->text);
    return order ? order : (x->id > y->id) - (x->id < y->id);
}

static uint32_t find_unmerged(const bpe_tokenizer *t, span text) {
    size_t low = 0, high = t->unmerged_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_spans(t->unmerged[middle].text, text) < 0) low = middle + 1;
        else high = middle;
    }
    return low < t->unmerged_count && !compare_spans(t->unmerged[low].text, text) ? t->unmerged[low].id
                                                                                  : BPE_NO_ID;
}

static void list_unmerged(bpe_tokenizer *t, bool all) {
    t->unmerged_count = 0;
    for (uint32_t id = 0; id < t->model.vocab_size; id++)
        if ((all || t->seams.tokens[id].made_at == NEVER) && !t->added_flags[id] && has_token(&t->model, id))
            t->unmerged[t->unmerged_count++] = (keyword){token_of(&t->model, id), id};
    qsort(t->unmerged, t->unmerged_count, sizeof *t->unmerged, compare_keywords);
}

static bpe_status build_unmerged(bpe_tokenizer *t) {
    if (!(t->unmerged = calloc(t->model.vocab_size + 1, sizeof *t->unmerged))) return BPE_NO_MEMORY;
    list_unmerged(t, false);
    bool repeats = false;
    for (uint32_t id = 0; id < t->model.vocab_size && t->unmerged_count && !repeats; id++)
        repeats =
            t->seams.tokens[id].made_at != NEVER && find_unmerged(t, token_of(&t->model, id)) != BPE_NO_ID;
    if (repeats) list_unmerged(t, true);
    if (t->model.switches & WHOLE_PIECES) t->takes_whole = t->unmerged_count;
    return BPE_OK;
}

// %% nbs/02_csrc/16_load.ipynb cell 7 fence 0
void bpe_free(bpe_tokenizer *t) {
    if (!t) return;
    free_tables(t->splitter.tables);
    free_pairs(&t->pairs);
    free_phrases(t->phrases);
    void *owned[] = {t->file,
                     t->joins,
                     t->seams.tokens,
                     t->seams.trie.items,
                     t->added_flags,
                     t->passes[0].trie.items,
                     t->passes[1].trie.items,
                     t->unmerged,
                     t};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++) free(owned[i]);
}

/* Start on a zeroed tokenizer. */
static bpe_status copy_and_parse(bpe_tokenizer *t, span file) {
    if (!(t->file = calloc(file.length + COPY_SLACK, 1))) return BPE_NO_MEMORY;
    if (file.length) memcpy(t->file, file.data, file.length);
    TRY(parse(&t->model, (span){t->file, file.length}));
    return choose_split(t);
}

static bpe_status build_merge_tables(bpe_tokenizer *t) {
    TRY(build_pairs(&t->pairs, &t->model));
    if (!t->lacks_bytes && !(t->joins = new_table(1, sizeof *t->joins))) return BPE_NO_MEMORY;
    if (t->joins) list_wide_joins(t->joins, &t->model);
    return BPE_OK;
}

static bpe_status start_tokenizer(bpe_tokenizer *t, span file) {
    TRY(copy_and_parse(t, file));
    t->splitter.vectors = best_vectors();
    for (unsigned byte = 0; byte < 256; byte++) t->lacks_bytes |= byte_id(&t->model, byte) == BPE_NO_ID;
    TRY(build_merge_tables(t));
    TRY(build_phrases(t));
    return build_added(t);
}

// %% nbs/02_csrc/16_load.ipynb cell 7 fence 1
/* May be called again, after a success or a failure. */
static bpe_status finish_tokenizer(bpe_tokenizer *t) {
    if (t->unmerged) return BPE_OK;
    if (!t->seams.tokens) TRY(build_seams(&t->seams, &t->model, &t->pairs));
    return build_unmerged(t);
}

bpe_status bpe_load_memory(const void *data, size_t size, bpe_tokenizer **tokenizer) {
    if (tokenizer) *tokenizer = NULL;
    if (!tokenizer || (!data && size)) return BPE_BAD_ARGUMENT;
    bpe_tokenizer *t = calloc(1, sizeof *t);
    bpe_status status = t ? start_tokenizer(t, (span){data, size}) : BPE_NO_MEMORY;
    if (status == BPE_OK && t->needs_python) status = BPE_NEEDS_PYTHON;
    if (status == BPE_OK) status = finish_tokenizer(t);
    if (status == BPE_OK) *tokenizer = t;
    else bpe_free(t);
    return status;
}

// %% nbs/02_csrc/16_load.ipynb cell 8 fence 0
static bpe_status read_stream(FILE *stream, byte_list *contents) {
    for (uint64_t claimed_size = 0; !feof(stream) && contents->count <= claimed_size;) {
        TRY(byte_list_reserve(contents, 1 << 16));
        contents->count += fread(contents->items + contents->count, 1, 1 << 16, stream);
        if (ferror(stream)) return BPE_CANNOT_READ;
        TRY(check_header((span){contents->items, contents->count}, &claimed_size));
    }
    return BPE_OK;
}

bpe_status bpe_load_file(const char *path, bpe_tokenizer **tokenizer) {
    if (tokenizer) *tokenizer = NULL;
    if (!tokenizer || !path) return BPE_BAD_ARGUMENT;
    FILE *stream = fopen(path, "rb");
    if (!stream) return BPE_CANNOT_READ;
    byte_list contents = {0};
    bpe_status status = read_stream(stream, &contents);
    int reason = errno;
    fclose(stream);
    if (status == BPE_OK) status = bpe_load_memory(contents.items, contents.count, tokenizer);
    free(contents.items);
    errno = reason;
    return status;
}

// %% nbs/02_csrc/16_load.ipynb cell 8 fence 1
uint32_t bpe_vocab_size(const bpe_tokenizer *t) { return t->model.public_size; }
uint32_t bpe_bos_id(const bpe_tokenizer *t) { return t->model.bos_id; }
uint32_t bpe_eos_id(const bpe_tokenizer *t) { return t->model.eos_id; }
uint32_t bpe_pad_id(const bpe_tokenizer *t) { return t->model.pad_id; }

uint32_t bpe_special_id(const bpe_tokenizer *t, const void *spelling, size_t length) {
    uint32_t id = find_added(t, (span){spelling, length});
    return id != BPE_NO_ID && t->added_flags[id] & SPECIAL ? id : BPE_NO_ID;
}
