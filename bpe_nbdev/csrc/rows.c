// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/17_drop_in/05_rows.ipynb cell 14 fence 0
#define LONGEST_ROW SIZE_MAX /* as the width to pad to */

typedef struct {
    size_t room, added; /* for a text's own ids, and around them */
    size_t width, multiple;
    bool cuts_left, pads_left;
} row_layout;

typedef struct {
    const uint32_t *values; /* or NULL, for `value` each time */
    uint32_t value;
    size_t count;
} run;

typedef struct {
    run before, after;
    uint32_t inside, filler;
    bool holds_ids;
} column;

/* The ids of a text that truncation keeps. */
static run kept_ids(const row_layout *layout, id_rows rows, size_t row) {
    const size_t start = (size_t)rows.offsets[row], end = (size_t)rows.offsets[row + 1];
    const size_t count = smaller(end - start, layout->room);
    return (run){count ? rows.ids + (layout->cuts_left ? end - count : start) : NULL, 0, count};
}

/* The length to which shorter rows are padded. */
static size_t padded_width(const row_layout *layout, id_rows rows) {
    size_t width = layout->width == LONGEST_ROW ? 0 : layout->width;
    for (size_t row = 0; layout->width == LONGEST_ROW && row < rows.count; row++) {
        size_t length = layout->added + kept_ids(layout, rows, row).count;
        if (length > width) width = length;
    }
    return (width + layout->multiple - 1) / layout->multiple * layout->multiple;
}

static size_t row_length(const row_layout *layout, run ids, size_t width) {
    return layout->added + ids.count > width ? layout->added + ids.count : width;
}

typedef struct {
    run runs[4];
    size_t length;
} row_runs;

static inline row_runs runs_of(const row_layout *layout, const column *c, run ids, size_t width) {
    const size_t length = row_length(layout, ids, width);
    const run padding = {NULL, c->filler, length - layout->added - ids.count};
    const run text = c->holds_ids ? ids : (run){NULL, c->inside, ids.count};
    if (layout->pads_left) return (row_runs){{padding, c->before, text, c->after}, length};
    return (row_runs){{c->before, text, c->after, padding}, length};
}

static void write_row(int64_t *restrict out, const row_runs *row) {
    for (const run *r = row->runs; r < row->runs + COUNT_OF(row->runs); out += r++->count) {
        const run own = *r;
        size_t i = 0;
        for (; i + 8 <= own.count; i += 8) /* a fixed length becomes vector instructions */
            if (own.values)
                for (size_t j = 0; j < 8; j++) out[i + j] = own.values[i + j];
            else
                for (size_t j = 0; j < 8; j++) out[i + j] = own.value;
        for (; i < own.count; i++) out[i] = own.values ? own.values[i] : own.value;
    }
}
