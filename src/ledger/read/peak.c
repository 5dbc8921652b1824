// struct ledger_site explains the epochs.
#include "ledger/read/peak.h"

uint64_t peak_share(const struct ledger_contents *ledger, const struct ledger_site *site) {
    const struct ledger_device *device = &ledger->devices[ledger->scopes[site->key.scope].device];
    return site->epoch == device->epoch ? site->at_peak : site->live + site->charged;
}

bool peak_adds_up(const struct ledger_contents *ledger) {
    struct ledger_level sums[LEDGER_DEVICES] = {0};
    for (size_t i = 0; i < ledger->site_count; i++) {
        const struct ledger_site *site = &ledger->sites[i];
        struct ledger_level *sum = &sums[ledger->scopes[site->key.scope].device];
        sum->counted += site->live + site->charged;
        sum->peak += peak_share(ledger, site);
    }
    for (size_t i = 0; i < ledger->device_count; i++)
        if (sums[i].counted != ledger->devices[i].level.counted ||
            sums[i].peak != ledger->devices[i].level.peak)
            return false;
    return true;
}

uint64_t peak_overshoot(const struct ledger_contents *ledger) {
    uint64_t live = 0;
    for (size_t i = 0; i < ledger->site_count; i++) {
        const struct ledger_site *site = &ledger->sites[i];
        if (ledger->scopes[site->key.scope].device == LEDGER_CPU)
            live += site->live + site->quick_live;
    }
    return excess(live, ledger->devices[LEDGER_CPU].level.peak);
}
