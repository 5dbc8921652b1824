// Works out a run from its ledgers, where `tvmem run` has not stored all of it in them.
#pragma once

#include "tool/analysis/run/run_process.h"
#include "tool/symbols/symbols.h"

// Gives a report with nothing in it but the run, if a `tvmem run` is still watching that. Else
// NULL.
typedef struct report *gather_live(uint64_t run, struct symbols *symbols);

// Each report was loaded from the path with its index. Where that is a ledger that lacks its whole
// run, this completes the report's `run`: by `ask_live`, or else from the ledgers in the folders of
// all the paths.
void gather_runs(const struct reports *reports, char *const *paths, struct symbols *symbols,
                 gather_live *ask_live);

// The report of a ledger that the user did not name, or NULL. It also becomes one of `processes`,
// unless that is NULL.
struct report *gather_load(const char *path, struct run_processes *processes,
                           struct symbols *symbols);
