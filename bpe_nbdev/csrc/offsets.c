// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/17_drop_in/04_offsets.ipynb cell 5 fence 0
enum { KIND_ADDED = 1, KIND_SWALLOWS_SPACE = 2, KIND_IRREGULAR = 4 };
enum { PREFIX_NEVER, PREFIX_IF_MISSING, PREFIX_AT_FIRST, PREFIX_EVERY_TIME };
enum { TRIM_NOTHING, TRIM_SPACES, TRIM_BUT_PREFIX };

typedef struct {
    span text;
    int prefix_rule;
    size_t bytes, characters; /* passed so far; a character counts once it has begun */
    bool starts_segment;      /* at the start, or after an added token */
    size_t start, end;        /* of the last token, in characters */
} text_walk;

static inline bool continues_character(uint8_t byte) { return (byte & 0xC0) == 0x80; }

static inline bool at_space(const text_walk *w) {
    return w->bytes < w->text.length && w->text.data[w->bytes] == ' ';
}

static inline bool gets_prefix(const text_walk *w) {
    if (!w->starts_segment || w->prefix_rule == PREFIX_NEVER) return false;
    if (w->prefix_rule == PREFIX_EVERY_TIME) return true;
    return !at_space(w) && (w->prefix_rule == PREFIX_IF_MISSING || w->bytes == 0);
}

// %% nbs/17_drop_in/04_offsets.ipynb cell 5 fence 1
static inline bool pass_token(text_walk *w, span token, uint8_t kind) {
    if (kind & KIND_IRREGULAR || !token.length) return false;
    if (!(kind & KIND_ADDED) && gets_prefix(w)) {
        if (token.data[0] != ' ') return false;
        token = (span){token.data + 1, token.length - 1};
    }
    if (token.length > w->text.length - w->bytes) return false;
    w->start = w->characters - (token.length && continues_character(token.data[0]));
    for (size_t i = 0; i < token.length; i++) {
        if (token.data[i] != w->text.data[w->bytes++]) return false;
        w->characters += !continues_character(token.data[i]);
    }
    w->end = token.length ? w->characters : w->start + 1;
    w->starts_segment = kind & KIND_ADDED;
    return !(kind & KIND_SWALLOWS_SPACE && at_space(w));
}

static inline void trim_offsets(text_walk *w, span token, bool keeps_prefix) {
    size_t leading = 0, trailing = 0;
    while (leading < token.length && token.data[leading] == ' ') leading++;
    while (trailing < token.length && token.data[token.length - 1 - trailing] == ' ') trailing++;
    if (leading != 1 || !keeps_prefix) w->start = smaller(w->start + leading, w->end);
    if (w->end >= trailing) w->end -= smaller(trailing, w->end - w->start);
}
