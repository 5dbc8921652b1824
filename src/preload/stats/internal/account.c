// Every change of a site's bytes goes through `count`, which keeps the levels equal to the sums.
#include "preload/stats/internal/account.h"

#include "common/os/lock.h"
#include "ledger/format/site_key.h"
#include "ledger/format/visit.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/levels.h"
#include "preload/stats/internal/totals.h"

static void save_shares_of_peaks(struct ledger_site *site) {
    const struct ledger_device *device = levels_device_of(site->key.scope);
    if (site->epoch != device->epoch) {
        site->at_peak = site->live + site->charged;
        site->blocks_at_peak = site->blocks;
        ledger_keep_order();
        site->epoch = device->epoch;
    }
    if (site->visit.epoch != device->visit.epoch) {
        site->visit.at_peak = site->live + site->charged;
        site->visit.blocks_at_peak = site->blocks;
        ledger_keep_order();
        site->visit.epoch = device->visit.epoch;
    }
}

// `counter` is the site's `live` or `charged`.
static void count(struct ledger_site *site, uint64_t *counter, int64_t change, int blocks) {
    ASSERT_LOCKED();
    save_shares_of_peaks(site);
    site->blocks += (uint64_t)blocks;
    *counter += (uint64_t)change;
    DEBUG_ASSERT((int64_t)*counter >= 0);
    levels_count(site->key.scope, change);
}

static void note_rise(struct ledger_site *site) {
    if (site->allocations <= site->frees + site->rises)
        return;
    site->last_rise_work = totals_work();
    if (!site->rises++)
        site->first_rise_work = site->last_rise_work;
    else if (site->last_rise_kernels != totals_kernels())
        site->rounds++;
    site->last_rise_kernels = totals_kernels();
}

void account_keep_largest(struct ledger_block *largest, const struct ledger_block *block) {
    if (block->bytes > largest->bytes || (block->bytes == largest->bytes && !largest->dtype.bits))
        *largest = *block;
}

uint64_t account_alloc(struct ledger_site *site, const struct ledger_block *block, bool waiting) {
    uint64_t epoch = levels_last_epoch();
    totals_add_allocation();
    site->allocations++;
    site->total_bytes += block->bytes;
    account_keep_largest(waiting ? &site->largest_waiting : &site->largest, block);
    count(site, &site->live, (int64_t)block->bytes, 1);
    levels_check_peak(site->key.scope);
    note_rise(site);
    return epoch;
}

void account_free(struct ledger_site *site, uint64_t bytes, bool at_exit) {
    site->frees++;
    count(site, &site->live, -(int64_t)bytes, -1);
    if (at_exit) {
        site->blocks_freed_at_exit++;
        site->bytes_freed_at_exit += bytes;
    }
}

void account_move(struct ledger_site *from, struct ledger_site *to,
                  const struct ledger_block *block, uint64_t epoch) {
    DEBUG_ASSERT(from->key.scope == to->key.scope && from->allocations > 0);
    count(from, &from->live, -(int64_t)block->bytes, -1);
    count(to, &to->live, (int64_t)block->bytes, 1);
    const struct ledger_device *device = levels_device_of(to->key.scope);
    if (device->epoch > epoch) { // the block was live at the latest peak
        DEBUG_ASSERT(from->at_peak >= block->bytes);
        from->at_peak -= block->bytes;
        to->at_peak += block->bytes;
        from->blocks_at_peak--;
        to->blocks_at_peak++;
    }
    if (device->visit.epoch > epoch) {
        DEBUG_ASSERT(from->visit.at_peak >= block->bytes);
        from->visit.at_peak -= block->bytes;
        to->visit.at_peak += block->bytes;
        from->visit.blocks_at_peak--;
        to->visit.blocks_at_peak++;
    }
    from->allocations--;
    to->allocations++;
    from->total_bytes -= block->bytes;
    to->total_bytes += block->bytes;
    account_keep_largest(&to->largest, block);
    note_rise(to);
}

void account_charge(struct ledger_site *site, int64_t change) {
    count(site, &site->charged, change, (change > 0) - (change < 0));
}

void account_inherit(struct ledger_site *site) {
    count(site, &site->charged, (int64_t)(site->quick_live - site->charged), 0);
    *site = (struct ledger_site){.key_size = site->key_size,
                                 .inherited = !site_key_is_overflow(&site->key),
                                 .key = site->key,
                                 .quick_live = site->quick_live,
                                 .live = site->live,
                                 .charged = site->charged,
                                 .largest = site->largest,
                                 .blocks = site->blocks,
                                 .most_touched = LEDGER_UNKNOWN,
                                 .ages = site->ages};
    site->visit = visit_begin_site(site);
}
