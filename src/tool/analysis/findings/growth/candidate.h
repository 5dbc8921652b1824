// Decides whether a site has left a *trail*: blocks that it abandoned, call after call.
#pragma once

#include "tool/analysis/process/age_bucket_list.h"
#include "tool/model/report.h"

struct candidate {
    struct ledger_amount amount;
    uint64_t first_call, last_call; // the stamps between which it grew
    bool was_used_again;            // for a while, before each block was abandoned
    bool is_even;                   // its later half has over half as many blocks as the earlier
};

// `calls` is how many the process made. False if there is no trail.
bool candidate_find(const struct age_bucket_list *age_buckets, uint64_t calls,
                    struct candidate *candidate);

// What a site did over a span.
struct candidate_growth {
    struct ledger_amount amount;
    uint64_t allocations;
};

// For a span that is too brief for the cohorts to show steps in it. It is a trail if most of the
// growth was abandoned.
bool candidate_find_brief(const struct age_bucket_list *age_buckets, uint64_t calls,
                          struct call_span span, struct candidate_growth growth,
                          struct candidate *candidate);

static inline bool candidate_lasts_to_end(const struct candidate *candidate, uint64_t calls) {
    return excess(calls, candidate->last_call) <=
           (candidate->last_call - candidate->first_call) / 2;
}

// Has the trail's site taken over a window from this one? That stopped allocating as the trail
// began, went on freeing, and kept its blocks for about as long as the trail's have been kept.
bool candidate_takes_over(const struct candidate *candidate, const struct age_bucket_list *earlier,
                          uint64_t calls);

// A leak raises the floor of what the process has in use. A site that takes over a full window or
// cache from another leaves a trail too, but each of its blocks replaces one that is freed.

enum floor_kind { FLOOR_OF_TVM, FLOOR_OF_HOST, FLOOR_OF_SHARED };

// `at_end` is what was in use when the work ended. If the ledger does not tell, it is true, but
// for shared memory: mapped files leave the same trail.
bool floor_rose_with(const struct ledger_contents *ledger, const struct candidate *candidate,
                     enum floor_kind kind, uint64_t at_end);

// Puts a trail into a finding's figures and words.

struct report_growth facts_of(const struct ledger_contents *ledger,
                              const struct candidate *candidate);

// Such as "1.0 MiB a call from call 1 (2.31 s) to 200 of 280".
char *facts_rate(const struct ledger_contents *ledger, const struct report_growth *growth);
