// A leak is a trail. Where no calls tell, it is a count of blocks that keeps reaching new highs.
#include "tool/analysis/findings/growth/leaks.h"

#include "common/base/size.h"
#include "ledger/format/cohorts.h"
#include "ledger/format/site_key.h"
#include "tool/analysis/findings/growth/trail.h"
#include "tool/model/names.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

// A flat floor is the plainer evidence, but other sites' bursts can lift that by chance.

// The result lives in `region`.
static struct alibis alibis_survey(struct region *region, const struct judge *judge) {
    struct alibis alibis = {0};
    for (size_t i = 0; i < judge->sites->count; i++) {
        const struct joined_site *site = &judge->sites->items[i];
        alibis.at_end =
            report_capped_sum(alibis.at_end, judge->report->sites.items[i].bytes_at_work_end.value);
        if (site->cohorts.longest_idle > COHORTS_HARDLY_IDLE &&
            site->cohorts.last_freed > site->cohorts.last_taken + 1)
            *LIST_ADD(region, &alibis.windows) = site;
    }
    return alibis;
}

static bool alibis_explain(const struct alibis *alibis, const struct judge *judge,
                           const struct joined_site *site, const struct trail *trail) {
    for (size_t i = 0; i < alibis->windows.count; i++) {
        const struct joined_site *window = alibis->windows.items[i];
        if (window->sum.key.scope == site->sum.key.scope &&
            window->sum.key.op == site->sum.key.op &&
            trail_takes_over(trail, &window->cohorts, contents_calls(judge->ledger)))
            return true;
    }
    return !floor_rose_with(judge->ledger, trail, FLOOR_OF_TVM, alibis->at_end);
}

// Python's shutdown frees everything, so what it freed still counts.

