// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.
// %% nbs/04_formats/03_main.ipynb cell 9 fence 0
/* An example program for bpe.h. Build it with: gcc -std=c11 -O2 *.c -o tokenize */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

#include "bpe.h"

static const char usage[] =
    "usage: tokenize encode TOKENIZER [FILE] [--allow-special] [--bos] [--eos] [--drop-missing] [--framed]\n"
    "       tokenize decode TOKENIZER [FILE] [--skip-special] [--framed]\n"
    "encode turns exact bytes into ids, separated by spaces, and decode does the reverse. FILE is stdin by "
    "default.\n"
    "--framed takes many texts: each is its length in bytes, a newline and those bytes, and has one line of "
    "ids.\n";

// %% nbs/04_formats/03_main.ipynb cell 10 fence 0
static _Noreturn void die(const char *cause) {
    fprintf(stderr, "error: %s\n", cause);
    exit(1);
}

static void check(bpe_status status) {
    if (status != BPE_OK) die(bpe_status_text(status));
}

static void *resized(void *block, size_t count, size_t item_size) {
    block = count < SIZE_MAX / item_size ? realloc(block, (count + 1) * item_size) : NULL;
    if (!block) check(BPE_NO_MEMORY);
    return block;
}

// %% nbs/04_formats/03_main.ipynb cell 12 fence 0
static char *read_input(size_t *length) {
    char *data = NULL;
    *length = 0;
    for (size_t capacity = 1 << 16; !feof(stdin); capacity *= 2) {
        data = resized(data, capacity, 1);
        *length += fread(data + *length, 1, capacity - *length, stdin);
        if (ferror(stdin)) die(strerror(errno));
    }
    return data;
}

// %% nbs/04_formats/03_main.ipynb cell 13 fence 0
static void print_ids(const uint32_t *ids, size_t count) {
    char *line = resized(NULL, count, 11), *end = line + 11 * count, *first = end; /* 10 digits, a space */
    *end = '\n';
    while (count--) {
        uint32_t id = ids[count];
        do {
            *--first = (char)('0' + id % 10);
            id /= 10;
        } while (id);
        if (count) *--first = ' ';
    }
    fwrite(first, 1, (size_t)(end + 1 - first), stdout);
    free(line);
}

// %% nbs/04_formats/03_main.ipynb cell 14 fence 0
static void encode(bpe_encoder *encoder, const char *text, size_t length, unsigned flags) {
    size_t count = length;
    uint32_t *ids = NULL;
    bpe_status status;
    do {
        ids = resized(ids, count, sizeof *ids);
        status = bpe_encoder_encode(encoder, text, length, flags, ids, count, &count);
    } while (status == BPE_BUFFER_TOO_SMALL);
    check(status);
    print_ids(ids, count);
    free(ids);
}

// %% nbs/04_formats/03_main.ipynb cell 15 fence 0
/* Read the decimal number at *p, which is before `end`. It must end at whitespace or the end. */
static size_t read_number(const char **p, const char *end, size_t most, const char *complaint) {
    size_t number = 0;
    do {
        size_t digit = (size_t)(**p - '0');
        if (digit > 9 || digit > most || number > (most - digit) / 10) die(complaint);
        number = number * 10 + digit;
    } while (++*p < end && !isspace((unsigned char)**p));
    return number;
}

// %% nbs/04_formats/03_main.ipynb cell 16 fence 0
static void decode(const bpe_tokenizer *tokenizer, const char *p, const char *end, unsigned flags,
                   bool framed) {
    uint32_t *ids = resized(NULL, (size_t)(end - p) / 2 + 1, sizeof *ids);
    size_t count = 0, length = 0;
    if (end - p >= 3 && !memcmp(p, "\xEF\xBB\xBF", 3)) p += 3; /* an editor's byte-order mark */
    while (p < end) {
        if (isspace((unsigned char)*p)) p++;
        else
            ids[count++] =
                (uint32_t)read_number(&p, end, UINT32_MAX, "the input must be ids, separated by spaces");
    }
    char *text = NULL;
    bpe_status status;
    do {
        text = resized(text, length, 1);
        status = bpe_decode(tokenizer, ids, count, flags, text, length, &length);
    } while (status == BPE_BUFFER_TOO_SMALL);
    check(status);
    if (framed) printf("%zu\n", length);
    fwrite(text, 1, length, stdout);
    free(text);
    free(ids);
}

