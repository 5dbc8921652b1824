// Each finding names the site that filled the pool.
#include "tool/analysis/findings/pools.h"

#include "common/base/device.h"
#include "common/base/options.h"
#include "common/base/size.h"
#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <inttypes.h>

#define MIN_WASTE (16 * MIB)

// A finding needs a pool of this many times the peak in use. With `--gpu-pool fit`, ever longer
// inputs can take a pool to four times that peak and no further, so the ratio is higher.
enum { MIN_RATIO = 3, MIN_RATIO_IF_FITTED = 5 };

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

void pools_find_growth(const struct finder *finder) {
    for (uint32_t i = 0; i < finder->ledger->scope_count; i++) {
        const struct ledger_scope *scope = &finder->ledger->scopes[i];
        uint64_t waste = excess(scope->level.peak_held, scope->level.peak);
        uint64_t ratio = is_fitted(finder->ledger, scope) ? MIN_RATIO_IF_FITTED : MIN_RATIO;
        if (scope->role != ROLE_STORAGE || scope->routed || waste < MIN_WASTE ||
            scope->level.peak_held / ratio < scope->level.peak)
            continue;
        size_t filler = sites_pool_filler(finder->sites, i);
        if (filler == SITES_NONE)
            continue;
        const struct report_site *site = &finder->report->sites.items[filler];
        OWNED_TEXT *name = names_site(site);
        OWNED_TEXT *remedy = pools_remedy(finder->ledger, scope);
        const char *exception =
            is_fitted(finder->ledger, scope)
                ? ", and --gpu-pool fit helps only within one stream and while there is room"
                : "";
        OWNED_TEXT *message = str_format(
            "TVM's pool grew to %s in %s with at most %s in use, mostly through %s, because it "
            "reuses a block only at the same size%s; %s, or pad inputs to a few shapes.",
            SIZE(scope->level.peak_held), site->scope, SIZE(scope->level.peak), name, exception,
            remedy);
        finder_add(finder, waste, filler, message);
    }
}

void pools_find_retries(const struct finder *finder) {
    for (uint32_t i = 0; i < finder->ledger->scope_count; i++) {
        const struct ledger_scope *scope = &finder->ledger->scopes[i];
        if (!scope->retries || scope->retries == LEDGER_UNKNOWN)
            continue;
        OWNED_TEXT *name = names_scope(scope);
        OWNED_TEXT *remedy = pools_remedy(finder->ledger, scope);
        OWNED_TEXT *message = str_format(
            "%s ran out of memory %" PRIu64 " time%s, and TVM recovered by emptying its pool of up "
            "to %s. Tensors, workspace and other libraries get no such retry; %s.",
            name, scope->retries, str_plural(scope->retries), SIZE(scope->max_emptied), remedy);
        finder_add(finder, scope->max_emptied, sites_pool_filler(finder->sites, i), message);
    }
}
