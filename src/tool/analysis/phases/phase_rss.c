// The kernel's high-water mark gives a phase's peak only if it rose in that phase. Otherwise the
// peak is the library's highest sample, which is reliable only if the host's memory is recorded.
#include "tool/analysis/phases/phase_rss.h"

#include "tool/analysis/process/counters.h"
#include "tool/analysis/rss/rss_peak.h"

// Less than one part in so many is within the error of the kernel's own counts.
enum { NOTABLE_ONE_PART_IN = 32, LISTED_ONE_PART_IN = 128 };

static bool is_notably_above(uint64_t bytes, uint64_t than) {
    return excess(bytes, than) > than / NOTABLE_ONE_PART_IN;
}

// `tvmem run` may have seen the last phase rise after the library's last sample.
static bool rose_unseen(const struct report *report, const struct phase_totals *totals) {
    return totals->is_last &&
           is_notably_above(max_u64(report->rss_peak.bytes, report->totals.peak_rss_bytes.value),
                            totals->phase.kernel_peak);
}

// Did the process end in this phase before the library could take a final sample?
static bool is_cut_off(const struct ledger_contents *ledger, const struct phase_totals *totals) {
    return totals->is_last && !ledger->header.finished;
}

// An upper bound on the peak. Pages can be touched long after they are allocated, so a phase that
// was cut off needs a sample from `tvmem run`. Its last block may have been filled even after that.
static uint64_t bound_of(const struct finder *whole, const struct phase_totals *totals) {
    const struct ledger_contents *ledger = whole->ledger;
    const struct ledger_phase *phase = &totals->phase;
    uint64_t ceiling = max_u64(phase->kernel_peak,
                               totals->is_last ? whole->report->totals.peak_rss_bytes.value : 0);
    if (!report_has_hook(whole->report, "host") || (totals->bit && !phase->snapshot))
        return ceiling;
    if (!is_cut_off(ledger, totals))
        return phase->peak_rss;
    if (!counters_reported(ledger->totals.last_rss).value || !ledger->snapshot)
        return ceiling;
    return min_u64(ceiling, report_capped_sum(phase->rss, ledger->snapshot->unseen_bytes));
}

// NULL if it has none, or none that is whole.
static const struct ledger_snapshot *snapshot_of(const struct ledger_contents *ledger,
                                                 const struct ledger_phase *phase) {
    const struct ledger_snapshot *snapshot =
        contents_items(ledger, contents_find(ledger, RECORD_PHASE_SNAPSHOT, phase->snapshot));
    return snapshot && snapshot->serial ? snapshot : NULL;
}

// If so, the process's parts are used, since they have more detail.
static bool is_peak_of_process(const struct finder *whole, const struct ledger_phase *phase) {
    const struct ledger_snapshot *own = snapshot_of(whole->ledger, phase);
    const struct ledger_snapshot *latest = whole->ledger->snapshot;
    return own && latest && own->moment.time == latest->moment.time && own->rss == latest->rss &&
           phase->peak_rss == whole->report->rss_peak.bytes;
}

static struct host_entries hosts_of(struct region *region, const struct ledger_contents *ledger,
                                    const struct ledger_phase *phase) {
    const struct contents_record *record = contents_find(ledger, RECORD_PHASE_HOST, phase->hosts);
    const struct ledger_phase_host *listed = contents_items(ledger, record);
    struct host_entries hosts = {0};
    for (size_t i = 0; record && i < record->count; i++) {
        const struct ledger_host_site *site = contents_host_site(ledger, listed[i].site);
        uint64_t resident = min_u64(listed[i].resident, INT64_MAX);
        if (site)
            *LIST_ADD(region, &hosts) = (struct host_entry){.stored = site,
                                                            .tag = contents_tag(ledger, site->tag),
                                                            .share.resident = resident,
                                                            .at_peak = resident};
        else if (!listed[i].site)
            hosts.unlisted = report_capped_sum(hosts.unlisted, resident);
    }
    return hosts;
}

// A host site is stored with its whole stack, so list only the large ones.
static void list_hosts(struct report_phase *phase, const struct finder *whole,
                       const struct host_entries *hosts) {
    OWNED_REGION region = {0};
    struct host_entries large = {0};
    for (size_t i = 0; i < hosts->count; i++)
        if (hosts->items[i].at_peak > phase->rss_peak.bytes / LISTED_ONE_PART_IN)
            *LIST_ADD(&region, &large) = hosts->items[i];
    phase->host_sites = host_sites_describe(&large, whole->stacks, whole->report);
}

static void explain(struct report_phase *phase, const struct finder *whole,
                    const struct ledger_phase *stored) {
    struct ledger_contents ledger = *whole->ledger;
    ledger.snapshot = snapshot_of(&ledger, stored);
    if (!ledger.snapshot)
        return;
    ledger.header.peak_rss_time = 0;
    ledger.header.finished = true; // nothing is to be inferred
    ledger.totals.peak_rss = stored->peak_rss;
    ledger.samples =
        &(struct ledger_sample){.time = stored->peak_rss_time, .max_rss = stored->peak_rss};
    ledger.sample_count = 1;
    OWNED_REGION region = {0};
    struct host_entries hosts = hosts_of(&region, &ledger, stored);
    rss_peak_describe(&phase->rss_peak, &ledger, &hosts, whole->stacks, whole->report);
    list_hosts(phase, whole, &hosts);
}

void phase_rss_add(struct report_phase *phase, const struct finder *whole,
                   const struct host_entries *hosts, const struct phase_totals *totals) {
    const struct report *report = whole->report;
    uint64_t peak = totals->phase.peak_rss;
    if (rose_unseen(report, totals) || is_peak_of_process(whole, &totals->phase)) {
        peak = report->totals.peak_rss_bytes.value;
        phase->rss_peak = report->rss_peak;
        list_hosts(phase, whole, hosts);
    } else {
        explain(phase, whole, &totals->phase);
    }
    peak = max_u64(peak, phase->rss_peak.bytes);
    if (phase->rss_peak.bytes)
        phase->rss_peak.phase = phase->name;
    uint64_t bound = bound_of(whole, totals);
    if (peak) {
        phase->peak_rss_bytes = report_known(peak);
        phase->peak_rss_bound_bytes = report_known(is_notably_above(bound, peak) ? bound : peak);
    }
    phase->totals.peak_rss_bytes = phase->peak_rss_bytes;
}
