// Tells the account of the RSS about TVM's blocks on the CPU. All of it needs the lock, and the
// first two need lookout_drop_lock afterwards.
#pragma once

#include "preload/state/blocks.h"

// Call before a block comes into use, and before it goes out of use.
void tvm_blocks_before_use(struct device device, uint64_t bytes, const struct ledger_site_key *key);
void tvm_blocks_before_end(const struct block *block);

// Call before the block gets this backing.
void tvm_blocks_before_backing(const struct block *block, struct backing backing);
