// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/02_base.ipynb cell 13 fence 0
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        bpe_status tried = (call);                                                                           \
        if (tried != BPE_OK) return tried;                                                                   \
    } while (0)

// %% nbs/02_csrc/02_base.ipynb cell 13 fence 1
enum {
    HEAP_ONLY = 1 << 16,    /* for tests: the heap merges every piece */
    AS_PIECES = 1 << 18,    /* they have been split as well */
    AS_FRAGMENTS = 1 << 19, /* they are parts of pieces, to which the whole-piece rule does not apply */
    CONTINUES = 1 << 20,    /* the first begins in the middle of a document: no BOS and no prefix space */
    LAST_GOES_ON = 1 << 21, /* the last ends in the middle of one: no EOS */
    NARROW_IDS = 1 << 22,   /* give ids of 16 bits */
    LEND_IDS = 1 << 23,     /* the ids will soon be dropped */
    FROM_ZERO = 1 << 24,    /* put a 0 before the texts' ends, which makes those a batch's offsets */
    KEEP_INVALID = 1 << 25, /* a stream leaves bytes that are not UTF-8 to the host */
};

// %% nbs/02_csrc/02_base.ipynb cell 14 fence 0
#if defined(__GNUC__)
#define PREFETCH(address) __builtin_prefetch(address)
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define MAY_BE_UNUSED __attribute__((unused))
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(times) PRAGMA(GCC unroll times)
#elif defined(_M_X64) && !defined(_M_ARM64EC) && !defined(__clang__) && !defined(BPE_PORTABLE)
#include <intrin.h>
#define MICROSOFT_X86
#define PREFETCH(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define LIKELY(condition) (condition)
#define ALWAYS_INLINE __forceinline
#define NEVER_INLINE __declspec(noinline)
#define MAY_BE_UNUSED
#define UNROLL(times)
#else
#define PREFETCH(address) ((void)0)
#define LIKELY(condition) (condition)
#define ALWAYS_INLINE inline
#define NEVER_INLINE
#define MAY_BE_UNUSED
#define UNROLL(times)
#endif

/* A host may define these to ask its system for huge pages, which speed up tables that are read at random. */
#ifndef BPE_ADVISE_TABLE
#define BPE_ADVISE_TABLE(address, size) ((void)0)
#endif
#ifndef BPE_ALLOCATE_CACHE
#define BPE_ALLOCATE_CACHE(size) malloc(size)
#endif

// %% nbs/02_csrc/02_base.ipynb cell 15 fence 0
typedef struct {
    const uint8_t *data;
    size_t length;
} span;

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* Little-endian on any machine and at any alignment. Compilers turn each into one instruction. */
static inline uint32_t read_u32(const uint8_t *p) {
    return (uint32_t)p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}
static inline uint64_t read_u64(const uint8_t *p) { return read_u32(p) | (uint64_t)read_u32(p + 4) << 32; }
static inline void write_u64(uint8_t *p, uint64_t word) {
    UNROLL(8)
    for (int i = 0; i < 8; i++) p[i] = (uint8_t)(word >> 8 * i);
}

/* The places of the lowest and the highest bit that is set. At least one is. */
#if defined(__GNUC__) && !defined(BPE_PORTABLE)
static inline size_t lowest_bit(uint64_t bits) { return (size_t)__builtin_ctzll(bits); }
static inline size_t highest_bit(uint64_t bits) { return 63 ^ (size_t)__builtin_clzll(bits); }
#elif defined(MICROSOFT_X86)
static inline size_t lowest_bit(uint64_t bits) {
    unsigned long place;
    _BitScanForward64(&place, bits);
    return place;
}
static inline size_t highest_bit(uint64_t bits) {
    unsigned long place;
    _BitScanReverse64(&place, bits);
    return place;
}
#else
static inline size_t highest_bit(uint64_t bits) {
    size_t place = 0;
    for (unsigned half = 32; half; half /= 2)
        if (bits >> place >> half) place += half;
    return place;
}
static inline size_t lowest_bit(uint64_t bits) { return highest_bit(bits & (0 - bits)); }
#endif

// %% nbs/02_csrc/02_base.ipynb cell 18 fence 0
#define GOLDEN UINT64_C(0x9E3779B97F4A7C15)

