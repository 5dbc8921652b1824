// `pool`: at the peak, TVM's own pool keeps freed storage resident.
#include "base/size.h"
#include "report/analysis/advice/rules.h"
#include "report/model/names.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

// The highest RSS of the run, less what TVM held idle at the time.
static uint64_t peak_without_pool(const struct ledger_contents *ledger) {
    uint64_t most = 0;
    for (size_t i = 0; i < ledger->sample_count; i++) {
        const struct ledger_sample *sample = &ledger->samples[i];
        most =
            max_u64(most, excess(sample->most_rss, excess(sample->most_held, sample->most_live)));
    }
    return most;
}

static void advise_on_scope(const struct advisor *advisor, uint32_t index) {
    const struct ledger_snapshot *snapshot = advisor->ledger->snapshot;
    const struct ledger_level *level = &advisor->ledger->scopes[index].level;
    // Without the pool, the storage in use would still reach its own peak.
    uint64_t pooled =
        excess(snapshot->tvm_idle[ROLE_STORAGE] + snapshot->tvm[ROLE_STORAGE], level->peak);
    size_t filler = sites_pool_filler(advisor->sites, index);
    if (filler == SITES_NONE || !advisor_is_worth(advisor, pooled))
        return;
    const struct report_site *site = &advisor->report->sites.items[filler];
    OWNED_TEXT *name = names_site(site);
    // An earlier spike that hides most of the saving is no reason to stay silent on the pool.
    uint64_t next_peak = peak_without_pool(advisor->ledger);
    uint64_t saves = min_u64(pooled, excess(advisor->report->rss_peak.bytes, next_peak));
    OWNED_TEXT *hidden =
        saves < pooled / 2
            ? str_format(" The peak will then be another one, of %s; run again for advice on that.",
                         SIZE(next_peak))
            : str_copy("");
    OWNED_TEXT *message =
        str_format("At the peak TVM's pool keeps %s of freed storage, most from %s; give the VM "
                   "%s, or " NAMES_PRELOAD " (--allocator jemalloc measures that).%s",
                   SIZE(snapshot->tvm_idle[ROLE_STORAGE]), name, tvm_names_no_pool_option, hidden);
    advisor_give(advisor, "pool", saves, (struct host_place){site->location, site->python_line},
                 message);
}

// The snapshot has all CPU storage as one, so the scope that held the most stands for it.
void pool_advise(const struct advisor *advisor) {
    const struct ledger_contents *ledger = advisor->ledger;
    const struct ledger_scope *largest = NULL;
    for (const struct ledger_scope *scope = ledger->scopes;
         scope < ledger->scopes + ledger->scope_count; scope++)
        if (scope->device == 0 && scope->role == ROLE_STORAGE &&
            (!largest || scope->level.peak_held > largest->level.peak_held))
            largest = scope;
    if (largest && !largest->routed)
        advise_on_scope(advisor, (uint32_t)(largest - ledger->scopes));
}
