// A leak is a trail. Where no calls tell, it is a count of blocks that keeps reaching new highs.
#include "report/analysis/growth/leaks.h"

#include "base/size.h"
#include "report/analysis/growth/facts.h"
#include "report/model/names.h"
#include "report/model/str.h"
#include "stats/site_key.h"

#include <inttypes.h>
#include <string.h>

#define LEAST_BYTES (64 * KIB)

enum {
    BLOCK_OVERHEAD = 256, // about what even the smallest tensor costs
    LONGEST_CLEAN = 4,  // stretch after a trail, in times its length; beyond that it was a warm-up
    LEAST_STOPPED = 12, // blocks
    LEAST_RISES = 10,
    CALLERS_SHOWN = 3,
};

// A trail that has stopped may be a small cache that filled at an even pace by chance.
static bool is_leak(const struct trail *trail, uint64_t calls) {
    const struct ledger_amount *amount = &trail->amount;
    uint64_t length = trail->last_call - trail->first_call;
    uint64_t clean = excess(calls, trail->last_call);
    if (amount->bytes < LEAST_BYTES && amount->blocks < LEAST_BYTES / BLOCK_OVERHEAD)
        return false;
    return trail_lasts_to_end(trail, calls) ||
           (amount->blocks >= LEAST_STOPPED && clean / LONGEST_CLEAN <= length);
}

// The operator and the program's innermost frames.
static char *name_callers(const struct report_site *site) {
    OWNED_TEXT *stack = names_stack(site, CALLERS_SHOWN);
    if (!stack || !site->location || !strstr(stack, site->location))
        return names_site(site);
    return site->op ? str_format("%s from %s", site->op, stack) : str_copy(stack);
}

static void add_trail(const struct judge *judge, size_t index, const struct trail *trail) {
    const struct report_site *site = &judge->report->sites.items[index];
    struct report_growth growth = facts_of(judge->ledger, trail);
    OWNED_TEXT *callers = name_callers(site);
    OWNED_TEXT *rate = facts_rate(judge->ledger, &growth);
    bool is_workspace =
        judge->ledger->scopes[judge->sites->items[index].sum.key.scope].role == ROLE_WORKSPACE;
    OWNED_TEXT *message =
        str_format("%s in %" PRIu64 " blocks of %s from %s piled up, %s. %s %s",
                   SIZE(trail->amount.bytes), growth.blocks, site->scope, callers, rate,
                   growth.used_again ? "Kernels used each for a while, and then never again."
                                     : "No kernel used them again.",
                   is_workspace ? "A kernel that fails never frees its workspace."
                                : "Look for what keeps them, such as a list, a cache or a DLPack "
                                  "export; a job that collects its results looks the same.");
    judge_add(judge, trail->amount.bytes, index, message)->growth = growth;
}

// Returns the leaked bytes, or 0. Python's shutdown frees everything, so what it freed still
// counts.
static uint64_t leaked_by_rises(const struct judge *judge, const struct joined_site *site) {
    const struct ledger_site *sum = &site->sum;
    uint64_t blocks = excess(sum->allocations + sum->blocks_freed_at_exit, sum->frees);
    uint64_t bytes = sum->live + sum->bytes_freed_at_exit;
    if (site_key_is_overflow(&sum->key) || sum->rises < LEAST_RISES || blocks < LEAST_RISES ||
        blocks < sum->rises / 2 || bytes < LEAST_BYTES)
        return 0;
    uint64_t kernels = judge->report->totals.kernel_calls;
    uint64_t rising = excess(sum->last_rise_work, sum->first_rise_work);
    uint64_t since = excess(judge->ledger->totals.allocations + kernels, sum->last_rise_work);
    if (since > rising / 4)
        return 0;
    if (sum->rounds + 1 >= LEAST_RISES)
        return contents_calls(judge->ledger) && !site->cohorts.is_unsorted ? 0 : bytes;
    // With no kernels between the rises, this is also how loading weights looks. But weights differ
    // in size, get used afterwards, and are released at shutdown.
    bool uniform = sum->total_bytes == sum->largest.bytes * sum->allocations;
    bool used_afterwards = kernels > sum->last_rise_kernels;
    bool released = sum->bytes_freed_at_exit > sum->live;
    return !used_afterwards && !released && (uniform || sum->frees > sum->blocks_freed_at_exit)
               ? bytes
               : 0;
}

