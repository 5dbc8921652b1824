// Each finding names the site that filled the pool.
#include "tool/analysis/findings/pools.h"

#include "common/base/device.h"
#include "common/base/options.h"
#include "common/base/size.h"
#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <inttypes.h>

#define LEAST_WASTE (16 * MIB)

// Under `fit`, lengths that only ever rise can bring a pool to four times its peak, and no further.
enum { LEAST_RATIO = 3, LEAST_RATIO_IF_FITTED = 5 };

static bool is_fitted(const struct ledger_contents *ledger, const struct ledger_scope *scope) {
    return device_is_gpu(scope->device_type) && ledger->header.gpu_pool == GPU_POOL_FIT;
}

char *pools_remedy(const struct ledger_contents *ledger, const struct ledger_scope *scope) {
    if (scope->device == LEDGER_CPU)
        return str_copy(NAMES_PRELOAD);
    bool could_fit = device_is_gpu(scope->device_type) && !is_fitted(ledger, scope);
    return str_format("%sgive the VM %s if your code makes it",
                      could_fit ? "run with --gpu-pool fit (TVMEM_GPU_POOL=fit), or " : "",
                      tvm_names_no_pool_option);
}

void pools_find_growth(const struct judge *judge) {
    for (uint32_t i = 0; i < judge->ledger->scope_count; i++) {
        const struct ledger_scope *scope = &judge->ledger->scopes[i];
        uint64_t waste = excess(scope->level.peak_held, scope->level.peak);
        uint64_t ratio = is_fitted(judge->ledger, scope) ? LEAST_RATIO_IF_FITTED : LEAST_RATIO;
        if (scope->role != ROLE_STORAGE || scope->routed || waste < LEAST_WASTE ||
            scope->level.peak_held / ratio < scope->level.peak)
            continue;
        size_t filler = sites_pool_filler(judge->sites, i);
        if (filler == SITES_NONE)
            continue;
        const struct report_site *site = &judge->report->sites.items[filler];
        OWNED_TEXT *name = names_site(site);
        OWNED_TEXT *remedy = pools_remedy(judge->ledger, scope);
        const char *exception =
            is_fitted(judge->ledger, scope)
                ? ", and --gpu-pool fit helps only within one stream and while there is room"
                : "";
        OWNED_TEXT *message = str_format(
            "TVM's pool grew to %s in %s with at most %s in use, mostly through %s, because it "
            "reuses a block only at the same size%s; %s, or pad inputs to a few shapes.",
            SIZE(scope->level.peak_held), site->scope, SIZE(scope->level.peak), name, exception,
            remedy);
        judge_add(judge, waste, filler, message);
    }
}

void pools_find_retries(const struct judge *judge) {
    for (uint32_t i = 0; i < judge->ledger->scope_count; i++) {
        const struct ledger_scope *scope = &judge->ledger->scopes[i];
        if (!scope->retries || scope->retries == LEDGER_UNKNOWN)
            continue;
        OWNED_TEXT *name = names_scope(scope);
        OWNED_TEXT *remedy = pools_remedy(judge->ledger, scope);
        OWNED_TEXT *message = str_format(
            "%s ran out of memory %" PRIu64 " time%s, and TVM recovered by emptying its pool of up "
            "to %s. Tensors, workspace and other libraries get no such retry; %s.",
            name, scope->retries, str_plural(scope->retries), SIZE(scope->most_emptied), remedy);
        judge_add(judge, scope->most_emptied, sites_pool_filler(judge->sites, i), message);
    }
}
