// Records allocations and frees in the block table and the statistics. A block has two lifetimes:
// its *use*, from the program's allocation to its free, and its *backing*, the memory behind it,
// which lasts longer if TVM pools it. These functions take the lock.
#pragma once

#include "common/base/device.h"
#include "preload/track/request.h"

// Records the block that the request has ended with. The request must have a scope.
void uses_record(struct request *request, void *pointer);

// The key of the request's site. Unwinds the stacks.
struct ledger_site_key uses_key_of(const struct request *request);

// Records the request's pending memory, if it has any, as held. Usually that is left to
// uses_record, so that the lock is taken only once.
void uses_record_backing(struct request *request);

enum release {
    RELEASE_USE,       // TVM keeps the memory, or will free it through another hook
    RELEASE_IF_ROUTED, // as RELEASE_USE, but a routed block is freed, bypassing TVM's pool
    RELEASE_WORKSPACE, // as RELEASE_IF_ROUTED, for this thread's workspace only
    RELEASE_ALL,
};

// Records a free, and frees the memory if tvmem allocated it. Returns true in that case. Otherwise
// the hook must pass the pointer to TVM, as for any that is not in the block table.
bool uses_release(struct device device, void *pointer, enum release how);
