// Counts and bytes in use are summed from the sites, so they always agree with them.
#include "tool/analysis/process/figures.h"

#include "tool/analysis/process/counters.h"
#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

enum { NEAR_ONE_PART_IN = 64 };

double figures_seconds(uint64_t nanoseconds) {
    uint64_t microseconds = nanoseconds / 1000;
    return (double)microseconds / 1e6;
}

static void add_to_tally(struct tally *tally, const struct counts *counts, bool is_inherited) {
    schema_add_counts(&tally->all, counts);
    if (is_inherited)
        schema_add_counts(&tally->inherited, counts);
}

void figures_count(struct tallies *tallies, const struct ledger_contents *ledger,
                   const struct joined_site *site, const struct counts *counts) {
    uint32_t scope = site->sum.key.scope;
    add_to_tally(&tallies->scopes[scope], counts, site->sum.inherited);
    add_to_tally(&tallies->devices[ledger->scopes[scope].device], counts, site->sum.inherited);
}

// The ledger updates held bytes less often than bytes in use, so raise them to at least those.
static struct figures figures_of(const struct tally *tally, const struct ledger_level *level) {
    struct figures figures = {.inherited_bytes = tally->inherited.live_bytes};
    field_copy_counts(&schema_figures, &figures, &schema_counts, &tally->all);
    figures.peak_bytes = max_u64(level->peak, figures.live_bytes);
    figures.held_bytes = max_u64(level->held, figures.live_bytes);
    figures.idle_bytes = figures.held_bytes - figures.live_bytes;
    figures.peak_held_bytes = max_u64(level->peak_held, figures.peak_bytes);
    return figures;
}

static void set_rss(const struct ledger_contents *ledger, struct report_totals *totals) {
    if (ledger->totals.peak_rss)
        totals->peak_rss_bytes = counters_reported(ledger->totals.peak_rss);
    if (!totals->peak_rss_bytes.known || !ledger->sample_count)
        return;
    const struct ledger_sample *last = &ledger->samples[ledger->sample_count - 1];
    totals->rss_bytes = report_known(last->rss);
    totals->other_bytes = report_known(excess(last->rss, last->held));
}

static struct maybe_count resident_idle_of_cpu(const struct ledger_contents *ledger) {
    uint64_t sum = 0;
    for (size_t i = 0; i < ledger->scope_count; i++)
        if (ledger->scopes[i].device == 0)
            counters_add(&sum, ledger->scopes[i].resident_idle);
    return counters_reported(sum);
}

struct report_totals figures_totals(const struct ledger_contents *ledger,
                                    const struct tallies *tallies) {
    const struct tally *cpu = &tallies->devices[0];
    struct report_totals totals = {.figures = figures_of(cpu, &ledger->devices[0].level),
                                   .inherited_bytes_at_peak = cpu->inherited.bytes_at_peak,
                                   .peak_seconds = figures_seconds(ledger->devices[0].peak_time)};
    if (ledger->totals.first_call != LEDGER_UNKNOWN)
        totals.calls = report_known(contents_calls(ledger));
    for (size_t i = 0; i < ledger->thread_count; i++)
        totals.kernel_calls += ledger->threads[i].kernels;
    set_rss(ledger, &totals);
    totals.resident_idle_bytes = resident_idle_of_cpu(ledger);
    return totals;
}

static struct report_scope scope_of(const struct ledger_scope *scope, const struct tally *tally,
                                    struct report *report) {
    OWNED_TEXT *name = names_scope(scope);
    OWNED_TEXT *device = tvm_names_device(scope->device_type, scope->device_id);
    return (struct report_scope){.name = report_share_text(report, name),
                                 .device = report_share_text(report, device),
                                 .role = names_role(scope->role),
                                 .mem_scope = report_share_text(report, scope->mem_scope),
                                 .figures = figures_of(tally, &scope->level),
                                 .bytes_at_peak = tally->all.bytes_at_peak,
                                 .arena = scope->arena,
                                 .resident_idle_bytes = counters_reported(scope->resident_idle)};
}

