// A flat floor is the plainer evidence, but other sites' bursts can lift that by chance.
#include "tool/analysis/findings/growth/alibis.h"

#include "ledger/format/cohorts.h"
#include "tool/analysis/findings/growth/floor.h"

struct alibis alibis_survey(struct region *region, const struct judge *judge) {
    struct alibis alibis = {0};
    for (size_t i = 0; i < judge->sites->count; i++) {
        const struct joined_site *site = &judge->sites->items[i];
        alibis.at_end =
            report_capped_sum(alibis.at_end, judge->report->sites.items[i].bytes_at_work_end.value);
        if (site->cohorts.longest_idle > COHORTS_HARDLY_IDLE &&
            site->cohorts.last_freed > site->cohorts.last_taken + 1)
            *LIST_ADD(region, &alibis.windows) = site;
    }
    return alibis;
}

bool alibis_explain(const struct alibis *alibis, const struct judge *judge,
                    const struct joined_site *site, const struct trail *trail) {
    for (size_t i = 0; i < alibis->windows.count; i++) {
        const struct joined_site *window = alibis->windows.items[i];
        if (window->sum.key.scope == site->sum.key.scope &&
            window->sum.key.op == site->sum.key.op &&
            trail_takes_over(trail, &window->cohorts, contents_calls(judge->ledger)))
            return true;
    }
    return !floor_rose_with(judge->ledger, trail, FLOOR_OF_TVM, alibis->at_end);
}
