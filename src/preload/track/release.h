// Records a free, and carries it out if the memory is tvmem's.
#pragma once

#include "common/base/device.h"

enum release {
    RELEASE_USE,       // TVM keeps the memory, or will free it through another hook
    RELEASE_IF_ROUTED, // as RELEASE_USE, but tvmem's own memory is freed: this bypasses a pool
    RELEASE_WORKSPACE, // as RELEASE_IF_ROUTED, for this thread's workspace alone
    RELEASE_ALL,
};

// Returns true if tvmem freed the block. Otherwise the hook must pass it to TVM.
bool release_block(struct device device, void *pointer, enum release how);
