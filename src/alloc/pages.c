// An extent is mapped when jemalloc needs it and unmapped when it is purged, so the arenas hold no
// address space for nothing. A small extent only loses its memory, since unmapping each would use
// up the mappings that a process may have. The hooks see every change, and so know the held bytes
// without jemalloc's slow statistics. As jemalloc demands, they return false for success.
//
// The kernel fills the holes in a range that may have huge pages, and so would undo a purge. Only
// large, new extents and promoted blocks may have them, and one loses that right before any part of
// it is given back.
#include "alloc/pages.h"

#include "alloc/huge.h"
#include "alloc/idle.h"
#include "alloc/room.h"
#include "os/os.h"
#include "os/rank.h"

#include <pthread.h>

#define LEAST_UNMAPPED MIB
#define RUN_BYTES (4 * MIB)

enum { MOST_HUGE_RANGES = 256 };

static struct huge_policy huge_policy;
static atomic_uint changes;
static size_t unit; // jemalloc's page, which it fixes when it is built: 64 KiB in Debian's for Arm

// The ranges that may have huge pages. The oldest makes way for a new one, and keeps those it has.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct span {
    char *start;
    size_t size;
} huge_ranges[MOST_HUGE_RANGES];
static size_t huge_count;

// Small extents are cut from here. Their advice keeps the kernel from joining them to the program's
// mappings, so each would otherwise be a mapping of its own. The same mutex guards it.
static struct span run;

void pages_lock(void) {
    rank_take(RANK_PAGES);
    pthread_mutex_lock(&mutex);
}

void pages_unlock(void) {
    pthread_mutex_unlock(&mutex);
    rank_drop(RANK_PAGES);
}

void pages_note_purge(uint64_t held) {
    huge_note_purge(&huge_policy, held, os_now());
}

static void drop_huge_range(size_t index) {
    ASSERT_HELD(RANK_PAGES);
    for (huge_count--; index < huge_count; index++)
        huge_ranges[index] = huge_ranges[index + 1];
}

static void allow_huge_pages(char *start, size_t size) {
    pages_lock();
    if (huge_count == MOST_HUGE_RANGES) {
        os_advise_huge(huge_ranges[0].start, huge_ranges[0].size, false);
        drop_huge_range(0);
    }
    huge_ranges[huge_count++] = (struct span){start, size};
    pages_unlock();
}

void pages_ask_for_huge(struct range range) {
    allow_huge_pages((char *)range.start, range.end - range.start);
    os_advise_huge((void *)range.start, range.end - range.start, true);
}

static void forbid_huge_pages(const char *start, size_t size) {
    pages_lock();
    for (size_t i = huge_count; i-- > 0;) {
        struct span range = huge_ranges[i];
        if (range.start < start + size && start < range.start + range.size) {
            os_advise_huge(range.start, range.size, false);
            drop_huge_range(i);
        }
    }
    pages_unlock();
}

void pages_count_held(struct pages *pages, int64_t change) {
    DEBUG_ASSERT((int64_t)pages->held + change >= 0);
    pages->held += (size_t)change;
    changes++;
}

unsigned pages_changes(void) {
    return changes;
}

static void count_gained(extent_hooks_t *hooks, size_t size) {
    pages_count_held((struct pages *)hooks, (int64_t)size);
    idle_note_growth(&idle_of_process, size, os_now());
}

static void count_lost(extent_hooks_t *hooks, size_t size) {
    pages_count_held((struct pages *)hooks, -(int64_t)size);
}

static char *map_aligned(void *(*map)(size_t), size_t size, size_t alignment) {
    size_t padded = size + alignment - os_page_bytes();
    char *pages = padded < size ? NULL : map(padded);
    if (!pages)
        return NULL;
    size_t lead = round_up((uintptr_t)pages, alignment) - (uintptr_t)pages;
    if (lead)
        os_unmap(pages, lead);
    if (lead + size < padded)
        os_unmap(pages + lead + size, padded - lead - size);
    return pages + lead;
}

// Unless they are wanted, the system's default decides on huge pages, as it would for malloc.
static char *map_alone(const struct pages *owner, size_t size, size_t alignment) {
    bool huge = owner->get_filled && huge_take(&huge_policy, size, os_now());
    char *pages = map_aligned(os_map_like_malloc, size,
                              huge ? max_u64(alignment, huge_policy.page_bytes) : alignment);
    if (pages && (huge || size < huge_policy.page_bytes))
        os_advise_huge(pages, size, huge);
    if (pages && size >= huge_policy.page_bytes)
        allow_huge_pages(pages, size);
    return pages;
}

