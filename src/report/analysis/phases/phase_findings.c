// A phase is judged by its own calls, as a process is. It may be too short for that to tell, so it
// also gets those of the process's findings to which it has added.
#include "report/analysis/phases/phase_findings.h"

#include "report/analysis/findings.h"

#include <string.h>

enum { LEAST_RATE_ONE_PART_IN = 4 }; // of a leak's, for a phase to have had a part in it

static bool is_same(const struct report_finding *a, const struct report_finding *b) {
    return strcmp(a->kind, b->kind) == 0 && a->site.value == b->site.value;
}

static bool has_same(const struct report_findings *findings, const struct report_finding *finding) {
    for (size_t i = 0; i < findings->count; i++)
        if (is_same(&findings->items[i], finding))
            return true;
    return false;
}

static const struct report_site_phase *part_in(const struct report_phase *phase,
                                               const struct judge *whole, size_t site) {
    static const struct report_site_phase none;
    const struct report_site_phase *part =
        report_find_site_phase(&whole->report->sites.items[site], phase->name);
    return part ? part : &none;
}

// With those that differ from it only in their tags.
static int64_t growth_of(const struct report_phase *phase, const struct judge *whole, size_t site) {
    uint64_t growth = 0;
    for (size_t i = 0; i < whole->sites->count; i++)
        if (whole->sites->items[i].family == whole->sites->items[site].family)
            growth += (uint64_t)part_in(phase, whole, i)->growth_bytes;
    return (int64_t)growth;
}

static bool site_has_leaked(const struct report_phase *phase, const struct judge *whole,
                            const struct report_finding *finding) {
    int64_t growth = growth_of(phase, whole, finding->site.value);
    uint64_t calls = phase->totals.calls.value;
    if (growth <= 0 || !finding->growth.blocks)
        return growth > 0;
    return calls &&
           (uint64_t)growth / calls >= finding->growth.bytes_per_call / LEAST_RATE_ONE_PART_IN;
}

// The host's growth is known by its calls alone.
static bool host_has_grown(const struct report_phase *phase, const struct judge *whole,
                           const struct report_finding *finding, struct call_span span) {
    const struct report_growth *growth = &finding->growth;
    if (!phase->totals.calls.value)
        return !contents_calls(whole->ledger);
    return !growth->blocks ||
           (growth->first_call <= span.end && growth->last_call > span.first + 1);
}

static bool has_added_to(const struct report_phase *phase, const struct judge *whole,
                         const struct report_finding *finding, struct call_span span) {
    if (!finding->site.known)
        return host_has_grown(phase, whole, finding, span);
    if (report_is_leak(finding))
        return site_has_leaked(phase, whole, finding);
    const struct report_site_phase *part = part_in(phase, whole, finding->site.value);
    return strcmp(finding->kind, "allocation-failed") == 0 ? part->failures
                                                           : part->counts.allocations;
}

void phase_findings_add(struct report_phase *phase, const struct judge *whole,
                        struct call_span span) {
    struct report *report = whole->report;
    struct report_findings own = {0};
    if (span.first < span.end)
        own = findings_of_phase(*whole, phase->name, span);
    // The span of a phase with several visits has the calls of other phases in it too.
    for (size_t i = 0; i < own.count; i++)
        if (phase->visits == 1 || has_added_to(phase, whole, &own.items[i], span))
            *LIST_ADD(&report->region, &phase->findings) = own.items[i];
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct report_finding *finding = &report->findings.items[i];
        if (!has_same(&own, finding) && has_added_to(phase, whole, finding, span))
            *LIST_ADD(&report->region, &phase->findings) = *finding;
    }
}
