// The user's limit on CPU tensors and storage. Workspace is never refused. Needs no lock.
#pragma once

#include "common/base/device.h"
#include "ledger/format/format.h"

bool limit_applies(struct device device, enum ledger_role role);

// Counts the bytes against the limit, unless they would pass it.
bool limit_take(uint64_t bytes);
void limit_give_back(uint64_t bytes);
