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

// A look holds up the program for a few milliseconds, so a large block takes several.
#define PIECE_BYTES (32 * MIB)
enum { PIECES_IN_A_LOOK = 32 };

// Collapsing one takes as much again for a moment.
#define LARGEST_HUGE_PAGE (32 * MIB)

// A block that is not ready at this age, in looks, is checked again whenever its age has doubled.
enum { FIRST_AGE = 4 };

static _Atomic uint64_t next_look;
static atomic_bool pending;
static size_t huge_bytes; // 0 until it is known

// The block that the sweeper is at.
static struct {
    const void *pointer;
    struct range rest;
} taken;

static struct range huge_pages_of(const struct watched *entry) {
    uintptr_t start = (uintptr_t)entry->pointer;
    return (struct range){.start = round_up(start, huge_bytes),
                          .end = (start + entry->size) & ~(huge_bytes - 1)};
}

// A block in an arena, which a kernel has got.
static bool is_candidate(const struct watched *entry) {
    const struct block *block = blocks_find((struct device){.type = DEVICE_CPU}, entry->pointer);
    return block && block->site && block->was_passed && block->backing.routed &&
           scopes_at(block->backing.scope)->heap->allocator != &naive_allocator;
}

static bool is_resident_and_own(uintptr_t start, uint64_t size) {
    struct residency residency = residency_open(true);
    bool is_own = residency.pagemap >= 0 && residency_of(&residency, start, size, true) == size;
    residency_close(&residency);
    return is_own;
}

// Checks the block's next piece. Returns whether there is another to check.
static bool check_piece(struct watched *entry) {
    struct range pages = huge_pages_of(entry);
    uintptr_t start = pages.start + entry->own_pieces * PIECE_BYTES;
    uint64_t size = min_u64(PIECE_BYTES, pages.end - start);
    if (!is_resident_and_own(start, size)) {
        entry->own_pieces = 0;
        return false;
    }
    entry->own_pieces++;
    if (start + size < pages.end)
        return true;
    entry->promotion = PROMOTION_WAITS;
    pending = true;
    return false;
}

static bool has_come_of_age(struct watched *entry) {
    if (entry->looks < UINT16_MAX)
        entry->looks++;
    return entry->looks >= FIRST_AGE && !(entry->looks & (entry->looks - 1));
}

static bool is_due(struct watched *entry) {
    return entry->promotion == PROMOTION_NONE && entry->size >= 2 * huge_bytes &&
           (entry->own_pieces || has_come_of_age(entry)) && is_candidate(entry);
}

static void pick_blocks(void *unused) {
    unsigned pieces = 0;
    for (struct watched *entry = NULL;
         pieces < PIECES_IN_A_LOOK && (entry = watched_next(&watched_of_tvm, entry));)
        for (bool more = is_due(entry); more && pieces < PIECES_IN_A_LOOK; pieces++)
            more = check_piece(entry);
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
    if (huge_bytes && huge_bytes <= LARGEST_HUGE_PAGE && !room_shortage())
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

static void take_waiting(void) {
    lock_take();
    struct watched *entry = watched_next(&watched_of_tvm, NULL);
    while (entry && entry->promotion != PROMOTION_WAITS)
        entry = watched_next(&watched_of_tvm, entry);
    taken.pointer = entry ? entry->pointer : NULL;
    taken.rest = entry ? huge_pages_of(entry) : (struct range){0};
    if (entry) {
        entry->promotion = PROMOTION_BEGUN;
        pages_ask_for_huge(taken.rest);
    }
    pending = entry != NULL;
    lock_drop();
}

static bool is_still_there(void) {
    lock_take();
    const struct watched *entry = watched_find(&watched_of_tvm, taken.pointer);
    bool is_there = entry && entry->promotion == PROMOTION_BEGUN;
    lock_drop();
    return is_there;
}

void promotion_run(const atomic_int *stop, uint64_t deadline) {
    while (pending && !*stop && os_now() < deadline) {
        if (taken.rest.start < taken.rest.end && is_still_there() &&
            huge_pages_collapse(taken.rest.start, huge_bytes))
            taken.rest.start += huge_bytes;
        else
            take_waiting();
    }
}

void promotion_cancel(void) {
    ASSERT_LOCKED();
    for (struct watched *entry = NULL;
         huge_bytes && (entry = watched_next(&watched_of_tvm, entry));) {
        entry->own_pieces = 0;
        entry->promotion = PROMOTION_NONE;
    }
    pending = false;
}
