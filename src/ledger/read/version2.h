// Reads a ledger of version 2, from a writer that may be older or newer than this reader.
#pragma once

#include "common/base/error.h"
#include "ledger/read/contents.h"

// Checks the sizes in the file, and adds its header and records to `ledger`.
bool version2_read(const char *file, size_t size, struct ledger_contents *ledger,
                   struct error *error);
