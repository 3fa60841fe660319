/* Short pieces that were chosen to want one slot under one seed are spread out under another. */
static unsigned long long hash_seed = 0x243F6A8885A308D3;
#define BPE_HASH_SEED hash_seed
#include "bpe.c"

#define SLOT_BITS 12
#define CHOSEN 1000

static uint32_t slot_of(uint64_t seven_bytes) {
    return cache_hash((piece_key){seven_bytes, TOP_BYTE(7)}) >> (32 - SLOT_BITS);
}

int main(void) {
    static uint64_t chosen[CHOSEN];
    uint64_t state = 1;
    for (size_t count = 0; count < CHOSEN;) {
        state = state * UINT64_C(6364136223846793005) + 1;
        if (!slot_of(state >> 8)) chosen[count++] = state >> 8;
    }
    hash_seed = 0x13198A2E03707344;
    static bool used[1 << SLOT_BITS];
    size_t distinct = 0;
    for (size_t i = 0; i < CHOSEN; i++) {
        distinct += !used[slot_of(chosen[i])];
        used[slot_of(chosen[i])] = true;
    }
    return distinct < CHOSEN * 3 / 4;
}
