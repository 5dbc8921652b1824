// It takes the largest rise between the points that enclose the trail, so that neither a burst
// before it nor a release after it hides one.
#include "tool/analysis/findings/growth/floor.h"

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
