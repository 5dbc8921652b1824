// Small blocks cause hardly any purges, so their sizes are not tracked.
#include "preload/alloc/repeats.h"

#include "common/os/os.h"
#include "common/os/residency.h"
#include "common/os/spare_stack.h"
#include "preload/alloc/heap.h"

#define MIN_SPARSE MIB
#define MIN_FRESH (32 * MIB)
enum { CHECKS_PER_NEW_SIZE = 4 };
enum { MIN_PURGES = 2 }; // one is normal in a second call, while the first's result is alive

// The size in units of 4 KiB, rounded up as TVM's pool does.
static uint32_t pages_of(size_t size) {
    return (uint32_t)(round_up(size, 4 * KIB) / (4 * KIB));
}

static bool add_if_new(struct repeats *repeats, uint32_t pages) {
    for (size_t i = 0; i < REPEATS_SIZES && repeats->sizes[i]; i++)
        if (repeats->sizes[i] == pages)
            return false;
    repeats->sizes[repeats->next++ % REPEATS_SIZES] = pages;
    return true;
}

struct repeats_choice repeats_note_alloc(struct repeats *repeats, size_t size, unsigned purges,
                                         bool is_overgrown) {
    bool was_pooling = repeats_use_pool(repeats);
    bool had_fresh = repeats->fresh != 0;
    bool is_new = size >= HEAP_MMAP_THRESHOLD && add_if_new(repeats, pages_of(size));
    if (is_new) {
        repeats->state = REPEATS_BYPASS;
        repeats->purges = purges;
        repeats->fresh = size >= MIN_FRESH ? pages_of(size) : 0;
        repeats->checks = CHECKS_PER_NEW_SIZE;
    } else if (was_pooling && is_overgrown) {
        repeats->state = REPEATS_OVERGROWN;
    } else if (repeats->state == REPEATS_BYPASS && purges - repeats->purges >= MIN_PURGES) {
        repeats->state = REPEATS_POOL;
    }
    bool is_pooling = repeats_use_pool(repeats);
    return (struct repeats_choice){.must_empty =
                                       (was_pooling && !is_pooling) || (had_fresh && is_new),
                                   .kept = !is_pooling && !(is_new && size >= MIN_FRESH)};
}

struct probe {
    uintptr_t start, end;
    bool is_sparse; // its start has been written, and its end has not
};

static void ask_kernel(void *argument) {
    struct probe *probe = argument;
    struct residency residency = residency_open(true);
    probe->is_sparse = residency_of(&residency, probe->start, 1, false) &&
                       !residency_of(&residency, probe->end - 2 * os_page_bytes(), 1, false);
    residency_close(&residency);
}

bool repeats_note_free(struct repeats *repeats, const void *block, size_t size) {
    if (size >= MIN_SPARSE && repeats->state == REPEATS_BYPASS && repeats->checks > 0) {
        repeats->checks--;
        struct probe probe = {.start = (uintptr_t)block, .end = (uintptr_t)block + size};
        spare_stack_run(ask_kernel, &probe);
        if (probe.is_sparse)
            repeats->state = REPEATS_POOL;
    }
    return repeats_use_pool(repeats) || (size >= MIN_FRESH && pages_of(size) == repeats->fresh);
}

void repeats_restart(struct repeats *repeats) {
    repeats->fresh = 0;
    repeats->state = REPEATS_BYPASS;
    repeats->next = 0;
    for (size_t i = 0; i < REPEATS_SIZES; i++)
        repeats->sizes[i] = 0;
}
