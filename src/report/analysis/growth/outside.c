// A host line that leaves a trail is named with its own bytes. Failing that the RSS itself is
// judged, which also finds one block that keeps growing, and needs no record of the host.
#include "report/analysis/growth/outside.h"

#include "base/size.h"
#include "report/analysis/growth/facts.h"
#include "report/analysis/growth/floor.h"
#include "report/analysis/growth/rss_rise.h"
#include "report/analysis/host_sites.h"
#include "report/model/str.h"

#define LEAST_TRAIL (8 * MIB)

// The host sites of one Python stack, or else of one native stack.
struct line {
    const struct ledger_host_site *site;
    struct cohort_list cohorts;
    uint64_t bytes; // when the work ended
    uint64_t phases;
};

struct lines {
    LIST_OF(struct line);
    uint64_t bytes; // of all, when the work ended
};

static struct lines join_lines(struct region *region, const struct ledger_contents *ledger) {
    struct cohort_index index = cohort_list_index(region, ledger);
    OWNED_NUMBERING places = {0};
    struct lines lines = {0};
    for (size_t i = 0; i < ledger->host_site_count; i++) {
        const struct ledger_host_site *site = &ledger->host_sites[i];
        if (ledger_host_is_file(site->kind))
            continue;
        ledger_ref stack = site->python_stack ? site->python_stack : site->native_stack;
        struct numbered place = numbering_add(&places, &stack, sizeof stack);
        if (place.is_new)
            LIST_ADD(region, &lines)->site = site;
        struct line *line = &lines.items[place.number];
        cohort_list_add_host_site(region, &line->cohorts, &index, site);
        line->bytes =
            max_u64(report_capped_sum(line->bytes, site->live), line->cohorts.total.bytes);
        line->phases |= site->phases;
    }
    for (size_t i = 0; i < lines.count; i++)
        lines.bytes = report_capped_sum(lines.bytes, lines.items[i].bytes);
    return lines;
}

static struct host_place place_of(const struct judge *judge, const struct line *line) {
    return host_sites_place(judge->stacks, judge->report, line->site->native_stack,
                            line->site->python_stack);
}

// Nothing shows whether the host's blocks are used again. So a trail must last until near the end,
// or it could be weights that were loaded as they were needed.
static bool has_trail(const struct judge *judge, const struct lines *lines, const struct line *line,
                      struct trail *trail) {
    return judge_trail(judge, &line->cohorts, trail) && trail->amount.bytes >= LEAST_TRAIL &&
           trail_lasts_to_end(trail, judge->span.end) &&
           floor_rose_with(judge->ledger, trail, FLOOR_OF_HOST, lines->bytes);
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
    struct host_place place = place_of(judge, line);
    OWNED_TEXT *rate = facts_rate(judge->ledger, &growth);
    OWNED_TEXT *message =
        str_format("About %s of the host's memory from %s piled up, %s. Look for what keeps it; a "
                   "job that collects its results looks the same.",
                   SIZE(trail.amount.bytes), str_or(place.location, "a place with no stack"), rate);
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
        if (line->bytes > (found ? found->bytes : rise / 2) && line->cohorts.last_taken >= middle)
            found = line;
    }
    return found;
}

static void judge_rss(const struct judge *judge, const struct lines *lines) {
    uint64_t rise = rss_rise_find(judge);
    if (!rise)
        return;
    const struct line *grower = find_grower(judge, lines, rise);
    if (grower && !was_at_work(judge, grower))
        return;
    struct host_place place = grower ? place_of(judge, grower) : (struct host_place){0};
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
    struct lines lines = join_lines(&region, judge->ledger);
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
