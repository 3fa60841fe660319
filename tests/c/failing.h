/* Include this first. Then allocation number `failing_allocation` fails, and `live_blocks` counts those not
 * freed. */
#include <stdlib.h>

long allocations, failing_allocation, live_blocks;

static inline void *counted(void *block) {
    live_blocks += block != NULL;
    return block;
}

static inline int fails_now(void) { return ++allocations == failing_allocation; }
static inline void *failing_malloc(size_t size) { return fails_now() ? NULL : counted(malloc(size)); }
static inline void *failing_calloc(size_t count, size_t size) {
    return fails_now() ? NULL : counted(calloc(count, size));
}

static inline void *failing_aligned_alloc(size_t alignment, size_t size) {
    return fails_now() ? NULL : counted(aligned_alloc(alignment, size));
}

static inline void *failing_realloc(void *block, size_t size) {
    return !block ? failing_malloc(size) : fails_now() ? NULL : realloc(block, size);
}

static inline void counted_free(void *block) {
    live_blocks -= block != NULL;
    free(block);
}

#define malloc failing_malloc
#define calloc failing_calloc
#define aligned_alloc failing_aligned_alloc
#define realloc failing_realloc
#define free counted_free
