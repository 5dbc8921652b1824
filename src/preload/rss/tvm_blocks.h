// Tells the RSS sampler and the table of watched blocks about TVM's blocks on the CPU, as host.h
// does for the host's. Every function needs the lock.
#pragma once

#include "preload/state/blocks.h"

// Call before a block comes into use, and before it goes out of use. The caller must drop the lock
// with sampler_drop_lock.
void tvm_blocks_before_use(struct device device, uint64_t bytes, const struct ledger_site_key *key);
void tvm_blocks_before_end(const struct block *block);

// Call before the block gets this backing.
void tvm_blocks_before_backing(const struct block *block, struct backing backing);
