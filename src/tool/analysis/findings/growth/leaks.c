// A site leaks if it has a leak candidate (candidate.h) that is large enough and does not just
// replace other blocks. Where there are no calls to measure against, it leaks if its count of live
// blocks keeps reaching new highs.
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
    // A candidate was a warm-up if the calls after it number over this many times its own.
    LONGEST_CLEAN = 6,
    MIN_STOPPED = 12, // blocks that a candidate needs if it has stopped growing
    CALLERS_SHOWN = 3,
};

enum { MIN_RISES = 10 };

// Evidence from other sites that a candidate's blocks only replace theirs, as when new code takes
// over a full sliding window or cache.
struct replacements {
    uint64_t at_end; // TVM's bytes in use when the work ended
    struct {
        LIST_OF(const struct joined_site *);
    } windows; // sites that still freed old blocks after they had stopped allocating
};

// The result lives in `region`.
static struct replacements collect_replacements(struct region *region,
                                                const struct finder *finder) {
    struct replacements replacements = {0};
    for (size_t i = 0; i < finder->sites->count; i++) {
        const struct joined_site *site = &finder->sites->items[i];
        replacements.at_end = report_capped_sum(
            replacements.at_end, finder->report->sites.items[i].bytes_at_work_end.value);
        if (site->age_buckets.longest_idle > AGE_BUCKETS_IGNORED_IDLE &&
            site->age_buckets.last_freed > site->age_buckets.last_allocated + 1)
            *LIST_ADD(region, &replacements.windows) = site;
    }
    return replacements;
}

// A floor that did not rise is the simplest evidence. But other sites' bursts can lift the floor by
// chance, so this also looks for the site that the candidate took over from.
static bool is_replacement(const struct replacements *replacements, const struct finder *finder,
                           const struct joined_site *site, const struct candidate *candidate) {
    for (size_t i = 0; i < replacements->windows.count; i++) {
        const struct joined_site *window = replacements->windows.items[i];
        if (window->sum.key.scope == site->sum.key.scope &&
            window->sum.key.op == site->sum.key.op &&
            candidate_takes_over(candidate, &window->age_buckets, contents_calls(finder->ledger)))
            return true;
    }
    return !candidate_raised_floor(finder->ledger, candidate, CANDIDATE_FLOOR_TVM,
                                   replacements->at_end);
}

// The rule for growth without calls. Returns the bytes that the site has leaked, or 0. Python's
// shutdown frees everything, so blocks freed then still count as live.
static uint64_t leaked_by_rises(const struct finder *finder, const struct joined_site *site) {
    const struct ledger_site *sum = &site->sum;
    uint64_t blocks = excess(sum->allocations + sum->blocks_freed_at_exit, sum->frees);
    uint64_t bytes = sum->live + sum->bytes_freed_at_exit;
    if (site_key_is_overflow(&sum->key) || sum->rises < MIN_RISES || blocks < MIN_RISES ||
        blocks < sum->rises / 2)
        return 0;
    uint64_t kernels = finder->report->totals.kernel_calls;
    uint64_t rising = excess(sum->last_rise_work, sum->first_rise_work);
    uint64_t since = excess(finder->ledger->totals.allocations + kernels, sum->last_rise_work);
    if (since > rising / 4)
        return 0;
    if (sum->rounds + 1 >= MIN_RISES)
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

// A candidate that stopped growing may be a cache that filled. A cache fills ever more slowly, so
// the candidate must have grown at an even pace, and have too many blocks for that to be chance. A
// candidate lasts for as long as its site allocates, so only a site that fell silent has stopped.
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
    struct report_growth growth = candidate_to_report(finder->ledger, candidate);
    OWNED_TEXT *callers = name_callers(site);
    OWNED_TEXT *rate = candidate_describe_rate(finder->ledger, &growth);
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
    finder_add(finder, candidate->amount.bytes, index, message)->growth = growth;
}

static void add_rises(const struct finder *finder, size_t index, uint64_t bytes) {
    const struct report_site *site = &finder->report->sites.items[index];
    OWNED_TEXT *callers = name_callers(site);
    OWNED_TEXT *message = str_format(
        "%s of %s from %s was still in use and rising at the end; look for what keeps those "
        "blocks, such as a list, a cache or a DLPack export that is never released.",
        SIZE(bytes), site->scope, callers);
    finder_add(finder, bytes, index, message);
}

// The site's growth during the finder's phase; zero for the whole process.
static struct candidate_growth growth_of(const struct finder *finder, size_t index) {
    const struct report_site_phase *part =
        finder->phase ? report_find_site_phase(&finder->report->sites.items[index], finder->phase)
                      : NULL;
    if (!part)
        return (struct candidate_growth){0};
    return (struct candidate_growth){
        .amount = {.blocks = excess(part->counts.allocations, part->counts.frees),
                   .bytes = part->growth_bytes > 0 ? part->growth_bytes : 0},
        .allocations = part->counts.allocations};
}

// A site, or a site group taken as one site.
struct suspect {
    const struct joined_site *site;
    size_t index; // of the site that a finding names
    struct candidate_growth growth;
};

// A brief phase has too few age buckets for candidate_find. There, new highs in the block count
// with kernels between them show that the blocks were left at different times.
static bool find_candidate(const struct finder *finder, struct suspect suspect,
                           struct candidate *candidate) {
    const struct joined_site *site = suspect.site;
    return finder_candidate(finder, &site->age_buckets, candidate) ||
           (suspect.growth.amount.blocks >= MIN_RISES && site->sum.rounds + 1 >= MIN_RISES &&
            candidate_find_brief(&site->age_buckets, contents_calls(finder->ledger), finder->span,
                                 suspect.growth, candidate));
}

// Returns whether it added a finding.
static bool check_suspect(const struct finder *finder, struct suspect suspect,
                          const struct replacements *replacements) {
    struct candidate candidate;
    uint64_t bytes = finder->phase ? 0 : leaked_by_rises(finder, suspect.site);
    bool has_candidate = find_candidate(finder, suspect, &candidate) &&
                         is_leak(&candidate, finder->span.end) &&
                         !is_replacement(replacements, finder, suspect.site, &candidate);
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

// Checks each site group as a whole, since a tag for each request would leave every site with too
// few blocks to show a leak. Sets `has_finding` for each group.
static void check_site_groups(const struct finder *finder, const struct replacements *replacements,
                              bool *has_finding) {
    OWNED_REGION region = {0};
    size_t count = finder->sites->site_group_count;
    struct site_group *site_groups = region_alloc(&region, count * sizeof *site_groups);
    for (size_t i = 0; i < finder->sites->count; i++)
        add_to_site_group(&region, &site_groups[finder->sites->items[i].site_group], finder, i);
    for (size_t i = 0; i < count; i++)
        has_finding[i] =
            site_groups[i].size > 1 && check_suspect(finder, site_groups[i].suspect, replacements);
}

void leaks_find(const struct finder *finder) {
    const struct joined_sites *sites = finder->sites;
    OWNED_REGION region = {0};
    struct replacements replacements = collect_replacements(&region, finder);
    bool *has_finding = region_alloc(&region, sites->site_group_count * sizeof *has_finding);
    if (sites->site_group_count < sites->count)
        check_site_groups(finder, &replacements, has_finding);
    for (size_t i = 0; i < sites->count; i++)
        if (!has_finding[sites->items[i].site_group])
            check_suspect(finder, (struct suspect){&sites->items[i], i, growth_of(finder, i)},
                          &replacements);
}
