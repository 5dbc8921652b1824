// What the rules for findings share.
#pragma once

#include "tool/analysis/findings/growth/trail.h"
#include "tool/analysis/process/sites.h"

// A site is an index into both `sites` and the report's sites.
struct judge {
    const struct ledger_contents *ledger;
    const struct joined_sites *sites;
    struct stacks *stacks;
    struct report *report;
    struct call_span span; // in which growth is judged
    const char *phase;     // whose span that is; NULL for the whole process
    uint64_t phase_bit;    // as in a host site
    const char *kind;
    struct report_findings *found;
};

// `site` may be SITES_NONE. The finding lasts until the next is added.
static inline struct report_finding *judge_add(const struct judge *judge, uint64_t bytes,
                                               size_t site, const char *message) {
    struct report_finding *finding = LIST_ADD(&judge->report->region, judge->found);
    *finding = (struct report_finding){
        .kind = judge->kind, .bytes = bytes, .message = report_share_text(judge->report, message)};
    if (site != SITES_NONE) {
        finding->site = report_known(site);
        finding->python_line = judge->report->sites.items[site].python_line;
    }
    return finding;
}

// The same judge for the whole process.
static inline struct judge judge_of_process(struct judge judge) {
    judge.span = (struct call_span){.end = contents_calls(judge.ledger)};
    judge.phase = NULL;
    return judge;
}

// trail_find within the judge's span.
static inline bool judge_trail(const struct judge *judge, const struct cohort_list *cohorts,
                               struct trail *trail) {
    OWNED_REGION region = {0};
    struct cohort_list within =
        judge->phase ? cohort_list_within(&region, cohorts, judge->span) : *cohorts;
    return trail_find(&within, contents_calls(judge->ledger), trail);
}
