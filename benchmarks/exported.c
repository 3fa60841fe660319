/* Time the exported C tokenizer. Usage: timed TOKENIZER < frames > output
 * A frame is a native size_t and that many bytes. The output is the seconds, as a double, and then all the
 * ids. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bpe.h"

#define MOST_BYTES (200 << 20)

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    bpe_tokenizer *tokenizer;
    bpe_encoder *encoder;
    char *frames = malloc(MOST_BYTES);
    uint32_t *ids = malloc(MOST_BYTES * sizeof *ids);
    if (argc != 2 || !frames || !ids || bpe_load_file(argv[1], &tokenizer) ||
        bpe_encoder_new(tokenizer, &encoder))
        return 1;
    size_t size = fread(frames, 1, MOST_BYTES, stdin), total = 0, length, count;

    double start = now();
    for (size_t at = 0; at < size; at += sizeof length + length, total += count) {
        memcpy(&length, frames + at, sizeof length);
        if (bpe_encoder_encode(encoder, frames + at + sizeof length, length, 0, ids + total,
                               MOST_BYTES - total, &count))
            return 1;
    }
    double seconds = now() - start;
    fwrite(&seconds, sizeof seconds, 1, stdout);
    fwrite(ids, sizeof *ids, total, stdout);
    return 0;
}
