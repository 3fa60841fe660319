// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/03_parse.ipynb cell 6 fence 0
#define FORMAT_VERSION 2
#define SIZES_AT 32
#define MAX_IDS 16000000 /* ids and ranks fit in 24 bits */
#define MAX_VOCAB_BYTES (1 << 28)
#define MAX_MERGED_BYTES (1 << 30) /* all merges' results together, as several may make one token */
#define MAX_ADDED_TOKEN_BYTES 1024
#define MAX_ADDED_BYTES (1 << 24)

enum { BYTE_IDS, OFFSETS, MERGES, ADDED, TOKEN_DATA, SPLIT, METADATA, FALLBACK, TABLES, SECTION_COUNT };
enum {
    NFC = 1,
    PREFIX_SPACE = 2,
    WHOLE_PIECES = 4,
    NFKC = 8,
    PREFIX_ALWAYS = 16,
    PREFIX_FIRST = 32,
    SPACE_MARKS = 64,
    REPLACE_INVALID = 128,
    SQUEEZE_SPACES = 256
};
enum { SPECIAL = 1, LSTRIP = 2, RSTRIP = 4, SINGLE_WORD = 8, NORMALIZED = 16, MARKED = 32 };
enum { STEP_NAME, STEP_PATTERN, STEP_KINDS = 10 };

/* A view of a file's bytes. */
typedef struct {
    span sections[SECTION_COUNT];
    uint32_t switches, bos_id, eos_id, pad_id;
    uint32_t vocab_size, merge_count,
        added_count; /* with the hidden tokens, and the merges that join characters */
    uint32_t public_size, join_count, fallback_id; /* the last is BPE_NO_ID without byte fallback */
    const char *fault;                             /* what is wrong, in more detail than the status */
} model;

typedef struct {
    uint32_t left, right, result;
} merge;

// %% nbs/02_csrc/03_parse.ipynb cell 8 fence 0
static inline uint32_t word_at(const model *m, int section, size_t index) {
    return read_u32(m->sections[section].data + 4 * index);
}

static inline span token_of(const model *m, uint32_t id) {
    uint32_t start = word_at(m, OFFSETS, id);
    return (span){m->sections[TOKEN_DATA].data + start, word_at(m, OFFSETS, id + 1) - start};
}

static inline merge merge_at(const model *m, size_t rank) {
    return (merge){word_at(m, MERGES, 3 * rank), word_at(m, MERGES, 3 * rank + 1),
                   word_at(m, MERGES, 3 * rank + 2)};
}

static inline uint32_t byte_id(const model *m, size_t byte) { return word_at(m, BYTE_IDS, byte); }

static inline bool has_token(const model *m, uint32_t id) {
    return id < m->vocab_size && token_of(m, id).length;
}

static inline bool is_public(const model *m, uint32_t id) {
    return id < m->public_size && token_of(m, id).length;
}

static bpe_status refuse(model *m, bpe_status status, const char *fault) {
    m->fault = fault;
    return status;
}

// %% nbs/02_csrc/03_parse.ipynb cell 9 fence 0
static uint32_t checksum(const uint8_t *data, size_t length) {
    uint32_t tables[8][256], crc;
    for (uint32_t byte = 0; byte < 256; byte++) {
        crc = byte;
        for (int bit = 0; bit < 64; bit++) { /* table k is the byte's effect after k further bytes */
            crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
            tables[bit / 8][byte] = crc;
        }
    }
    for (crc = UINT32_MAX; length >= 8; data += 8, length -= 8) {
        uint64_t w = read_u64(data) ^ crc;
        crc = tables[7][w & 255] ^ tables[6][w >> 8 & 255] ^ tables[5][w >> 16 & 255] ^
              tables[4][w >> 24 & 255] ^ tables[3][w >> 32 & 255] ^ tables[2][w >> 40 & 255] ^
              tables[1][w >> 48 & 255] ^ tables[0][w >> 56];
    }
    while (length--) crc = crc >> 8 ^ tables[0][(crc ^ *data++) & 255];
    return ~crc;
}

