// A device, laid out as DLPack's DLDevice.
#pragma once

#include "common/base/base.h"

enum { DEVICE_CPU = 1, DEVICE_CUDA = 2, DEVICE_OPENCL = 4, DEVICE_VULKAN = 7, DEVICE_ROCM = 10 };

struct device {
    int32_t type, id;
};

static inline bool device_equal(struct device a, struct device b) {
    return a.type == b.type && a.id == b.id;
}

// Is this one of the GPU types whose streams and pools tvmem understands?
static inline bool device_is_gpu(int32_t type) {
    return type == DEVICE_CUDA || type == DEVICE_OPENCL || type == DEVICE_VULKAN ||
           type == DEVICE_ROCM;
}
