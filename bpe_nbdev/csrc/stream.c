// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/02_csrc/23_decode_stream.ipynb cell 6 fence 0
typedef struct {
    uint8_t *text;
    size_t length;
    size_t matched;     /* how many of its first bytes the stream's text ends with */
    size_t *next_match; /* by a value of `matched`: the next smaller one that is then true as well */
} stop_string;

DEFINE_LIST(stop_list, stop_string)

struct bpe_stream {
    const bpe_tokenizer *tokenizer;
    unsigned flags;
    byte_list bytes; /* between calls, only an unfinished character */
    byte_list text;
    size_t shown; /* how much of `text` the last call gave */
    stop_list stops;
    bool stopped, flushed;
};

// %% nbs/02_csrc/23_decode_stream.ipynb cell 7 fence 0
/* There is no valid character at p. How many bytes there could be the start of one, or else 1? */
static size_t broken_length(const uint8_t *p, const uint8_t *end) {
    uint8_t least = *p == 0xE0 ? 0xA0 : *p == 0xF0 ? 0x90 : 0x80;
    uint8_t most = *p == 0xED ? 0x9F : *p == 0xF4 ? 0x8F : 0xBF;
    if (*p < 0xE0 || *p > 0xF4 || end - p < 2 || p[1] < least || p[1] > most) return 1;
    return end - p >= 3 && continues(p[2]) ? 3 : 2;
}

static bool is_unfinished(const uint8_t *p, const uint8_t *end) {
    if (*p == 0xED && end - p == 2) return continues(p[1]); /* a host may accept surrogates */
    return *p >= 0xC2 && *p <= 0xF4 && p + broken_length(p, end) == end;
}

/* Move the characters from s->bytes to s->text, which has room for three times as many bytes. */
static void move_characters(bpe_stream *s, bool is_last) {
    const uint8_t *p = s->bytes.items, *end = p + s->bytes.count;
    uint8_t *next = s->text.items + s->text.count;
    while (p < end) {
        size_t size = character_at(p, end).size;
        bool broken = size == 1 && *p > 127;
        if (broken && !is_last && is_unfinished(p, end)) break;
        if (broken && !(s->flags & KEEP_INVALID)) {
            next = write_character(next, 0xFFFD);
            p += broken_length(p, end);
        } else
            while (size--) *next++ = *p++;
    }
    s->text.count = (size_t)(next - s->text.items);
    for (s->bytes.count = 0; p < end; p++) s->bytes.items[s->bytes.count++] = *p;
}

// %% nbs/02_csrc/23_decode_stream.ipynb cell 8 fence 0
static size_t match_after(const stop_string *stop, size_t matched, uint8_t byte) {
    while (matched && stop->text[matched] != byte) matched = stop->next_match[matched];
    return matched + (stop->text[matched] == byte);
}

bpe_status bpe_stream_stop_at(bpe_stream *s, const void *text, size_t length) {
    if (!s || !text || !length || utf8_prefix((span){text, length}) < length) return BPE_BAD_ARGUMENT;
    TRY(stop_list_reserve(&s->stops, 1));
    stop_string stop = {malloc(length), length, 0, calloc(length, sizeof(size_t))};
    if (!stop.text || !stop.next_match) {
        free(stop.text);
        free(stop.next_match);
        return BPE_NO_MEMORY;
    }
    memcpy(stop.text, text, length);
    for (size_t i = 2; i < length; i++)
        stop.next_match[i] = match_after(&stop, stop.next_match[i - 1], stop.text[i - 1]);
    s->stops.items[s->stops.count++] = stop;
    return BPE_OK;
}

// %% nbs/02_csrc/23_decode_stream.ipynb cell 8 fence 1
/* Search the text from this place on, and set s->shown. */
static void find_stops(bpe_stream *s, size_t from, bool is_last) {
    size_t end = s->text.count, first_whole = end, first_begun = end;
    for (size_t number = 0; number < s->stops.count; number++) {
        stop_string *stop = &s->stops.items[number];
        size_t place = from;
        while (place < end && stop->matched < stop->length)
            stop->matched = match_after(stop, stop->matched, s->text.items[place++]);
        if (stop->matched == stop->length) first_whole = smaller(first_whole, place - stop->length);
        else if (!is_last) first_begun = smaller(first_begun, end - stop->matched);
    }
    s->stopped = first_whole < end;
    s->shown = s->stopped ? first_whole : first_begun;
}

static bool is_stop(const bpe_stream *s, span token) {
    for (size_t number = 0; number < s->stops.count; number++) {
        const stop_string *stop = &s->stops.items[number];
        if (stop->length == token.length && !memcmp(stop->text, token.data, token.length)) return true;
    }
    return false;
}