// %% nbs/02_csrc/03_parse.ipynb cell 9 fence 1
static size_t section_count(span file) { return read_u32(file.data + 8) == 1 ? FALLBACK : SECTION_COUNT; }

/* Check the first bytes of a file, and give the size that they claim for the whole. */
static bpe_status check_header(span file, uint64_t *claimed_size) {
    if (!file.length || memcmp(file.data,
                               "\x89"
                               "BPE\r\n\x1a\n",
                               smaller(file.length, 8)))
        return BPE_NOT_A_TOKENIZER;
    if (file.length < 12) return BPE_TRUNCATED;
    uint32_t version = read_u32(file.data + 8);
    if (!version || version > FORMAT_VERSION) return version ? BPE_NEWER_VERSION : BPE_CORRUPT;
    *claimed_size = SIZES_AT + 4 * section_count(file);
    if (file.length < *claimed_size) return BPE_TRUNCATED;
    for (size_t i = 0; i < section_count(file); i++) *claimed_size += read_u32(file.data + SIZES_AT + 4 * i);
    return BPE_OK;
}

static bpe_status find_sections(model *m, span file) {
    uint64_t claimed_size;
    TRY(check_header(file, &claimed_size));
    if (claimed_size > file.length) return BPE_TRUNCATED;
    if (claimed_size < file.length || checksum(file.data + 16, file.length - 16) != read_u32(file.data + 12))
        return BPE_CORRUPT;
    const uint8_t *next = file.data + SIZES_AT + 4 * section_count(file);
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        m->sections[i] = (span){next, i < section_count(file) ? read_u32(file.data + SIZES_AT + 4 * i) : 0};
        next += m->sections[i].length;
    }
    return BPE_OK;
}

// %% nbs/02_csrc/03_parse.ipynb cell 10 fence 0
static bpe_status check_tokens(model *m) {
    bool ordered =
        word_at(m, OFFSETS, 0) == 0 && word_at(m, OFFSETS, m->vocab_size) == m->sections[TOKEN_DATA].length;
    for (uint32_t id = 0; id < m->vocab_size; id++)
        ordered &= word_at(m, OFFSETS, id) <= word_at(m, OFFSETS, id + 1);
    if (!ordered) return refuse(m, BPE_INCONSISTENT, "the token offsets are out of order");
    for (unsigned byte = 0; byte < 256; byte++) {
        uint32_t id = byte_id(m, byte);
        if (id != BPE_NO_ID &&
            !(is_public(m, id) && token_of(m, id).length == 1 && *token_of(m, id).data == byte))
            return refuse(m, BPE_INCONSISTENT, "a byte's id is not that byte's token");
    }
    const uint32_t roles[] = {m->bos_id, m->eos_id, m->pad_id};
    for (int i = 0; i < 3; i++)
        if (roles[i] != BPE_NO_ID && !is_public(m, roles[i]))
            return refuse(m, BPE_INCONSISTENT, "the BOS, EOS or padding id has no token");
    return BPE_OK;
}

// %% nbs/02_csrc/03_parse.ipynb cell 10 fence 1
static bpe_status check_merges(model *m) {
    uint64_t total = 0;
    for (uint32_t rank = 0; rank < m->merge_count; rank++) {
        merge ids = merge_at(m, rank);
        bool (*exists)(const model *, uint32_t) = rank < m->join_count ? has_token : is_public;
        if (!exists(m, ids.left) || !exists(m, ids.right) || !exists(m, ids.result))
            return refuse(m, BPE_INCONSISTENT, "a merge names an id that has no token");
        span left = token_of(m, ids.left), right = token_of(m, ids.right), result = token_of(m, ids.result);
        if ((total += result.length) > MAX_MERGED_BYTES)
            return refuse(m, BPE_OVER_LIMIT, "the merges make too many bytes");
        if (left.length + right.length != result.length || memcmp(result.data, left.data, left.length) ||
            memcmp(result.data + left.length, right.data, right.length))
            return refuse(m, BPE_INCONSISTENT, "a merge's result is not its two parts joined");
    }
    return BPE_OK;
}

