// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/11_lanes.ipynb cell 8 fence 0
#define LANES 32
#define PLACES 32
#define MAX_SCANNED (PLACES - 2)

typedef struct {
    uint32_t ranks[PLACES], results[PLACES]; /* of the pair that starts at each place */
    uint32_t ids[PLACES];
    uint64_t starts;
    size_t best; /* the place of the next merge */
} lane;

typedef struct {
    uint64_t hash;
    uint32_t *rank, *result;
} lookup; /* a pair, and where its rule is to go */

typedef struct {
    lane lanes[LANES];
    lookup lookups[2 * LANES];
    bool use_vectors;
} lane_set;

/* The piece has 1 to MAX_SCANNED bytes, and each has an id. */
static ALWAYS_INLINE void start_lane(const model *m, const pair_table *pairs, lane *l, span piece) {
    l->starts = (UINT64_C(4) << piece.length) - 1;
    for (size_t place = 0; place < PLACES; place++) l->ranks[place] = NO_RANK;
    l->ids[0] = l->ids[piece.length + 1] = BPE_NO_ID;
    l->ids[1] = byte_id(m, piece.data[0]);
    for (size_t place = 1; place < piece.length; place++) {
        rule first = pairs->of_bytes[piece.data[place - 1]][piece.data[place]];
        l->ranks[place] = first.made_at - 1;
        l->results[place] = first.result;
        l->ids[place + 1] = byte_id(m, piece.data[place]);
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
/* False if no pair in the lane can merge. */
static ALWAYS_INLINE bool choose_merge(lane *l) {
    uint32_t best = UINT32_MAX;
    UNROLL(4)
    for (uint32_t place = 0; place < PLACES; place++) {
        uint32_t key = l->ranks[place] * PLACES + place;
        best = key < best ? key : best;
    }
    l->best = best % PLACES;
    return best < NO_RANK * PLACES;
}

/* Ask about the pair at two places, and return where the next lookup goes. */
static ALWAYS_INLINE lookup *ask(pair_index index, lookup *q, lane *l, size_t left, size_t right) {
    uint64_t hash = pair_hash(l->ids[left], l->ids[right]);
    bool worth_asking = may_merge(index, hash);
    l->ranks[left] = NO_RANK;
    *q = (lookup){hash, &l->ranks[left], &l->results[left]};
    PREFETCH(&index.slots[(hash >> index.shift) * worth_asking]);
    return q + worth_asking;
}

static ALWAYS_INLINE lookup *make_merge(pair_index index, lookup *q, lane *l) {
    size_t place = l->best;
    uint64_t before = l->starts & ~(UINT64_MAX << place), after = l->starts & ~UINT64_C(1) << place;
    l->ids[place] = l->results[place];
    l->ranks[lowest_bit(after)] = NO_RANK; /* the right-hand token is gone */
    l->starts ^= after & (0 - after);
    q = ask(index, q, l, highest_bit(before), place);
    return ask(index, q, l, place, lowest_bit(after & (after - 1)));
}

// %% nbs/02_csrc/11_lanes.ipynb cell 12 fence 0
static ALWAYS_INLINE void answer_lookups(pair_index index, const lookup *first, const lookup *end) {
    for (const lookup *q = first; q < end; q++) {
        rule answer = find_pair(index, q->hash)->rule;
        *q->rank = answer.made_at - 1;
        *q->result = answer.result;
    }
}

/* Make every merge in the first `count` lanes, which have been started. */
static ALWAYS_INLINE void run_lanes(pair_index index, lane_set *lanes, size_t count) {
    lane *running[LANES];
    for (size_t i = 0; i < count; i++) running[i] = &lanes->lanes[i];
    while (count) {
        size_t still_running = 0;
        for (size_t i = 0; i < count; i++) {
            lane *l = running[still_running] = running[i];
            still_running += choose_merge(l);
        }
        count = still_running;
        lookup *end = lanes->lookups;
        for (size_t i = 0; i < count; i++) end = make_merge(index, end, running[i]);
        answer_lookups(index, lanes->lookups, end);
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

static void merge_in_lanes(const model *m, const pair_table *pairs, lane_set *lanes, const span *pieces,
                           size_t count) {
    if (lanes->use_vectors) merge_with_vectors(m, pairs, lanes, pieces, count);
    else merge_rounds(m, pairs, lanes, pieces, count);
}
