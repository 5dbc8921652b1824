// Small blocks cause no purges to speak of, so their sizes are not followed.
#include "alloc/repeats.h"

#include "alloc/purge.h"

enum { LEAST_PURGES = 2 }; // a second call often has one, as the first one's result is still alive

static bool add_if_new(struct repeats *repeats, size_t size) {
    uint32_t pages = (uint32_t)((size - 1) / (4 * KIB)); // as the pool rounds
    for (size_t i = 0; i < REPEATS_SIZES && repeats->sizes[i]; i++)
        if (repeats->sizes[i] == pages)
            return false;
    repeats->sizes[repeats->next++ % REPEATS_SIZES] = pages;
    return true;
}

bool repeats_note(struct repeats *repeats, const struct heap *heap, size_t size) {
    bool was_pooling = repeats_use_pool(repeats);
    if (size >= PURGE_LEAST_UNMAPPED && add_if_new(repeats, size)) {
        repeats->state = REPEATS_BYPASS;
        repeats->purges = heap->purges;
    } else if (was_pooling && heap_held(heap) > 2 * heap->pooled_peak + MIB) {
        repeats->state = REPEATS_TOO_MANY;
    } else if (repeats->state == REPEATS_BYPASS && heap->purges - repeats->purges >= LEAST_PURGES) {
        repeats->state = REPEATS_POOL;
    }
    return was_pooling && !repeats_use_pool(repeats);
}

void repeats_restart(struct repeats *repeats) {
    repeats->state = REPEATS_BYPASS;
    repeats->next = 0;
    for (size_t i = 0; i < REPEATS_SIZES; i++)
        repeats->sizes[i] = 0;
}
