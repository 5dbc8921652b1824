// A leak is a trail. Where no calls tell, it is a count of blocks that keeps reaching new highs.
#include "tool/analysis/findings/growth/leaks.h"

#include "common/base/size.h"
#include "ledger/format/age_buckets.h"
#include "ledger/format/site_key.h"
#include "tool/model/names.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

#define MIN_BYTES (64 * KIB)

enum {
    BLOCK_OVERHEAD = 256, // about what even the smallest tensor costs
    LONGEST_CLEAN = 6, // stretch after a trail, in times its length; beyond that it was a warm-up
    MIN_STOPPED = 12,  // blocks
    CALLERS_SHOWN = 3,
};

enum { RISES_MIN = 10 };

// What the other sites have done, which may show that a trail of TVM's only replaces their blocks.
struct replacements {
    uint64_t at_end; // as for floor_rose_with
    struct {
        LIST_OF(const struct joined_site *);
    } windows; // those that freed blocks long after they last allocated
};

// A flat floor is the plainer evidence, but other sites' bursts can lift that by chance.

// The result lives in `region`.
static struct replacements replacements_collect(struct region *region,
                                                const struct finder *finder) {
    struct replacements replacements = {0};
    for (size_t i = 0; i < finder->sites->count; i++) {
        const struct joined_site *site = &finder->sites->items[i];
        replacements.at_end = report_capped_sum(
            replacements.at_end, finder->report->sites.items[i].bytes_at_work_end.value);
        if (site->age_buckets.longest_idle > AGE_BUCKETS_HARDLY_IDLE &&
            site->age_buckets.last_freed > site->age_buckets.last_taken + 1)
            *LIST_ADD(region, &replacements.windows) = site;
    }
    return replacements;
}

static bool replacements_explain(const struct replacements *replacements,
                                 const struct finder *finder, const struct joined_site *site,
                                 const struct candidate *candidate) {
    for (size_t i = 0; i < replacements->windows.count; i++) {
        const struct joined_site *window = replacements->windows.items[i];
        if (window->sum.key.scope == site->sum.key.scope &&
            window->sum.key.op == site->sum.key.op &&
            candidate_takes_over(candidate, &window->age_buckets, contents_calls(finder->ledger)))
            return true;
    }
    return !floor_rose_with(finder->ledger, candidate, FLOOR_OF_TVM, replacements->at_end);
}

// Python's shutdown frees everything, so what it freed still counts.

// The bytes that it has leaked, or 0.
static uint64_t rises_leaked(const struct finder *finder, const struct joined_site *site) {
    const struct ledger_site *sum = &site->sum;
    uint64_t blocks = excess(sum->allocations + sum->blocks_freed_at_exit, sum->frees);
    uint64_t bytes = sum->live + sum->bytes_freed_at_exit;
    if (site_key_is_overflow(&sum->key) || sum->rises < RISES_MIN || blocks < RISES_MIN ||
        blocks < sum->rises / 2)
        return 0;
    uint64_t kernels = finder->report->totals.kernel_calls;
    uint64_t rising = excess(sum->last_rise_work, sum->first_rise_work);
    uint64_t since = excess(finder->ledger->totals.allocations + kernels, sum->last_rise_work);
    if (since > rising / 4)
        return 0;
    if (sum->rounds + 1 >= RISES_MIN)
        return contents_calls(finder->ledger) && !site->age_buckets.is_unsorted ? 0 : bytes;
    // With no kernels between the rises, this is also how loading weights looks. But weights differ
    // in size, get used afterwards, and are released at shutdown.
    bool uniform = sum->total_bytes == sum->largest.bytes * sum->allocations;
    bool used_afterwards = kernels > sum->last_rise_kernels;
    bool released = sum->bytes_freed_at_exit > sum->live;
    return !used_afterwards && !released && (uniform || sum->frees > sum->blocks_freed_at_exit)
               ? bytes
               : 0;
}

// A trail that has stopped may be a cache that filled: ever more slowly, or if it is small, at an
// even pace by chance.
static bool is_leak(const struct candidate *candidate, uint64_t calls) {
    const struct ledger_amount *amount = &candidate->amount;
    uint64_t length = candidate->last_call - candidate->first_call;
    uint64_t clean = excess(calls, candidate->last_call);
    if (amount->bytes < MIN_BYTES && amount->blocks < MIN_BYTES / BLOCK_OVERHEAD)
        return false;
    return candidate_lasts_to_end(candidate, calls) ||
           (candidate->is_even && amount->blocks >= MIN_STOPPED && clean / LONGEST_CLEAN <= length);
}

// The operator and the program's innermost frames.
static char *name_callers(const struct report_site *site) {
    OWNED_TEXT *stack = names_stack(site, CALLERS_SHOWN);
    if (!stack || !site->location || !strstr(stack, site->location))
        return names_site(site);
    return site->op ? str_format("%s from %s", site->op, stack) : str_copy(stack);
}

