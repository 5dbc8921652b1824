// One suite over all six allocators, through the router.
#include "harness.h"
#include "preload/track/supply.h"
#include "preload/track/uses.h"
#include "reports.h"

#include <criterion/parameterized.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct subject {
    char name[16];
    bool serves_data;
};

static struct subject subjects[] = {{"jemalloc", true}, {"bump", false}, {"tvm", true},
                                    {"naive", true},    {"pool", false}, {"split", true}};

#define FOR_EACH_ALLOCATOR(test)                                                  \
    ParameterizedTestParameters(allocators, test) {                               \
        return cr_make_param_array(struct subject, subjects, COUNT_OF(subjects)); \
    }                                                                             \
    ParameterizedTest(struct subject *subject, allocators, test)

static void start(const struct subject *subject) {
    harness_start(subject->serves_data ? subject->name : "tvm", subject->name);
}

static uint64_t live_bytes(void) {
    OWNED_JSON *report = harness_report();
    return number(json_object_get(report, "totals"), "live_bytes");
}

FOR_EACH_ALLOCATOR(honours_alignment) {
    static struct heap heap;
    static struct heap_local local;
    static const size_t sizes[] = {0, 1, 100, 4096, 20000, 300000};
    enum allocator_kind kind;
    start(subject);
    cr_assert(options_allocator(subject->name, true, &kind));
    bool own_heap = heap_create(&heap, kind);
    cr_assert_eq(own_heap, kind != ALLOCATOR_TVM);
    for (size_t alignment = 8; alignment <= 65536; alignment *= 2) {
        void *blocks[COUNT_OF(sizes)];
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            blocks[i] = own_heap ? heap.allocator->alloc(&heap, &local, sizes[i], alignment)
                                 : harness_alloc(ROLE_TENSOR, sizes[i], alignment, 0);
            cr_assert(blocks[i] && (uintptr_t)blocks[i] % alignment == 0, "%s: %zu at %zu",
                      subject->name, sizes[i], alignment);
            memset(blocks[i], 1, sizes[i]);
        }
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            if (own_heap)
                cr_assert(heap.allocator->free(&heap, &local, blocks[i], sizes[i], alignment));
            else
                harness_free(ROLE_TENSOR, blocks[i]);
        }
    }
}

FOR_EACH_ALLOCATOR(gives_distinct_blocks_of_size_zero) {
    start(subject);
    for (enum ledger_role role = subject->serves_data ? 0 : ROLE_WORKSPACE; role < ROLE_COUNT;
         role++) {
        void *first = harness_alloc(role, 0, 64, 0);
        void *second = harness_alloc(role, 0, 64, 0);
        cr_assert(first && second && first != second, "%s", subject->name);
        harness_free(role, first);
        harness_free(role, second);
    }
}

struct slot {
    uint8_t *data;
    size_t size;
    enum ledger_role role;
};

static bool intact(const struct slot *slot, uint8_t mark) {
    return !slot->size ||
           (slot->data[0] == mark && memcmp(slot->data, slot->data + 1, slot->size - 1) == 0);
}

// Fills each block with its own byte value, so an overlap shows when the block is freed.
static bool churn(const struct subject *subject, uint64_t seed, int steps) {
    struct slot slots[100] = {0};
    bool sound = true;
    for (int step = 0; step < steps + (int)COUNT_OF(slots); step++) {
        size_t at = step < steps ? harness_random(&seed) % COUNT_OF(slots) : (size_t)(step - steps);
        struct slot *slot = &slots[at];
        if (slot->data) {
            sound &= intact(slot, (uint8_t)at);
            harness_free(slot->role, slot->data);
            slot->data = NULL;
        } else if (step < steps) {
            slot->role = subject->serves_data ? harness_random(&seed) % ROLE_COUNT : ROLE_WORKSPACE;
            slot->size = harness_random(&seed) % ((size_t)1 << harness_random(&seed) % 21);
            slot->data = harness_alloc(slot->role, slot->size,
                                       (size_t)64 << harness_random(&seed) % 7, (unsigned)at % 5);
            if (!slot->data)
                return false;
            memset(slot->data, (int)at, slot->size);
        }
    }
    return sound;
}

FOR_EACH_ALLOCATOR(never_overlaps_blocks) {
    start(subject);
    cr_assert(churn(subject, 1, 8000), "%s", subject->name);
    cr_assert_eq(live_bytes(), 0);
}

enum { HANDED_OVER = 2000 };

static void *free_all(void *blocks) {
    for (int i = 0; i < HANDED_OVER; i++)
        harness_free(ROLE_TENSOR, ((void **)blocks)[i]);
    return NULL;
}

static void *release_as_workspace(void *block) {
    return uses_release((struct device){DEVICE_CPU, 0}, block, RELEASE_WORKSPACE) ? block : NULL;
}

// Data may be freed on any thread. Workspace may not, as in TVM, and such a free is left to TVM to
// refuse.
FOR_EACH_ALLOCATOR(frees_from_another_thread) {
    static void *blocks[HANDED_OVER];
    pthread_t other;
    start(subject);
    if (subject->serves_data) {
        for (size_t i = 0; i < HANDED_OVER; i++)
            blocks[i] = harness_alloc(ROLE_TENSOR, i * 37, 64, 0);
        pthread_create(&other, NULL, free_all, blocks);
        cr_assert(churn(subject, 2, 2000));
        pthread_join(other, NULL);
    }
    void *small = harness_alloc(ROLE_WORKSPACE, MIB, 0, 0);
    void *freed;
    pthread_create(&other, NULL, release_as_workspace, small);
    pthread_join(other, &freed);
    cr_assert_null(freed);
    harness_free(ROLE_WORKSPACE, small);
    cr_assert_eq(live_bytes(), 0);
}

// Whichever call fails, from start-up on, the program still gets usable memory.
FOR_EACH_ALLOCATOR(survives_each_system_call_failing) {
    enum { SOUND, UNSOUND, NO_CALL_LEFT };
    unsigned nth = 1;
    for (;; nth++) {
        pid_t child = fork();
        if (!child) {
            harness_fail_call(nth);
            start(subject);
            bool sound = churn(subject, 3, 60);
            supply_reclaim();
            sound &= churn(subject, 4, 20);
            _exit(!sound ? UNSOUND : harness_failure_pending() ? NO_CALL_LEFT : SOUND);
        }
        int status;
        waitpid(child, &status, 0);
        cr_assert(WIFEXITED(status) && WEXITSTATUS(status) != UNSOUND, "%s: call %u, status %#x",
                  subject->name, nth, status);
        if (WEXITSTATUS(status) == NO_CALL_LEFT)
            break;
        cr_assert_eq(WEXITSTATUS(status), SOUND);
    }
    cr_assert_gt(nth, 4);
}
