// A run's figures for the devices other than the CPU. What one process calls cuda:0 can be
// another's cuda:1, or a card of its own, so they are joined by the physical card.
//
// A run calls a card by a name that one of its processes used, so the name means the same on any
// machine. If a fuller card has that name already, it becomes "cuda:0 #2".
#pragma once

#include "tool/analysis/run/run_join.h"

struct run_card {
    const char *name;
    bool is_named; // the ledgers identify it; if not, it stands for all unidentified devices of one
                   // index
    struct run_devices own;
    struct run_devices possible; // those, and all others that may be on the same card
    uint64_t peak;               // in use
};

struct run_cards {
    LIST_OF(struct run_card);
};

struct run_cards run_cards_find(struct region *region, const struct run_processes *processes);

// The most that the driver had added to the device's blocks at one moment.
uint64_t run_cards_rounding(struct run_device device);

// Gives the report's run its cards.
void run_cards_add(struct report *report, const struct run_processes *processes);

// For a gate: widens each peak to its whole possible range, and includes the report's own figures.
void run_cards_include_own(struct report *report);

// The name of the baseline's device to compare with the run's device `name`. The baseline may have
// no device of that name.
const char *run_cards_counterpart(const struct report_run *baseline, const struct report_run *run,
                                  const char *name);

// The name that processes have for it, without any " #2".
char *run_cards_own_name(const char *name);
