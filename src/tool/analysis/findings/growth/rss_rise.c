// It goes by the floor of the RSS, so that temporaries and one large step count for nothing.
#include "tool/analysis/findings/growth/rss_rise.h"

#define LEAST_RISE (16 * MIB)

enum { LEAST_POINTS = 16, LEAST_WORK = 30, PARTS = 4, WARM_UP_ONE_PART_IN = 16 };

struct points {
    LIST_OF(struct ledger_progress);
};

// By calls if there were enough. Otherwise the timeline serves, with work in place of calls, and
// without its end, where all is torn down.
static struct points points_of(struct region *region, const struct judge *judge) {
    const struct ledger_contents *ledger = judge->ledger;
    struct points points = {0};
    for (size_t i = 0; i < ledger->progress_count; i++) {
        struct ledger_progress point = ledger->progress[i];
        point.calls = excess(excess(point.calls, ledger->totals.first_call), judge->span.first);
        if (point.calls && point.calls <= judge->span.end - judge->span.first)
            *LIST_ADD(region, &points) = point;
    }
    if (points.count >= LEAST_POINTS)
        return points;
    points.count = 0;
    uint64_t work = ledger->sample_count ? ledger->samples[ledger->sample_count - 1].work : 0;
    for (size_t i = 0; !contents_calls(ledger) && work >= LEAST_WORK && i < ledger->sample_count;
         i++) {
        const struct ledger_sample *sample = &ledger->samples[i];
        if (sample->work < work)
            *LIST_ADD(region, &points) = (struct ledger_progress){.calls = sample->work,
                                                                  .held = sample->held,
                                                                  .rss = sample->rss,
                                                                  .data = sample->data};
    }
    return points;
}

// Growth from `a` to `b` beyond what TVM explains. Address space must grow with RSS: first touching
// pages that TVM already holds raises RSS alone.
static uint64_t rise_between(const struct ledger_progress *a, const struct ledger_progress *b) {
    return excess(min_u64(excess(b->rss, a->rss), excess(b->data, a->data)),
                  excess(b->held, a->held));
}

// Returns by how much the floor rose, if it did in every part of the work after a warm-up.
static uint64_t steady_rise(const struct points *points) {
    if (!points->count)
        return 0;
    const struct ledger_progress *first = points->items;
    const struct ledger_progress *last = first + points->count - 1;
    while (first < last && first->calls <= last->calls / WARM_UP_ONE_PART_IN)
        first++;
    uint64_t span = excess(last->calls, first->calls);
    uint64_t rise = rise_between(first, last);
    if (!span || rise < LEAST_RISE || rise < excess(last->held, first->held))
        return 0;
    uint64_t floor = 0;
    for (size_t part = 1; part <= PARTS; part++) {
        uint64_t lowest = rise; // from the end of this part on
        for (const struct ledger_progress *point = first; point < last; point++)
            if (point->calls >= first->calls + span / PARTS * part)
                lowest = min_u64(lowest, rise_between(first, point));
        if (excess(lowest, floor) < rise / PARTS / 4)
            return 0;
        floor = lowest;
    }
    // The warm-up will have grown at the same rate, unless it grew less in all.
    __uint128_t earlier = (__uint128_t)rise * first->calls / span;
    return report_capped_sum(rise, min_u64((uint64_t)earlier, rise_between(points->items, first)));
}

uint64_t rss_rise_find(const struct judge *judge) {
    OWNED_REGION region = {0};
    struct points points = points_of(&region, judge);
    struct judge whole = judge_of_process(*judge);
    if (!points.count)
        points = points_of(&region, &whole);
    return steady_rise(&points);
}
