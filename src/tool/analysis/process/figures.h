// Fills in a report's totals, devices, scopes and timeline.
#pragma once

#include "tool/analysis/process/sites.h"

void figures_add(const struct ledger_contents *ledger, const struct joined_sites *sites,
                 struct report *report);

// Converts a ledger's time to the seconds of a report.
double figures_seconds(uint64_t nanoseconds);

// The steps of figures_add follow. A phase uses them too.

// Of the sites in each scope and on each device. It starts zeroed.
struct tallies {
    struct tally {
        uint64_t allocations, frees, live, at_peak, inherited, inherited_at_peak;
        uint64_t growth; // of a device over a phase; signed, as its two's complement
    } scopes[LEDGER_SCOPES], devices[LEDGER_DEVICES];
};

// `sum` is as in a joined site.
void figures_count(struct tallies *tallies, const struct ledger_contents *ledger,
                   const struct ledger_site *sum);

struct report_totals figures_totals(const struct ledger_contents *ledger,
                                    const struct tallies *tallies);
struct report_scopes figures_scopes(const struct ledger_contents *ledger,
                                    const struct tallies *tallies, struct report *report);
struct report_devices figures_devices(const struct ledger_contents *ledger,
                                      const struct tallies *tallies, struct report *report);
