// Adds up visits. A site's share of a visit's peak is found as for the run's peak: struct
// ledger_site explains the epochs.
#include "ledger/format/visit.h"

// The race is harmless: other threads keep updating their counts of small workspace without the
// lock.
__attribute__((no_sanitize("thread"))) struct ledger_site_visit
visit_begin_site(const struct ledger_site *site) {
    return (struct ledger_site_visit){.allocations = site->allocations + site->small_allocations,
                                      .frees = site->frees + site->small_frees,
                                      .failures = site->failures,
                                      .live = site->live + site->small_live};
}

struct ledger_level_visit visit_begin_level(const struct ledger_level *level, uint64_t time,
                                            uint64_t epoch) {
    return (struct ledger_level_visit){
        .peak = level->counted, .peak_held = level->held, .peak_time = time, .epoch = epoch};
}

static struct ledger_amount share_of_peak(const struct ledger_site *site,
                                          const struct ledger_device *device) {
    if (site->visit.epoch == device->visit.epoch)
        return (struct ledger_amount){.blocks = site->visit.blocks_at_peak,
                                      .bytes = site->visit.at_peak};
    return (struct ledger_amount){.blocks = site->blocks, .bytes = site->live + site->charged};
}

bool visit_involves(const struct ledger_site *site, const struct ledger_device *device) {
    struct ledger_site_visit now = visit_begin_site(site);
    const struct ledger_site_visit *then = &site->visit;
    return now.live || then->live || share_of_peak(site, device).bytes ||
           now.allocations != then->allocations || now.failures != then->failures;
}

// A count can fall during a visit. Storage that was allocated before it, and gets its operator
// during it, moves to another site along with its count.
void visit_add_site(struct ledger_phase_site *sum, const struct ledger_site *site,
                    const struct ledger_device *device, uint64_t earlier_peak) {
    struct ledger_site_visit now = visit_begin_site(site);
    const struct ledger_site_visit *then = &site->visit;
    if (device->visit.peak > earlier_peak) {
        struct ledger_amount share = share_of_peak(site, device);
        sum->at_peak = share.bytes;
        sum->blocks_at_peak = share.blocks;
    }
    sum->allocations += excess(now.allocations, then->allocations);
    sum->frees += excess(now.frees, then->frees);
    sum->failures += excess(now.failures, then->failures);
    sum->growth += now.live - then->live;
    sum->live = now.live;
}

void visit_add_level(struct ledger_phase_level *sum, const struct ledger_level *level,
                     const struct ledger_level_visit *visit) {
    if (visit->peak > sum->peak || !sum->peak_time)
        sum->peak_time = visit->peak_time;
    sum->peak = max_u64(sum->peak, visit->peak);
    sum->peak_held = max_u64(sum->peak_held, visit->peak_held);
    sum->held = level->held;
}

// If the high-water mark has risen since the last reading, the new peak was reached in this phase.
void visit_note_rss(struct ledger_phase *phase, uint64_t rss, uint64_t kernel_peak, uint64_t time) {
    uint64_t highest = kernel_peak > phase->kernel_peak ? max_u64(kernel_peak, rss) : rss;
    if (highest > phase->peak_rss) {
        phase->peak_rss = highest;
        phase->peak_rss_time = time;
    }
    phase->rss = rss;
    phase->kernel_peak = max_u64(phase->kernel_peak, kernel_peak);
}
