// Most sites never have blocks of two stamps at once, and so need no record of cohorts.
#include "preload/stats/ages.h"

#include "common/os/lock.h"
#include "ledger/format/cohorts.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/progress.h"
#include "preload/stats/internal/totals.h"

_Atomic uint64_t ages_clock;

bool ages_end_call(void) {
    uint64_t calls = atomic_fetch_add_explicit(&ages_clock, 1, memory_order_relaxed) + 1;
    totals_show_calls(calls);
    return progress_is_due(calls);
}

void ages_note_progress(void) {
    progress_note(ages_now());
}

void ages_note_fork(void) {
    progress_note_fork(ages_now());
}

// NULL if it has none.
static struct ledger_cohorts *cohorts_of(const struct ledger_ages *ages) {
    return ledger_checked_items(ages->cohorts, sizeof(struct ledger_cohorts));
}

// Once another call has ended, the late frees were no teardown.
static void settle_late(struct ledger_ages *ages) {
    ASSERT_LOCKED();
    if (!ages->late.blocks || ages->late_call == ages_now())
        return;
    ages->longest_idle = max_u64(ages->longest_idle, ages->late_idle);
    struct ledger_cohorts *cohorts = cohorts_of(ages);
    if (cohorts)
        cohorts_settle_late(cohorts, ages->late_call, ages->late_idle);
    ages->late = (struct ledger_amount){0};
    ages->late_idle = 0;
}

NOINLINE static void begin_cohorts(struct ledger_ages *ages, const void *owner) {
    struct ledger_cohorts cohorts = {.owner = ledger_ref_of(owner),
                                     .first = ages->stamp,
                                     .live = {ages->live},
                                     .late = {ages->late}};
    ages->cohorts = ledger_append(RECORD_COHORTS, &cohorts, sizeof cohorts, 1);
    ages->is_unsorted = !ages->cohorts;
    if (ages->cohorts)
        progress_follow(ages, owner);
}

static void insert(struct ledger_ages *ages, const void *owner, uint64_t stamp, uint64_t bytes) {
    settle_late(ages);
    if (!ages->cohorts && ages->live.blocks && stamp != ages->stamp && !ages->is_unsorted)
        begin_cohorts(ages, owner);
    struct ledger_amount block = {.blocks = 1, .bytes = bytes};
    struct ledger_cohorts *cohorts = cohorts_of(ages);
    if (cohorts) {
        cohorts_reach(cohorts, stamp);
        cohorts_add(&cohorts->live[cohorts_index(cohorts, stamp)], block);
    }
    cohorts_add(&ages->live, block);
    ages->stamp = stamp;
}

void ages_add(struct ledger_ages *ages, const void *owner, uint64_t stamp, uint64_t bytes) {
    insert(ages, owner, stamp, bytes);
    ages->last_taken = stamp;
}

void ages_remove(struct ledger_ages *ages, uint64_t stamp, uint64_t bytes) {
    ASSERT_LOCKED();
    struct ledger_amount block = {.blocks = 1, .bytes = bytes};
    struct ledger_cohorts *cohorts = cohorts_of(ages);
    if (cohorts)
        cohorts_subtract(&cohorts->live[cohorts_index(cohorts, stamp)], block);
    cohorts_subtract(&ages->live, block);
}

void ages_free(struct ledger_ages *ages, uint64_t stamp, uint64_t bytes) {
    uint64_t now = ages_now();
    ages_remove(ages, stamp, bytes);
    if (stamp >= now) // it came after the last call
        return;
    settle_late(ages);
    struct ledger_amount block = {.blocks = 1, .bytes = bytes};
    struct ledger_cohorts *cohorts = cohorts_of(ages);
    if (cohorts)
        cohorts_add(&cohorts->late[cohorts_index(cohorts, stamp)], block);
    cohorts_add(&ages->late, block);
    ages->late_call = now;
    ages->late_idle = max_u64(ages->late_idle, now - stamp);
}

void ages_use(struct ledger_ages *ages, const void *owner, uint64_t stamp, uint64_t new_stamp,
              uint64_t bytes, bool again) {
    ages_remove(ages, stamp, bytes);
    insert(ages, owner, new_stamp, bytes);
    ages->longest_idle = max_u64(ages->longest_idle, new_stamp - stamp);
    ages->reuses += again;
    struct ledger_cohorts *cohorts = cohorts_of(ages);
    if (cohorts)
        cohorts_note_return(cohorts, new_stamp - stamp, 1);
}
