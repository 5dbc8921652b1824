// Asks the writer of a ledger for a new phase. format_phases.h has the record.
#pragma once

#include "common/base/error.h"
#include "common/os/os.h"

// `name` must fit. `memory` is the writer's as of now. `is_pooled` is set if the writer has no room
// for a phase of that name, and will count it in LEDGER_LAST_PHASE.
bool marking_send(const char *path, const char *name, struct os_memory memory, bool *is_pooled,
                  struct error *error);
