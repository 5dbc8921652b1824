// Hashes and compares keys for in-memory tables. The hash is fast, and not cryptographic.
#pragma once

#include "common/base/base.h"

#include <string.h>

static inline uint64_t hash_word(uint64_t seed, uint64_t word) {
    __uint128_t product = (__uint128_t)(seed ^ word ^ 0x2545f4914f6cdd1dU) * 0x9e3779b97f4a7c15U;
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static inline uint64_t hash_bytes(uint64_t seed, const void *data, size_t size) {
    const char *bytes = data;
    uint64_t word = 0;
    seed = hash_word(seed, size);
    // Long inputs, such as stacks, take one multiplication per two words.
    for (uint64_t pair[2]; size >= 2 * sizeof pair; size -= sizeof pair, bytes += sizeof pair) {
        memcpy(pair, bytes, sizeof pair);
        __uint128_t product = (__uint128_t)(pair[0] ^ 0xc2b2ae3d27d4eb4fU) * (pair[1] ^ seed);
        seed = (uint64_t)(product >> 64) ^ (uint64_t)product;
    }
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        seed = hash_word(seed, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | (uint8_t)bytes[size - 1];
    return hash_word(seed, word);
}

// hash_sum_fields and hash_fields_equal are for small keys made of uint32_t fields. They read one
// field at a time, because a wider load stalls when it spans two stores that have just built the
// key.

static inline uint64_t hash_sum_fields(const void *key, size_t size) {
    const uint32_t *fields = key;
    uint64_t sum = 0;
#pragma GCC unroll 16
    for (size_t i = 0; i < size / sizeof *fields; i++)
        sum += fields[i];
    return sum;
}

static inline bool hash_fields_equal(const void *a, const void *b, size_t size) {
    const uint32_t *left = a;
    const uint32_t *right = b;
#pragma GCC unroll 16
    for (size_t i = 0; i < size / sizeof *left; i++)
        if (left[i] != right[i])
            return false;
    return true;
}
