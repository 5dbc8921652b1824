// Python's shutdown frees everything, so what it freed still counts.
#include "tool/analysis/findings/growth/rises.h"

#include "ledger/format/site_key.h"

uint64_t rises_leaked(const struct judge *judge, const struct joined_site *site) {
    const struct ledger_site *sum = &site->sum;
    uint64_t blocks = excess(sum->allocations + sum->blocks_freed_at_exit, sum->frees);
    uint64_t bytes = sum->live + sum->bytes_freed_at_exit;
    if (site_key_is_overflow(&sum->key) || sum->rises < RISES_LEAST || blocks < RISES_LEAST ||
        blocks < sum->rises / 2)
        return 0;
    uint64_t kernels = judge->report->totals.kernel_calls;
    uint64_t rising = excess(sum->last_rise_work, sum->first_rise_work);
    uint64_t since = excess(judge->ledger->totals.allocations + kernels, sum->last_rise_work);
    if (since > rising / 4)
        return 0;
    if (sum->rounds + 1 >= RISES_LEAST)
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
