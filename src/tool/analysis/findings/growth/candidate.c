// Three things together make a trail, and each clears a kind of healthy program:
//
// - Its blocks have lain idle for much longer than nearly all that the site has freed or used
//   again. That clears windows, bursts, caches that evict, late garbage collection, and weights.
// - They were left at many different times. That clears results of one call, and start-up.
// - The site has not slowed down in leaving them. That clears a cache that has filled.
#include "tool/analysis/findings/growth/candidate.h"

#include "common/base/size.h"
#include "ledger/format/age_buckets.h"
#include "tool/analysis/process/figures.h"
#include "tool/model/str.h"

#include <inttypes.h>

enum {
    PATIENCE = 2,          // times the longest that a block has been idle
    RARE_ONE_PART_IN = 32, // of the abandoned blocks; so few that came back do not excuse them
    MIN_STEPS = 5,         // of the LEDGER_AGE_BUCKETS into which the trail is divided
    MAX_SLOWING = 4,       // from the earlier half to the later
    START_UP_RATIO = 4,    // by which the first step must pass all others to be set aside
};

struct steps {
    struct ledger_amount amounts[LEDGER_AGE_BUCKETS];
    bool is_abandoned[LEDGER_AGE_BUCKETS];
    uint64_t first, last; // stamps
};

static bool is_abandoned(const struct age_bucket *age_bucket, uint64_t calls, uint64_t usual_idle) {
    return excess(calls, age_bucket->last + 1) / PATIENCE > usual_idle;
}

static uint64_t count_abandoned(const struct age_bucket_list *age_buckets, uint64_t calls,
                                uint64_t usual_idle) {
    struct ledger_amount sum = {0};
    for (size_t i = 0; i < age_buckets->count; i++)
        if (is_abandoned(&age_buckets->items[i], calls, usual_idle))
            sum = age_bucket_list_sum(sum, age_buckets->items[i].amount);
    return sum.blocks;
}

// The longest that the site's blocks lie idle, but for rare ones. One long session would otherwise
// hide a leak of thousands.
static uint64_t usual_idle_of(const struct age_bucket_list *age_buckets, uint64_t calls) {
    uint64_t usual = age_buckets->longest_idle;
    uint64_t longer = 0;
    for (size_t i = LEDGER_IDLE_CLASSES; i-- > 0;) {
        uint64_t below = ((uint64_t)1 << i) - 1;
        longer = report_capped_sum(longer, age_buckets->returns[i]);
        if (longer && below < usual && below >= AGE_BUCKETS_HARDLY_IDLE &&
            longer <= count_abandoned(age_buckets, calls, below) / RARE_ONE_PART_IN)
            usual = below;
    }
    return usual;
}

// The steps go on for as long as the site allocated, whether or not it kept anything.
static struct steps divide(const struct age_bucket_list *age_buckets, uint64_t from,
                           uint64_t calls) {
    struct steps steps = {.first = UINT64_MAX, .last = age_buckets->last_taken};
    const struct age_bucket *end = age_buckets->items + age_buckets->count;
    uint64_t usual_idle = usual_idle_of(age_buckets, calls);
    for (const struct age_bucket *age_bucket = age_buckets->items; age_bucket < end; age_bucket++) {
        if (age_bucket->first >= from) {
            steps.first = min_u64(steps.first, age_bucket->first);
            steps.last = max_u64(steps.last, age_bucket->first);
        }
    }
    for (const struct age_bucket *age_bucket = age_buckets->items; age_bucket < end; age_bucket++) {
        if (age_bucket->first < from)
            continue;
        size_t i = (size_t)((__uint128_t)(age_bucket->first - steps.first) * LEDGER_AGE_BUCKETS /
                            ((__uint128_t)steps.last - steps.first + 1));
        steps.amounts[i] = age_bucket_list_sum(steps.amounts[i], age_bucket->amount);
        steps.is_abandoned[i] |= is_abandoned(age_bucket, calls, usual_idle);
    }
    return steps;
}

static struct ledger_amount sum_of(const struct steps *steps, size_t from, size_t to) {
    struct ledger_amount sum = {0};
    for (size_t i = from; i < to; i++)
        sum = age_bucket_list_sum(sum, steps->amounts[i]);
    return sum;
}

static bool begins_with_start_up(const struct steps *steps) {
    uint64_t largest = 0;
    for (size_t i = 1; i < LEDGER_AGE_BUCKETS; i++)
        largest = max_u64(largest, steps->amounts[i].bytes);
    return steps->amounts[0].bytes / START_UP_RATIO > largest;
}

