// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/11_lanes.ipynb cell 8 fence 0
#define LANES 64
#define PLACES 32
#define MAX_SCANNED (PLACES - 2)

typedef struct {
    uint32_t
        rules[2 * PLACES]; /* the rank of the pair that starts at each place, and after those the results */
    uint32_t ids[PLACES];
    uint64_t starts;
} lane;

typedef struct {
    uint64_t pair;  /* two ids side by side, and later their hash */
    uint32_t *rank; /* where its rule is to go */
} lookup;

typedef struct {
    lane lanes[LANES];
    lookup lookups[2 * LANES];
    vector_level vectors;
} lane_set;

static inline void set_rule(uint32_t *rank, rule found) {
    rank[0] = found.made_at - 1;
    rank[PLACES] = found.result;
}

/* For 1 to MAX_SCANNED ids, which the caller writes from place 1 on. */
static ALWAYS_INLINE void clear_lane(lane *l, size_t count) {
    l->starts = (UINT64_C(4) << count) - 1;
    for (size_t place = 0; place < PLACES; place++) l->rules[place] = NO_RANK;
    l->ids[0] = l->ids[count + 1] = BPE_NO_ID;
}

/* Each byte of the piece has an id. */
static ALWAYS_INLINE void start_lane(const model *m, const pair_table *pairs, lane *l, span piece) {
    clear_lane(l, piece.length);
    size_t before = piece.data[0];
    l->ids[1] = byte_id(m, before);
    for (size_t place = 1; place < piece.length; place++) {
        size_t byte = piece.data[place];
        set_rule(&l->rules[place], pairs->of_bytes[before][byte]);
        l->ids[place + 1] = byte_id(m, byte);
        before = byte;
    }
}

/* Write a finished lane's ids, and return how many. */
static inline size_t ids_in_lane(const lane *l, uint32_t *ids) {
    size_t count = 0;
    for (uint64_t starts = l->starts - 1; starts & (starts - 1); starts &= starts - 1)
        ids[count++] = l->ids[lowest_bit(starts)];
    return count;
}

// %% nbs/02_csrc/11_lanes.ipynb cell 11 fence 0
/* The next merge's rank above its place. It is NO_RANK * PLACES or more if no pair can merge. */
static ALWAYS_INLINE uint32_t next_merge(const lane *l) {
    uint32_t best = UINT32_MAX;
    UNROLL(4)
    for (uint32_t place = 0; place < PLACES; place++) {
        uint32_t key = l->rules[place] * PLACES + place;
        best = key < best ? key : best;
    }
    return best;
}

static ALWAYS_INLINE lookup lookup_of(lane *l, size_t left, size_t right) {
    return (lookup){(uint64_t)l->ids[left] << 32 | l->ids[right], &l->rules[left]};
}

/* The two new pairs go to lookups[2]. */
static ALWAYS_INLINE void make_merge(lane *l, size_t place, lookup *lookups) {
    uint64_t before = l->starts & ~(UINT64_MAX << place), after = l->starts & ~UINT64_C(1) << place;
    size_t left = highest_bit(before), gone = lowest_bit(after), right = lowest_bit(after & (after - 1));
    l->starts ^= after & (0 - after);
    l->rules[left] = l->rules[place] = l->rules[gone] = NO_RANK;
    l->ids[place] = l->rules[PLACES + place];
    lookups[0] = lookup_of(l, left, place);
    lookups[1] = lookup_of(l, place, right);
}

#define FEW_LOOKUPS 16 /* so few leave time to fetch their slots before the filter has answered */

static ALWAYS_INLINE void answer_lookups(pair_index index, lookup *lookups, size_t count) {
    if (count <= FEW_LOOKUPS)
        for (size_t i = 0; i < count; i++) PREFETCH(&index.slots[lookups[i].pair * GOLDEN >> index.shift]);
    lookup *kept = lookups;
    for (const lookup *q = lookups; q < lookups + count; q++) {
        uint64_t hash = q->pair * GOLDEN, worth_asking = may_merge(index, hash);
        *kept = (lookup){hash, q->rank};
        kept += worth_asking;
        PREFETCH(
            &index.slots[hash >> index.shift & (0 - worth_asking)]); /* or else slot 0, which costs nothing */
    }
    for (const lookup *q = lookups; q < kept; q++) set_rule(q->rank, find_pair(index, q->pair)->rule);
}

// %% nbs/02_csrc/11_lanes.ipynb cell 12 fence 0
/* Make every merge in the first `count` lanes, which have been started. */
static ALWAYS_INLINE void run_lanes(pair_index index, lane_set *lanes, size_t count) {
    lane *running[LANES];
    uint32_t places[LANES];
    for (size_t i = 0; i < count; i++) running[i] = &lanes->lanes[i];
    while (count) {
        size_t still_running = 0;
        for (size_t i = 0; i < count; i++) {
            uint32_t key = next_merge(running[i]);
            running[still_running] = running[i];
            places[still_running] = key % PLACES;
            still_running += key < NO_RANK * PLACES;
        }
        count = still_running;
        for (size_t i = 0; i < count; i++) make_merge(running[i], places[i], lanes->lookups + 2 * i);
        answer_lookups(index, lanes->lookups, 2 * count);
    }
}

/* Merge up to LANES pieces, each in the lane of its number. */
static ALWAYS_INLINE void merge_rounds(const model *m, const pair_table *pairs, lane_set *lanes,
                                       const span *pieces, size_t count) {
    for (size_t i = 0; i < count; i++) start_lane(m, pairs, &lanes->lanes[i], pieces[i]);
    run_lanes(pairs->index, lanes, count);
}

static WITH_VECTORS void merge_with_vectors(const model *m, const pair_table *pairs, lane_set *lanes,
                                            const span *pieces, size_t count) {
    merge_rounds(m, pairs, lanes, pieces, count);
}

static WITH_WIDE_VECTORS void merge_with_wide_vectors(const model *m, const pair_table *pairs,
                                                      lane_set *lanes, const span *pieces, size_t count) {
    merge_rounds(m, pairs, lanes, pieces, count);
}

static void merge_in_lanes(const model *m, const pair_table *pairs, lane_set *lanes, const span *pieces,
                           size_t count) {
    if (lanes->vectors == WIDE_VECTORS) merge_with_wide_vectors(m, pairs, lanes, pieces, count);
    else if (lanes->vectors) merge_with_vectors(m, pairs, lanes, pieces, count);
    else merge_rounds(m, pairs, lanes, pieces, count);
}