// The bytes that it has leaked, or 0.
static uint64_t rises_leaked(const struct judge *judge, const struct joined_site *site) {
    const struct ledger_site *sum = &site->sum;
    uint64_t blocks = excess(sum->allocations + sum->blocks_freed_at_exit, sum->frees);
    uint64_t bytes = sum->live + sum->bytes_freed_at_exit;
    if (site_key_is_overflow(&sum->key) || sum->rises < RISES_LEAST || blocks < RISES_LEAST ||
        blocks < sum->rises / 2)
        return 0;
    uint64_t kernels = judge->report->totals.kernel_calls;
    uint64_t rising = excess(sum->last_rise_work, sum->first_rise_work);
    uint64_t since = excess(judge->ledger->totals.allocations + kernels, sum->last_rise_work);
    if (since > rising / 4)
        return 0;
    if (sum->rounds + 1 >= RISES_LEAST)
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

#define LEAST_BYTES (64 * KIB)

enum {
    BLOCK_OVERHEAD = 256, // about what even the smallest tensor costs
    LONGEST_CLEAN = 6,  // stretch after a trail, in times its length; beyond that it was a warm-up
    LEAST_STOPPED = 12, // blocks
    CALLERS_SHOWN = 3,
};

// A trail that has stopped may be a cache that filled: ever more slowly, or if it is small, at an
// even pace by chance.
static bool is_leak(const struct trail *trail, uint64_t calls) {
    const struct ledger_amount *amount = &trail->amount;
    uint64_t length = trail->last_call - trail->first_call;
    uint64_t clean = excess(calls, trail->last_call);
    if (amount->bytes < LEAST_BYTES && amount->blocks < LEAST_BYTES / BLOCK_OVERHEAD)
        return false;
    return trail_lasts_to_end(trail, calls) ||
           (trail->is_even && amount->blocks >= LEAST_STOPPED && clean / LONGEST_CLEAN <= length);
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
static struct trail_growth growth_of(const struct judge *judge, size_t index) {
    const struct report_site_phase *part =
        judge->phase ? report_find_site_phase(&judge->report->sites.items[index], judge->phase)
                     : NULL;
    if (!part)
        return (struct trail_growth){0};
    return (struct trail_growth){
        .amount = {.blocks = excess(part->counts.allocations, part->frees),
                   .bytes = part->growth_bytes > 0 ? part->growth_bytes : 0},
        .allocations = part->counts.allocations};
}

// A site, or a family of them as one.
struct suspect {
    const struct joined_site *site;
    size_t index; // of the site that a finding names
    struct trail_growth growth;
};

// In a brief phase, new highs with kernels between them stand in for the steps of a trail.
static bool find_trail(const struct judge *judge, struct suspect suspect, struct trail *trail) {
    const struct joined_site *site = suspect.site;
    return judge_trail(judge, &site->cohorts, trail) ||
           (suspect.growth.amount.blocks >= RISES_LEAST && site->sum.rounds + 1 >= RISES_LEAST &&
            trail_find_brief(&site->cohorts, contents_calls(judge->ledger), judge->span,
                             suspect.growth, trail));
}

// Returns whether it has a finding.
static bool judge_suspect(const struct judge *judge, struct suspect suspect,
                          const struct alibis *alibis) {
    struct trail trail;
    uint64_t bytes = judge->phase ? 0 : rises_leaked(judge, suspect.site);
    bool has_trail = find_trail(judge, suspect, &trail) && is_leak(&trail, judge->span.end) &&
                     !alibis_explain(alibis, judge, suspect.site, &trail);
    if (has_trail)
        add_trail(judge, suspect.index, &trail);
    else if (bytes >= LEAST_BYTES)
        add_rises(judge, suspect.index, bytes);
    return has_trail || bytes >= LEAST_BYTES;
}

struct family {
    struct joined_site joined;
    struct suspect suspect;
    size_t size;
};

static void add_to_family(struct region *region, struct family *family, const struct judge *judge,
                          size_t index) {
    const struct joined_site *site = &judge->sites->items[index];
    const struct report_site *described = judge->report->sites.items;
    struct suspect *suspect = &family->suspect;
    struct trail_growth growth = growth_of(judge, index);
    family->joined.sum.key = site->sum.key;
    sites_add_entry(&family->joined.sum, &site->sum);
    cohort_list_join(region, &family->joined.cohorts, &site->cohorts);
    suspect->site = &family->joined;
    suspect->growth.amount = cohort_list_sum(suspect->growth.amount, growth.amount);
    suspect->growth.allocations =
        report_capped_sum(suspect->growth.allocations, growth.allocations);
    if (!family->size++ || described[index].bytes_at_work_end.value >
                               described[suspect->index].bytes_at_work_end.value)
        suspect->index = index;
}

// A tag for each request would leave each site with too few blocks to tell. Marks each family that
// has a finding.
static void judge_families(const struct judge *judge, const struct alibis *alibis,
                           bool *has_finding) {
    OWNED_REGION region = {0};
    size_t count = judge->sites->family_count;
    struct family *families = region_alloc(&region, count * sizeof *families);
    for (size_t i = 0; i < judge->sites->count; i++)
        add_to_family(&region, &families[judge->sites->items[i].family], judge, i);
    for (size_t i = 0; i < count; i++)
        has_finding[i] = families[i].size > 1 && judge_suspect(judge, families[i].suspect, alibis);
}

void leaks_find(const struct judge *judge) {
    const struct joined_sites *sites = judge->sites;
    OWNED_REGION region = {0};
    struct alibis alibis = alibis_survey(&region, judge);
    bool *has_finding = region_alloc(&region, sites->family_count * sizeof *has_finding);
    if (sites->family_count < sites->count)
        judge_families(judge, &alibis, has_finding);
    for (size_t i = 0; i < sites->count; i++)
        if (!has_finding[sites->items[i].family])
            judge_suspect(judge, (struct suspect){&sites->items[i], i, growth_of(judge, i)},
                          &alibis);
}