// %% nbs/04_formats/03_main.ipynb cell 17 fence 0
static void encode_all(const bpe_tokenizer *tokenizer, const char *p, const char *end, unsigned flags,
                       bool framed) {
    const char *complaint = "a frame must be a length, a newline and that many bytes";
    bpe_encoder *encoder;
    check(bpe_encoder_new(tokenizer, &encoder));
    if (!framed) encode(encoder, p, (size_t)(end - p), flags);
    while (framed && p < end) {
        size_t length = read_number(&p, end, (size_t)(end - p), complaint);
        if (length >= (size_t)(end - p) || *p++ != '\n') die(complaint);
        encode(encoder, p, length, flags);
        p += length;
    }
    bpe_encoder_free(encoder);
}

static void decode_all(const bpe_tokenizer *tokenizer, const char *p, const char *end, unsigned flags,
                       bool framed) {
    while (p < end) {
        const char *newline = framed ? memchr(p, '\n', (size_t)(end - p)) : NULL,
                   *next = newline ? newline + 1 : end;
        decode(tokenizer, p, next, flags, framed);
        p = next;
    }
}

// %% nbs/04_formats/03_main.ipynb cell 19 fence 0
static unsigned flag_named(const char *name, bool encoding) {
    if (!encoding) return strcmp(name, "--skip-special") ? 0 : BPE_SKIP_SPECIAL;
    if (!strcmp(name, "--allow-special")) return BPE_ALLOW_SPECIAL;
    if (!strcmp(name, "--bos")) return BPE_ADD_BOS;
    if (!strcmp(name, "--eos")) return BPE_ADD_EOS;
    return strcmp(name, "--drop-missing") ? 0 : BPE_DROP_MISSING;
}

typedef struct {
    bool encoding, framed;
    unsigned flags;
    const char *tokenizer_path, *input_path;
} command;

static command read_command(int argc, char **argv) {
    command c = {.encoding = argc > 1 && !strcmp(argv[1], "encode")};
    bool understood = c.encoding || (argc > 1 && !strcmp(argv[1], "decode"));
    for (int i = 2; i < argc; i++) {
        unsigned flag = flag_named(argv[i], c.encoding);
        if (flag) c.flags |= flag;
        else if (!strcmp(argv[i], "--framed")) c.framed = true;
        else if (!strncmp(argv[i], "--", 2) || c.input_path) understood = false;
        else if (c.tokenizer_path) c.input_path = argv[i];
        else c.tokenizer_path = argv[i];
    }
    if (!understood || !c.tokenizer_path) {
        fputs(usage, stderr);
        exit(2);
    }
    return c;
}

// %% nbs/04_formats/03_main.ipynb cell 20 fence 0
int main(int argc, char **argv) {
    command c = read_command(argc, argv);
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif

    bpe_tokenizer *tokenizer;
    bpe_status status = bpe_load_file(c.tokenizer_path, &tokenizer);
    if (status == BPE_CANNOT_READ) {
        perror("error: cannot read the tokenizer");
        return 1;
    }
    check(status);

    if (c.input_path && strcmp(c.input_path, "-") && !freopen(c.input_path, "rb", stdin)) {
        perror("error: cannot read the input");
        bpe_free(tokenizer);
        return 1;
    }
    size_t length;
    char *data = read_input(&length);

    (c.encoding ? encode_all : decode_all)(tokenizer, data, data + length, c.flags, c.framed);
    if (fflush(stdout) || ferror(stdout)) die("cannot write the output");
    free(data);
    bpe_free(tokenizer);
    return 0;
}
