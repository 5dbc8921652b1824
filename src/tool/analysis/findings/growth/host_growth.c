// A host line that leaves a trail is named with its own bytes. Failing that the RSS itself is
// judged, which also finds one block that keeps growing, and needs no record of the host.
#include "tool/analysis/findings/growth/host_growth.h"

#include "common/base/size.h"
#include "tool/analysis/findings/growth/growth.h"
#include "tool/model/str.h"

// It goes by the floor of the RSS, so that temporaries and one large step count for nothing.

#define MIN_CANDIDATE (8 * MIB)
#define MIN_RISE (16 * MIB)

enum { MIN_POINTS = 16, MIN_WORK = 30, PARTS = 4, WARM_UP_ONE_PART_IN = 16 };

struct points {
    LIST_OF(struct ledger_progress);
};

// By calls if there were enough. Otherwise the timeline serves, with work in place of calls, and
// without its end, where all is torn down.
static struct points points_of(struct region *region, const struct finder *finder) {
    const struct ledger_contents *ledger = finder->ledger;
    struct points points = {0};
    for (size_t i = 0; i < ledger->progress_count; i++) {
        struct ledger_progress point = ledger->progress[i];
        point.calls = excess(excess(point.calls, ledger->totals.first_call), finder->span.first);
        if (point.calls && point.calls <= finder->span.end - finder->span.first)
            *LIST_ADD(region, &points) = point;
    }
    if (points.count >= MIN_POINTS)
        return points;
    points.count = 0;
    uint64_t work = ledger->sample_count ? ledger->samples[ledger->sample_count - 1].work : 0;
    for (size_t i = 0; !contents_calls(ledger) && work >= MIN_WORK && i < ledger->sample_count;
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
    if (!span || rise < MIN_RISE || rise < excess(last->held, first->held))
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

// By how much, or 0. A phase that is too brief to tell by itself gets the process's answer.
static uint64_t rss_rise_find(const struct finder *finder) {
    OWNED_REGION region = {0};
    struct points points = points_of(&region, finder);
    struct finder whole = finder_of_process(*finder);
    if (!points.count)
        points = points_of(&region, &whole);
    return steady_rise(&points);
}

// Nothing shows whether the host's blocks are used again. So a trail must last until near the end,
// or it could be weights that were loaded as they were needed.
static bool has_candidate(const struct finder *finder, const struct lines *lines,
                          const struct line *line, struct candidate *candidate) {
    return finder_candidate(finder, &line->age_buckets, candidate) &&
           candidate->amount.bytes >= MIN_CANDIDATE &&
           candidate_lasts_to_end(candidate, finder->span.end) &&
           (line->is_file
                ? floor_rose_with(finder->ledger, candidate, FLOOR_OF_SHARED, 0)
                : floor_rose_with(finder->ledger, candidate, FLOOR_OF_HOST, lines->bytes));
}

// A phase may be too brief to show a trail that runs through it.
static bool find_candidate(const struct finder *finder, const struct lines *lines,
                           const struct line *line, struct candidate *candidate) {
    if (has_candidate(finder, lines, line, candidate))
        return true;
    struct finder whole = finder_of_process(*finder);
    return finder->phase && has_candidate(&whole, lines, line, candidate) &&
           candidate->first_call < finder->span.end && candidate->last_call > finder->span.first;
}

// Phases that take turns share their spans.
static bool was_at_work(const struct finder *finder, const struct line *line) {
    return !finder->phase || line->phases & finder->phase_bit;
}

static void add_candidate(const struct finder *finder, const struct line *line,
                          struct candidate candidate) {
    struct report_growth growth = facts_of(finder->ledger, &candidate);
    struct host_place place = lines_place(finder, line);
    OWNED_TEXT *rate = facts_rate(finder->ledger, &growth);
    OWNED_TEXT *message =
        str_format("About %s of %s memory from %s piled up, %s. Look for what keeps it; a "
                   "job that collects its results looks the same.",
                   SIZE(candidate.amount.bytes), line->is_file ? "shared" : "the host's",
                   str_or(place.location, "a place with no stack"), rate);
    struct report_finding *finding =
        findings_add(finder, candidate.amount.bytes, SITES_NONE, message);
    finding->python_line = place.python_line;
    finding->growth = growth;
}

// NULL unless it explains much of the rise, and was still allocating near the end.
static const struct line *find_grower(const struct finder *finder, const struct lines *lines,
                                      uint64_t rise) {
    uint64_t middle = finder->span.first + (finder->span.end - finder->span.first) / 2;
    const struct line *found = NULL;
    for (size_t i = 0; i < lines->count; i++) {
        const struct line *line = &lines->items[i];
        if (!line->is_file && line->bytes > (found ? found->bytes : rise / 2) &&
            line->age_buckets.last_taken >= middle)
            found = line;
    }
    return found;
}

static void judge_rss(const struct finder *finder, const struct lines *lines) {
    uint64_t rise = rss_rise_find(finder);
    if (rise / 2 <= growers_creep(finder->ledger))
        return;
    const struct line *grower = find_grower(finder, lines, rise);
    if (grower && !was_at_work(finder, grower))
        return;
    struct host_place place = grower ? lines_place(finder, grower) : (struct host_place){0};
    OWNED_TEXT *cause =
        place.location ? str_format("most of it is from %s", place.location)
        : report_has_hook(finder->report, "host")
            ? str_copy("no one line explains it, and 'tvmem report --by line' lists them")
            : str_copy("'tvmem run --host on' would name the line");
    OWNED_TEXT *message = str_format("RSS rose steadily by %s outside TVM; %s.", SIZE(rise), cause);
    findings_add(finder, rise, SITES_NONE, message)->python_line = place.python_line;
}

void host_growth_find(const struct finder *finder) {
    OWNED_REGION region = {0};
    struct lines lines = lines_join(&region, finder->ledger);
    bool is_explained = false;
    for (size_t i = 0; i < lines.count; i++) {
        const struct line *line = &lines.items[i];
        struct candidate candidate;
        if (!find_candidate(finder, &lines, line, &candidate))
            continue;
        is_explained = true;
        if (was_at_work(finder, line))
            add_candidate(finder, line, candidate);
    }
    if (!is_explained)
        judge_rss(finder, &lines);
}
