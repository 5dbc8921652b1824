// What only TVM or a GPU's driver can tell. The hooks hand in the functions that ask them.
#pragma once

#include "common/base/device.h"

struct card_memory {
    uint64_t available, capacity;
};

// Each returns false if it cannot tell, and must be called without the lock.
struct card_probe {
    // The calling thread's current one.
    bool (*stream)(struct device device, uintptr_t *stream);

    // It makes the device the thread's current one, as allocating there does.
    bool (*memory)(struct device device, struct card_memory *memory);
};

extern struct card_probe cards;
