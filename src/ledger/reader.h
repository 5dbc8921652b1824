// Reads a ledger of any version into private memory, and checks it.
#pragma once

#include "base/error.h"
#include "ledger/contents.h"

#include <stdio.h>

// Reads from the start of `stream`. Both return NULL on failure; contents_free frees the result.
struct ledger_contents *ledger_read(FILE *stream, struct error *error);
struct ledger_contents *ledger_read_path(const char *path, struct error *error);
