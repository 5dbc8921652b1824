// A host line with a leak candidate is reported with its own bytes. If no line has one, the RSS
// itself is checked. That also finds a single block that keeps growing, and works when host memory
// was not recorded.
#include "tool/analysis/findings/growth/host_growth.h"

#include "common/base/size.h"
#include "tool/analysis/findings/growth/growth.h"
#include "tool/model/str.h"

#define MIN_CANDIDATE (8 * MIB)
#define MIN_RISE (16 * MIB)

enum { MIN_POINTS = 16, MIN_WORK = 30, PARTS = 4, WARM_UP_ONE_PART_IN = 16 };

struct points {
    LIST_OF(struct ledger_progress);
};

// Returns the progress points in the finder's span, or none if they are too few. A process without
// calls gets the timeline's samples instead, with the work counter in place of calls. The last
// samples are left out, since they show shutdown.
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

// Returns by how much the RSS rose, if its floor rose in each quarter of the work after a warm-up;
// otherwise 0. Using the floor discounts temporaries and a single large step. For example, in MiB
// above the first point:
//
//   RSS    0  30  10  35  20  50  30  40    a leak beneath temporaries
//   floor  0  10  10  20  20  30  30  40
//
//   RSS    0   0  40  40  40  40  40  40    one step: the floor is flat in the later quarters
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
    // Add the warm-up's share: growth at the same rate, but no more than it really grew.
    __uint128_t earlier = (__uint128_t)rise * first->calls / span;
    return report_capped_sum(rise, min_u64((uint64_t)earlier, rise_between(points->items, first)));
}

// Returns the steady rise of the RSS, or 0. A phase with too few points gets the whole process's.
static uint64_t find_rss_rise(const struct finder *finder) {
    OWNED_REGION region = {0};
    struct points points = points_of(&region, finder);
    struct finder whole = finder_of_process(*finder);
    if (!points.count)
        points = points_of(&region, &whole);
    return steady_rise(&points);
}

// Nothing records whether host blocks are used again. So a candidate must keep growing until near
// the end, or it could be weights that were loaded on demand.
static bool has_candidate(const struct finder *finder, const struct host_lines *lines,
                          const struct host_line *line, struct candidate *candidate) {
    return finder_candidate(finder, &line->age_buckets, candidate) &&
           candidate->amount.bytes >= MIN_CANDIDATE &&
           candidate_lasts_to_end(candidate, finder->span.end) &&
           (line->is_file
                ? candidate_raised_floor(finder->ledger, candidate, CANDIDATE_FLOOR_SHARED, 0)
                : candidate_raised_floor(finder->ledger, candidate, CANDIDATE_FLOOR_HOST,
                                         lines->bytes));
}

// A phase may be too brief to show a candidate, so one of the whole process counts too if it
// overlaps the phase.
static bool find_candidate(const struct finder *finder, const struct host_lines *lines,
                           const struct host_line *line, struct candidate *candidate) {
    if (has_candidate(finder, lines, line, candidate))
        return true;
    struct finder whole = finder_of_process(*finder);
    return finder->phase && has_candidate(&whole, lines, line, candidate) &&
           candidate->first_call < finder->span.end && candidate->last_call > finder->span.first;
}

// Phases that alternate have overlapping spans, so the span alone does not tell.
static bool allocated_in_phase(const struct finder *finder, const struct host_line *line) {
    return !finder->phase || line->phases & finder->phase_bit;
}

static void add_candidate(const struct finder *finder, const struct host_line *line,
                          struct candidate candidate) {
    struct report_growth growth = candidate_to_report(finder->ledger, &candidate);
    struct host_place place = host_lines_place(finder, line);
    OWNED_TEXT *rate = candidate_describe_rate(finder->ledger, &growth);
    OWNED_TEXT *message =
        str_format("About %s of %s memory from %s piled up, %s. Look for what keeps it; a "
                   "job that collects its results looks the same.",
                   SIZE(candidate.amount.bytes), line->is_file ? "shared" : "the host's",
                   str_or(place.location, "a place with no stack"), rate);
    struct report_finding *finding =
        finder_add(finder, candidate.amount.bytes, SITES_NONE, message);
    finding->python_line = place.python_line;
    finding->growth = growth;
}

// The largest line that holds over half of the rise and still allocated in the second half of the
// span; NULL if there is none.
static const struct host_line *find_growing_line(const struct finder *finder,
                                                 const struct host_lines *lines, uint64_t rise) {
    uint64_t middle = finder->span.first + (finder->span.end - finder->span.first) / 2;
    const struct host_line *found = NULL;
    for (size_t i = 0; i < lines->count; i++) {
        const struct host_line *line = &lines->items[i];
        if (!line->is_file && line->bytes > (found ? found->bytes : rise / 2) &&
            line->age_buckets.last_allocated >= middle)
            found = line;
    }
    return found;
}

static void check_rss(const struct finder *finder, const struct host_lines *lines) {
    uint64_t rise = find_rss_rise(finder);
    if (rise / 2 <= growth_from_fragmentation(finder->ledger))
        return;
    const struct host_line *line = find_growing_line(finder, lines, rise);
    if (line && !allocated_in_phase(finder, line))
        return;
    struct host_place place = line ? host_lines_place(finder, line) : (struct host_place){0};
    OWNED_TEXT *cause =
        place.location ? str_format("most of it is from %s", place.location)
        : report_has_hook(finder->report, "host")
            ? str_copy("no one line explains it, and 'tvmem report --by line' lists them")
            : str_copy("'tvmem run --host on' would name the line");
    OWNED_TEXT *message = str_format("RSS rose steadily by %s outside TVM; %s.", SIZE(rise), cause);
    finder_add(finder, rise, SITES_NONE, message)->python_line = place.python_line;
}

void host_growth_find(const struct finder *finder) {
    OWNED_REGION region = {0};
    struct host_lines lines = host_lines_join(&region, finder->ledger);
    bool is_explained = false;
    for (size_t i = 0; i < lines.count; i++) {
        const struct host_line *line = &lines.items[i];
        struct candidate candidate;
        if (!find_candidate(finder, &lines, line, &candidate))
            continue;
        is_explained = true;
        if (allocated_in_phase(finder, line))
            add_candidate(finder, line, candidate);
    }
    if (!is_explained)
        check_rss(finder, &lines);
}
