// A device, laid out as DLPack's DLDevice.
#pragma once

#include "base/base.h"

enum { DEVICE_CPU = 1 };

struct device {
    int32_t type, id;
};

static inline bool device_equal(struct device a, struct device b) {
    return a.type == b.type && a.id == b.id;
}
