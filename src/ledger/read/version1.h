// Migrates a ledger of version 1 as it is read.
#pragma once

#include "common/base/error.h"
#include "ledger/read/contents.h"

// Checks the sizes in the file, and adds its header and records to `ledger`.
bool version1_read(const char *file, size_t size, struct ledger_contents *ledger,
                   struct error *error);