/* Define this as a secret, random 64-bit expression, so that nobody can write a text whose pieces collide. */
#ifndef BPE_HASH_SEED
#define BPE_HASH_SEED 0
#endif

/* The least number of bits, from 4 up, that can number so many slots. */
static unsigned bits_for(size_t slots) {
    unsigned bits = 4;
    while (((size_t)1 << bits) < slots) bits++;
    return bits;
}

/* A zeroed array, or NULL. Never NULL merely because the count is 0. */
static void *new_table(size_t count, size_t item_size) {
    void *table = calloc(count ? count : 1, item_size);
    if (table) BPE_ADVISE_TABLE(table, count * item_size);
    return table;
}

// %% nbs/02_csrc/02_base.ipynb cell 21 fence 0
#define LARGE_LIST (8 << 20) /* in bytes: its pages are new, and huge ones are quicker to come by */

/* Return the enlarged block, or NULL with the old one intact. */
static NEVER_INLINE void *enlarge(void *items, size_t *capacity, size_t count, size_t extra,
                                  size_t item_size) {
    size_t most = SIZE_MAX / 4 / item_size;
    if (count > most || extra > most) return NULL;
    size_t wanted = count + (extra > count ? extra : count) + 16;
    items = realloc(items, wanted * item_size);
    if (items) *capacity = wanted;
    if (items && wanted * item_size >= LARGE_LIST) BPE_ADVISE_TABLE(items, wanted * item_size);
    return items;
}

#define DEFINE_LIST(name, type)                                                                              \
    typedef struct {                                                                                         \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    } name;                                                                                                  \
    static inline bpe_status name##_reserve(name *list, size_t extra) {                                      \
        if (LIKELY(extra < list->capacity - list->count)) return BPE_OK;                                     \
        void *items = enlarge(list->items, &list->capacity, list->count, extra, sizeof(type));               \
        if (items) list->items = items;                                                                      \
        return items ? BPE_OK : BPE_NO_MEMORY;                                                               \
    }

DEFINE_LIST(byte_list, uint8_t)
DEFINE_LIST(id_list, uint32_t)
DEFINE_LIST(u64_list, uint64_t)

// %% nbs/02_csrc/02_base.ipynb cell 22 fence 0
typedef struct {
    bool (*should_stop)(void *context); /* may be NULL */
    void *context;
    size_t work;
} poller;

static inline bpe_status report_work(poller *w, size_t work) {
    if (LIKELY((w->work += work) < 1 << 20)) return BPE_OK;
    w->work = 0;
    return w->should_stop && w->should_stop(w->context) ? BPE_INTERRUPTED : BPE_OK;
}

// %% nbs/02_csrc/02_base.ipynb cell 22 fence 1
const char *bpe_status_text(bpe_status status) {
    switch (status) {
    case BPE_OK: return "no error";
    case BPE_BUFFER_TOO_SMALL: return "the buffer is too small: call again with the size reported";
    case BPE_NO_MEMORY: return "out of memory";
    case BPE_BAD_ARGUMENT: return "a pointer is NULL or a flag does not apply: see bpe.h";
    case BPE_CANNOT_READ: return "the file cannot be read";
    case BPE_NOT_A_TOKENIZER: return "this is not a .bpe tokenizer file";
    case BPE_NEWER_VERSION: return "the file is from a newer version of bpe_nbdev: upgrade to read it";
    case BPE_TRUNCATED: return "the file is truncated: copy or save it again";
    case BPE_CORRUPT: return "the file is corrupt, as its checksum does not match: copy or save it again";
    case BPE_INCONSISTENT: return "the tokenizer is inconsistent: make it again from its source";
    case BPE_OVER_LIMIT: return "a size is over the limits given in the manual";
    case BPE_NEEDS_PYTHON: return "the file has no table for its custom split: export the tokenizer as \"c\"";
    case BPE_UNKNOWN_ID: return "an id is not in the vocabulary";
    case BPE_MISSING_BYTE: return "the vocabulary has no token for a byte of the text";
    case BPE_NO_SUCH_TOKEN: return "the tokenizer has no such BOS, EOS or special token";
    case BPE_INTERRUPTED: return "interrupted";
    }
    return "unknown status";
}
