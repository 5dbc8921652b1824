// The diagnosis. docs/report.md states each rule for users.
#pragma once

#include "report/sites.h"

void findings_add(const struct ledger_contents *ledger, const struct sites *sites, json_t *report);

// Kernel calls on all threads.
uint64_t findings_kernel_calls(const struct ledger_contents *ledger);