struct report_scopes figures_scopes(const struct ledger_contents *ledger,
                                    const struct tallies *tallies, struct report *report) {
    struct report_scopes scopes = {0};
    for (size_t i = 0; i < ledger->scope_count; i++)
        *LIST_ADD(&report->region, &scopes) =
            scope_of(&ledger->scopes[i], &tallies->scopes[i], report);
    return scopes;
}

struct report_devices figures_devices(const struct ledger_contents *ledger,
                                      const struct tallies *tallies, struct report *report) {
    struct report_devices devices = {0};
    for (size_t i = 1; i < ledger->device_count; i++) {
        const struct ledger_device *device = &ledger->devices[i];
        OWNED_TEXT *name = tvm_names_device(device->type, device->id);
        *LIST_ADD(&report->region, &devices) =
            (struct report_device){.name = report_share_text(report, name),
                                   .figures = figures_of(&tallies->devices[i], &device->level),
                                   .peak_seconds = figures_seconds(device->peak_time),
                                   .growth_bytes = (int64_t)tallies->devices[i].growth};
    }
    return devices;
}

static void add_point(struct region *region, struct report_timeline *timeline, uint64_t time,
                      uint64_t live, uint64_t held, uint64_t rss) {
    *LIST_ADD(region, timeline) = (struct report_point){.seconds = figures_seconds(time),
                                                        .live_bytes = live,
                                                        .held_bytes = max_u64(held, live),
                                                        .rss_bytes = rss};
}

// Each point has the maximum over its interval. One more point gives the state at the end.
static struct report_timeline timeline_of(struct region *region,
                                          const struct ledger_contents *ledger, size_t index,
                                          const struct figures *figures) {
    struct report_timeline timeline = {0};
    struct ledger_samples samples = contents_samples(ledger, index);
    if (!samples.count)
        return timeline;
    const struct ledger_sample *last = &samples.items[samples.count - 1];
    const struct ledger_device *device = &ledger->devices[index];
    uint64_t highest = 0;
    for (const struct ledger_sample *sample = samples.items; sample <= last; sample++) {
        add_point(region, &timeline, sample->time, sample->max_live, sample->max_held,
                  sample->max_rss);
        highest = max_u64(highest, sample->max_live);
    }
    uint64_t end = max_u64(last->time, device->peak_time);
    if (highest < device->level.peak) // it came after the last sample
        add_point(region, &timeline, end, device->level.peak, device->held_at_peak, last->rss);
    add_point(region, &timeline, end, figures->live_bytes, figures->held_bytes, last->rss);
    return timeline;
}

// The peak RSS may have been measured by `tvmem run`, so the samples may lack it. If a point comes
// close, raise that point. Otherwise the peak came after the last sample, and gets a point of its
// own.
static void add_peak_rss(struct report *report) {
    struct report_timeline *timeline = &report->timeline;
    struct report_point *highest = timeline->items;
    for (size_t i = 1; i < timeline->count; i++)
        if (timeline->items[i].rss_bytes > highest->rss_bytes)
            highest = &timeline->items[i];
    uint64_t peak = report->totals.peak_rss_bytes.value;
    if (excess(peak, highest->rss_bytes) <= peak / NEAR_ONE_PART_IN) {
        highest->rss_bytes = max_u64(highest->rss_bytes, peak);
        return;
    }
    struct report_point end = timeline->items[timeline->count - 1];
    timeline->items[timeline->count - 1].rss_bytes = peak;
    *LIST_ADD(&report->region, timeline) = end;
}

void figures_add(const struct ledger_contents *ledger, const struct joined_sites *sites,
                 struct report *report) {
    struct tallies tallies = {0};
    for (size_t i = 0; i < sites->count; i++)
        figures_count(&tallies, ledger, &sites->items[i], &sites->items[i].counts);
    report->totals = figures_totals(ledger, &tallies);
    report->scopes = figures_scopes(ledger, &tallies, report);
    report->devices = figures_devices(ledger, &tallies, report);
    report->timeline = timeline_of(&report->region, ledger, LEDGER_CPU, &report->totals.figures);
    if (ledger->snapshot && report->timeline.count)
        add_peak_rss(report);
    for (size_t i = 0; i < report->devices.count; i++) {
        struct report_device *device = &report->devices.items[i];
        device->timeline = timeline_of(&report->region, ledger, i + 1, &device->figures);
    }
}
