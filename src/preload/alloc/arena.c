// Configures the private jemalloc, creates arenas in it, and caches small blocks for each thread.
// The `isolated_` functions at the end replace jemalloc's imports.
#include "preload/alloc/arena.h"

#include "common/os/lock.h"
#include "common/os/os.h"

#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define LARGE_BYTES (16 * KIB) // from here on, jemalloc's rounding wastes pages

// Only its own thread can empty a cache, so the total in all caches must stay small. Each cache has
// a small allowance, and a busy one borrows more from a shared fund. A thread has one cache for
// each scope; the fund is one for the process.
enum { CACHE_OWN_BYTES = 2048, CACHE_FUND_BYTES = 1 << 20 };
static atomic_int cache_fund = CACHE_FUND_BYTES;

// jemalloc's settings. The reasons for the less obvious ones:
// - tcache: its thread cache ignores MALLOCX_ARENA, so this file keeps one for each arena instead.
//   jemalloc's explicit caches would do too, but were slower.
// - decay: it would purge pages that a steady program uses in every call.
// - trust_madvise: its test of madvise crashes when mmap fails, and we need no zeroed pages.
// - retain: it would map ahead, and never give address space back.
const char *malloc_conf = "narenas:1,tcache:false,oversize_threshold:0,lg_extent_max_active_fit:10,"
                          "dss:disabled,dirty_decay_ms:-1,muzzy_decay_ms:0,trust_madvise:true,"
                          "retain:false";

// jemalloc would write to descriptor 2, which may be another file by now. Its failures show as NULL
// anyway.
static void discard_message(void *unused, const char *message) {}

// When set, this adds a page to every block of 16 KiB or more. jemalloc 5.3.0 does not read it from
// malloc_conf.
extern bool je_opt_cache_oblivious;

// Call before jemalloc's first use.
static void configure_jemalloc(void) {
    je_opt_cache_oblivious = false;
    malloc_message = discard_message;
}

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
        configure_jemalloc();
        failed = !pages_start();
    }
    if (count == ARENA_MAX || failed)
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
    struct arena_bin *bin = alignment <= MIN_PAGE_BYTES ? bin_for(local, size) : NULL;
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

static void (*prepare_handler)(void), (*parent_handler)(void), (*child_handler)(void);

void arena_before_fork(void) {
    if (prepare_handler)
        prepare_handler();
}

void arena_after_fork(bool child) {
    if (prepare_handler)
        (child ? child_handler : parent_handler)();
}

// scripts/packaging/isolate-jemalloc links jemalloc to the functions below, in place of those of
// libc, libm and libgcc_s.

// Only saves the handlers. The library runs them itself, after it has taken its own lock.
__attribute__((used)) int isolated_pthread_atfork(void (*prepare)(void), void (*parent)(void),
                                                  void (*child)(void)) {
    parent_handler = parent;
    child_handler = child;
    prepare_handler = prepare;
    return 0;
}

// MALLOC_CONF and /etc/malloc.conf are meant for the program's allocator.
__attribute__((used)) char *isolated_secure_getenv(const char *name) {
    return NULL;
}

__attribute__((used)) ssize_t isolated_readlink(const char *path, const char *target, size_t size) {
    errno = ENOENT;
    return -1;
}

// jemalloc maps its metadata with this. It touches little of that, so huge pages would waste RSS.
__attribute__((used)) void *isolated_mmap(void *address, size_t size, int protection, int flags,
                                          int fd, off_t offset) {
    void *pages = mmap(address, size, protection, flags, fd, offset);
    if (pages != MAP_FAILED)
        os_advise_huge(pages, size, false);
    return pages;
}

// Only jemalloc's heap profiler calls libm and libgcc_s, and nothing can turn that on. Linking them
// would slow the start of every process, and decide which libgcc_s the program gets.
#define UNREACHED(name)                                \
    __attribute__((used)) void isolated_##name(void) { \
        abort();                                       \
    }
UNREACHED(exp)
UNREACHED(log)
UNREACHED(round)
UNREACHED(_Unwind_Backtrace)
UNREACHED(_Unwind_GetIP)
