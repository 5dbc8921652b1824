// Finds a site's leak candidate: blocks that it abandoned, call after call. The terms call, last
// use and age bucket are defined in ledger/format/growth.h.
#pragma once

#include "tool/analysis/process/age_bucket_list.h"
#include "tool/model/report.h"

struct candidate {
    struct ledger_amount amount;
    uint64_t first_call, last_call; // the calls between which it grew, counted from 0
    bool was_used_again;            // for a while, before each block was abandoned
    bool is_even;                   // its second half has over half as many blocks as its first
};

// `calls` is how many the process made. False if there is no candidate.
bool candidate_find(const struct age_bucket_list *age_buckets, uint64_t calls,
                    struct candidate *candidate);

// What a site did over a span.
struct candidate_growth {
    struct ledger_amount amount;
    uint64_t allocations;
};

// For a span so brief that the age buckets are too coarse to divide it. There is a candidate if
// most of the site's growth in the span was abandoned.
bool candidate_find_brief(const struct age_bucket_list *age_buckets, uint64_t calls,
                          struct call_span span, struct candidate_growth growth,
                          struct candidate *candidate);

static inline bool candidate_lasts_to_end(const struct candidate *candidate, uint64_t calls) {
    return excess(calls, candidate->last_call) <=
           (candidate->last_call - candidate->first_call) / 2;
}

// Whether the candidate's site has taken over a sliding window from the site with the buckets
// `earlier`. That site stopped allocating as the candidate began, went on freeing, and had kept its
// blocks for about as long as the candidate's have been kept.
bool candidate_takes_over(const struct candidate *candidate, const struct age_bucket_list *earlier,
                          uint64_t calls);

enum candidate_floor { CANDIDATE_FLOOR_TVM, CANDIDATE_FLOOR_HOST, CANDIDATE_FLOOR_SHARED };

// Whether the process's total of that kind rose by at least half of the candidate's bytes. A leak
// raises the total. A site that takes over a full window or cache has a candidate too, but each of
// its blocks replaces one that is freed.
//
// `at_end` is the total when the work ended. If the ledger lacks the totals, the answer is true,
// except for shared memory, since ordinary mapped files look the same.
bool candidate_raised_floor(const struct ledger_contents *ledger, const struct candidate *candidate,
                            enum candidate_floor kind, uint64_t at_end);

struct report_growth candidate_to_report(const struct ledger_contents *ledger,
                                         const struct candidate *candidate);

// Such as "1.0 MiB a call from call 1 (2.31 s) to 200 of 280". The caller frees it.
char *candidate_describe_rate(const struct ledger_contents *ledger,
                              const struct report_growth *growth);
