// Creates arenas, and keeps the per-thread cache of small blocks.
#include "preload/alloc/arena.h"

#include "common/os/rank.h"
#include "preload/alloc/isolation.h"

#include <stdio.h>

#define LARGE_BYTES (16 * KIB) // from here on, jemalloc's rounding wastes pages

// No other thread can empty a thread's cache, so what all caches hold must stay small. Each has a
// share of its own, and a busy one borrows from a common fund.
enum { CACHE_OWN_BYTES = 2048, CACHE_FUND_BYTES = 1 << 20 };
static atomic_int cache_fund = CACHE_FUND_BYTES;

static void control(const struct arena *arena, const char *setting, void *value, size_t size) {
    char name[64];
    snprintf(name, sizeof name, "arena.%u.%s", arena->index, setting);
    rank_take(RANK_JEMALLOC);
    mallctl(name, NULL, NULL, value, size);
    rank_drop(RANK_JEMALLOC);
}

static bool find_active_count(struct arena *arena) {
    char name[64];
    size_t size = sizeof arena->active;
    uint64_t epoch = 1; // jemalloc's statistics know of a new arena only once they are refreshed
    snprintf(name, sizeof name, "experimental.arenas.%u.pactivep", arena->index);
    return mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0 &&
           mallctl(name, (void *)&arena->active, &size, NULL, 0) == 0;
}

bool arena_create(struct arena *arena) {
    static unsigned count;
    static bool failed; // jemalloc crashes if it is used again after failing to start
    if (!count && !failed) {
        isolation_configure();
        failed = !pages_start();
    }
    if (count == ARENA_MOST || failed)
        return false;
    pages_init(&arena->pages);
    // jemalloc's arena_config_t. Its own metadata bypasses the hooks, and so is not counted.
    struct {
        extent_hooks_t *hooks;
        bool metadata_uses_hooks;
    } config = {.hooks = &arena->pages.hooks, .metadata_uses_hooks = false};
    size_t size = sizeof arena->index;
    failed = mallctl("experimental.arenas_create_ext", &arena->index, &size, &config,
                     sizeof config) != 0 ||
             !find_active_count(arena);
    if (failed)
        return false;
    // Otherwise a freed block of 8 MiB or more is purged at once. Here 0 would mean "every block".
    size_t never = SIZE_MAX / 2;
    control(arena, "oversize_threshold", &never, sizeof never);
    count++;
    return true;
}

static int flags_for(const struct arena *arena, size_t alignment) {
    return MALLOCX_ARENA(arena->index) | MALLOCX_LG_ALIGN(__builtin_ctzl(alignment)) |
           MALLOCX_TCACHE_NONE;
}

NOINLINE static void *alloc_uncached(const struct arena *arena, size_t size, size_t alignment) {
    rank_take(RANK_JEMALLOC);
    void *block = mallocx(size, flags_for(arena, alignment));
    rank_drop(RANK_JEMALLOC);
    return block;
}

NOINLINE static void free_uncached(const struct arena *arena, void *block, size_t size,
                                   size_t alignment) {
    rank_take(RANK_JEMALLOC);
    sdallocx(block, size, flags_for(arena, alignment));
    rank_drop(RANK_JEMALLOC);
}

// Small sizes round up to the alignment, as they would in jemalloc, and mallocx(0) is undefined.
static size_t normal_size(size_t size, size_t alignment) {
    return size < LARGE_BYTES ? round_up(size + !size, alignment) : size;
}

static struct arena_bin *bin_for(struct arena_local *local, size_t size) {
    return local && size <= LARGE_BYTES
               ? &local->bins[((uint32_t)size * 0x9e3779b1U >> 24) % ARENA_BINS]
               : NULL;
}

static void empty_bin(struct arena *arena, struct arena_local *local, struct arena_bin *bin) {
    local->cached -= bin->count * bin->size;
    while (bin->count)
        free_uncached(arena, bin->blocks[--bin->count], bin->size, bin->alignment);
}

void *arena_alloc(struct arena *arena, struct arena_local *local, size_t size, size_t alignment) {
    size = normal_size(size, alignment);
    struct arena_bin *bin = bin_for(local, size);
    if (UNLIKELY(!bin || !bin->count || bin->size != size || bin->alignment != alignment))
        return alloc_uncached(arena, size, alignment);
    local->cached -= bin->size;
    return bin->blocks[--bin->count];
}

NOINLINE static bool borrow(struct arena_local *local, int bytes) {
    if (cache_fund < bytes) // a race can only overdraw it a little
        return false;
    cache_fund -= bytes;
    local->borrowed += (uint32_t)bytes;
    return true;
}

static bool may_cache(struct arena_local *local, const struct arena_bin *bin) {
    return bin->count < ARENA_BIN_BLOCKS &&
           (local->cached + bin->size <= CACHE_OWN_BYTES + local->borrowed ||
            borrow(local, (int)bin->size));
}

void arena_free(struct arena *arena, struct arena_local *local, void *block, size_t size,
                size_t alignment) {
    size = normal_size(size, alignment);
    struct arena_bin *bin = alignment <= LEAST_PAGE_BYTES ? bin_for(local, size) : NULL;
    if (UNLIKELY(bin && (bin->size != size || bin->alignment != alignment))) {
        empty_bin(arena, local, bin);
        bin->size = (uint32_t)size;
        bin->alignment = (uint16_t)alignment;
    }
    if (LIKELY(bin && may_cache(local, bin))) {
        bin->blocks[bin->count++] = block;
        local->cached += bin->size;
    } else {
        free_uncached(arena, block, size, alignment);
    }
}

void arena_leave(struct arena *arena, struct arena_local *local) {
    if (!local->cached && !local->borrowed)
        return;
    for (size_t i = 0; i < ARENA_BINS; i++)
        empty_bin(arena, local, &local->bins[i]);
    DEBUG_ASSERT(local->cached == 0);
    cache_fund += (int)local->borrowed;
    local->borrowed = 0;
}

void arena_purge(const struct arena *arena) {
    control(arena, "purge", NULL, 0);
}
