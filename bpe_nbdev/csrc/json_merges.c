// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/40_json_merges.ipynb cell 1 fence 0
typedef struct {
    uint32_t hash, start, length, id; /* an empty slot has no length */
} name_slot;

DEFINE_LIST(name_list, name_slot)

typedef struct {
    json_reader json;
    uint8_t *strings; /* all that the scanner has written */
    name_list names;
    name_slot *slots; /* NULL until the vocabulary has been read */
    size_t mask;
    id_list merges;                      /* left, right and result */
    span vocabulary_place, merges_place; /* in the file */
} merges_reader;

static uint32_t hash_of_name(span name) {
    uint64_t hash = BPE_HASH_SEED;
    for (size_t i = 0; i < name.length; i++) hash = (hash ^ hash >> 32 ^ name.data[i]) * GOLDEN;
    return (uint32_t)(hash >> 32);
}

static inline bool has_name(const merges_reader *r, const name_slot *slot, span name) {
    return slot->length == name.length && !memcmp(r->strings + slot->start, name.data, name.length);
}

/* The name's slot, or the empty one where it would go. */
static name_slot *slot_of_name(const merges_reader *r, span name, uint32_t hash) {
    for (size_t place = hash;; place++) {
        name_slot *slot = &r->slots[place & r->mask];
        if (!slot->length) return slot;
        if (slot->hash == hash && has_name(r, slot, name)) return slot;
    }
}

static bool index_names(merges_reader *r) {
    r->mask = ((size_t)1 << bits_for(r->names.count + r->names.count / 2 + 1)) - 1;
    r->slots = new_table(r->mask + 1, sizeof *r->slots);
    for (size_t i = 0; r->slots && i < r->names.count; i++) {
        PREFETCH(&r->slots[r->names.items[smaller(i + 16, r->names.count - 1)].hash & r->mask]);
        name_slot name = r->names.items[i];
        name_slot *slot = slot_of_name(r, (span){r->strings + name.start, name.length}, name.hash);
        if (slot->length) return false; /* it is listed twice */
        *slot = name;
    }
    return r->slots != NULL;
}

// %% nbs/02_csrc/40_json_merges.ipynb cell 2 fence 0
static bool take_name(json_reader *j, span *name) {
    const uint8_t *start = j->out;
    bool taken = take_mark(j, '"') && take_string(j);
    *name = (span){start, (size_t)(j->out - start)};
    return taken && name->length;
}

static bool take_id(json_reader *j, uint32_t *id) {
    skip_spaces(j);
    const uint8_t *digit = j->p;
    if (!take_digits(j) || j->p - digit > 8) return false;
    if (*digit == '0' && j->p - digit > 1) return false; /* JSON has no leading zeros */
    for (*id = 0; digit < j->p; digit++) *id = 10 * *id + (uint32_t)(*digit - '0');
    return true;
}

static bool take_vocabulary(merges_reader *r) {
    json_reader *j = &r->json;
    const uint8_t *start = j->p;
    if (r->slots || !take_mark(j, '{')) return false;
    do {
        span name;
        uint32_t id;
        if (!take_name(j, &name) || !take_mark(j, ':') || !take_id(j, &id)) return false;
        if (name_list_reserve(&r->names, 1) != BPE_OK) return false;
        r->names.items[r->names.count++] =
            (name_slot){hash_of_name(name), (uint32_t)(name.data - r->strings), (uint32_t)name.length, id};
    } while (take_mark(j, ','));
    if (!take_mark(j, '}')) return false;
    r->vocabulary_place = (span){start, (size_t)(j->p - start)};
    return index_names(r);
}

static bool take_pair(json_reader *j, span *left, span *right) {
    uint8_t *start = j->out;
    if (take_mark(j, '['))
        return take_name(j, left) && take_mark(j, ',') && take_name(j, right) && take_mark(j, ']');
    span both;
    uint8_t *space = take_name(j, &both) ? memchr(start, ' ', both.length) : NULL;
    if (!space) return false;
    *left = (span){start, (size_t)(space - start)};
    *right = (span){space, both.length - left->length - 1};
    memmove(space, space + 1, right->length);
    return !memchr(right->data, ' ', right->length);
}

static bool add_id(merges_reader *r, const name_slot *slot) {
    if (!slot->length || id_list_reserve(&r->merges, 1) != BPE_OK) return false;
    r->merges.items[r->merges.count++] = slot->id;
    return true;
}

static bool add_id_of(merges_reader *r, span name) {
    return add_id(r, slot_of_name(r, name, hash_of_name(name)));
}

/* A merge nearly always makes the same token as the one before it, or the next. Those are at hand, where a
 * slot of the table would have to come from memory. */
static bool add_result(merges_reader *r, span name) {
    const size_t last = r->merges.count > 2 ? r->merges.items[r->merges.count - 3] : 0;
    for (size_t i = last; i <= last + 1 && i < r->names.count; i++)
        if (has_name(r, &r->names.items[i], name)) return add_id(r, &r->names.items[i]);
    return add_id_of(r, name);
}

static bool take_merges(merges_reader *r) {
    json_reader *j = &r->json;
    if (!r->slots || r->merges_place.data) return false;
    r->merges_place.data = j->p;
    if (!take_mark(j, '[')) return false;
    uint8_t *scratch = j->out;
    do {
        span left, right;
        j->out = scratch;
        if (!take_pair(j, &left, &right) || !add_id_of(r, left) || !add_id_of(r, right)) return false;
        if (!add_result(r, (span){left.data, left.length + right.length})) return false;
    } while (take_mark(j, ','));
    if (!take_mark(j, ']')) return false;
    r->merges_place.length = (size_t)(j->p - r->merges_place.data);
    return true;
}

// %% nbs/02_csrc/40_json_merges.ipynb cell 3 fence 0
static bool spells(span name, const char *word) {
    return name.length == strlen(word) && !memcmp(name.data, word, name.length);
}

static bool take_object(merges_reader *r, bool is_model) {
    json_reader *j = &r->json;
    if (r->slots || !take_mark(j, '{')) return false;
    do {
        span key;
        if (!take_name(j, &key) || !take_mark(j, ':')) return false;
        bool taken;
        if (!is_model && spells(key, "model")) taken = take_object(r, true);
        else if (is_model && spells(key, "vocab")) taken = take_vocabulary(r);
        else if (is_model && spells(key, "merges")) taken = take_merges(r);
        else taken = take_value(j, 0);
        if (!taken) return false;
    } while (take_mark(j, ','));
    return take_mark(j, '}');
}

/* Whether or not this succeeds, call free_merges_reader. */
static bool read_merges(merges_reader *r, span file) {
    uint8_t *strings = file.length < UINT32_MAX ? malloc(file.length + 1) : NULL;
    *r = (merges_reader){.json = {file.data, file.data + file.length, strings}, .strings = strings};
    return strings && take_object(r, false) && r->merges_place.data;
}

static void free_merges_reader(merges_reader *r) {
    void *owned[] = {r->strings, r->slots, r->names.items, r->merges.items};
    for (size_t i = 0; i < COUNT_OF(owned); i++) free(owned[i]);
}
