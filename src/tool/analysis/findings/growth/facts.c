// A block with the stamp 0 came with the first call, so users count from 1.
#include "tool/analysis/findings/growth/facts.h"

#include "common/base/size.h"
#include "tool/analysis/process/figures.h"
#include "tool/model/str.h"

#include <inttypes.h>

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
