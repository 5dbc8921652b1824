// See idle.h. *Spare* bytes are held and not in use: the idle ones and the pinned ones.
#include "alloc/idle.h"

#define LEAST_SLACK (2 * MIB)
#define LEAST_SWEPT (3 * MIB)
#define REGROWTH_WINDOW_NS (10 * NS_PER_SECOND)

// The slack in eighths of the peak, and how many purges widen it by one.
enum { FIRST_EIGHTHS = 1, MOST_EIGHTHS = 8, PURGES_PER_EIGHTH = 4 };

struct idle_policy idle_of_process = IDLE_POLICY_INIT;

void idle_configure(struct idle_policy *policy, uint64_t cap) {
    policy->cap_is_fixed = cap != UINT64_MAX;
    policy->cap = policy->cap_is_fixed ? cap : IDLE_FIRST_CAP;
    policy->peak_used = 0;
    policy->pinned = 0;
    policy->capped_bytes = 0;
    policy->slack_purges = 0;
}

static uint64_t at_least_zero(int64_t bytes) {
    return bytes > 0 ? (uint64_t)bytes : 0;
}

static uint64_t spare_of(const struct idle_policy *policy, uint64_t held) {
    return excess(held, at_least_zero(policy->used));
}

static uint64_t slack_of(const struct idle_policy *policy) {
    uint64_t eighths =
        min_u64(FIRST_EIGHTHS + policy->slack_purges / PURGES_PER_EIGHTH, MOST_EIGHTHS);
    return max_u64(policy->peak_used / 8, LEAST_SLACK) * eighths;
}

static void follow_peak(struct idle_policy *policy, uint64_t used) {
    uint64_t peak = policy->peak_used;
    if (used > peak + peak / 8)
        policy->slack_purges = 0;
    if (used > peak)
        policy->peak_used = used;
}

static void follow_idle(struct idle_policy *policy, uint64_t idle, uint64_t excused) {
    atomic_store_explicit(&policy->last_idle, idle, memory_order_relaxed);
    if (idle < policy->lowest_idle)
        policy->lowest_idle = idle;
    uint64_t for_timer = excess(idle, excused);
    if (for_timer < policy->window_least)
        policy->window_least = for_timer;
    if (for_timer > policy->window_most)
        policy->window_most = for_timer;
}

bool idle_exceeded(struct idle_policy *policy, struct idle_change change) {
    uint64_t used = at_least_zero(atomic_fetch_add(&policy->used, change.used) + change.used);
    uint64_t spare = excess(change.held, used);
    if (spare < policy->pinned)
        policy->pinned = spare;
    uint64_t idle = excess(spare, policy->pinned);
    follow_peak(policy, used);
    follow_idle(policy, idle, change.excused);
    if (change.used < 0)
        idle_note_free(policy);

    if (idle > policy->cap) {
        policy->capped_bytes = idle;
        policy->capped_time = change.now;
        return true;
    }
    bool past_slack = !policy->cap_is_fixed && change.used >= 0 &&
                      used + idle > policy->peak_used + slack_of(policy);
    if (past_slack)
        policy->slack_purges++;
    return past_slack;
}

void idle_note_free(struct idle_policy *policy) {
    if (!policy->freed) // a store would take the cache line from other threads
        policy->freed = true;
}

void idle_note_growth(struct idle_policy *policy, uint64_t bytes, uint64_t now) {
    uint64_t regrown = min_u64(bytes, policy->capped_bytes);
    if (policy->cap_is_fixed || !regrown)
        return;
    policy->capped_bytes = excess(policy->capped_bytes, regrown);
    if (excess(now, policy->capped_time) < REGROWTH_WINDOW_NS)
        policy->cap += regrown;
}

void idle_begin_purge(struct idle_policy *policy) {
    policy->freed = false;
}

void idle_end_purge(struct idle_policy *policy, uint64_t held) {
    policy->pinned = spare_of(policy, held);
    follow_idle(policy, 0, 0);
}

bool idle_has_risen(struct idle_policy *policy) {
    uint64_t idle = policy->last_idle;
    if (idle < policy->lowest_idle + MIB)
        return false;
    policy->lowest_idle = idle;
    return true;
}

// Pinned bytes count too: freeing a few small blocks can set many pages free.
bool idle_worth_sweeping(const struct idle_policy *policy, uint64_t held) {
    return !policy->cap_is_fixed && policy->freed && spare_of(policy, held) > LEAST_SWEPT;
}

void idle_begin_window(struct idle_policy *policy, uint64_t held) {
    uint64_t idle = excess(spare_of(policy, held), policy->pinned);
    policy->window_most = idle;
    policy->window_least = idle;
}

bool idle_was_unneeded(const struct idle_policy *policy) {
    uint64_t most = policy->window_most;
    return most <= LEAST_SWEPT || policy->window_least >= most / 2;
}
