// Finds the ledgers of one run in a folder.
#pragma once

#include "ledger/format/format.h"

// The run that the header of the ledger at `path` names. 0 for any other file, and for a pipe.
uint64_t neighbours_run_of(const char *path);

typedef void neighbours_visitor(const char *path, void *context);

// Visits each file whose header names this run. The rest of such a file may be damaged. `folder`
// ends in a slash.
void neighbours_each(const char *folder, uint64_t run, neighbours_visitor *visit, void *context);
