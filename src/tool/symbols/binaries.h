// Finds the file of a recorded module, and opens it with elfutils.
#pragma once

#include "ledger/read/contents.h"

#include <elfutils/libdwfl.h>

enum module_state { MODULE_READ, MODULE_MISSING, MODULE_CHANGED, MODULE_OTHER_COPY };

// From now on each file is first looked for in a copy of another machine's files.
void binaries_set_sysroot(const char *directory);

// Those that are open. Starts zeroed.
struct binaries {
    struct binary *first;
};

// Sets `found` only for MODULE_READ: the file must be the very build that was recorded.
enum module_state binaries_find(struct binaries *binaries, const char *path,
                                const struct ledger_module *module, Dwfl_Module **found);
void binaries_close(struct binaries *binaries);
