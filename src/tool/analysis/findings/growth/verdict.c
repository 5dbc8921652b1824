// The floor is level only if every kind of memory has been looked at, and none was rising.
#include "tool/analysis/findings/growth/verdict.h"

#include "common/base/size.h"
#include "tool/analysis/findings/growth/tail.h"
#include "tool/model/names.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

#define LEVEL ((struct report_floor){.level = true})
#define RUN_LONGER "If it has a limit, run until it has been level for the last half of the calls"

static const char *const subjects[GROWER_COUNT] = {
    [GROWER_TVM] = "TVM's memory",
    [GROWER_SHARED] = "shared memory",
    [GROWER_HOST] = "the host's memory",
    [GROWER_RSS] = "the RSS outside TVM",
    [GROWER_POOL] = "what TVM's pools hold idle",
};

// Frees the message.
static struct report_floor undecided(const struct finder *finder, char *message) {
    OWNED_TEXT *owned = message;
    return (struct report_floor){.message = report_share_text(finder->report, owned)};
}

// It follows the words on what grew.
static char *describe_place(const struct finder *finder, const struct grower *grower) {
    if (grower->site) {
        OWNED_TEXT *name = names_site(grower->site);
        return str_format(", mostly %s from %s", grower->site->scope, name);
    }
    const char *location = grower->line ? lines_place(finder, grower->line).location : NULL;
    if (location)
        return str_format(", mostly from %s", location);
    if (grower->kind == GROWER_POOL)
        return str_copy("");
    return str_copy(grower->kind == GROWER_TVM || report_has_hook(finder->report, "host")
                        ? " ('tvmem report --by line' lists the places)"
                        : " ('tvmem run --host on' would name the line)");
}

static uint64_t call_at(const struct ledger_contents *ledger, size_t point) {
    return excess(ledger->progress[point].calls, ledger->totals.first_call);
}

static const char *remedy_for(const struct grower *grower, struct series_span span) {
    if (span.end - span.first < SERIES_ENOUGH_POINTS)
        return "These are too few calls to tell whether it stops; run it with more";
    if (grower->kind == GROWER_POOL)
        return "That is no leak, but it has not stopped: run until every size has come up, or "
               "with '--allocator jemalloc' or, on a GPU, '--gpu-pool fit'";
    if (grower->rise.was_released)
        return "It was then released once; run until that repeats, or look for what kept it";
    return RUN_LONGER "; if not, look for what keeps it";
}

static struct report_floor describe_rise(const struct finder *finder, const struct grower *grower,
                                         struct series_span span) {
    const struct ledger_contents *ledger = finder->ledger;
    OWNED_TEXT *place = describe_place(finder, grower);
    return undecided(finder, str_format("%s grew by %s from call %" PRIu64 " to %" PRIu64
                                        " of %" PRIu64 "%s. %s.",
                                        subjects[grower->kind], SIZE(grower->rise.bytes),
                                        call_at(ledger, grower->rise.from),
                                        call_at(ledger, grower->rise.to), contents_calls(ledger),
                                        place, remedy_for(grower, span)));
}

static struct report_floor judge_tail(const struct finder *finder, const struct lines *lines,
                                      struct series_span span, uint64_t until) {
    struct grower grower = tail_find(finder, lines, span, until);
    if (!grower.rise.bytes)
        return LEVEL;
    OWNED_TEXT *place = describe_place(finder, &grower);
    OWNED_TEXT *when = span.end ? str_format("after call %" PRIu64 " of %" PRIu64,
                                             call_at(finder->ledger, series_last_judged(span)),
                                             contents_calls(finder->ledger))
                                : str_copy("with no calls counted");
    return undecided(finder,
                     str_format("%s grew by %s %s%s. Only calls can show whether it stops: call a "
                                "kernel after each step of that work, or look for what keeps it.",
                                subjects[grower.kind], SIZE(grower.rise.bytes), when, place));
}

static struct series_span points_within(const struct finder *finder) {
    const struct ledger_contents *ledger = finder->ledger;
    size_t count = min_u64(ledger->progress_count, LEDGER_PROGRESS_POINTS);
    struct series_span span = {0};
    while (span.first < count && call_at(ledger, span.first) <= finder->span.first)
        span.first++;
    span.end = span.first;
    while (span.end < count && call_at(ledger, span.end) <= finder->span.end)
        span.end++;
    return span.end > span.first ? span : (struct series_span){0};
}