static void add_candidate(const struct finder *finder, size_t index,
                          const struct candidate *candidate) {
    const struct report_site *site = &finder->report->sites.items[index];
    struct report_growth growth = facts_of(finder->ledger, candidate);
    OWNED_TEXT *callers = name_callers(site);
    OWNED_TEXT *rate = facts_rate(finder->ledger, &growth);
    bool is_workspace =
        finder->ledger->scopes[finder->sites->items[index].sum.key.scope].role == ROLE_WORKSPACE;
    OWNED_TEXT *message =
        str_format("%s in %" PRIu64 " blocks of %s from %s piled up, %s. %s %s",
                   SIZE(candidate->amount.bytes), growth.blocks, site->scope, callers, rate,
                   growth.used_again ? "Kernels used each for a while, and then never again."
                                     : "No kernel used them again.",
                   is_workspace ? "A kernel that fails never frees its workspace."
                                : "Look for what keeps them, such as a list, a cache or a DLPack "
                                  "export; a job that collects its results looks the same.");
    findings_add(finder, candidate->amount.bytes, index, message)->growth = growth;
}

static void add_rises(const struct finder *finder, size_t index, uint64_t bytes) {
    const struct report_site *site = &finder->report->sites.items[index];
    OWNED_TEXT *callers = name_callers(site);
    OWNED_TEXT *message = str_format(
        "%s of %s from %s was still in use and rising at the end; look for what keeps those "
        "blocks, such as a list, a cache or a DLPack export that is never released.",
        SIZE(bytes), site->scope, callers);
    findings_add(finder, bytes, index, message);
}

// Over the judge's phase; nothing if that is the whole process.
static struct candidate_growth growth_of(const struct finder *finder, size_t index) {
    const struct report_site_phase *part =
        finder->phase ? report_find_site_phase(&finder->report->sites.items[index], finder->phase)
                      : NULL;
    if (!part)
        return (struct candidate_growth){0};
    return (struct candidate_growth){
        .amount = {.blocks = excess(part->counts.allocations, part->frees),
                   .bytes = part->growth_bytes > 0 ? part->growth_bytes : 0},
        .allocations = part->counts.allocations};
}

// A site, or a family of them as one.
struct suspect {
    const struct joined_site *site;
    size_t index; // of the site that a finding names
    struct candidate_growth growth;
};

// In a brief phase, new highs with kernels between them stand in for the steps of a trail.
static bool find_candidate(const struct finder *finder, struct suspect suspect,
                           struct candidate *candidate) {
    const struct joined_site *site = suspect.site;
    return finder_candidate(finder, &site->age_buckets, candidate) ||
           (suspect.growth.amount.blocks >= RISES_MIN && site->sum.rounds + 1 >= RISES_MIN &&
            candidate_find_brief(&site->age_buckets, contents_calls(finder->ledger), finder->span,
                                 suspect.growth, candidate));
}

// Returns whether it has a finding.
static bool judge_suspect(const struct finder *finder, struct suspect suspect,
                          const struct replacements *replacements) {
    struct candidate candidate;
    uint64_t bytes = finder->phase ? 0 : rises_leaked(finder, suspect.site);
    bool has_candidate = find_candidate(finder, suspect, &candidate) &&
                         is_leak(&candidate, finder->span.end) &&
                         !replacements_explain(replacements, finder, suspect.site, &candidate);
    if (has_candidate)
        add_candidate(finder, suspect.index, &candidate);
    else if (bytes >= MIN_BYTES)
        add_rises(finder, suspect.index, bytes);
    return has_candidate || bytes >= MIN_BYTES;
}

struct site_group {
    struct joined_site joined;
    struct suspect suspect;
    size_t size;
};

static void add_to_site_group(struct region *region, struct site_group *site_group,
                              const struct finder *finder, size_t index) {
    const struct joined_site *site = &finder->sites->items[index];
    const struct report_site *described = finder->report->sites.items;
    struct suspect *suspect = &site_group->suspect;
    struct candidate_growth growth = growth_of(finder, index);
    site_group->joined.sum.key = site->sum.key;
    sites_add_entry(&site_group->joined.sum, &site->sum);
    age_bucket_list_join(region, &site_group->joined.age_buckets, &site->age_buckets);
    suspect->site = &site_group->joined;
    suspect->growth.amount = age_bucket_list_sum(suspect->growth.amount, growth.amount);
    suspect->growth.allocations =
        report_capped_sum(suspect->growth.allocations, growth.allocations);
    if (!site_group->size++ || described[index].bytes_at_work_end.value >
                                   described[suspect->index].bytes_at_work_end.value)
        suspect->index = index;
}

// A tag for each request would leave each site with too few blocks to tell. Marks each family that
// has a finding.
static void judge_site_groups(const struct finder *finder, const struct replacements *replacements,
                              bool *has_finding) {
    OWNED_REGION region = {0};
    size_t count = finder->sites->site_group_count;
    struct site_group *site_groups = region_alloc(&region, count * sizeof *site_groups);
    for (size_t i = 0; i < finder->sites->count; i++)
        add_to_site_group(&region, &site_groups[finder->sites->items[i].site_group], finder, i);
    for (size_t i = 0; i < count; i++)
        has_finding[i] =
            site_groups[i].size > 1 && judge_suspect(finder, site_groups[i].suspect, replacements);
}

void leaks_find(const struct finder *finder) {
    const struct joined_sites *sites = finder->sites;
    OWNED_REGION region = {0};
    struct replacements replacements = replacements_collect(&region, finder);
    bool *has_finding = region_alloc(&region, sites->site_group_count * sizeof *has_finding);
    if (sites->site_group_count < sites->count)
        judge_site_groups(finder, &replacements, has_finding);
    for (size_t i = 0; i < sites->count; i++)
        if (!has_finding[sites->items[i].site_group])
            judge_suspect(finder, (struct suspect){&sites->items[i], i, growth_of(finder, i)},
                          &replacements);
}
