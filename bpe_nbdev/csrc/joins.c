// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/15_joins.ipynb cell 8 fence 0
#define FIRST_WIDE 0xE0 /* the bytes from here on start characters of three bytes or more */
#define JOIN_BITS 20

typedef struct {
    uint16_t shapes[256][256 - FIRST_WIDE]; /* a bit for each */
    uint8_t filter[1 << JOIN_BITS >> 3];
} wide_joins;

static inline size_t join_bit(uint64_t around, size_t shape) {
    static const uint64_t masks[9] = {
        0xFFFF0000, 0xFFFFFF0000, 0xFFFFFFFF0000, /* one byte on the left */
        0xFFFFFF00, 0xFFFFFFFF00, 0xFFFFFFFFFF00, /* two */
        0xFFFFFFFF, 0xFFFFFFFFFF, 0xFFFFFFFFFFFF, /* three */
    };
    return (size_t)((around & masks[shape]) * GOLDEN >> (64 - JOIN_BITS));
}

/* `w` is zeroed. */
static void list_wide_joins(wide_joins *w, const model *m) {
    for (uint32_t rank = 0; rank < m->merge_count; rank++) {
        merge ids = merge_at(m, rank);
        span left = token_of(m, ids.left), right = token_of(m, ids.right);
        if (right.data[0] < FIRST_WIDE) continue;
        size_t before = smaller(left.length, 3), after = smaller(right.length, 3);
        uint8_t around[8] = {0};
        memcpy(around + 3 - before, left.data + left.length - before, before);
        memcpy(around + 3, right.data, after);
        size_t shape = 3 * (before - 1) + after - 1, bit = join_bit(read_u64(around), shape);
        w->shapes[around[2]][around[3] - FIRST_WIDE] |= (uint16_t)(1 << shape);
        w->filter[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
}

/* A wide character starts at p, and three bytes can be read on each side. */
static inline bool may_join(const wide_joins *w, const uint8_t *p) {
    uint64_t around = read_u32(p - 3) | (uint64_t)read_u32(p - 1) << 16;
    unsigned found = 0;
    for (unsigned shapes = w->shapes[p[-1]][p[0] - FIRST_WIDE]; shapes; shapes &= shapes - 1) {
        size_t bit = join_bit(around, lowest_bit(shapes));
        found |= (unsigned)w->filter[bit / 8] >> bit % 8;
    }
    return found & 1;
}
