// A phase's totals and scopes are made by the same code as the process's. That code gets a copy of
// the ledger with the phase's levels in it.
#include "tool/analysis/phases/phases.h"

#include "tool/analysis/findings/findings.h"
#include "tool/analysis/findings/growth/verdict.h"
#include "tool/analysis/phases/phase_rss.h"
#include "tool/analysis/process/counters.h"
#include "tool/analysis/process/figures.h"

#include <string.h>

// Findings are sought in a phase's own calls. A phase may be too short for that, so it also gets
// the process's findings on sites that it contributed to.

// A phase contributed to a leak if it has this fraction of the leak's rate, or of its bytes.
enum { RATE_ONE_PART_IN = 4, BYTES_ONE_PART_IN = 8 };

// Of the sites that differ only in their tags, over the phase.
struct site_group {
    uint64_t growth; // signed, as its two's complement
    uint64_t allocations, failures;
    bool has_leak;
};

static struct site_group *sum_site_groups(struct region *region, const struct finder *finder) {
    struct site_group *site_groups =
        region_alloc(region, finder->sites->site_group_count * sizeof *site_groups);
    for (size_t i = 0; i < finder->sites->count; i++) {
        struct site_group *site_group = &site_groups[finder->sites->items[i].site_group];
        const struct report_site_phase *part =
            report_find_site_phase(&finder->report->sites.items[i], finder->phase);
        if (part) {
            site_group->growth += (uint64_t)part->growth_bytes;
            site_group->allocations += part->counts.allocations;
            site_group->failures += part->counts.failures;
        }
    }
    return site_groups;
}

static bool has_leaked(const struct report_phase *phase, const struct report_finding *leak,
                       uint64_t growth) {
    uint64_t calls = phase->totals.calls.value;
    if ((int64_t)growth <= 0)
        return false;
    return !leak->growth.blocks || growth >= leak->bytes / BYTES_ONE_PART_IN ||
           (calls && growth / calls >= leak->growth.bytes_per_call / RATE_ONE_PART_IN);
}

static bool has_added_to(const struct report_phase *phase, const struct report_finding *finding,
                         const struct site_group *site_group) {
    if (report_is_leak(finding))
        return has_leaked(phase, finding, site_group->growth);
    return strcmp(finding->kind, "allocation-failed") == 0 ? site_group->failures
                                                           : site_group->allocations;
}

// NULL for a finding on the host's memory.
static struct site_group *site_group_of(struct site_group *site_groups, const struct finder *finder,
                                        const struct report_finding *finding) {
    return finding->site.known ? &site_groups[finder->sites->items[finding->site.value].site_group]
                               : NULL;
}

// `finder` is for this phase. The report's sites must already have their figures for it.
static void add_findings(struct report_phase *phase, const struct finder *finder) {
    struct report *report = finder->report;
    OWNED_REGION region = {0};
    struct site_group *site_groups = sum_site_groups(&region, finder);
    bool has_span = finder->span.first < finder->span.end || !contents_calls(finder->ledger);
    struct report_findings own = has_span ? findings_find(*finder) : (struct report_findings){0};
    for (size_t i = 0; i < own.count; i++) {
        struct site_group *site_group = site_group_of(site_groups, finder, &own.items[i]);
        // The span of a phase with several visits has the calls of other phases in it too.
        if (site_group && phase->visits > 1 && !has_added_to(phase, &own.items[i], site_group))
            continue;
        *LIST_ADD(&report->region, &phase->findings) = own.items[i];
        if (site_group)
            site_group->has_leak = true;
    }
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct report_finding *finding = &report->findings.items[i];
        const struct site_group *site_group = site_group_of(site_groups, finder, finding);
        if (site_group && !(site_group->has_leak && report_is_leak(finding)) &&
            has_added_to(phase, finding, site_group))
            *LIST_ADD(&report->region, &phase->findings) = *finding;
    }
}

