// A site's live blocks are a leak candidate if they pass three tests. Each rules out some healthy
// programs:
//
// - The blocks have been idle for much longer than nearly all that the site has freed or used
//   again. That rules out sliding windows, bursts, caches that evict, late garbage collection, and
//   weights.
// - They were last used at many different times. That rules out the results of one call, and
//   start-up.
// - The site has not slowed down in leaving them. That rules out a cache that has filled.
//
// For example, after 100 calls, the live blocks by the quarter in which they were last used:
//
//                    1-25  26-50  51-75  76-100
//   a leak             25     25     25      25    passes all three
//   a window of 20      0      0      0      20    blocks that old have been freed before
//   weights             0      0      0      50    every call uses them
//   start-up           50      0      0       0    all were left at one time
//   a filling cache    60     20      5       2    it has slowed down
#include "tool/analysis/findings/growth/candidate.h"

#include "common/base/size.h"
#include "ledger/format/age_buckets.h"
#include "tool/analysis/process/figures.h"
#include "tool/model/str.h"

#include <inttypes.h>

enum {
    IDLE_FACTOR = 2,       // a block is abandoned after this many times the usual idle time
    RARE_ONE_PART_IN = 32, // late returns are ignored up to 1/N of the abandoned blocks
    MIN_BINS = 5,          // bins that must have abandoned blocks
    MAX_SLOWING = 4,       // the factor between the first half and the second
    START_UP_RATIO = 4,    // a first bin this many times any other is start-up
};

// A site's live blocks by last use, in equal bins from call `first` to call `last`.
struct bins {
    struct ledger_amount amounts[LEDGER_AGE_BUCKETS];
    bool is_abandoned[LEDGER_AGE_BUCKETS];
    uint64_t first, last;
};

static bool is_abandoned(const struct age_bucket *bucket, uint64_t calls, uint64_t usual_idle) {
    return excess(calls, bucket->last + 1) / IDLE_FACTOR > usual_idle;
}

static uint64_t count_abandoned(const struct age_bucket_list *age_buckets, uint64_t calls,
                                uint64_t usual_idle) {
    struct ledger_amount sum = {0};
    for (size_t i = 0; i < age_buckets->count; i++)
        if (is_abandoned(&age_buckets->items[i], calls, usual_idle))
            sum = age_bucket_list_sum(sum, age_buckets->items[i].amount);
    return sum.blocks;
}

// The longest that the site's blocks stay idle before they are used again or freed, ignoring rare
// cases. Otherwise one long-lived block could hide a leak of thousands.
static uint64_t usual_idle_of(const struct age_bucket_list *age_buckets, uint64_t calls) {
    uint64_t usual = age_buckets->longest_idle;
    uint64_t longer = 0;
    for (size_t i = LEDGER_IDLE_CLASSES; i-- > 0;) {
        uint64_t below = ((uint64_t)1 << i) - 1;
        longer = report_capped_sum(longer, age_buckets->returns[i]);
        if (longer && below < usual && below >= AGE_BUCKETS_IGNORED_IDLE &&
            longer <= count_abandoned(age_buckets, calls, below) / RARE_ONE_PART_IN)
            usual = below;
    }
    return usual;
}

// Leaves out the buckets before call `from`. The bins extend to the site's last allocation, whether
// or not it kept that block, so that a cache that has filled shows empty bins.
static struct bins sort_into_bins(const struct age_bucket_list *age_buckets, uint64_t from,
                                  uint64_t calls) {
    struct bins bins = {.first = UINT64_MAX, .last = age_buckets->last_allocated};
    const struct age_bucket *end = age_buckets->items + age_buckets->count;
    uint64_t usual_idle = usual_idle_of(age_buckets, calls);
    for (const struct age_bucket *bucket = age_buckets->items; bucket < end; bucket++) {
        if (bucket->first >= from) {
            bins.first = min_u64(bins.first, bucket->first);
            bins.last = max_u64(bins.last, bucket->first);
        }
    }
    for (const struct age_bucket *bucket = age_buckets->items; bucket < end; bucket++) {
        if (bucket->first < from)
            continue;
        size_t i = (size_t)((__uint128_t)(bucket->first - bins.first) * LEDGER_AGE_BUCKETS /
                            ((__uint128_t)bins.last - bins.first + 1));
        bins.amounts[i] = age_bucket_list_sum(bins.amounts[i], bucket->amount);
        bins.is_abandoned[i] |= is_abandoned(bucket, calls, usual_idle);
    }
    return bins;
}

static struct ledger_amount sum_of(const struct bins *bins, size_t from, size_t to) {
    struct ledger_amount sum = {0};
    for (size_t i = from; i < to; i++)
        sum = age_bucket_list_sum(sum, bins->amounts[i]);
    return sum;
}

static bool begins_with_start_up(const struct bins *bins) {
    uint64_t largest = 0;
    for (size_t i = 1; i < LEDGER_AGE_BUCKETS; i++)
        largest = max_u64(largest, bins->amounts[i].bytes);
    return bins->amounts[0].bytes / START_UP_RATIO > largest;
}

