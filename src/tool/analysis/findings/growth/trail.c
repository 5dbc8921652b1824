// Three things together make a trail, and each clears a kind of healthy program:
//
// - Its blocks have lain idle for much longer than nearly all that the site has freed or used
//   again. That clears windows, bursts, caches that evict, late garbage collection, and weights.
// - They were left at many different times. That clears results of one call, and start-up.
// - The site has not slowed down in leaving them. That clears a cache that has filled.
#include "tool/analysis/findings/growth/trail.h"

#include "common/base/size.h"
#include "ledger/format/cohorts.h"
#include "tool/analysis/process/figures.h"
#include "tool/model/str.h"

#include <inttypes.h>

enum {
    PATIENCE = 2,          // times the longest that a block has been idle
    RARE_ONE_PART_IN = 32, // of the abandoned blocks; so few that came back do not excuse them
    LEAST_STEPS = 5,       // of the LEDGER_COHORTS into which the trail is divided
    MOST_SLOWING = 4,      // from the earlier half to the later
    START_UP_RATIO = 4,    // by which the first step must pass all others to be set aside
};

struct steps {
    struct ledger_amount amounts[LEDGER_COHORTS];
    bool is_abandoned[LEDGER_COHORTS];
    uint64_t first, last; // stamps
};

static bool is_abandoned(const struct cohort *cohort, uint64_t calls, uint64_t usual_idle) {
    return excess(calls, cohort->last + 1) / PATIENCE > usual_idle;
}

static uint64_t count_abandoned(const struct cohort_list *cohorts, uint64_t calls,
                                uint64_t usual_idle) {
    struct ledger_amount sum = {0};
    for (size_t i = 0; i < cohorts->count; i++)
        if (is_abandoned(&cohorts->items[i], calls, usual_idle))
            sum = cohort_list_sum(sum, cohorts->items[i].amount);
    return sum.blocks;
}

// The longest that the site's blocks lie idle, but for rare ones. One long session would otherwise
// hide a leak of thousands.
static uint64_t usual_idle_of(const struct cohort_list *cohorts, uint64_t calls) {
    uint64_t usual = cohorts->longest_idle;
    uint64_t longer = 0;
    for (size_t i = LEDGER_IDLE_CLASSES; i-- > 0;) {
        uint64_t below = ((uint64_t)1 << i) - 1;
        longer = report_capped_sum(longer, cohorts->returns[i]);
        if (longer && below < usual && below >= COHORTS_HARDLY_IDLE &&
            longer <= count_abandoned(cohorts, calls, below) / RARE_ONE_PART_IN)
            usual = below;
    }
    return usual;
}

// The steps go on for as long as the site allocated, whether or not it kept anything.
static struct steps divide(const struct cohort_list *cohorts, uint64_t from, uint64_t calls) {
    struct steps steps = {.first = UINT64_MAX, .last = cohorts->last_taken};
    const struct cohort *end = cohorts->items + cohorts->count;
    uint64_t usual_idle = usual_idle_of(cohorts, calls);
    for (const struct cohort *cohort = cohorts->items; cohort < end; cohort++) {
        if (cohort->first >= from) {
            steps.first = min_u64(steps.first, cohort->first);
            steps.last = max_u64(steps.last, cohort->first);
        }
    }
    for (const struct cohort *cohort = cohorts->items; cohort < end; cohort++) {
        if (cohort->first < from)
            continue;
        size_t i = (size_t)((__uint128_t)(cohort->first - steps.first) * LEDGER_COHORTS /
                            ((__uint128_t)steps.last - steps.first + 1));
        steps.amounts[i] = cohort_list_sum(steps.amounts[i], cohort->amount);
        steps.is_abandoned[i] |= is_abandoned(cohort, calls, usual_idle);
    }
    return steps;
}

static struct ledger_amount sum_of(const struct steps *steps, size_t from, size_t to) {
    struct ledger_amount sum = {0};
    for (size_t i = from; i < to; i++)
        sum = cohort_list_sum(sum, steps->amounts[i]);
    return sum;
}

static bool begins_with_start_up(const struct steps *steps) {
    uint64_t largest = 0;
    for (size_t i = 1; i < LEDGER_COHORTS; i++)
        largest = max_u64(largest, steps->amounts[i].bytes);
    return steps->amounts[0].bytes / START_UP_RATIO > largest;
}

bool trail_find(const struct cohort_list *cohorts, uint64_t calls, struct trail *trail) {
    if (cohorts->count < LEAST_STEPS || cohorts->is_unsorted)
        return false;
    struct steps steps = divide(cohorts, 0, calls);
    if (begins_with_start_up(&steps))
        steps =
            divide(cohorts, steps.first + (steps.last - steps.first) / LEDGER_COHORTS + 1, calls);
    size_t abandoned = 0;
    for (size_t i = 0; i < LEDGER_COHORTS; i++)
        abandoned += steps.is_abandoned[i];
    uint64_t earlier = sum_of(&steps, 0, LEDGER_COHORTS / 2).blocks;
    uint64_t later = sum_of(&steps, LEDGER_COHORTS / 2, LEDGER_COHORTS).blocks;
    if (abandoned < LEAST_STEPS || later <= earlier / MOST_SLOWING)
        return false;
    struct ledger_amount amount = sum_of(&steps, 0, LEDGER_COHORTS);
    *trail = (struct trail){.amount = amount,
                            .first_call = steps.first,
                            .last_call = steps.last,
                            .was_used_again = cohorts->reuses > amount.blocks / 2,
                            .is_even = later > earlier / 2};
    return true;
}