static uint64_t growth_of_tvm(const struct report_phase *phase) {
    uint64_t growth = phase->growth_bytes > 0 ? phase->growth_bytes : 0;
    for (size_t i = 0; i < phase->devices.count; i++)
        if (phase->devices.items[i].growth_bytes > 0)
            growth = report_capped_sum(growth, phase->devices.items[i].growth_bytes);
    return growth;
}

static uint64_t growth_of_rss(const struct report_phase *phase) {
    return phase->rss_growth_bytes > 0 ? phase->rss_growth_bytes : 0;
}

// Phases that take turns share their calls, and each answers for what it added. `phase` may be
// NULL.
static bool had_part_in(const struct report_phase *phase, const struct grower *grower) {
    return !phase || phase->visits == 1 ||
           (grower->kind == GROWER_TVM ? growth_of_tvm(phase) : growth_of_rss(phase)) >
               grower->rise.bytes / 4;
}

static struct report_floor judge_points(const struct finder *finder,
                                        const struct report_phase *phase, uint64_t until) {
    OWNED_REGION region = {0};
    struct lines lines = lines_join(&region, finder->ledger);
    struct series_span span = points_within(finder);
    for (enum grower_kind kind = 0; span.end && kind < GROWER_COUNT; kind++) {
        struct grower grower = growers_find(finder, &lines, span, kind);
        if (grower.rise.bytes && had_part_in(phase, &grower))
            return describe_rise(finder, &grower, span);
    }
    return judge_tail(finder, &lines, span, until);
}

// A point is left out if the process cannot open a file at that moment.
static bool lacks_points(const struct finder *finder) {
    struct series_span span = points_within(finder);
    uint64_t seen = span.end ? call_at(finder->ledger, span.end - 1) : 0;
    return seen < finder->span.end / 4 * 3;
}

struct report_floor verdict_of_process(const struct finder *finder) {
    if (lacks_points(finder))
        return undecided(finder,
                         str_copy("the process could not record its size "
                                  "during its last calls. It needs /proc and a free descriptor."));
    return judge_points(finder, NULL, UINT64_MAX);
}

// For a phase that is too brief to have points of its own.
static struct report_floor judge_ends(const struct finder *finder,
                                      const struct report_phase *phase) {
    uint64_t tvm = growth_of_tvm(phase);
    uint64_t rss = excess(growth_of_rss(phase), tvm);
    bool has_grown = tvm >= GROWERS_MIN_TVM || rss >= GROWERS_MIN_RSS;
    if (!has_grown && phase->visits == 1 && !phase->totals.calls.value &&
        contents_calls(finder->ledger))
        return undecided(finder,
                         str_copy("the phase had no calls to judge by; send it some work."));
    if (!has_grown)
        return LEVEL;
    struct grower grower = {.kind = tvm < GROWERS_MIN_TVM ? GROWER_RSS : GROWER_TVM};
    int64_t max = 0;
    for (size_t i = 0; grower.kind == GROWER_TVM && i < finder->report->sites.count; i++) {
        const struct report_site *site = &finder->report->sites.items[i];
        const struct report_site_phase *part = report_find_site_phase(site, phase->name);
        if (part && part->growth_bytes > max) {
            max = part->growth_bytes;
            grower.site = site;
        }
    }
    OWNED_TEXT *place = describe_place(finder, &grower);
    return undecided(finder,
                     str_format("%s grew by %s in the phase%s. It had %" PRIu64
                                " of the process's %" PRIu64 " calls, too few to tell "
                                "whether that stops; let it run for longer.",
                                subjects[grower.kind], SIZE(grower.kind == GROWER_TVM ? tvm : rss),
                                place, phase->totals.calls.value, contents_calls(finder->ledger)));
}

struct report_floor verdict_of_phase(const struct finder *finder, const struct report_phase *phase,
                                     uint64_t until) {
    uint64_t calls = contents_calls(finder->ledger);
    bool is_start_up = strcmp(phase->name, LEDGER_FIRST_PHASE) == 0 && phase->visits == 1;
    if (is_start_up && !finder->span.end)
        return calls ? LEVEL : finder->report->floor;
    struct series_span span = points_within(finder);
    bool has_all_calls = calls && phase->totals.calls.value == calls;
    if (!phase->totals.calls.value || (span.end - span.first < 2 && !has_all_calls))
        return judge_ends(finder, phase);
    if (phase->visits > 1 && !growth_of_tvm(phase) && growth_of_rss(phase) < MIB)
        return LEVEL;
    return judge_points(finder, phase, until);
}