bool candidate_find(const struct age_bucket_list *age_buckets, uint64_t calls,
                    struct candidate *candidate) {
    if (age_buckets->count < MIN_BINS || age_buckets->is_unsorted)
        return false;
    struct bins bins = sort_into_bins(age_buckets, 0, calls);
    if (begins_with_start_up(&bins))
        bins = sort_into_bins(
            age_buckets, bins.first + (bins.last - bins.first) / LEDGER_AGE_BUCKETS + 1, calls);
    size_t abandoned = 0;
    for (size_t i = 0; i < LEDGER_AGE_BUCKETS; i++)
        abandoned += bins.is_abandoned[i];
    uint64_t earlier = sum_of(&bins, 0, LEDGER_AGE_BUCKETS / 2).blocks;
    uint64_t later = sum_of(&bins, LEDGER_AGE_BUCKETS / 2, LEDGER_AGE_BUCKETS).blocks;
    if (abandoned < MIN_BINS || later <= earlier / MAX_SLOWING)
        return false;
    struct ledger_amount amount = sum_of(&bins, 0, LEDGER_AGE_BUCKETS);
    *candidate = (struct candidate){.amount = amount,
                                    .first_call = bins.first,
                                    .last_call = bins.last,
                                    .was_used_again = age_buckets->reuses > amount.blocks / 2,
                                    .is_even = later > earlier / 2};
    return true;
}

// The newest age bucket may be too wide to count as abandoned. The growth is then still a candidate
// if it is far more than the site allocates in the time for which it usually keeps a block.
bool candidate_find_brief(const struct age_bucket_list *age_buckets, uint64_t calls,
                          struct call_span span, struct candidate_growth growth,
                          struct candidate *candidate) {
    uint64_t length = span.end - span.first;
    uint64_t usual_idle = usual_idle_of(age_buckets, calls);
    struct ledger_amount kept = {0};
    struct ledger_amount abandoned = {0};
    bool is_brief = false;
    for (size_t i = 0; i < age_buckets->count; i++) {
        const struct age_bucket *bucket = &age_buckets->items[i];
        if (bucket->first >= span.end || bucket->last < span.first)
            continue;
        is_brief |= bucket->last - bucket->first > length / (MIN_BINS + 2);
        kept = age_bucket_list_sum(kept, bucket->amount);
        if (is_abandoned(bucket, calls, usual_idle))
            abandoned = age_bucket_list_sum(abandoned, bucket->amount);
    }
    uint64_t half = growth.amount.blocks / 2;
    bool are_too_many = kept.blocks > half && age_buckets->reuses <= half &&
                        (__uint128_t)growth.amount.blocks * length / IDLE_FACTOR >
                            (__uint128_t)growth.allocations * (min_u64(usual_idle, INT64_MAX) + 1);
    *candidate = (struct candidate){
        .amount = growth.amount, .first_call = span.first, .last_call = span.end - 1};
    return is_brief && length >= MIN_BINS && (abandoned.blocks > half || are_too_many);
}

bool candidate_takes_over(const struct candidate *candidate, const struct age_bucket_list *earlier,
                          uint64_t calls) {
    uint64_t age = excess(calls, candidate->first_call);
    uint64_t gap = max_u64(candidate->first_call, earlier->last_allocated) -
                   min_u64(candidate->first_call, earlier->last_allocated);
    return earlier->longest_idle >= age / IDLE_FACTOR && gap <= age / MIN_BINS &&
           excess(earlier->last_freed, candidate->first_call) >= age / (IDLE_FACTOR + 1);
}

// Takes the largest rise among the progress points that enclose the candidate, so that neither a
// burst before it nor a release after it hides the rise.
bool candidate_raised_floor(const struct ledger_contents *ledger, const struct candidate *candidate,
                            enum candidate_floor kind, uint64_t at_end) {
    uint64_t lowest = 0; // since the last point before the candidate
    uint64_t rise = 0;
    for (size_t i = 0; i <= ledger->progress_count; i++) {
        const struct ledger_progress *point =
            i < ledger->progress_count ? &ledger->progress[i] : NULL;
        uint64_t calls = point ? excess(point->calls, ledger->totals.first_call) : UINT64_MAX;
        uint64_t bytes = !point                           ? at_end
                         : kind == CANDIDATE_FLOOR_HOST   ? point->host_in_use
                         : kind == CANDIDATE_FLOOR_SHARED ? point->shared
                                                          : point->in_use;
        if (bytes == LEDGER_UNKNOWN)
            return kind != CANDIDATE_FLOOR_SHARED;
        lowest = calls <= candidate->first_call || !i ? bytes : min_u64(lowest, bytes);
        rise = max_u64(rise, bytes - lowest);
        if (calls > candidate->last_call)
            break;
    }
    return rise >= candidate->amount.bytes / 2 ||
           (!ledger->progress_count && kind != CANDIDATE_FLOOR_SHARED);
}

static uint64_t bytes_per_call(const struct candidate *candidate) {
    return candidate->amount.bytes / (candidate->last_call - candidate->first_call + 1);
}

// The time of the last progress point at or before the call's end.
static uint64_t time_of_call(const struct ledger_contents *ledger, uint64_t call) {
    uint64_t time = 0;
    for (size_t i = 0; i < ledger->progress_count; i++)
        if (!i || excess(ledger->progress[i].calls, ledger->totals.first_call) <= call)
            time = ledger->progress[i].time;
    return time;
}

// A block whose last use is 0 came with the first call, so the report counts calls from 1.
struct report_growth candidate_to_report(const struct ledger_contents *ledger,
                                         const struct candidate *candidate) {
    return (struct report_growth){
        .blocks = candidate->amount.blocks,
        .bytes_per_call = bytes_per_call(candidate),
        .first_call = candidate->first_call + 1,
        .last_call = min_u64(candidate->last_call + 1, contents_calls(ledger)),
        .first_seconds = figures_seconds(time_of_call(ledger, candidate->first_call + 1)),
        .used_again = candidate->was_used_again};
}

char *candidate_describe_rate(const struct ledger_contents *ledger,
                              const struct report_growth *growth) {
    return str_format("%s a call from call %" PRIu64 " (%.2f s) to %" PRIu64 " of %" PRIu64,
                      SIZE(growth->bytes_per_call), growth->first_call, growth->first_seconds,
                      growth->last_call, contents_calls(ledger));
}
