// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/19_cache_keys.ipynb cell 1 fence 0
#define QUEUED 1024 /* the list is looked at only between batches, so it has room for two more */
#define QUEUE_ROOM (QUEUED + 2 * BATCH_ROOM)

typedef struct {
    size_t count;
    uint64_t lows[QUEUE_ROOM], highs[QUEUE_ROOM];
    uint32_t hashes[QUEUE_ROOM];
} key_list;

static inline piece_key listed_key(const key_list *keys, size_t place) {
    return (piece_key){keys->lows[place], keys->highs[place]};
}

static inline void set_key(key_list *keys, size_t place, piece_key key, uint32_t hash) {
    keys->lows[place] = key.low;
    keys->highs[place] = key.high;
    keys->hashes[place] = hash;
}

static inline void add_key(key_list *keys, const piece_cache *c, piece_key key) {
    const uint32_t hash = cache_hash(key);
    set_key(keys, keys->count++, key, hash);
    PREFETCH(&c->slots[hash >> c->shift]);
}

// %% nbs/02_csrc/19_cache_keys.ipynb cell 1 fence 1
static NEVER_INLINE size_t add_keys_one_by_one(key_list *keys, const piece_cache *c, span text, size_t start,
                                               const size_t *ends, size_t count) {
    const uint32_t *slots = c->slots;
    const unsigned shift = c->shift;
    const uint64_t seed = BPE_HASH_SEED;
    const size_t first = keys->count;
    while (count && text.length - ends[count - 1] < 16) count--; /* short_key would read past the end */
    size_t i = 0;
    for (; i < count && LIKELY(ends[i] - start <= SHORT_PIECE); i++) {
        const size_t end = ends[i];
        const piece_key key = short_key(text.data + start, end - start);
        const uint32_t hash = (uint32_t)(hash_with(key, seed) >> 32);
        set_key(keys, first + i, key, hash);
        PREFETCH(&slots[hash >> shift]);
        start = end;
    }
    keys->count += i;
    return i;
}

// %% nbs/02_csrc/19_cache_keys.ipynb cell 8 fence 0
#ifdef IS_X86
/* The first 64 bytes, with zeros for any that the text lacks. The text becomes the rest. */
static inline WITH_WIDE_VECTORS __m512i take_vector(span *text) {
    const size_t length = smaller(text->length, 64);
    const __m512i bytes = _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, (unsigned)length), text->data);
    *text = (span){text->data + length, text->length - length};
    return bytes;
}

/* Eight words: of each piece, the bytes at these `places`. Each word of the other two holds one number. */
static inline WITH_WIDE_VECTORS __m512i eight_words(span text, __m512i starts, __m512i lengths,
                                                    uint64_t places) {
    const __m512i first = take_vector(&text), second = take_vector(&text);
    const __m512i to_all_eight = _mm512_set4_epi32(0x08080808, 0x08080808, 0, 0);
    const __m512i indices = _mm512_add_epi8(_mm512_shuffle_epi8(starts, to_all_eight), WIDE_WORDS(places));
    const uint64_t inside =
        _mm512_cmplt_epu8_mask(WIDE_WORDS(places), _mm512_shuffle_epi8(lengths, to_all_eight));
    return _mm512_maskz_permutex2var_epi8(inside, first, indices, second);
}

/* As cache_hash. */
static inline WITH_WIDE_VECTORS __m256i eight_hashes(__m512i lows, __m512i highs, __m512i seed) {
    __m512i hashes = _mm512_mullo_epi64(_mm512_add_epi64(highs, seed), WIDE_WORDS(GOLDEN));
    hashes = _mm512_mullo_epi64(_mm512_xor_si512(hashes, lows), WIDE_WORDS(GOLDEN));
    return _mm512_cvtepi64_epi32(_mm512_srli_epi64(hashes, 32));
}

static WITH_WIDE_VECTORS size_t add_keys_by_eights(key_list *keys, const piece_cache *c, span text,
                                                   size_t start, const size_t *ends, size_t count) {
    const uint32_t *slots = c->slots;
    const unsigned shift = c->shift;
    const __m512i seed = WIDE_WORDS(BPE_HASH_SEED);
    const size_t first = keys->count;
    for (size_t i = 0;; i += 8, start = ends[i - 1]) {
        const __m512i to =
            _mm512_maskz_loadu_epi64((__mmask8)_bzhi_u32(255, (unsigned)smaller(count - i, 8)), ends + i);
        const __m512i from = _mm512_alignr_epi64(to, WIDE_WORDS(start), 7); /* `start`, and seven of those */
        const __m512i lengths = _mm512_sub_epi64(to, from),
                      starts = _mm512_sub_epi64(from, WIDE_WORDS(start));
        const span rest = {text.data + start, text.length - start};
        const __m512i lows = eight_words(rest, starts, lengths, 0x0706050403020100);
        const __m512i highs = _mm512_or_si512(eight_words(rest, starts, lengths, 0x0F0E0D0C0B0A0908),
                                              _mm512_slli_epi64(lengths, 56));
        _mm512_storeu_si512(keys->lows + first + i, lows);
        _mm512_storeu_si512(keys->highs + first + i, highs);
        _mm256_storeu_si256((void *)(keys->hashes + first + i), eight_hashes(lows, highs, seed));
        const volatile uint32_t *hashes =
            keys->hashes + first + i; /* loads cost less than taking a vector apart */
        UNROLL(8)
        for (int j = 0; j < 8; j++) PREFETCH(&slots[hashes[j] >> shift]);
        const unsigned too_long = _mm512_cmpgt_epu64_mask(lengths, WIDE_WORDS(SHORT_PIECE));
        if (!too_long) continue;
        keys->count += i + lowest_bit(too_long);
        return keys->count - first;
    }
}
#endif

/* Add the keys of the pieces from `start` to each of `ends`, and return how many. This stops at a long piece,
 * and may stop near the end of the text. */
static inline size_t add_short_keys(key_list *keys, const piece_cache *c, vector_level vectors, span text,
                                    size_t start, const size_t *ends, size_t count) {
    IF_WIDE(vectors == WIDE_VECTORS, return add_keys_by_eights(keys, c, text, start, ends, count));
    return add_keys_one_by_one(keys, c, text, start, ends, count);
}
