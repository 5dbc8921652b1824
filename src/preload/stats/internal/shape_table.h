// Counts live blocks by shape and dtype, with each shape's share of its device's peak.
// A shape is known by its number. 0 stands for one that had no room, and counts nothing.
#pragma once

#include "ledger/format/format.h"

// The number holds for as long as the shape has a block, and otherwise until the next call.
uint16_t shape_table_get(uint32_t device, const struct ledger_block *block);

// `at_peak`: the change holds for the latest peak too.
void shape_table_count(uint16_t number, int blocks, bool at_peak);