// %% nbs/02_csrc/23_decode_stream.ipynb cell 9 fence 0
static void drop_shown(bpe_stream *s) {
    size_t held = s->stopped ? 0 : s->text.count - s->shown;
    if (held) memmove(s->text.items, s->text.items + s->shown, held);
    s->text.count = held;
    s->shown = 0;
}

static void begin_new_text(bpe_stream *s) {
    for (size_t number = 0; number < s->stops.count; number++) s->stops.items[number].matched = 0;
    s->bytes.count = s->text.count = s->shown = 0;
    s->flags &= ~CONTINUES;
    s->stopped = s->flushed = false;
}

static bpe_status take_bytes(bpe_stream *s, span added, bool is_last) {
    drop_shown(s);
    if (s->stopped) return BPE_OK;
    TRY(byte_list_reserve(&s->bytes, added.length));
    TRY(byte_list_reserve(&s->text, 3 * (s->bytes.count + added.length)));
    if (added.length) memcpy(s->bytes.items + s->bytes.count, added.data, added.length);
    s->bytes.count += added.length;
    size_t searched = s->text.count;
    move_characters(s, is_last);
    find_stops(s, searched, is_last);
    return BPE_OK;
}

static bpe_status feed_id(bpe_stream *s, uint32_t id) {
    const bpe_tokenizer *t = s->tokenizer;
    if (s->flushed) begin_new_text(s);
    unsigned flags = s->stopped ? s->flags | BPE_SKIP_UNKNOWN : s->flags;
    if (s->stops.count && bpe_is_special(t, id) && is_stop(s, token_of(&t->model, id)))
        flags = (flags & ~(unsigned)BPE_SKIP_SPECIAL) | CONTINUES; /* so that it is seen, and whole */
    span token;
    TRY(shown_bytes(t, id, &flags, &token));
    TRY(take_bytes(s, token, false));
    s->flags |= flags & CONTINUES;
    return BPE_OK;
}

// %% nbs/02_csrc/23_decode_stream.ipynb cell 10 fence 0
bpe_status bpe_stream_new(const bpe_tokenizer *t, const uint32_t *prompt, size_t count, unsigned flags,
                          bpe_stream **stream) {
    if (stream) *stream = NULL;
    if (!t || !stream || (!prompt && count) || flags & ~(unsigned)DECODING_FLAGS) return BPE_BAD_ARGUMENT;
    bpe_stream *s = calloc(1, sizeof *s);
    if (!s) return BPE_NO_MEMORY;
    s->tokenizer = t;
    s->flags = flags;
    bpe_status status = BPE_OK;
    for (size_t i = 0; i < count && status == BPE_OK; i++) status = feed_id(s, prompt[i]);
    if (status == BPE_OK) *stream = s;
    else bpe_stream_free(s);
    return status;
}

void bpe_stream_free(bpe_stream *s) {
    if (!s) return;
    for (size_t number = 0; number < s->stops.count; number++) {
        free(s->stops.items[number].text);
        free(s->stops.items[number].next_match);
    }
    void *owned[] = {s->stops.items, s->bytes.items, s->text.items, s};
    for (size_t i = 0; i < COUNT_OF(owned); i++) free(owned[i]);
}

// %% nbs/02_csrc/23_decode_stream.ipynb cell 11 fence 0
static inline bool passes_through(bpe_stream *s, uint32_t id, span *token) {
    unsigned flags = s->flags;
    if (s->stops.count || s->bytes.count || s->flushed || !(flags & CONTINUES)) return false;
    if (shown_bytes(s->tokenizer, id, &flags, token) != BPE_OK) return false;
    uint8_t all_bits = 0;
    for (size_t i = 0; i < token->length; i++) all_bits |= token->data[i];
    return all_bits < 0x80 || utf8_prefix(*token) == token->length;
}

static bpe_status give_shown(const bpe_stream *s, bpe_status status, const char **text, size_t *length) {
    *length = status == BPE_OK ? s->shown : 0;
    *text = *length ? (const char *)s->text.items : "";
    return status;
}

bpe_status bpe_stream_step(bpe_stream *s, uint32_t id, const char **text, size_t *length) {
    if (!s || !text || !length) return BPE_BAD_ARGUMENT;
    span token;
    if (!passes_through(s, id, &token)) return give_shown(s, feed_id(s, id), text, length);
    *text = (const char *)token.data;
    *length = token.length;
    return BPE_OK;
}

bpe_status bpe_stream_flush(bpe_stream *s, const char **text, size_t *length) {
    if (!s || !text || !length) return BPE_BAD_ARGUMENT;
    bpe_status status = take_bytes(s, (span){NULL, 0}, true);
    s->flushed = status == BPE_OK;
    return give_shown(s, status, text, length);
}

bool bpe_stream_stopped(const bpe_stream *s) { return s && s->stopped; }
