// A host line that leaves a trail is named with its own bytes. Failing that the RSS itself is
// judged, which also finds one block that keeps growing, and needs no record of the host.
#include "tool/analysis/findings/growth/outside.h"

#include "common/base/size.h"
#include "tool/analysis/findings/growth/facts.h"
#include "tool/analysis/findings/growth/floor.h"
#include "tool/analysis/findings/growth/growers.h"
#include "tool/analysis/findings/growth/rss_rise.h"
#include "tool/model/str.h"

#define LEAST_TRAIL (8 * MIB)

// Nothing shows whether the host's blocks are used again. So a trail must last until near the end,
// or it could be weights that were loaded as they were needed.
static bool has_trail(const struct judge *judge, const struct lines *lines, const struct line *line,
                      struct trail *trail) {
    return judge_trail(judge, &line->cohorts, trail) && trail->amount.bytes >= LEAST_TRAIL &&
           trail_lasts_to_end(trail, judge->span.end) &&
           (line->is_file ? floor_rose_with(judge->ledger, trail, FLOOR_OF_SHARED, 0)
                          : floor_rose_with(judge->ledger, trail, FLOOR_OF_HOST, lines->bytes));
}

// A phase may be too brief to show a trail that runs through it.
static bool find_trail(const struct judge *judge, const struct lines *lines,
                       const struct line *line, struct trail *trail) {
    if (has_trail(judge, lines, line, trail))
        return true;
    struct judge whole = judge_of_process(*judge);
    return judge->phase && has_trail(&whole, lines, line, trail) &&
           trail->first_call < judge->span.end && trail->last_call > judge->span.first;
}

// Phases that take turns share their spans.
static bool was_at_work(const struct judge *judge, const struct line *line) {
    return !judge->phase || line->phases & judge->phase_bit;
}

static void add_trail(const struct judge *judge, const struct line *line, struct trail trail) {
    struct report_growth growth = facts_of(judge->ledger, &trail);
    struct host_place place = lines_place(judge, line);
    OWNED_TEXT *rate = facts_rate(judge->ledger, &growth);
    OWNED_TEXT *message =
        str_format("About %s of %s memory from %s piled up, %s. Look for what keeps it; a "
                   "job that collects its results looks the same.",
                   SIZE(trail.amount.bytes), line->is_file ? "shared" : "the host's",
                   str_or(place.location, "a place with no stack"), rate);
    struct report_finding *finding = judge_add(judge, trail.amount.bytes, SITES_NONE, message);
    finding->python_line = place.python_line;
    finding->growth = growth;
}

// NULL unless it explains much of the rise, and was still allocating near the end.
static const struct line *find_grower(const struct judge *judge, const struct lines *lines,
                                      uint64_t rise) {
    uint64_t middle = judge->span.first + (judge->span.end - judge->span.first) / 2;
    const struct line *found = NULL;
    for (size_t i = 0; i < lines->count; i++) {
        const struct line *line = &lines->items[i];
        if (!line->is_file && line->bytes > (found ? found->bytes : rise / 2) &&
            line->cohorts.last_taken >= middle)
            found = line;
    }
    return found;
}

static void judge_rss(const struct judge *judge, const struct lines *lines) {
    uint64_t rise = rss_rise_find(judge);
    if (rise / 2 <= growers_creep(judge->ledger))
        return;
    const struct line *grower = find_grower(judge, lines, rise);
    if (grower && !was_at_work(judge, grower))
        return;
    struct host_place place = grower ? lines_place(judge, grower) : (struct host_place){0};
    OWNED_TEXT *cause =
        place.location ? str_format("most of it is from %s", place.location)
        : report_has_hook(judge->report, "host")
            ? str_copy("no one line explains it, and 'tvmem report --by line' lists them")
            : str_copy("'tvmem run --host on' would name the line");
    OWNED_TEXT *message = str_format("RSS rose steadily by %s outside TVM; %s.", SIZE(rise), cause);
    judge_add(judge, rise, SITES_NONE, message)->python_line = place.python_line;
}

void outside_find(const struct judge *judge) {
    OWNED_REGION region = {0};
    struct lines lines = lines_join(&region, judge->ledger);
    bool is_explained = false;
    for (size_t i = 0; i < lines.count; i++) {
        const struct line *line = &lines.items[i];
        struct trail trail;
        if (!find_trail(judge, &lines, line, &trail))
            continue;
        is_explained = true;
        if (was_at_work(judge, line))
            add_trail(judge, line, trail);
    }
    if (!is_explained)
        judge_rss(judge, &lines);
}
