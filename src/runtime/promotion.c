// A block may be freed at any time, so it is looked up again before each huge page. Should that
// page slip through, the kernel keeps its contents, whoever's they are.
#include "runtime/promotion.h"

#include "alloc/room.h"
#include "os/huge_pages.h"
#include "os/lock.h"
#include "os/os.h"
#include "os/residency.h"
#include "os/spare_stack.h"
#include "runtime/blocks.h"
#include "runtime/rss/watched.h"
#include "runtime/scopes.h"
#include "runtime/settings.h"

#define LOOK_INTERVAL (250 * NS_PER_MS)
#define MOST_CHECKED_IN_A_LOOK GIB // which takes a few milliseconds

// A block that is not ready at this age, in looks, is checked again whenever its age has doubled.
enum { FIRST_AGE = 4 };

static _Atomic uint64_t next_look;
static atomic_bool pending;
static size_t huge_bytes; // 0 until it is known

static struct range huge_pages_of(const struct watched *entry) {
    uintptr_t start = (uintptr_t)entry->pointer;
    return (struct range){.start = round_up(start, huge_bytes),
                          .end = (start + entry->size) & ~(huge_bytes - 1)};
}

static bool is_read_from_arena(const struct watched *entry) {
    const struct block *block = blocks_find((struct device){.type = DEVICE_CPU}, entry->pointer);
    return block && block->site && block->was_passed && block->backing.routed &&
           scopes_at(block->backing.scope)->heap->allocator != &naive_allocator;
}

static bool is_wholly_own(const struct watched *entry) {
    struct range pages = huge_pages_of(entry);
    uint64_t size = pages.end - pages.start;
    struct residency residency = residency_open(true);
    bool is_own =
        residency.pagemap >= 0 && residency_of(&residency, pages.start, size, true) == size;
    residency_close(&residency);
    return is_own;
}

static bool has_come_of_age(struct watched *entry) {
    if (entry->looks < UINT16_MAX)
        entry->looks++;
    return entry->looks >= FIRST_AGE && !(entry->looks & (entry->looks - 1));
}

static void pick_blocks(void *unused) {
    uint64_t checked = 0;
    for (struct watched *entry = NULL;
         checked < MOST_CHECKED_IN_A_LOOK && (entry = watched_next(&watched_of_tvm, entry));) {
        if (entry->promotion != PROMOTION_NONE || entry->size < 2 * huge_bytes ||
            !has_come_of_age(entry) || !is_read_from_arena(entry))
            continue;
        checked += entry->size;
        if (is_wholly_own(entry)) {
            entry->promotion = PROMOTION_WAITS;
            pending = true;
        }
    }
}

// With a fixed cap on idle memory, the user has been promised that no thread is started.
static bool is_possible(void) {
    return settings()->huge_pages && settings()->idle == OPTIONS_IDLE_AUTO &&
           settings_use_arenas() && huge_pages_can_collapse();
}

static void look(uint64_t now) {
    next_look = now + LOOK_INTERVAL;
    if (!watched_of_tvm.count)
        return;
    if (!huge_bytes && is_possible())
        huge_bytes = os_huge_page_bytes();
    if (huge_bytes && !room_shortage())
        spare_stack_run(pick_blocks, NULL);
    else
        next_look = UINT64_MAX;
}

bool promotion_look(void) {
    uint64_t now = os_now();
    if (now < next_look)
        return false;
    lock_take();
    if (now >= next_look)
        look(now);
    lock_drop();
    return pending;
}

bool promotion_is_pending(void) {
    return pending;
}

// Its pointer is NULL if none waits.
static struct watched take_waiting(void) {
    lock_take();
    struct watched *entry = watched_next(&watched_of_tvm, NULL);
    while (entry && entry->promotion != PROMOTION_WAITS)
        entry = watched_next(&watched_of_tvm, entry);
    if (entry) {
        entry->promotion = PROMOTION_BEGUN;
        pages_ask_for_huge(huge_pages_of(entry));
    }
    struct watched taken = entry ? *entry : (struct watched){0};
    pending = entry != NULL;
    lock_drop();
    return taken;
}

static bool is_still_there(const struct watched *taken) {
    lock_take();
    const struct watched *entry = watched_find(&watched_of_tvm, taken->pointer);
    bool is_there = entry && entry->promotion == PROMOTION_BEGUN;
    lock_drop();
    return is_there;
}

void promotion_run(const atomic_int *stop) {
    for (struct watched taken; pending && !*stop && (taken = take_waiting()).pointer;) {
        struct range pages = huge_pages_of(&taken);
        for (uintptr_t page = pages.start; page < pages.end; page += huge_bytes)
            if (*stop || !is_still_there(&taken) || !huge_pages_collapse(page, huge_bytes))
                break;
    }
}

void promotion_cancel(void) {
    ASSERT_LOCKED();
    for (struct watched *entry = NULL; pending && (entry = watched_next(&watched_of_tvm, entry));)
        if (entry->promotion == PROMOTION_WAITS)
            entry->promotion = PROMOTION_NONE;
    pending = false;
}
