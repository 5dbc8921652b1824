// The tables and policies behind the breakdown of the RSS, each against a plain model.
#include "common/base/budget.h"
#include "common/os/lock.h"
#include "common/os/os.h"
#include "common/os/ranges.h"
#include "common/os/residency.h"
#include "common/os/spare_stack.h"
#include "harness.h"
#include "preload/rss/host.h"
#include "preload/rss/watched.h"

#include <sys/mman.h>

static uint64_t bytes_removed;

static void count_removed(struct range piece) {
    bytes_removed += piece.end - piece.start;
}

Test(ranges, agree_with_a_value_for_each_address) {
    enum { SPACE = 300 };
    uint64_t model[SPACE] = {0};
    struct ranges ranges = {0};
    uint64_t state = 1;
    for (int turn = 0; turn < 5000; turn++) {
        uintptr_t start = harness_random(&state) % SPACE;
        uintptr_t end = min_u64(SPACE, start + 1 + harness_random(&state) % 30);
        uint64_t value = harness_random(&state) % 4; // 0 only removes
        uint64_t had = 0;
        for (uintptr_t at = start; at < end; at++) {
            had += model[at] != 0;
            model[at] = value;
        }
        bytes_removed = 0;
        ranges_remove(&ranges, start, end, count_removed);
        cr_assert_eq(bytes_removed, had);
        cr_assert(!value || ranges_add(&ranges, (struct range){start, end, value}));
        size_t runs = 0;
        for (uintptr_t at = 0; at < SPACE; at++) {
            const struct range *found = ranges_find(&ranges, at);
            runs += model[at] && (!at || model[at - 1] != model[at]);
            if ((found ? found->value : 0) != model[at])
                cr_assert_fail("address %zu in turn %d", at, turn);
        }
        cr_assert_eq(ranges.count, runs);
    }
}

Test(watched, finds_what_was_added_and_not_removed) {
    enum { BLOCKS = 700 };
    bool present[BLOCKS] = {0};
    struct watched_table table = {0};
    uint64_t state = 2;
    size_t count = 0;
    lock_take();
    for (int turn = 0; turn < 20000; turn++) {
        size_t i = harness_random(&state) % BLOCKS;
        void *pointer = (void *)((i + 1) * os_page_bytes());
        struct watched *found = watched_find(&table, pointer);
        cr_assert(present[i] ? found && found->size == i : !found);
        if (found)
            watched_remove(&table, found);
        else
            cr_assert(watched_add(&table, (struct watched){.pointer = pointer, .size = i}));
        present[i] = !found;
        count += found ? -1 : 1;
    }
    for (struct watched *entry = NULL; (entry = watched_next(&table, entry)); count--)
        cr_assert(present[entry->size]);
    cr_assert_eq(count, 0);
    lock_drop();
}

Test(samples, stand_for_the_bytes_of_each_size_in_a_loop) {
    static const size_t sizes[] = {64, 1024, 4096 - 1024 - 64, 60 * KIB};
    enum { TURNS = 4000000 };
    struct watched_sampler sampler = {0};
    uint64_t picked[COUNT_OF(sizes)] = {0};
    for (int turn = 0; turn < TURNS; turn++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            picked[i] +=
                watched_sample_due(&sampler, sizes[i]) && watched_sample_confirm(&sampler, 3);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        double share = (double)(picked[i] * WATCHED_SAMPLE_INTERVAL) / (double)(sizes[i] * TURNS);
        cr_assert(share > 0.85 && share < 1.15, "%zu bytes: %f", sizes[i], share);
    }
}

static void sum_release(uintptr_t address, uint64_t size) {
    bytes_removed += address * size;
}

Test(missed, hands_over_each_release_once) {
    for (int round = 1; round <= 3; round++) {
        for (uintptr_t address = 2; address < 202; address++)
            host_queue_release(address, 3);
        host_drain_releases(sum_release);
        host_drain_releases(sum_release);
        cr_assert_eq(bytes_removed, round * UINT64_C(3) * (2 + 201) * 100);
    }
}

Test(budget, keeps_work_to_its_share_of_the_time) {
    const uint64_t end = 100000 * NS_PER_MS;
    struct budget budget = {0};
    uint64_t worked = 0;
    for (uint64_t now = 0; now < end; now += NS_PER_MS) {
        if (budget_allows(&budget, now)) {
            budget_spend(&budget, now, now + NS_PER_MS);
            worked += NS_PER_MS;
        }
    }
    cr_assert(worked >= end / BUDGET_ONE_PART_IN &&
              worked <= end / BUDGET_ONE_PART_IN + 2 * NS_PER_MS);
}

static void check_residency(bool may_open_files) {
    enum { PAGES = 5000 };
    char *pages = mmap(NULL, PAGES * os_page_bytes(), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, PAGES * os_page_bytes(), MADV_NOHUGEPAGE);
    for (size_t page = 0; page < PAGES; page += 5)
        pages[page * os_page_bytes()] = 1;
    struct residency residency = residency_open(may_open_files);
    uint64_t expected = residency_can_tell(&residency) ? PAGES / 5 : PAGES; // as under seccomp
    cr_assert_eq(residency_of(&residency, (uintptr_t)pages, PAGES * os_page_bytes(), false),
                 expected * os_page_bytes());
    cr_assert_eq(residency_of(&residency, (uintptr_t)pages + 100, 50, false), 50);
    residency_close(&residency);
}

Test(residency, counts_the_pages_that_were_written) {
    check_residency(true);
    check_residency(false);
}

static void note_frame(void *frame) {
    *(char **)frame = __builtin_frame_address(0);
}

// A variadic function such as syscall may read arguments that it was not given.
Test(spare_stack, has_room_above_the_first_frame) {
    char *frame;
    spare_stack_run(note_frame, &frame);
    cr_assert(os_page_bytes() - (uintptr_t)frame % os_page_bytes() >= 4 * sizeof(void *));
}
