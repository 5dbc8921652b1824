// New address space is reported as uncommitted, so jemalloc calls the commit hook before it uses a
// range and the decommit hook when it purges one. That gives the held bytes exactly, without
// jemalloc's slow statistics. Its hooks return false for success.
//
// Huge pages are asked for only inside a range being committed. On a whole arena they would make
// purged pages resident again.
#include "alloc/pages.h"

#include "alloc/arena.h"
#include "alloc/idle.h"
#include "core/os.h"

#include <sys/mman.h>

#define HUGE_PAGE (2 * MIB)

static atomic_bool churning;

void pages_note_churn(void) {
    churning = true;
}

static void count_held(extent_hooks_t *hooks, size_t size, bool more) {
    struct arena *arena = (struct arena *)hooks;
    arena->held += more ? size : -size;
    arena_changes++;
    if (more)
        idle_note_growth(size);
}

// Extents that are never unmapped take whole huge pages, so advice can be rounded outward.
static bool owns_huge_pages(const extent_hooks_t *hooks) {
    return !hooks->dalloc;
}

static void *map_extent(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment,
                        bool *zero, bool *commit, unsigned index) {
    size_t unit = owns_huge_pages(hooks) ? HUGE_PAGE : PAGE_BYTES;
    size_t kept = round_up(size, unit);
    alignment = max_u64(alignment, unit);
    size_t padded = kept + alignment - PAGE_BYTES;
    // A request that malloc would be refused must fail here too, not when its pages are touched.
    char *pages = wanted || padded < size || !os_would_grant(size) ? NULL : os_map(padded);
    if (!pages)
        return NULL;
    size_t lead = round_up((uintptr_t)pages, alignment) - (uintptr_t)pages;
    if (lead)
        os_unmap(pages, lead);
    if (lead + kept < padded)
        os_unmap(pages + lead + kept, padded - lead - kept);
    *zero = true;
    if (*commit)
        count_held(hooks, size, true);
    return pages + lead;
}

static bool unmap_extent(extent_hooks_t *hooks, void *start, size_t size, bool committed,
                         unsigned index) {
    os_unmap(start, size);
    if (committed)
        count_held(hooks, size, false);
    return false;
}

static void advise(const extent_hooks_t *hooks, uintptr_t from, uintptr_t to, int advice) {
    if (churning && owns_huge_pages(hooks) && from < to)
        madvise((void *)from, to - from, advice);
}

static bool commit_pages(extent_hooks_t *hooks, void *start, size_t size, size_t offset,
                         size_t length, unsigned index) {
    uintptr_t from = (uintptr_t)start + offset;
    advise(hooks, round_up(from, HUGE_PAGE), (from + length) & ~(HUGE_PAGE - 1), MADV_HUGEPAGE);
    count_held(hooks, length, true);
    return false;
}

static bool decommit_pages(extent_hooks_t *hooks, void *start, size_t size, size_t offset,
                           size_t length, unsigned index) {
    uintptr_t from = (uintptr_t)start + offset;
    // Fails on locked pages (mlockall), which then stay held.
    if (madvise((void *)from, length, MADV_DONTNEED) != 0)
        return true;
    advise(hooks, from & ~(HUGE_PAGE - 1), round_up(from + length, HUGE_PAGE), MADV_NOHUGEPAGE);
    count_held(hooks, length, false);
    return false;
}

static bool allow_split(extent_hooks_t *hooks, void *start, size_t size, size_t first,
                        size_t second, bool committed, unsigned index) {
    return false;
}

static bool allow_merge(extent_hooks_t *hooks, void *first, size_t first_size, void *second,
                        size_t second_size, bool committed, unsigned index) {
    return false;
}

extent_hooks_t pages_hooks(bool unmap) {
    return (extent_hooks_t){.alloc = map_extent,
                            .dalloc = unmap ? unmap_extent : NULL,
                            .commit = commit_pages,
                            .decommit = decommit_pages,
                            .split = allow_split,
                            .merge = allow_merge};
}
