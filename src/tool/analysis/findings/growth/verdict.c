// The floor is level only if every kind of memory has been checked, and none was rising.
#include "tool/analysis/findings/growth/verdict.h"

#include "common/base/size.h"
#include "tool/analysis/findings/growth/tail.h"
#include "tool/model/names.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

#define LEVEL ((struct report_floor){.level = true})
#define RUN_LONGER "If it has a limit, run until it has been level for the last half of the calls"

static const char *const subjects[GROWTH_KINDS] = {
    [GROWTH_TVM] = "TVM's memory",
    [GROWTH_SHARED] = "shared memory",
    [GROWTH_HOST] = "the host's memory",
    [GROWTH_RSS] = "the RSS outside TVM",
    [GROWTH_POOL] = "what TVM's pools hold idle",
};

// Frees the message.
static struct report_floor undecided(const struct finder *finder, char *message) {
    OWNED_TEXT *owned = message;
    return (struct report_floor){.message = report_share_text(finder->report, owned)};
}

// The text to put after "... grew by SIZE": where the memory came from, or how to find out.
static char *describe_place(const struct finder *finder, const struct growth *growth) {
    if (growth->site) {
        OWNED_TEXT *name = names_site(growth->site);
        return str_format(", mostly %s from %s", growth->site->scope, name);
    }
    const char *location = growth->line ? host_lines_place(finder, growth->line).location : NULL;
    if (location)
        return str_format(", mostly from %s", location);
    if (growth->kind == GROWTH_POOL)
        return str_copy("");
    return str_copy(growth->kind == GROWTH_TVM || report_has_hook(finder->report, "host")
                        ? " ('tvmem report --by line' lists the places)"
                        : " ('tvmem run --host on' would name the line)");
}

static uint64_t call_at(const struct ledger_contents *ledger, size_t point) {
    return excess(ledger->progress[point].calls, ledger->totals.first_call);
}

static const char *remedy_for(const struct growth *growth, struct series_span span) {
    if (span.end - span.first < SERIES_ENOUGH_POINTS)
        return "These are too few calls to tell whether it stops; run it with more";
    if (growth->kind == GROWTH_POOL)
        return "That is no leak, but it has not stopped: run until every size has come up, or "
               "with '--allocator jemalloc' or, on a GPU, '--gpu-pool fit'";
    if (growth->rise.was_released)
        return "It was then released once; run until that repeats, or look for what kept it";
    return RUN_LONGER "; if not, look for what keeps it";
}

static struct report_floor describe_rise(const struct finder *finder, const struct growth *growth,
                                         struct series_span span) {
    const struct ledger_contents *ledger = finder->ledger;
    OWNED_TEXT *place = describe_place(finder, growth);
    return undecided(finder, str_format("%s grew by %s from call %" PRIu64 " to %" PRIu64
                                        " of %" PRIu64 "%s. %s.",
                                        subjects[growth->kind], SIZE(growth->rise.bytes),
                                        call_at(ledger, growth->rise.from),
                                        call_at(ledger, growth->rise.to), contents_calls(ledger),
                                        place, remedy_for(growth, span)));
}

static struct report_floor verdict_from_tail(const struct finder *finder,
                                             const struct host_lines *lines,
                                             struct series_span span, uint64_t until) {
    struct growth growth = tail_find(finder, lines, span, until);
    if (!growth.rise.bytes)
        return LEVEL;
    OWNED_TEXT *place = describe_place(finder, &growth);
    OWNED_TEXT *when = span.end ? str_format("after call %" PRIu64 " of %" PRIu64,
                                             call_at(finder->ledger, series_last_point(span)),
                                             contents_calls(finder->ledger))
                                : str_copy("with no calls counted");
    return undecided(finder,
                     str_format("%s grew by %s %s%s. Only calls can show whether it stops: call a "
                                "kernel after each step of that work, or look for what keeps it.",
                                subjects[growth.kind], SIZE(growth.rise.bytes), when, place));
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

// Phases that alternate have overlapping spans, so a rise counts against a phase only if the phase
// itself added over a quarter of it. `phase` may be NULL.
static bool had_part_in(const struct report_phase *phase, const struct growth *growth) {
    return !phase || phase->visits == 1 ||
           (growth->kind == GROWTH_TVM ? growth_of_tvm(phase) : growth_of_rss(phase)) >
               growth->rise.bytes / 4;
}

static struct report_floor verdict_from_points(const struct finder *finder,
                                               const struct report_phase *phase, uint64_t until) {
    OWNED_REGION region = {0};
    struct host_lines lines = host_lines_join(&region, finder->ledger);
    struct series_span span = points_within(finder);
    for (enum growth_kind kind = 0; span.end && kind < GROWTH_KINDS; kind++) {
        struct growth growth = growth_find(finder, &lines, span, kind);
        if (growth.rise.bytes && had_part_in(phase, &growth))
            return describe_rise(finder, &growth, span);
    }
    return verdict_from_tail(finder, &lines, span, until);
}

// Whether the progress points stop well before the last call. A process cannot record one while it
// is unable to open a file.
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
    return verdict_from_points(finder, NULL, UINT64_MAX);
}

// For a phase too brief to have progress points of its own: compares its end with its start.
static struct report_floor verdict_from_ends(const struct finder *finder,
                                             const struct report_phase *phase) {
    uint64_t tvm = growth_of_tvm(phase);
    uint64_t rss = excess(growth_of_rss(phase), tvm);
    bool has_grown = tvm >= GROWTH_MIN_TVM || rss >= GROWTH_MIN_RSS;
    if (!has_grown && phase->visits == 1 && !phase->totals.calls.value &&
        contents_calls(finder->ledger))
        return undecided(finder,
                         str_copy("the phase had no calls to judge by; send it some work."));
    if (!has_grown)
        return LEVEL;
    struct growth growth = {.kind = tvm < GROWTH_MIN_TVM ? GROWTH_RSS : GROWTH_TVM};
    int64_t max = 0;
    for (size_t i = 0; growth.kind == GROWTH_TVM && i < finder->report->sites.count; i++) {
        const struct report_site *site = &finder->report->sites.items[i];
        const struct report_site_phase *part = report_find_site_phase(site, phase->name);
        if (part && part->growth_bytes > max) {
            max = part->growth_bytes;
            growth.site = site;
        }
    }
    OWNED_TEXT *place = describe_place(finder, &growth);
    return undecided(finder,
                     str_format("%s grew by %s in the phase%s. It had %" PRIu64
                                " of the process's %" PRIu64 " calls, too few to tell "
                                "whether that stops; let it run for longer.",
                                subjects[growth.kind], SIZE(growth.kind == GROWTH_TVM ? tvm : rss),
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
        return verdict_from_ends(finder, phase);
    if (phase->visits > 1 && !growth_of_tvm(phase) && growth_of_rss(phase) < MIB)
        return LEVEL;
    return verdict_from_points(finder, phase, until);
}
