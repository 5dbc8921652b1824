// Says which vtable slot holds which method. A layout is returned only if it can be verified
// against the loaded binary.
#pragma once

#include "common/os/image.h"

// `length` is the number of slots. The other fields are slot numbers, with 0 for a method that this
// version lacks. `flat` is the allocation method that takes a size, and `scoped` or `shaped` is the
// overload that takes a shape and a memory scope.
struct device_layout {
    int length, flat, scoped, free, alloc_workspace, free_workspace, current_stream;
};

struct allocator_layout {
    int flat, shaped, free, clear, used;
    bool takes_device;
};

// Finds the layout from the exported vtable of DeviceAPI, if `image` has one.
bool layout_from_base(const struct image *image, struct device_layout *layout);

// Finds the layout from the machine code of CPUDeviceAPI's methods.
bool layout_from_cpu(const struct image *image, void *const *vtable, struct device_layout *layout);

// The layout of the NaiveAllocator or PooledAllocator in a runtime with this device layout, or
// NULL.
const struct allocator_layout *layout_of_allocator(const struct device_layout *device, int length,
                                                   bool pooled);
