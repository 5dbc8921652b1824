// The simple rules are here, and those on growth in growth/.
#include "report/analysis/findings.h"

#include "base/debug.h"
#include "base/size.h"
#include "report/analysis/growth/leaks.h"
#include "report/analysis/growth/outside.h"
#include "report/analysis/shapes.h"
#include "report/model/names.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#define POOL_LEAST_WASTE (16 * MIB)

enum { POOL_LEAST_RATIO = 3 };

// Such as " (float32[8,1024])", or nothing. The VM's storage is plain bytes until a kernel has it.
static char *describe_refused_block(struct report *report, const struct ledger_failure *failure) {
    struct report_site refused = {0};
    if (failure)
        shapes_describe(report, &failure->block, &refused.dtype, &refused.shape);
    OWNED_TEXT *block = names_block(&refused);
    return block ? str_format(" (%s)", block) : str_copy("");
}

// Such as ", probably for the kernel add after matmul,", or nothing.
static char *describe_neighbours(const struct ledger_contents *ledger,
                                 const struct ledger_failure *failure) {
    const char *next = failure ? contents_text(ledger, failure->next_op) : NULL;
    const char *last = failure ? contents_text(ledger, failure->last_op) : NULL;
    if (!next)
        return last ? str_format(", after the kernel %s,", last) : str_copy("");
    return str_format(", probably for the kernel %s%s%s,", next, last ? " after " : "",
                      str_or(last, ""));
}

static void find_failures(const struct judge *judge) {
    const struct ledger_contents *ledger = judge->ledger;
    for (size_t i = 0; i < judge->sites->count; i++) {
        const struct ledger_site *sum = &judge->sites->items[i].sum;
        if (!sum->failures)
            continue;
        const struct report_site *site = &judge->report->sites.items[i];
        const struct ledger_scope *scope = &ledger->scopes[sum->key.scope];
        bool limited = ledger->header.limit && scope->device == 0 && scope->role != ROLE_WORKSPACE;
        OWNED_TEXT *name = names_site(site);
        OWNED_TEXT *limit = str_format(" under the limit of %s", SIZE(ledger->header.limit));
        const struct ledger_failure *failure = judge->sites->items[i].failure;
        OWNED_TEXT *block = describe_refused_block(judge->report, failure);
        OWNED_TEXT *kernels = describe_neighbours(ledger, site->op ? NULL : failure);
        OWNED_TEXT *message =
            str_format("A request for %s%s of %s at %s%s failed%s; shrink it or the largest sites "
                       "at the peak%s.",
                       SIZE(sum->failed_bytes), block, site->scope, name, kernels,
                       limited ? limit : "", limited ? ", or raise the limit" : "");
        judge_add(judge, sum->failed_bytes, i, message);
    }
}

static void find_pool_growth(const struct judge *judge) {
    for (uint32_t i = 0; i < judge->ledger->scope_count; i++) {
        const struct ledger_scope *scope = &judge->ledger->scopes[i];
        uint64_t waste = excess(scope->level.peak_held, scope->level.peak);
        if (scope->role != ROLE_STORAGE || scope->routed || waste < POOL_LEAST_WASTE ||
            scope->level.peak_held / POOL_LEAST_RATIO < scope->level.peak)
            continue;
        size_t filler = sites_pool_filler(judge->sites, i);
        if (filler == SITES_NONE)
            continue;
        const struct report_site *site = &judge->report->sites.items[filler];
        OWNED_TEXT *name = names_site(site);
        OWNED_TEXT *remedy = scope->device == 0
                                 ? str_copy("run with tvmem's default allocator")
                                 : str_format("give the VM %s", tvm_names_no_pool_option);
        OWNED_TEXT *message = str_format(
            "TVM's pool grew to %s in %s with at most %s in use, mostly through %s, because it "
            "reuses a block only at the same size; %s, or pad inputs to a few shapes.",
            SIZE(scope->level.peak_held), site->scope, SIZE(scope->level.peak), name, remedy);
        judge_add(judge, waste, filler, message);
    }
}

// A report lists the kinds in this order, and the findings of one kind by falling bytes.
static const struct {
    const char *kind;
    void (*find)(const struct judge *judge);
    bool heeds_span;
} finders[] = {
    {.kind = "allocation-failed", .find = find_failures},
    {.kind = "leak", .find = leaks_find, .heeds_span = true},
    {.kind = "pool-growth", .find = find_pool_growth},
    {.kind = "outside-tvm", .find = outside_find, .heeds_span = true},
};

static struct list_rank rank_finding(const void *item, const void *context) {
    const struct report_finding *finding = item;
    return (struct list_rank){.first = min_u64(finding->bytes, INT64_MAX)};
}

struct report_findings findings_find(struct judge judge) {
    DEBUG_ASSERT(judge.sites->count == judge.report->sites.count);
    struct report_findings all = {0};
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        struct report_findings found = {0};
        judge.kind = finders[i].kind;
        judge.found = &found;
        if (finders[i].heeds_span || !judge.phase)
            finders[i].find(&judge);
        LIST_SORT(&found, rank_finding, NULL);
        LIST_APPEND(&judge.report->region, &all, found.items, found.count);
    }
    return all;
}
