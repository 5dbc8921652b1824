// `pool`: at the peak, TVM's own pools keep freed storage or workspace resident.
#include "common/base/size.h"
#include "tool/analysis/findings/advice/advisor.h"
#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <string.h>

// Only a Python program that calls TVM itself is known to make the VM. An engine such as MLC-LLM
// makes its own, and has no such option.
static bool is_called_by_user(const struct report_site *site) {
    for (size_t i = 0; i < site->frames.count; i++) {
        const struct report_frame *frame = site->frames.items[i];
        if (!frame->plumbing)
            return frame->python && !tvm_names_is_installed(frame->file);
    }
    return false;
}

// Returns the change to advise, or NULL. Preloading is advised only if the run used TVM's allocator
// by choice: it would not help where tvmem could not replace that.
static char *cure_for(const struct advisor *advisor, enum ledger_role role,
                      const struct report_site *site) {
    const char *preload = NAMES_PRELOAD " (--allocator jemalloc measures that)";
    bool may_preload = strcmp(advisor->report->allocator, "tvm") == 0;
    if (role != ROLE_STORAGE || !is_called_by_user(site))
        return may_preload ? str_copy(preload) : NULL;
    return str_format("give the VM %s%s%s", tvm_names_no_pool_option, may_preload ? ", or " : "",
                      may_preload ? preload : "");
}

static void advise_on_scope(const struct advisor *advisor, uint32_t index, enum ledger_role role) {
    const struct ledger_snapshot *snapshot = advisor->ledger->snapshot;
    const struct ledger_level *level = &advisor->ledger->scopes[index].level;
    // Without the pool, the bytes in use would still reach their own peak.
    uint64_t pooled = excess(snapshot->tvm_idle[role] + snapshot->tvm[role], level->peak);
    size_t filler = sites_pool_filler(advisor->sites, index);
    if (filler == SITES_NONE || !advisor_is_worth(advisor, pooled))
        return;
    const struct report_site *site = &advisor->report->sites.items[filler];
    OWNED_TEXT *cure = cure_for(advisor, role, site);
    if (!cure)
        return;
    OWNED_TEXT *name = names_site(site);
    // Give the advice even if another peak would hide most of the saving.
    uint64_t next_peak = advisor_peak_without_idle(advisor, role);
    uint64_t saves = min_u64(pooled, excess(advisor->report->rss_peak.bytes, next_peak));
    OWNED_TEXT *hidden =
        saves < pooled / 2
            ? str_format(" The peak will then be another one, of %s; run again for advice on that.",
                         SIZE(next_peak))
            : str_copy("");
    OWNED_TEXT *message =
        str_format("At the peak TVM's pool keeps %s of freed %s, most from %s; %s.%s",
                   SIZE(snapshot->tvm_idle[role]),
                   role == ROLE_STORAGE ? "storage" : "workspace, which threads do not share", name,
                   cure, hidden);
    advisor_give(advisor, "pool", saves, (struct host_place){site->location, site->python_line},
                 message);
}

// The snapshot adds up all the CPU scopes of a role, so the scope that held the most stands for
// them.
static void advise_on_role(const struct advisor *advisor, enum ledger_role role) {
    const struct ledger_contents *ledger = advisor->ledger;
    const struct ledger_scope *largest = NULL;
    for (const struct ledger_scope *scope = ledger->scopes;
         scope < ledger->scopes + ledger->scope_count; scope++)
        if (scope->device == LEDGER_CPU && scope->role == role &&
            (!largest || scope->level.peak_held > largest->level.peak_held))
            largest = scope;
    if (largest && !largest->routed)
        advise_on_scope(advisor, (uint32_t)(largest - ledger->scopes), role);
}

void pool_advise(const struct advisor *advisor) {
    advise_on_role(advisor, ROLE_STORAGE);
    advise_on_role(advisor, ROLE_WORKSPACE);
}
