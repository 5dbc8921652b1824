// Most sites never have blocks with different last uses at once, and so get no age buckets.
#include "preload/stats/ages.h"

#include "common/os/lock.h"
#include "ledger/format/age_buckets.h"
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

// NULL if the site has none.
static struct ledger_age_buckets *buckets_of(const struct ledger_ages *ages) {
    return ledger_checked_items(ages->age_buckets, sizeof(struct ledger_age_buckets));
}

// If another call has ended since the late frees, they were not part of shutdown, and now count as
// ordinary ones.
static void flush_late(struct ledger_ages *ages) {
    ASSERT_LOCKED();
    if (!ages->late.blocks || ages->late_call == ages_now())
        return;
    ages->longest_idle = max_u64(ages->longest_idle, ages->late_idle);
    struct ledger_age_buckets *buckets = buckets_of(ages);
    if (buckets)
        age_buckets_flush_late(buckets, ages->late_call, ages->late_idle);
    ages->late = (struct ledger_amount){0};
    ages->late_idle = 0;
}

NOINLINE static void begin_age_buckets(struct ledger_ages *ages, const void *owner) {
    struct ledger_age_buckets buckets = {.owner = ledger_ref_of(owner),
                                         .first = ages->last_use,
                                         .live = {ages->live},
                                         .late = {ages->late}};
    ages->age_buckets = ledger_append(RECORD_AGE_BUCKETS, &buckets, sizeof buckets, 1);
    ages->is_unsorted = !ages->age_buckets;
    if (ages->age_buckets)
        progress_follow(ages, owner);
}

static void insert(struct ledger_ages *ages, const void *owner, uint64_t last_use, uint64_t bytes) {
    flush_late(ages);
    if (!ages->age_buckets && ages->live.blocks && last_use != ages->last_use && !ages->is_unsorted)
        begin_age_buckets(ages, owner);
    struct ledger_amount block = {.blocks = 1, .bytes = bytes};
    struct ledger_age_buckets *buckets = buckets_of(ages);
    if (buckets) {
        age_buckets_reach(buckets, last_use);
        age_buckets_add(&buckets->live[age_buckets_index(buckets, last_use)], block);
    }
    age_buckets_add(&ages->live, block);
    ages->last_use = last_use;
}

void ages_add(struct ledger_ages *ages, const void *owner, uint64_t last_use, uint64_t bytes) {
    insert(ages, owner, last_use, bytes);
    ages->last_allocated = last_use;
}

void ages_remove(struct ledger_ages *ages, uint64_t last_use, uint64_t bytes) {
    ASSERT_LOCKED();
    struct ledger_amount block = {.blocks = 1, .bytes = bytes};
    struct ledger_age_buckets *buckets = buckets_of(ages);
    if (buckets)
        age_buckets_subtract(&buckets->live[age_buckets_index(buckets, last_use)], block);
    age_buckets_subtract(&ages->live, block);
}

void ages_free(struct ledger_ages *ages, uint64_t last_use, uint64_t bytes) {
    uint64_t now = ages_now();
    ages_remove(ages, last_use, bytes);
    if (last_use >= now) // no call has ended since its last use
        return;
    flush_late(ages);
    struct ledger_amount block = {.blocks = 1, .bytes = bytes};
    struct ledger_age_buckets *buckets = buckets_of(ages);
    if (buckets)
        age_buckets_add(&buckets->late[age_buckets_index(buckets, last_use)], block);
    age_buckets_add(&ages->late, block);
    ages->late_call = now;
    ages->late_idle = max_u64(ages->late_idle, now - last_use);
}

void ages_use(struct ledger_ages *ages, const void *owner, uint64_t last_use, uint64_t new_last_use,
              uint64_t bytes, bool again) {
    ages_remove(ages, last_use, bytes);
    insert(ages, owner, new_last_use, bytes);
    ages->longest_idle = max_u64(ages->longest_idle, new_last_use - last_use);
    ages->reuses += again;
    struct ledger_age_buckets *buckets = buckets_of(ages);
    if (buckets)
        age_buckets_note_return(buckets, new_last_use - last_use, 1);
}