// The last phase ends when the work does, so blocks freed at shutdown still count as live in it.
static struct ledger_amount freed_in_teardown(const struct finder *whole,
                                              const struct phase_totals *totals, size_t index) {
    const struct report_site *site = &whole->report->sites.items[index];
    const struct ledger_site *sum = &whole->sites->items[index].sum;
    if (!totals->is_present || !totals->is_last || whole->report->running)
        return (struct ledger_amount){0};
    if (totals->phase.end_call == totals->phase.visit_call)
        return (struct ledger_amount){sum->blocks_freed_at_exit, sum->bytes_freed_at_exit};
    return (struct ledger_amount){
        .blocks = excess(site->blocks_at_work_end.value, excess(sum->allocations, sum->frees)),
        .bytes = excess(site->bytes_at_work_end.value, sum->live)};
}

static struct report_site_phase part_of(const struct finder *whole,
                                        const struct phase_totals *totals, size_t index) {
    const struct joined_site *site = &whole->sites->items[index];
    struct report_site_phase part = {0};
    uint64_t growth = 0;
    for (size_t i = 0; i < site->entries.count; i++) {
        const struct ledger_phase_site *entry = &totals->entries[site->entries.items[i]];
        const struct report_thread *thread = &site->threads.items[i];
        struct counts counts = counters_of_phase(entry);
        counts.largest_bytes = thread->counts.largest_bytes; // a phase has no counter for it
        schema_add_counts(&part.counts, &counts);
        growth += entry->growth;
        if (site->entries.count > 1 && (entry->allocations | entry->at_peak | entry->live))
            *LIST_ADD(&whole->report->region, &part.threads) = (struct report_thread){
                .name = thread->name, .counts = schema_thread_counts(&counts)};
    }
    struct ledger_amount teardown = freed_in_teardown(whole, totals, index);
    part.counts.live_bytes = report_capped_sum(part.counts.live_bytes, teardown.bytes);
    part.counts.frees = excess(part.counts.frees, teardown.blocks);
    part.growth_bytes = (int64_t)(growth + teardown.bytes);
    return part;
}

static bool is_empty(const struct report_site_phase *part) {
    const struct counts *counts = &part->counts;
    return !(counts->allocations | counts->bytes_at_peak | counts->live_bytes | counts->frees |
             counts->failures | (uint64_t)part->growth_bytes);
}

static void add_sites(struct report_phase *phase, const struct finder *whole,
                      const struct phase_totals *totals, struct tallies *tallies) {
    for (size_t i = 0; i < whole->sites->count; i++) {
        const struct ledger_site *sum = &whole->sites->items[i].sum;
        struct report_site_phase part = part_of(whole, totals, i);
        if (is_empty(&part))
            continue;
        part.phase = phase->name;
        *LIST_ADD(&whole->report->region, &whole->report->sites.items[i].phases) = part;
        figures_count(tallies, whole->ledger, &whole->sites->items[i], &part.counts);
        tallies->devices[whole->ledger->scopes[sum->key.scope].device].growth +=
            (uint64_t)part.growth_bytes;
    }
    phase->growth_bytes = (int64_t)tallies->devices[LEDGER_CPU].growth;
}

static struct ledger_level level_of(const struct ledger_phase_level *sum) {
    return (struct ledger_level){.peak = sum->peak, .held = sum->held, .peak_held = sum->peak_held};
}

