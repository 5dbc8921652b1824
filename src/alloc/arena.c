// Arenas and their extent hooks. New address space is reported as uncommitted, so jemalloc calls
// the commit hook before it uses a range and the decommit hook when it purges one. That gives the
// held bytes exactly, without jemalloc's slow statistics.
#include "alloc/arena.h"

#include "alloc/idle.h"
#include "alloc/isolation.h"
#include "core/os.h"

#include <stdio.h>
#include <sys/mman.h>

#define CACHED_BYTES (16 * KIB) // tcache_max
#define REPORT_STEP ((int64_t)(64 * KIB))
#define HUGE_PAGE (2 * MIB)

atomic_uint arena_changes;

static struct arena *arenas[ARENA_MOST];
static atomic_uint arena_count;

static void count_held(extent_hooks_t *hooks, size_t size, bool more) {
    struct arena *arena = (struct arena *)hooks;
    arena->held += more ? size : -size;
    arena_changes++;
    if (more) {
        idle_note_growth(size);
    }
}

// jemalloc's hooks return false for success.

static void *map_extent(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment, bool *zero,
                        bool *commit, unsigned index) {
    if (size >= HUGE_PAGE)
        alignment = max_u64(alignment, HUGE_PAGE);
    size_t padded = size + excess(alignment, PAGE_BYTES);
    // A request that malloc would be refused must fail here too, not when its pages are touched.
    char *pages = wanted || padded < size || !os_would_grant(size) ? NULL : os_map(padded);
    if (!pages)
        return NULL;
    char *start = (char *)round_up((uintptr_t)pages, alignment);
    if (start > pages)
        os_unmap(pages, (size_t)(start - pages));
    if (start + size < pages + padded)
        os_unmap(start + size, (size_t)(pages + padded - start) - size);
    *zero = true;
    if (*commit)
        count_held(hooks, size, true);
    return start;
}

static bool unmap_extent(extent_hooks_t *hooks, void *start, size_t size, bool committed, unsigned index) {
    os_unmap(start, size);
    if (committed)
        count_held(hooks, size, false);
    return false;
}

static bool commit_pages(extent_hooks_t *hooks, void *start, size_t size, size_t offset, size_t length, unsigned index) {
    count_held(hooks, length, true);
    return false;
}

static bool decommit_pages(extent_hooks_t *hooks, void *start, size_t size, size_t offset, size_t length, unsigned index) {
    // Fails on locked pages (mlockall), which then stay held.
    if (madvise((char *)start + offset, length, MADV_DONTNEED) != 0)
        return true;
    count_held(hooks, length, false);
    return false;
}

static bool allow_split(extent_hooks_t *hooks, void *start, size_t size, size_t first, size_t second, bool committed, unsigned index) {
    return false;
}

static bool allow_merge(extent_hooks_t *hooks, void *first, size_t first_size, void *second, size_t second_size, bool committed, unsigned index) {
    return false;
}

static void control(const struct arena *arena, const char *setting, void *value, size_t size) {
    char name[64];
    snprintf(name, sizeof name, "arena.%u.%s", arena->index, setting);
    mallctl(name, NULL, NULL, value, size);
}

bool arena_create(struct arena *arena) {
    if (arena_count == ARENA_MOST)
        return false;
    arena->hooks = (extent_hooks_t){.alloc = map_extent,
                                    .dalloc = isolation_configure() ? unmap_extent : NULL,
                                    .commit = commit_pages,
                                    .decommit = decommit_pages,
                                    .split = allow_split,
                                    .merge = allow_merge};
    // jemalloc's arena_config_t. Its own metadata bypasses the hooks, and so is not counted.
    struct {
        extent_hooks_t *hooks;
        bool metadata_uses_hooks;
    } config = {&arena->hooks, false};
    size_t size = sizeof arena->index;
    if (mallctl("experimental.arenas_create_ext", &arena->index, &size, &config, sizeof config) != 0)
        return false;
    // Otherwise a freed block of 8 MiB or more is purged at once. Here 0 would mean "every block".
    size_t never = SIZE_MAX / 2;
    control(arena, "oversize_threshold", &never, sizeof never);
    arenas[arena_count] = arena;
    arena_count++;
    return true;
}

NOINLINE static void create_cache(struct arena_local *local) {
    unsigned cache;
    size_t size = sizeof cache;
    bool made = mallctl("tcache.create", &cache, &size, NULL, 0) == 0;
    local->cache_flags = made ? MALLOCX_TCACHE(cache) : MALLOCX_TCACHE_NONE;
}

static int flags_for(const struct arena *arena, struct arena_local *local, size_t size, size_t alignment) {
    int flags = MALLOCX_ARENA(arena->index) | MALLOCX_LG_ALIGN(__builtin_ctzl(alignment));
    if (!local || size > CACHED_BYTES)
        return flags | MALLOCX_TCACHE_NONE;
    if (UNLIKELY(!local->cache_flags))
        create_cache(local);
    return flags | local->cache_flags;
}

static void report_use(int64_t change) {
    if (idle_exceeded(change, arena_held_by_all())) {
        arena_purge_all();
    }
}

// Small blocks are reported in batches, to keep shared counters off their path.
static void count_use(struct arena_local *local, size_t size, size_t alignment, int flags, int sign) {
    if (!local || size > CACHED_BYTES) {
        // A large block has one more page, within which jemalloc staggers its start.
        size_t rounded = size > CACHED_BYTES ? nallocx(size, flags) + PAGE_BYTES : round_up(size, alignment);
        report_use(sign * (int64_t)rounded);
        return;
    }
    local->unreported += sign * (int64_t)round_up(size, alignment);
    if (UNLIKELY(local->unreported > REPORT_STEP || local->unreported < -REPORT_STEP)) {
        report_use(local->unreported);
        local->unreported = 0;
    }
}

void *arena_alloc(struct arena *arena, struct arena_local *local, size_t size, size_t alignment) {
    size += !size; // mallocx(0) is undefined
    int flags = flags_for(arena, local, size, alignment);
    void *block = mallocx(size, flags);
    if (block)
        count_use(local, size, alignment, flags, +1);
    return block;
}

void arena_free(struct arena *arena, struct arena_local *local, void *block, size_t size, size_t alignment) {
    size += !size;
    int flags = flags_for(arena, local, size, alignment);
    sdallocx(block, size, flags);
    count_use(local, size, alignment, flags, -1);
}

void arena_leave(struct arena_local *local) {
    enum { CACHE_SHIFT = 8, FIRST_CACHE = 2 }; // undoes MALLOCX_TCACHE
    if (local->cache_flags && local->cache_flags != MALLOCX_TCACHE_NONE) {
        unsigned cache = (unsigned)(local->cache_flags >> CACHE_SHIFT) - FIRST_CACHE;
        mallctl("tcache.destroy", NULL, NULL, &cache, sizeof cache);
    }
    if (local->unreported)
        report_use(local->unreported);
    *local = (struct arena_local){0};
}

size_t arena_held_by_all(void) {
    size_t held = 0;
    for (unsigned i = 0, count = arena_count; i < count; i++)
        held += arenas[i]->held;
    return held;
}

void arena_purge_all(void) {
    for (unsigned i = 0, count = arena_count; i < count; i++)
        control(arenas[i], "purge", NULL, 0);
    idle_note_purge(arena_held_by_all());
}
