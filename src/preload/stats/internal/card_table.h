// Owns the ledger's records of GPU cards, and counts what the driver's rounding adds to the bytes
// that it is asked for. A device is identified by its index. Every function needs the lock.
#pragma once

#include "ledger/format/format.h"

// Only the first record for a device is kept. Blocks from before it are not counted.
void card_table_add(const struct ledger_card *card);

// Call after the device's bytes held have changed by this block.
void card_table_count(uint32_t device, uintptr_t address, int64_t change);

// What the driver has added to the blocks that are held now.
uint64_t card_table_rounding(uint32_t device);
