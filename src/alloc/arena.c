// Creates arenas, keeps the per-thread cache of small blocks, and purges when the idle policy says
// so.
#include "alloc/arena.h"

#include "alloc/idle.h"
#include "alloc/isolation.h"
#include "alloc/pages.h"
#include "core/os.h"

#include <stdio.h>

#define LARGE_BYTES (16 * KIB) // jemalloc gives a block this large its own pages

// Under `ulimit -v`, an arena's own few MiB must not be what makes the program fail.
#define LEAST_ADDRESS_SPACE (256 * MIB)

#define REPORT_STEP ((int64_t)(64 * KIB))

atomic_uint arena_changes;

static struct arena *arenas[ARENA_MOST];
static atomic_uint arena_count;

static void control(const struct arena *arena, const char *setting, void *value, size_t size) {
    char name[64];
    snprintf(name, sizeof name, "arena.%u.%s", arena->index, setting);
    mallctl(name, NULL, NULL, value, size);
}

bool arena_create(struct arena *arena) {
    // jemalloc crashes if it is used again after failing to start.
    static bool failed;
    if (arena_count == ARENA_MOST || failed)
        return false;
    bool limited = isolation_configure();
    if (limited && !os_would_grant(LEAST_ADDRESS_SPACE))
        return false;
    arena->hooks = pages_hooks(limited);
    // jemalloc's arena_config_t. Its own metadata bypasses the hooks, and so is not counted.
    struct {
        extent_hooks_t *hooks;
        bool metadata_uses_hooks;
    } config = {&arena->hooks, false};
    size_t size = sizeof arena->index;
    failed = mallctl("experimental.arenas_create_ext", &arena->index, &size, &config,
                     sizeof config) != 0;
    if (failed)
        return false;
    // Otherwise a freed block of 8 MiB or more is purged at once. Here 0 would mean "every block".
    size_t never = SIZE_MAX / 2;
    control(arena, "oversize_threshold", &never, sizeof never);
    arenas[arena_count] = arena;
    arena_count++;
    return true;
}

static int flags_for(const struct arena *arena, size_t alignment) {
    return MALLOCX_ARENA(arena->index) | MALLOCX_LG_ALIGN(__builtin_ctzl(alignment)) |
           MALLOCX_TCACHE_NONE;
}

static void report_use(int64_t change) {
    if (idle_exceeded(change, arena_held_by_all())) {
        arena_purge_all();
        pages_note_churn();
    }
}

// Small blocks are reported in batches, to keep shared counters off their path.
static void count_use(struct arena_local *local, size_t size, int flags, int sign) {
    size_t rounded = nallocx(size, flags);
    // A large block has one more page, within which jemalloc staggers its start.
    int64_t change = sign * (int64_t)(rounded + (rounded >= LARGE_BYTES ? PAGE_BYTES : 0));
    if (local) {
        change += local->unreported;
        local->unreported = change > -REPORT_STEP && change < REPORT_STEP ? change : 0;
    }
    if (!local || !local->unreported)
        report_use(change);
}

NOINLINE static void *alloc_uncached(struct arena *arena, struct arena_local *local, size_t size,
                                     size_t alignment) {
    int flags = flags_for(arena, alignment);
    void *block = mallocx(size, flags);
    if (block)
        count_use(local, size, flags, +1);
    return block;
}

NOINLINE static void free_uncached(struct arena *arena, struct arena_local *local, void *block,
                                   size_t size, size_t alignment) {
    int flags = flags_for(arena, alignment);
    sdallocx(block, size, flags);
    count_use(local, size, flags, -1);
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
    while (bin->count)
        free_uncached(arena, local, bin->blocks[--bin->count], bin->size, bin->alignment);
}

void *arena_alloc(struct arena *arena, struct arena_local *local, size_t size, size_t alignment) {
    size = normal_size(size, alignment);
    struct arena_bin *bin = bin_for(local, size);
    if (LIKELY(bin && bin->count && bin->size == size && bin->alignment == alignment))
        return bin->blocks[--bin->count];
    return alloc_uncached(arena, local, size, alignment);
}

void arena_free(struct arena *arena, struct arena_local *local, void *block, size_t size,
                size_t alignment) {
    size = normal_size(size, alignment);
    struct arena_bin *bin = alignment <= PAGE_BYTES ? bin_for(local, size) : NULL;
    if (UNLIKELY(bin && (bin->size != size || bin->alignment != alignment))) {
        empty_bin(arena, local, bin);
        bin->size = (uint32_t)size;
        bin->alignment = (uint16_t)alignment;
    }
    if (LIKELY(bin && bin->count < ARENA_BIN_BLOCKS))
        bin->blocks[bin->count++] = block;
    else
        free_uncached(arena, local, block, size, alignment);
}

void arena_leave(struct arena *arena, struct arena_local *local) {
    for (size_t i = 0; i < ARENA_BINS; i++)
        empty_bin(arena, local, &local->bins[i]);
    if (local->unreported)
        report_use(local->unreported);
    local->unreported = 0;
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