static void add_rises(const struct judge *judge, size_t index, uint64_t bytes) {
    const struct report_site *site = &judge->report->sites.items[index];
    OWNED_TEXT *callers = name_callers(site);
    OWNED_TEXT *message = str_format(
        "%s of %s from %s was still in use and rising at the end; look for what keeps those "
        "blocks, such as a list, a cache or a DLPack export that is never released.",
        SIZE(bytes), site->scope, callers);
    judge_add(judge, bytes, index, message);
}

// Over the judge's phase; nothing if that is the whole process.
static struct ledger_amount growth_of(const struct judge *judge, size_t index) {
    const struct report_site_phase *part =
        judge->phase ? report_find_site_phase(&judge->report->sites.items[index], judge->phase)
                     : NULL;
    if (!part || part->growth_bytes <= 0)
        return (struct ledger_amount){0};
    return (struct ledger_amount){.blocks = excess(part->counts.allocations, part->frees),
                                  .bytes = (uint64_t)part->growth_bytes};
}

// In a brief phase, new highs with kernels between them stand in for the steps of a trail.
static bool find_trail(const struct judge *judge, const struct joined_site *site,
                       struct ledger_amount grown, struct trail *trail) {
    return judge_trail(judge, &site->cohorts, trail) ||
           (grown.blocks >= LEAST_RISES && site->sum.rounds + 1 >= LEAST_RISES &&
            trail_find_brief(&site->cohorts, contents_calls(judge->ledger), judge->span, grown,
                             trail));
}

// `index` is the site that a finding names. Returns whether there is one.
static bool judge_site(const struct judge *judge, const struct joined_site *site,
                       struct ledger_amount grown, size_t index) {
    struct trail trail;
    uint64_t bytes = judge->phase ? 0 : leaked_by_rises(judge, site);
    bool has_trail = find_trail(judge, site, grown, &trail) && is_leak(&trail, judge->span.end);
    if (has_trail)
        add_trail(judge, index, &trail);
    else if (bytes)
        add_rises(judge, index, bytes);
    return has_trail || bytes;
}

// The sites that differ only in their tags, as one.
struct family {
    struct joined_site joined;
    struct ledger_amount grown;
    size_t size, largest;
    bool has_finding;
};

static void add_to_family(struct region *region, struct family *family, const struct judge *judge,
                          size_t index) {
    const struct joined_site *site = &judge->sites->items[index];
    const struct report_site *described = judge->report->sites.items;
    family->joined.sum.key = site->sum.key;
    sites_add_entry(&family->joined.sum, &site->sum);
    cohort_list_join(region, &family->joined.cohorts, &site->cohorts);
    family->grown = cohort_list_sum(family->grown, growth_of(judge, index));
    if (!family->size++ || described[index].bytes_at_work_end.value >
                               described[family->largest].bytes_at_work_end.value)
        family->largest = index;
}

// A tag for each request would leave each site with too few blocks to tell.
static void judge_families(const struct judge *judge, const bool *has_finding) {
    OWNED_REGION region = {0};
    size_t count = judge->sites->count;
    struct family *families = region_alloc(&region, count * sizeof *families);
    for (size_t i = 0; i < count; i++) {
        struct family *family = &families[judge->sites->items[i].family];
        add_to_family(&region, family, judge, i);
        family->has_finding |= has_finding[i];
    }
    for (size_t i = 0; i < count; i++)
        if (families[i].size > 1 && !families[i].has_finding)
            judge_site(judge, &families[i].joined, families[i].grown, families[i].largest);
}

void leaks_find(const struct judge *judge) {
    OWNED_REGION region = {0};
    bool *has_finding = region_alloc(&region, judge->sites->count * sizeof *has_finding);
    for (size_t i = 0; i < judge->sites->count; i++)
        has_finding[i] = judge_site(judge, &judge->sites->items[i], growth_of(judge, i), i);
    if (judge->ledger->tag_count)
        judge_families(judge, has_finding);
}