// %% nbs/02_csrc/03_parse.ipynb cell 10 fence 2
static bpe_status check_added(model *m) {
    size_t total = 0;
    for (uint32_t i = 0; i < m->added_count; i++) {
        uint32_t id = word_at(m, ADDED, 2 * i), flags = word_at(m, ADDED, 2 * i + 1);
        if (!is_public(m, id) || flags >= 2 * MARKED || (i && id <= word_at(m, ADDED, 2 * i - 2)))
            return refuse(m, BPE_INCONSISTENT, "an added token has a bad or repeated id, or unknown flags");
        size_t length = token_of(m, id).length;
        if (length > MAX_ADDED_TOKEN_BYTES || (total += length) > MAX_ADDED_BYTES)
            return refuse(m, BPE_OVER_LIMIT, "added tokens may have 1,024 bytes each and 16 MiB in all");
    }
    return BPE_OK;
}

/* A hidden token is taken apart into bytes, so each of those must have an id. */
static bpe_status check_fallback(model *m) {
    for (uint32_t byte = 0; m->fallback_id != BPE_NO_ID && byte < 256; byte++) {
        uint32_t id = m->fallback_id + byte;
        if (!is_public(m, id) || token_of(m, id).length != 1 || *token_of(m, id).data != byte ||
            byte_id(m, byte) == BPE_NO_ID)
            return refuse(m, BPE_INCONSISTENT, "the fallback ids are not the 256 bytes in order");
    }
    return BPE_OK;
}

// %% nbs/02_csrc/03_parse.ipynb cell 11 fence 0
/* Take the first step off a split section. False if there is none, or it is malformed. */
static bool next_step(span *steps, uint32_t *kind, span *text) {
    if (steps->length < 8 || read_u32(steps->data) >= STEP_KINDS ||
        read_u32(steps->data + 4) > steps->length - 8)
        return false;
    *kind = read_u32(steps->data);
    *text = (span){steps->data + 8, read_u32(steps->data + 4)};
    *steps = (span){text->data + text->length, steps->length - 8 - text->length};
    return true;
}

static bpe_status parse(model *m, span file) {
    TRY(find_sections(m, file));
    const span *s = m->sections;
    m->switches = read_u32(file.data + 16);
    m->bos_id = read_u32(file.data + 20);
    m->eos_id = read_u32(file.data + 24);
    m->pad_id = read_u32(file.data + 28);
    bool two_rules = m->switches & PREFIX_ALWAYS && m->switches & PREFIX_FIRST;
    if (m->switches >= 2 * SQUEEZE_SPACES || two_rules || (s[FALLBACK].length && s[FALLBACK].length != 12) ||
        s[BYTE_IDS].length != 1024 || !s[OFFSETS].length || s[OFFSETS].length % 4 || s[MERGES].length % 12 ||
        s[ADDED].length % 8)
        return refuse(m, BPE_INCONSISTENT, "a switch is unknown or a section has an impossible size");
    m->vocab_size = (uint32_t)(s[OFFSETS].length / 4 - 1);
    m->merge_count = (uint32_t)(s[MERGES].length / 12);
    m->added_count = (uint32_t)(s[ADDED].length / 8);
    if (m->vocab_size > MAX_IDS || m->merge_count > MAX_IDS || s[TOKEN_DATA].length > MAX_VOCAB_BYTES)
        return refuse(m, BPE_OVER_LIMIT,
                      "a vocabulary may have 16,000,000 ids and merges, and 256 MiB of tokens");
    m->fallback_id = s[FALLBACK].length ? word_at(m, FALLBACK, 0) : BPE_NO_ID;
    m->public_size = m->vocab_size - (s[FALLBACK].length ? word_at(m, FALLBACK, 1) : 0);
    m->join_count = s[FALLBACK].length ? word_at(m, FALLBACK, 2) : 0;
    if (m->public_size > m->vocab_size || m->join_count > m->merge_count ||
        (s[FALLBACK].length && m->fallback_id > MAX_IDS))
        return refuse(m, BPE_INCONSISTENT, "the byte fallback counts more ids or merges than there are");
    TRY(check_tokens(m));
    TRY(check_fallback(m));
    TRY(check_merges(m));
    return check_added(m);
}