static void add_figures(struct report_phase *phase, const struct finder *whole,
                        const struct phase_totals *totals, const struct tallies *tallies) {
    struct ledger_contents ledger = *whole->ledger;
    struct ledger_scope scopes[LEDGER_SCOPES];
    struct ledger_device devices[LEDGER_DEVICES];
    for (size_t i = 0; i < ledger.scope_count; i++) {
        scopes[i] = ledger.scopes[i];
        scopes[i].level = level_of(&totals->scopes[i]);
        scopes[i].resident_idle = LEDGER_UNKNOWN;
    }
    for (size_t i = 0; i < ledger.device_count; i++) {
        devices[i] = ledger.devices[i];
        devices[i].level = level_of(&totals->devices[i]);
        devices[i].peak_time = totals->devices[i].peak_time;
    }
    ledger.scopes = scopes;
    ledger.devices = devices;
    ledger.samples =
        &(struct ledger_sample){.rss = totals->phase.rss, .held = devices[0].level.held};
    ledger.sample_count = 1;
    phase->totals = figures_totals(&ledger, tallies);
    phase->totals.calls = report_known(totals->phase.calls);
    phase->scopes = figures_scopes(&ledger, tallies, whole->report);
    phase->devices = figures_devices(&ledger, tallies, whole->report);
    phase->peak_bytes = phase->totals.figures.peak_bytes;
}

static struct call_span span_of(const struct ledger_contents *ledger,
                                const struct ledger_phase *phase) {
    uint64_t end =
        min_u64(excess(phase->end_call, ledger->totals.first_call), contents_calls(ledger));
    return (struct call_span){
        .first = min_u64(excess(phase->first_call, ledger->totals.first_call), end), .end = end};
}

static uint64_t last_time(const struct ledger_contents *ledger) {
    uint64_t time = ledger->sample_count ? ledger->samples[ledger->sample_count - 1].time : 0;
    for (size_t i = 0; i < ledger->device_count; i++)
        time = max_u64(time, ledger->devices[i].visit.peak_time);
    return max_u64(time, excess(ledger->header.end_time, ledger->header.start_time));
}

static struct report_phase describe(const struct finder *whole, const struct host_entries *hosts,
                                    const struct phase_list *list, const char *name) {
    const struct ledger_contents *ledger = whole->ledger;
    OWNED_REGION region = {0};
    const struct phase_totals *totals =
        phase_totals_build(&region, ledger, list, name, last_time(ledger));
    const struct ledger_phase *stored = &totals->phase;
    struct report_phase phase = {.name = report_share_text(whole->report, name),
                                 .start_seconds = figures_seconds(stored->start_time),
                                 .end_seconds =
                                     figures_seconds(max_u64(stored->end_time, stored->start_time)),
                                 .visits = stored->visits,
                                 .rss_growth_bytes = (int64_t)stored->rss_growth,
                                 .incomplete = stored->is_incomplete};
    struct tallies tallies = {0};
    add_sites(&phase, whole, totals, &tallies);
    add_figures(&phase, whole, totals, &tallies);
    phase_rss_add(&phase, whole, hosts, totals);
    struct finder finder = *whole;
    finder.span = span_of(ledger, stored);
    finder.phase = phase.name;
    finder.phase_bit = totals->bit;
    add_findings(&phase, &finder);
    phase.floor =
        verdict_of_phase(&finder, &phase, totals->is_last ? UINT64_MAX : stored->end_time);
    return phase;
}

// Assigns the peak RSS to the phase with the highest. On a plateau the peak's time may lie in an
// earlier phase, and is moved.
static void place_rss_peak(struct report *report) {
    const struct report_phase *highest = report->phases.items;
    for (size_t i = 1; i < report->phases.count; i++)
        if (report->phases.items[i].peak_rss_bytes.value > highest->peak_rss_bytes.value)
            highest = &report->phases.items[i];
    if (!highest || !report->rss_peak.bytes)
        return;
    report->rss_peak.phase = highest->name;
    if (report->rss_peak.seconds < highest->start_seconds)
        report->rss_peak.seconds = highest->start_seconds;
}

void phases_add(const struct finder *whole, const struct host_entries *hosts) {
    struct phase_list list = phase_list_of(whole->ledger);
    for (size_t i = 0; i < list.count; i++) {
        struct report_phase phase = describe(whole, hosts, &list, list.names[i]);
        *LIST_ADD(&whole->report->region, &whole->report->phases) = phase;
    }
    place_rss_peak(whole->report);
}
