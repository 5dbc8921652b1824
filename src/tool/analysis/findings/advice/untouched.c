// `untouched`: blocks of TVM's peak are mostly never written. They take no RSS, but count against a
// limit on address space, and in full on a GPU.
#include "common/base/size.h"
#include "tool/analysis/findings/advice/advisor.h"
#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

// Assumes that each block was written as far as the site's fullest. Returns 0 unless at least half
// of the bytes are still untouched.
static uint64_t untouched_at_peak(const struct ledger_site *site) {
    if (site->max_touched == LEDGER_UNKNOWN || !site->blocks_at_peak ||
        site->max_touched > site->at_peak / 2 / site->blocks_at_peak)
        return 0;
    return site->at_peak - site->blocks_at_peak * site->max_touched;
}

// If host memory was not recorded, freed blocks are measured only when time allows, so a fuller one
// may have been missed. The snapshot then gives an upper bound on the untouched bytes.
static uint64_t max_untouched(const struct ledger_contents *ledger, enum ledger_role role) {
    if (ledger->header.hooks & 1U << HOOK_HOST)
        return UINT64_MAX;
    uint64_t reserved = 0;
    for (size_t i = 0; i < ledger->scope_count; i++)
        if (ledger->scopes[i].device == LEDGER_CPU && ledger->scopes[i].role == role)
            reserved += ledger->scopes[i].level.peak;
    return excess(reserved, ledger->snapshot->tvm[role] + ledger->snapshot->tvm_idle[role]);
}

// Leaves out the paged KV cache's two index buffers of 128 MiB, since no setting changes their
// size.
static void advise_on_role(const struct advisor *advisor, enum ledger_role role) {
    const struct report_site *main = NULL;
    uint64_t reserved = 0;
    uint64_t untouched = 0;
    for (size_t i = 0; i < advisor->sites->count; i++) { // largest first
        const struct ledger_site *sum = &advisor->sites->items[i].sum;
        const struct report_site *site = &advisor->report->sites.items[i];
        uint64_t bytes = untouched_at_peak(sum);
        if (!bytes || advisor->ledger->scopes[sum->key.scope].role != role ||
            tvm_names_is_fixed_buffer(site->dtype, site->shape.items, site->shape.count))
            continue;
        main = main ? main : site;
        reserved += sum->at_peak;
        untouched += bytes;
    }
    untouched = min_u64(untouched, max_untouched(advisor->ledger, role));
    if (!main || untouched < reserved / 2 || !advisor_is_worth(advisor, untouched))
        return;
    OWNED_TEXT *name = names_site(main);
    OWNED_TEXT *message =
        str_format("%s of %s is reserved, most at %s, and at most %s of it is ever written; %s.",
                   SIZE(reserved), main->scope, name, SIZE(reserved - untouched),
                   role == ROLE_TENSOR ? "allocate only what is used, as by a shorter cache"
                                       : tvm_names_cure_upper_bound);
    advisor_give(advisor, "untouched", untouched,
                 (struct host_place){main->location, main->python_line}, message);
}

void untouched_advise(const struct advisor *advisor) {
    for (enum ledger_role role = 0; role < ROLE_COUNT; role++)
        advise_on_role(advisor, role);
}
