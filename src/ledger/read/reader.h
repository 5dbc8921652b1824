// Reads a ledger of any version into private memory and checks it, and finds the other ledgers of
// its run.
#pragma once

#include "common/base/error.h"
#include "ledger/format/format.h"
#include "ledger/read/contents.h"

#include <stdio.h>

// Reads from the start of `stream`. Both return NULL on failure; contents_free frees the result.
struct ledger_contents *ledger_read(FILE *stream, struct error *error);
struct ledger_contents *ledger_read_path(const char *path, struct error *error);

// For a path that the user did not give. These refuse anything but a regular file, and never block
// on a FIFO. `flags` are as for open.
FILE *ledger_open_regular(const char *path, int flags, struct error *error);
struct ledger_contents *ledger_read_regular(const char *path, struct error *error);

// The run id in the header of the ledger at `path`. 0 for any other file, and for a pipe.
uint64_t ledger_run_of(const char *path);

typedef void ledger_path_visitor(const char *path, void *context);

// Visits each file in `folder` whose header has this run id. The rest of such a file may be
// damaged. `folder` ends in a slash.
void ledger_each_of_run(const char *folder, uint64_t run, ledger_path_visitor *visit,
                        void *context);
