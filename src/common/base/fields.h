// Sums and compares small keys that are made of uint32_t fields. Both read a field at a time: a
// wider load has to wait when it spans two stores that have just built the key.
#pragma once

#include "common/base/base.h"

static inline uint64_t fields_sum(const void *key, size_t size) {
    const uint32_t *fields = key;
    uint64_t sum = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < size / sizeof *fields; i++)
        sum += fields[i];
    return sum;
}

static inline bool fields_equal(const void *a, const void *b, size_t size) {
    const uint32_t *left = a;
    const uint32_t *right = b;
#pragma GCC unroll 16
    for (size_t i = 0; i < size / sizeof *left; i++)
        if (left[i] != right[i])
            return false;
    return true;
}
