// Growth is judged against work done (allocations and kernel calls), not against time: start-up,
// compilation and idling then count for nothing.
#include "report/analysis/findings.h"

#include "base/debug.h"
#include "base/size.h"
#include "report/analysis/shapes.h"
#include "report/model/names.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"
#include "stats/site_key.h"

#define LEAK_LEAST_BYTES (64 * KIB)
#define POOL_LEAST_WASTE (16 * MIB)
#define OUTSIDE_LEAST_BYTES (16 * MIB)

enum { LEAK_LEAST_BLOCKS = 10, POOL_LEAST_RATIO = 3, OUTSIDE_LEAST_WORK = 30, OUTSIDE_PARTS = 4 };

// What a finder works with. A site is an index into both `sites` and the report's sites.
struct judge {
    const struct ledger_contents *ledger;
    const struct joined_sites *sites;
    struct report *report;
    const char *kind;
    struct report_findings *found;
};

static void add(const struct judge *judge, uint64_t bytes, size_t site, const char *message) {
    *LIST_ADD(&judge->report->region, judge->found) = (struct report_finding){
        .kind = judge->kind,
        .bytes = bytes,
        .message = report_share_text(judge->report, message),
        .site = site == SITES_NONE ? (struct maybe_count){.known = false} : report_known(site)};
}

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
        add(judge, sum->failed_bytes, i, message);
    }
}

// Returns the leaked bytes, or 0. Python's shutdown frees everything, so what it freed still
// counts.
static uint64_t leaked_bytes(const struct judge *judge, const struct ledger_site *sum) {
    uint64_t blocks = excess(sum->allocations + sum->blocks_freed_at_exit, sum->frees);
    uint64_t bytes = sum->live + sum->bytes_freed_at_exit;
    if (site_key_is_overflow(&sum->key) || sum->rises < LEAK_LEAST_BLOCKS ||
        blocks < LEAK_LEAST_BLOCKS || blocks < sum->rises / 2 || bytes < LEAK_LEAST_BYTES)
        return 0;
    uint64_t kernels = judge->report->totals.kernel_calls;
    uint64_t rising = excess(sum->last_rise_work, sum->first_rise_work);
    uint64_t since = excess(judge->ledger->totals.allocations + kernels, sum->last_rise_work);
    if (since > rising / 4)
        return 0;
    if (sum->rounds + 1 >= LEAK_LEAST_BLOCKS)
        return bytes;
    // With no kernels between the rises, this is also how loading weights looks. But weights differ
    // in size, get used afterwards, and are released at shutdown.
    bool uniform = sum->total_bytes == sum->largest.bytes * sum->allocations;
    bool used_afterwards = kernels > sum->last_rise_kernels;
    bool released = sum->bytes_freed_at_exit > sum->live;
    return !used_afterwards && !released && (uniform || sum->frees > sum->blocks_freed_at_exit)
               ? bytes
               : 0;
}

static void find_leaks(const struct judge *judge) {
    for (size_t i = 0; i < judge->sites->count; i++) {
        uint64_t bytes = leaked_bytes(judge, &judge->sites->items[i].sum);
        if (!bytes)
            continue;
        const struct report_site *site = &judge->report->sites.items[i];
        OWNED_TEXT *name = names_site(site);
        OWNED_TEXT *message = str_format(
            "%s of %s from %s was still in use and rising at the end; look for what keeps those "
            "blocks, such as a list, a cache or a DLPack export that is never released.",
            SIZE(bytes), site->scope, name);
        add(judge, bytes, i, message);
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
        add(judge, waste, filler, message);
    }
}

// Growth from `a` to `b` beyond what TVM explains. Address space must grow with RSS: first touching
// pages that TVM already holds raises RSS alone.
static uint64_t outside_growth(const struct ledger_sample *a, const struct ledger_sample *b) {
    return excess(min_u64(excess(b->rss, a->rss), excess(b->data, a->data)),
                  excess(b->held, a->held));
}

static void find_outside_growth(const struct judge *judge) {
    const struct ledger_contents *ledger = judge->ledger;
    uint64_t work = ledger->sample_count ? ledger->samples[ledger->sample_count - 1].work : 0;
    if (work < OUTSIDE_LEAST_WORK)
        return;
    // The marks divide the work into parts. The last comes before the end, where all is torn down.
    const struct ledger_sample *marks[OUTSIDE_PARTS + 1] = {0};
    const struct ledger_sample *last = ledger->samples + ledger->sample_count - 1;
    while (last > ledger->samples && last->work >= work)
        last--;
    const struct ledger_sample *first = ledger->samples;
    while (first < last && first->work < work / 16 + 1) // and the first after a warm-up
        first++;
    for (size_t part = 0; part <= OUTSIDE_PARTS; part++) {
        uint64_t wanted = first->work + excess(last->work, first->work) * part / OUTSIDE_PARTS;
        for (marks[part] = first; marks[part] < last && marks[part]->work < wanted;)
            marks[part]++;
    }
    uint64_t growth = outside_growth(first, last);
    if (growth < OUTSIDE_LEAST_BYTES || growth < excess(last->held, first->held))
        return;
    for (size_t part = 0; part < OUTSIDE_PARTS; part++)
        if (outside_growth(marks[part], marks[part + 1]) < growth / OUTSIDE_PARTS / 4)
            return;
    OWNED_TEXT *message = str_format(
        "RSS rose steadily by %s outside TVM while TVM's bytes in use went from %s to %s; the "
        "cause is in the host program or another library, and 'tvmem report --by line' lists the "
        "host's lines.",
        SIZE(growth), SIZE(first->live), SIZE(last->live));
    add(judge, growth, SITES_NONE, message);
}

// A report lists the kinds in this order, and the findings of one kind by falling bytes.
static const struct {
    const char *kind;
    void (*find)(const struct judge *judge);
} finders[] = {
    {.kind = "allocation-failed", .find = find_failures},
    {.kind = "leak", .find = find_leaks},
    {.kind = "pool-growth", .find = find_pool_growth},
    {.kind = "outside-tvm", .find = find_outside_growth},
};

static struct list_rank rank_finding(const void *item, const void *context) {
    const struct report_finding *finding = item;
    return (struct list_rank){.first = min_u64(finding->bytes, INT64_MAX)};
}

void findings_add(const struct ledger_contents *ledger, const struct joined_sites *sites,
                  struct report *report) {
    DEBUG_ASSERT(sites->count == report->sites.count);
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        struct report_findings found = {0};
        finders[i].find(&(struct judge){.ledger = ledger,
                                        .sites = sites,
                                        .report = report,
                                        .kind = finders[i].kind,
                                        .found = &found});
        LIST_SORT(&found, rank_finding, NULL);
        LIST_APPEND(&report->region, &report->findings, found.items, found.count);
    }
}
