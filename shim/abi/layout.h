// Which vtable slot holds which method. Each answer is checked against the binary; where it cannot
// be, there is no answer.
#pragma once

#include "common/os/image.h"

// 0 stands for a method that this version lacks.
struct device_layout {
    int length, flat, scoped, free, alloc_workspace, free_workspace, current_stream;
};

struct allocator_layout {
    int flat, shaped, free, clear, used;
    bool takes_device;
};

// From the exported vtable of DeviceAPI, if `image` has one.
bool layout_from_base(const struct image *image, struct device_layout *layout);

// From the code behind CPUDeviceAPI's vtable.
bool layout_from_cpu(const struct image *image, void *const *vtable, struct device_layout *layout);

// For the NaiveAllocator or PooledAllocator of a runtime with this device layout.
const struct allocator_layout *layout_of_allocator(const struct device_layout *device, int length,
                                                   bool pooled);
