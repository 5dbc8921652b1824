// A phase is judged by its own calls, as a process is. It may be too short for that to tell, so it
// also gets those findings of the process's sites to which it has added.
#include "tool/analysis/phases/phase_findings.h"

#include "tool/analysis/findings/findings.h"

#include <string.h>

// A phase has had a part in a leak if it has so much of its rate, or of its bytes.
enum { RATE_ONE_PART_IN = 4, BYTES_ONE_PART_IN = 8 };

// Of the sites that differ only in their tags, over the phase.
struct family {
    uint64_t growth; // signed, as its two's complement
    uint64_t allocations, failures;
    bool has_leak;
};

static struct family *sum_families(struct region *region, const struct judge *judge) {
    struct family *families = region_alloc(region, judge->sites->family_count * sizeof *families);
    for (size_t i = 0; i < judge->sites->count; i++) {
        struct family *family = &families[judge->sites->items[i].family];
        const struct report_site_phase *part =
            report_find_site_phase(&judge->report->sites.items[i], judge->phase);
        if (part) {
            family->growth += (uint64_t)part->growth_bytes;
            family->allocations += part->counts.allocations;
            family->failures += part->failures;
        }
    }
    return families;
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
                         const struct family *family) {
    if (report_is_leak(finding))
        return has_leaked(phase, finding, family->growth);
    return strcmp(finding->kind, "allocation-failed") == 0 ? family->failures : family->allocations;
}

// NULL for a finding on the host's memory.
static struct family *family_of(struct family *families, const struct judge *judge,
                                const struct report_finding *finding) {
    return finding->site.known ? &families[judge->sites->items[finding->site.value].family] : NULL;
}

void phase_findings_add(struct report_phase *phase, const struct judge *judge) {
    struct report *report = judge->report;
    OWNED_REGION region = {0};
    struct family *families = sum_families(&region, judge);
    bool has_span = judge->span.first < judge->span.end || !contents_calls(judge->ledger);
    struct report_findings own = has_span ? findings_find(*judge) : (struct report_findings){0};
    for (size_t i = 0; i < own.count; i++) {
        struct family *family = family_of(families, judge, &own.items[i]);
        // The span of a phase with several visits has the calls of other phases in it too.
        if (family && phase->visits > 1 && !has_added_to(phase, &own.items[i], family))
            continue;
        *LIST_ADD(&report->region, &phase->findings) = own.items[i];
        if (family)
            family->has_leak = true;
    }
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct report_finding *finding = &report->findings.items[i];
        const struct family *family = family_of(families, judge, finding);
        if (family && !(family->has_leak && report_is_leak(finding)) &&
            has_added_to(phase, finding, family))
            *LIST_ADD(&report->region, &phase->findings) = *finding;
    }
}
