// Tests the stack walk against libgcc's unwinder, which shares no code with it. Also tests the
// traces and the memo.
#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "harness.h"
#include "preload/unwind/frame_layout.h"
#include "preload/unwind/memo.h"
#include "preload/unwind/walk.h"

#include <alloca.h>
#include <string.h>
#include <unwind.h>

enum { MAX_FRAMES = 100, DEPTH = 12 };

struct addresses {
    uintptr_t items[MAX_FRAMES + 1];
    unsigned count;
};

static struct walk_trace trace;
static struct addresses traced;
static unsigned recognized;

static _Unwind_Reason_Code collect(struct _Unwind_Context *context, void *data) {
    struct addresses *addresses = data;
    uintptr_t address = _Unwind_GetIP(context);
    if (!address || addresses->count > MAX_FRAMES)
        return _URC_END_OF_STACK;
    addresses->items[addresses->count++] = address;
    return _URC_NO_REASON;
}

// Each stack is compared with libgcc's, and with the trace of the stack before it.
NOINLINE static void compare(void) {
    struct walk_origin origin = WALK_FROM_CALLER;
    struct addresses expected = {.count = 0};
    struct addresses found = {.count = 0};
    _Unwind_Backtrace(collect, &expected);
    unsigned skipped = 0;
    while (expected.items[skipped] != origin.return_address)
        skipped++;

    bool matched = walk_matches(&trace, &origin);
    struct walk walk = {
        .origin = origin, .max = MAX_FRAMES, .addresses = found.items, .trace = &trace};
    walk_run(&walk);
    found.count = walk.count;
    cr_assert_eq(found.count, expected.count - skipped);
    cr_assert_eq(memcmp(found.items, expected.items + skipped, found.count * sizeof(uintptr_t)), 0);
    cr_assert(!matched || (found.count == traced.count &&
                           memcmp(found.items, traced.items, sizeof found.items) == 0));
    recognized += matched;
    traced = found;
}

static void descend(const uint8_t *plan);

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

NOINLINE static void fixed(const uint8_t *plan) {
    char room[48];
    descend(plan + 1);
    KEEP(room);
}

NOINLINE static void variable(const uint8_t *plan) {
    char *room = alloca(16 + (size_t)*plan / 4 * 16);
    descend(plan + 1);
    KEEP(room);
}

NOINLINE static void realigned(const uint8_t *plan) {
    _Alignas(64) char aligned[64];
    char *room = alloca(16 + (size_t)*plan / 4 * 16);
    descend(plan + 1);
    KEEP(aligned);
    KEEP(room);
}

// A plan has a byte for each frame, which gives its kind and its size, and ends in 0.
NOINLINE static void descend(const uint8_t *plan) {
    if (!*plan)
        compare();
    else
        (*plan % 4 == 1 ? fixed : *plan % 4 == 2 ? variable : realigned)(plan);
    KEEP(plan);
}

// Swapping two frames keeps the stack pointer the same, and leaves stale return addresses behind.
Test(walk, agrees_with_libgcc_and_recognizes_only_the_same_stack) {
    uint8_t plan[DEPTH + 1] = {0};
    uint64_t seed = 1;
    unsigned repeats = 0;
    walk_prepare();
    fork_barrier_enter();
    loaded_refresh();
    cr_assert(frame_layout_start());
    fork_barrier_leave();
    for (int round = 0; round < 5000; round++) {
        uint8_t before[sizeof plan];
        memcpy(before, plan, sizeof plan);
        size_t first = harness_random(&seed) % DEPTH;
        size_t second = harness_random(&seed) % DEPTH;
        for (size_t i = 0; round % 50 == 0 && i < DEPTH; i++)
            plan[i] = (uint8_t)(1 + harness_random(&seed) % 15);
        uint8_t exchanged = plan[first];
        plan[first] = plan[second];
        plan[second] = exchanged;
        repeats += memcmp(before, plan, sizeof plan) == 0;
        descend(plan);
    }
    cr_assert_gt(repeats, 100);
    cr_assert_geq(recognized, repeats);
}

Test(memo, keeps_answers_as_it_grows_and_is_never_wrong_past_its_limit) {
    static struct memo memo;
    uint64_t value;
    lock_take();
    for (uint64_t key = 1; key <= 50000; key++)
        memo_keep(&memo, key, 3 * key);
    for (uint64_t key = 1; key <= 50000; key++)
        cr_assert(memo_find(&memo, key, &value) && value == 3 * key);
    for (uint64_t key = 50001; key <= 500000; key++) {
        cr_assert_not(memo_find(&memo, key, &value));
        memo_keep(&memo, key, 3 * key);
        cr_assert(memo_find(&memo, key, &value) && value == 3 * key);
    }
    memo_clear(&memo);
    cr_assert_not(memo_find(&memo, 500000, &value));
}
