// Owns the ledger's cards, and counts what their driver takes beyond the bytes that it is asked
// for. A device is known by its index. All of it needs the lock.
#pragma once

#include "ledger/format/format.h"

// Only a device's first card counts. Until then its blocks are left out.
void card_table_add(const struct ledger_card *card);

// Call after the device's bytes held have changed by this block.
void card_table_count(uint32_t device, uintptr_t address, int64_t change);

// What the driver has added to the blocks that are held now.
uint64_t card_table_rounding(uint32_t device);