// If the newest cohort is too wide to seem idle, the blocks may still be more than the site
// allocates in the time for which it usually keeps one.
bool trail_find_brief(const struct cohort_list *cohorts, uint64_t calls, struct call_span span,
                      struct trail_growth growth, struct trail *trail) {
    uint64_t length = span.end - span.first;
    uint64_t usual_idle = usual_idle_of(cohorts, calls);
    struct ledger_amount kept = {0};
    struct ledger_amount abandoned = {0};
    bool is_brief = false;
    for (size_t i = 0; i < cohorts->count; i++) {
        const struct cohort *cohort = &cohorts->items[i];
        if (cohort->first >= span.end || cohort->last < span.first)
            continue;
        is_brief |= cohort->last - cohort->first > length / (LEAST_STEPS + 2);
        kept = cohort_list_sum(kept, cohort->amount);
        if (is_abandoned(cohort, calls, usual_idle))
            abandoned = cohort_list_sum(abandoned, cohort->amount);
    }
    uint64_t half = growth.amount.blocks / 2;
    bool are_too_many = kept.blocks > half && cohorts->reuses <= half &&
                        (__uint128_t)growth.amount.blocks * length / PATIENCE >
                            (__uint128_t)growth.allocations * (min_u64(usual_idle, INT64_MAX) + 1);
    *trail = (struct trail){
        .amount = growth.amount, .first_call = span.first, .last_call = span.end - 1};
    return is_brief && length >= LEAST_STEPS && (abandoned.blocks > half || are_too_many);
}

bool trail_takes_over(const struct trail *trail, const struct cohort_list *earlier,
                      uint64_t calls) {
    uint64_t age = excess(calls, trail->first_call);
    uint64_t gap = max_u64(trail->first_call, earlier->last_taken) -
                   min_u64(trail->first_call, earlier->last_taken);
    return earlier->longest_idle >= age / PATIENCE && gap <= age / LEAST_STEPS &&
           excess(earlier->last_freed, trail->first_call) >= age / (PATIENCE + 1);
}

// It takes the largest rise between the points that enclose the trail, so that neither a burst
// before it nor a release after it hides one.

bool floor_rose_with(const struct ledger_contents *ledger, const struct trail *trail,
                     enum floor_kind kind, uint64_t at_end) {
    uint64_t lowest = 0; // from the last point before the trail on
    uint64_t rise = 0;
    for (size_t i = 0; i <= ledger->progress_count; i++) {
        const struct ledger_progress *point =
            i < ledger->progress_count ? &ledger->progress[i] : NULL;
        uint64_t calls = point ? excess(point->calls, ledger->totals.first_call) : UINT64_MAX;
        uint64_t bytes = !point                    ? at_end
                         : kind == FLOOR_OF_HOST   ? point->host_in_use
                         : kind == FLOOR_OF_SHARED ? point->shared
                                                   : point->in_use;
        if (bytes == LEDGER_UNKNOWN)
            return kind != FLOOR_OF_SHARED;
        lowest = calls <= trail->first_call || !i ? bytes : min_u64(lowest, bytes);
        rise = max_u64(rise, bytes - lowest);
        if (calls > trail->last_call)
            break;
    }
    return rise >= trail->amount.bytes / 2 || (!ledger->progress_count && kind != FLOOR_OF_SHARED);
}

// A block with the stamp 0 came with the first call, so users count from 1.

// Of the nearest point at or before the call's end.
static uint64_t time_of_call(const struct ledger_contents *ledger, uint64_t call) {
    uint64_t time = 0;
    for (size_t i = 0; i < ledger->progress_count; i++)
        if (!i || excess(ledger->progress[i].calls, ledger->totals.first_call) <= call)
            time = ledger->progress[i].time;
    return time;
}

struct report_growth facts_of(const struct ledger_contents *ledger, const struct trail *trail) {
    return (struct report_growth){
        .blocks = trail->amount.blocks,
        .bytes_per_call = trail_bytes_per_call(trail),
        .first_call = trail->first_call + 1,
        .last_call = min_u64(trail->last_call + 1, contents_calls(ledger)),
        .first_seconds = figures_seconds(time_of_call(ledger, trail->first_call + 1)),
        .used_again = trail->was_used_again};
}

char *facts_rate(const struct ledger_contents *ledger, const struct report_growth *growth) {
    return str_format("%s a call from call %" PRIu64 " (%.2f s) to %" PRIu64 " of %" PRIu64,
                      SIZE(growth->bytes_per_call), growth->first_call, growth->first_seconds,
                      growth->last_call, contents_calls(ledger));
}
