// Each warning is given once, with the variants that it concerns.
#include "tool/commands/ab/warnings.h"

#include "tool/model/buffer.h"
#include "tool/model/str.h"

// Starting a process takes a few milliseconds, which is the margin's share of this.
#define SHORT_RUN_SECONDS 0.1

static const char *const gap_texts[GAP_COUNT] = {
    [GAP_UNWATCHED] = "a run could not be watched through /proc, so its peak RSS is that of its "
                      "largest process alone, and there is no steady RSS",
    [GAP_TOO_SHORT] = "a run was too short for the watch, so there is no steady RSS, and the peak "
                      "RSS may leave out processes",
    [GAP_OUTLIVED] = "a process outlived the command; what it did afterwards is not counted, and "
                     "may have disturbed later runs",
    [GAP_PEAK] = "the processes' memory changed faster than the watch could follow, so the peak "
                 "RSS may be too low",
    [GAP_STEADY] = "shared pages could not be counted often enough, so the steady RSS may be too "
                   "low"};

static void add_gap(struct region *region, struct texts *warnings, const struct outcomes *outcomes,
                    enum gap gap) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    size_t named = 0;
    for (size_t i = 0; i < outcomes->count; i++) {
        const struct outcome *outcome = &outcomes->items[i];
        if (!outcome->variant->failure && outcome->variant->gaps[gap])
            fprintf(out, "%s%s", named++ ? ", " : "", outcome->name);
    }
    fprintf(out, ": %s", gap_texts[gap]);
    OWNED_TEXT *warning = buffer_take(&buffer);
    if (named)
        *LIST_ADD(region, warnings) = region_text(region, warning);
}

struct texts warnings_find(struct region *region, const struct outcomes *outcomes) {
    bool idle_shim = false;
    bool is_short = false;
    for (size_t i = 0; i < outcomes->count; i++) {
        const struct outcome *outcome = &outcomes->items[i];
        if (outcome->variant->failure)
            continue;
        idle_shim |= outcome->variant->shim && !outcome->variant->recorded;
        is_short |= outcome->measures[METRIC_WALL].summary.median < SHORT_RUN_SECONDS;
    }
    struct texts warnings = {0};
    if (idle_shim)
        *LIST_ADD(region, &warnings) = "the program made no TVM allocation, so "
                                       "tvmem's allocators had nothing to do";
    if (is_short)
        *LIST_ADD(region, &warnings) = "the program is so short that starting it, and loading a "
                                       "preloaded library, weigh on its time";
    for (enum gap gap = 0; gap < GAP_COUNT; gap++)
        add_gap(region, &warnings, outcomes, gap);
    return warnings;
}
