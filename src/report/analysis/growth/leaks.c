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

void leaks_find(const struct judge *judge) {
    for (size_t i = 0; i < judge->sites->count; i++) {
        const struct joined_site *site = &judge->sites->items[i];
        struct trail trail;
        uint64_t bytes = judge->is_of_phase ? 0 : leaked_by_rises(judge, site);
        if (judge_trail(judge, &site->cohorts, &trail) && is_leak(&trail, judge->span.end))
            add_trail(judge, i, &trail);
        else if (bytes)
            add_rises(judge, i, bytes);
    }
}
