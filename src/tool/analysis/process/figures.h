// Fills in a report's totals, devices, scopes and timeline.
#pragma once

#include "tool/analysis/process/sites.h"

void figures_add(const struct ledger_contents *ledger, const struct joined_sites *sites,
                 struct report *report);

// Converts a ledger's time to the seconds of a report.
double figures_seconds(uint64_t nanoseconds);

// The steps of figures_add follow. A phase uses them too.

// The sums over the sites in each scope and on each device. It starts zeroed.
struct tallies {
    struct tally {
        struct counts all, inherited;
        uint64_t growth; // of a device over a phase; signed, as its two's complement
    } scopes[LEDGER_SCOPES], devices[LEDGER_DEVICES];
};

// Adds figures of this site, over the whole run or in a phase.
void figures_count(struct tallies *tallies, const struct ledger_contents *ledger,
                   const struct joined_site *site, const struct counts *counts);

struct report_totals figures_totals(const struct ledger_contents *ledger,
                                    const struct tallies *tallies);
struct report_scopes figures_scopes(const struct ledger_contents *ledger,
                                    const struct tallies *tallies, struct report *report);
struct report_devices figures_devices(const struct ledger_contents *ledger,
                                      const struct tallies *tallies, struct report *report);