static void end_run(void) {
    ASSERT_HELD(RANK_PAGES);
    if (run.size)
        os_unmap(run.start, run.size);
    run = (struct span){0};
}

// From the top down, so that the next run can follow on where the kernel puts it.
static char *cut_from_run(size_t size) {
    pages_lock();
    if (run.size < size) {
        end_run();
        run.start = map_aligned(os_map, RUN_BYTES, unit);
        run.size = run.start ? RUN_BYTES : 0;
    }
    run.size -= run.start ? size : 0;
    char *pages = run.start ? run.start + run.size : NULL;
    pages_unlock();
    return pages;
}

void pages_drop_reserve(void) {
    pages_lock();
    end_run();
    pages_unlock();
}

// Limits can be set from outside, so they are looked at again for each MiB.
static bool has_room(size_t size) {
    static atomic_size_t unchecked;
    if (atomic_fetch_add(&unchecked, size) + size < MIB)
        return true;
    unchecked = 0;
    return !room_check();
}

static void list_extent(extent_hooks_t *hooks, const void *pages, size_t size, bool mapped) {
    struct ranges *extents = &((struct pages *)hooks)->extents;
    struct range range = {.start = (uintptr_t)pages, .end = (uintptr_t)pages + size};
    pages_lock();
    if (mapped)
        ranges_add(extents, range);
    else
        ranges_remove(extents, range.start, range.end, NULL);
    pages_unlock();
}

static void *map_extent(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment,
                        bool *zero, bool *commit, unsigned index) {
    if (wanted || !has_room(size))
        return NULL;
    bool small = size < LEAST_UNMAPPED && alignment <= unit;
    char *pages = small ? cut_from_run(size) : map_alone((struct pages *)hooks, size, alignment);
    if (!pages)
        return NULL;
    list_extent(hooks, pages, size, true);
    *zero = *commit = true;
    count_gained(hooks, size);
    return pages;
}

static bool unmap_extent(extent_hooks_t *hooks, void *start, size_t size, bool committed,
                         unsigned index) {
    if (size < LEAST_UNMAPPED)
        return true;
    forbid_huge_pages(start, size);
    list_extent(hooks, start, size, false); // first, as another thread may then map it again
    if (!os_unmap(start, size)) {
        list_extent(hooks, start, size, true);
        return true;
    }
    if (committed)
        count_lost(hooks, size);
    return false;
}

static bool commit_pages(extent_hooks_t *hooks, void *start, size_t size, size_t offset,
                         size_t length, unsigned index) {
    count_gained(hooks, length);
    return false;
}

static bool discard(char *start, size_t size) {
    forbid_huge_pages(start, size);
    return os_discard(start, size);
}

static bool decommit_pages(extent_hooks_t *hooks, void *start, size_t size, size_t offset,
                           size_t length, unsigned index) {
    if (!discard((char *)start + offset, length))
        return true;
    count_lost(hooks, length);
    return false;
}

void pages_discard(void *start, size_t size) {
    uintptr_t from = os_round_up_to_page((uintptr_t)start);
    uintptr_t to = os_round_down_to_page((uintptr_t)start + size);
    if (from < to)
        discard((char *)from, to - from);
}

static bool allow_split(extent_hooks_t *hooks, void *start, size_t size, size_t first,
                        size_t second, bool committed, unsigned index) {
    return false;
}

static bool allow_merge(extent_hooks_t *hooks, void *first, size_t first_size, void *second,
                        size_t second_size, bool committed, unsigned index) {
    return false;
}

void pages_each_extent(const struct pages *pages, void (*visit)(struct range, void *),
                       void *context) {
    pages_lock();
    for (size_t i = 0; i < pages->extents.count; i++)
        visit(pages->extents.items[i], context);
    pages_unlock();
}

bool pages_start(void) {
    size_t size = sizeof unit;
    huge_policy.page_bytes = os_huge_page_bytes();
    return mallctl("arenas.page", &unit, &size, NULL, 0) == 0;
}

void pages_init(struct pages *pages) {
    pages->hooks = (extent_hooks_t){.alloc = map_extent,
                                    .dalloc = unmap_extent,
                                    .commit = commit_pages,
                                    .decommit = decommit_pages,
                                    .split = allow_split,
                                    .merge = allow_merge};
}
