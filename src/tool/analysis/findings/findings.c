// Runs each rule, and orders what they find.
#include "tool/analysis/findings/findings.h"

#include "common/base/debug.h"
#include "tool/analysis/findings/failures.h"
#include "tool/analysis/findings/growth/host_growth.h"
#include "tool/analysis/findings/growth/leaks.h"
#include "tool/analysis/findings/pools.h"

// A report lists the kinds in this order, and the findings of one kind by falling bytes.
static const struct {
    const char *kind;
    void (*find)(const struct finder *finder);
    bool applies_to_phases;
} finders[] = {
    {.kind = "allocation-failed", .find = failures_find},
    {.kind = "allocation-retried", .find = pools_find_retries},
    {.kind = "leak", .find = leaks_find, .applies_to_phases = true},
    {.kind = "pool-growth", .find = pools_find_growth},
    {.kind = "outside-tvm", .find = host_growth_find, .applies_to_phases = true},
};

static struct list_rank rank_finding(const void *item, const void *context) {
    const struct report_finding *finding = item;
    return (struct list_rank){.first = min_u64(finding->bytes, INT64_MAX)};
}

struct report_findings findings_find(struct finder finder) {
    DEBUG_ASSERT(finder.sites->count == finder.report->sites.count);
    struct report_findings all = {0};
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        struct report_findings found = {0};
        finder.kind = finders[i].kind;
        finder.found = &found;
        if (finders[i].applies_to_phases || !finder.phase)
            finders[i].find(&finder);
        LIST_SORT(&found, rank_finding, NULL);
        LIST_APPEND(&finder.report->region, &all, found.items, found.count);
    }
    return all;
}
