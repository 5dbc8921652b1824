// Failure records are few, so it is affordable to scan all sites for each.
#include "preload/stats/internal/failure_table.h"

#include "common/os/lock.h"
#include "ledger/format/site_key.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/card_table.h"
#include "preload/stats/internal/levels.h"
#include "preload/stats/internal/site_table.h"

enum { MAX_FAILURES = 256 };

// The arguments of keep_if_fullest during that scan.
static struct ledger_failure *described;
static uint32_t its_device;

static void keep_if_fullest(struct ledger_site *site) {
    if (levels_device_index(site->key.scope) != its_device || site_key_is_overflow(&site->key) ||
        site->live <= described->fullest_bytes)
        return;
    described->fullest_site = ledger_ref_of(site);
    described->fullest_bytes = site->live;
}

static void describe_device(struct ledger_failure *failure, uint32_t device) {
    for (uint32_t i = 0; i < levels_scope_count(); i++) {
        const struct ledger_scope *scope = levels_scope(i);
        if (scope->device == device)
            failure->idle[scope->role % ROLE_COUNT] +=
                excess(scope->level.held, scope->level.counted);
    }
    failure->in_use = levels_device(device)->level.counted;
    failure->rounding = card_table_rounding(device);
    described = failure;
    its_device = device;
    site_table_each(keep_if_fullest);
    described = NULL;
}

void failure_table_add(struct ledger_site *site, struct ledger_failure failure) {
    static unsigned records;
    ASSERT_LOCKED();
    site->failures++;
    if (failure.block.bytes <= site->failed_bytes)
        return;
    site->failed_bytes = failure.block.bytes;
    if (site_key_is_overflow(&site->key) || records == MAX_FAILURES)
        return;
    failure.site = ledger_ref_of(site);
    describe_device(&failure, levels_device_index(site->key.scope));
    records += ledger_append(RECORD_FAILURE, &failure, sizeof failure, 1) != 0;
}