bool candidate_find(const struct age_bucket_list *age_buckets, uint64_t calls,
                    struct candidate *candidate) {
    if (age_buckets->count < MIN_STEPS || age_buckets->is_unsorted)
        return false;
    struct steps steps = divide(age_buckets, 0, calls);
    if (begins_with_start_up(&steps))
        steps = divide(age_buckets,
                       steps.first + (steps.last - steps.first) / LEDGER_AGE_BUCKETS + 1, calls);
    size_t abandoned = 0;
    for (size_t i = 0; i < LEDGER_AGE_BUCKETS; i++)
        abandoned += steps.is_abandoned[i];
    uint64_t earlier = sum_of(&steps, 0, LEDGER_AGE_BUCKETS / 2).blocks;
    uint64_t later = sum_of(&steps, LEDGER_AGE_BUCKETS / 2, LEDGER_AGE_BUCKETS).blocks;
    if (abandoned < MIN_STEPS || later <= earlier / MAX_SLOWING)
        return false;
    struct ledger_amount amount = sum_of(&steps, 0, LEDGER_AGE_BUCKETS);
    *candidate = (struct candidate){.amount = amount,
                                    .first_call = steps.first,
                                    .last_call = steps.last,
                                    .was_used_again = age_buckets->reuses > amount.blocks / 2,
                                    .is_even = later > earlier / 2};
    return true;
}

// If the newest cohort is too wide to seem idle, the blocks may still be more than the site
// allocates in the time for which it usually keeps one.
bool candidate_find_brief(const struct age_bucket_list *age_buckets, uint64_t calls,
                          struct call_span span, struct candidate_growth growth,
                          struct candidate *candidate) {
    uint64_t length = span.end - span.first;
    uint64_t usual_idle = usual_idle_of(age_buckets, calls);
    struct ledger_amount kept = {0};
    struct ledger_amount abandoned = {0};
    bool is_brief = false;
    for (size_t i = 0; i < age_buckets->count; i++) {
        const struct age_bucket *age_bucket = &age_buckets->items[i];
        if (age_bucket->first >= span.end || age_bucket->last < span.first)
            continue;
        is_brief |= age_bucket->last - age_bucket->first > length / (MIN_STEPS + 2);
        kept = age_bucket_list_sum(kept, age_bucket->amount);
        if (is_abandoned(age_bucket, calls, usual_idle))
            abandoned = age_bucket_list_sum(abandoned, age_bucket->amount);
    }
    uint64_t half = growth.amount.blocks / 2;
    bool are_too_many = kept.blocks > half && age_buckets->reuses <= half &&
                        (__uint128_t)growth.amount.blocks * length / PATIENCE >
                            (__uint128_t)growth.allocations * (min_u64(usual_idle, INT64_MAX) + 1);
    *candidate = (struct candidate){
        .amount = growth.amount, .first_call = span.first, .last_call = span.end - 1};
    return is_brief && length >= MIN_STEPS && (abandoned.blocks > half || are_too_many);
}

bool candidate_takes_over(const struct candidate *candidate, const struct age_bucket_list *earlier,
                          uint64_t calls) {
    uint64_t age = excess(calls, candidate->first_call);
    uint64_t gap = max_u64(candidate->first_call, earlier->last_taken) -
                   min_u64(candidate->first_call, earlier->last_taken);
    return earlier->longest_idle >= age / PATIENCE && gap <= age / MIN_STEPS &&
           excess(earlier->last_freed, candidate->first_call) >= age / (PATIENCE + 1);
}

// It takes the largest rise between the points that enclose the trail, so that neither a burst
// before it nor a release after it hides one.

bool floor_rose_with(const struct ledger_contents *ledger, const struct candidate *candidate,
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
        lowest = calls <= candidate->first_call || !i ? bytes : min_u64(lowest, bytes);
        rise = max_u64(rise, bytes - lowest);
        if (calls > candidate->last_call)
            break;
    }
    return rise >= candidate->amount.bytes / 2 ||
           (!ledger->progress_count && kind != FLOOR_OF_SHARED);
}

static uint64_t candidate_bytes_per_call(const struct candidate *candidate) {
    return candidate->amount.bytes / (candidate->last_call - candidate->first_call + 1);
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

struct report_growth facts_of(const struct ledger_contents *ledger,
                              const struct candidate *candidate) {
    return (struct report_growth){
        .blocks = candidate->amount.blocks,
        .bytes_per_call = candidate_bytes_per_call(candidate),
        .first_call = candidate->first_call + 1,
        .last_call = min_u64(candidate->last_call + 1, contents_calls(ledger)),
        .first_seconds = figures_seconds(time_of_call(ledger, candidate->first_call + 1)),
        .used_again = candidate->was_used_again};
}

char *facts_rate(const struct ledger_contents *ledger, const struct report_growth *growth) {
    return str_format("%s a call from call %" PRIu64 " (%.2f s) to %" PRIu64 " of %" PRIu64,
                      SIZE(growth->bytes_per_call), growth->first_call, growth->first_seconds,
                      growth->last_call, contents_calls(ledger));
}
