// Enters a block's use and its backing in the block table, and tells the statistics of both.
#pragma once

#include "common/base/device.h"
#include "preload/track/request.h"

// These take the lock.

// The request, which has a scope, has ended with this block.
void uses_record(struct request *request, void *pointer);

// Of the site that the request belongs to, which takes its stacks.
struct ledger_site_key uses_key_of(const struct request *request);

// Enters the request's unfiled memory, if it has any, as held. Usually that waits for uses_record,
// to share one turn of the lock.
void uses_record_backing(struct request *request);

// These need the lock.

// Does nothing if the block is not in use. `at_exit` is as for event_free.

// Records a free, and carries it out if the memory is tvmem's.

enum release {
    RELEASE_USE,       // TVM keeps the memory, or will free it through another hook
    RELEASE_IF_ROUTED, // as RELEASE_USE, but tvmem's own memory is freed: this bypasses a pool
    RELEASE_WORKSPACE, // as RELEASE_IF_ROUTED, for this thread's workspace alone
    RELEASE_ALL,
};

// Returns true if tvmem freed the block. Otherwise the hook must pass it to TVM.
bool release_block(struct device device, void *pointer, enum release how);
