// Works out a run from its ledgers, where `tvmem run` has not stored all of it in them.
#pragma once

#include "report/analysis/run_member.h"
#include "report/symbols/symbols.h"

// Each report was loaded from the path with its index. Where that is a ledger that lacks its whole
// run, this completes the report's `run` from the ledgers in the folders of all the paths.
void gather_runs(const struct reports *reports, char *const *paths, struct symbols *symbols);

// The report of a ledger that the user did not name, or NULL. It also becomes one of `members`,
// unless that is NULL.
struct report *gather_load(const char *path, struct run_members *members, struct symbols *symbols);
