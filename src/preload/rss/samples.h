// Picks which of the host's small blocks to record. One is picked for each so many bytes that a
// thread allocates, and stands for all of them.
#pragma once

#include "common/base/hash.h"

#define SAMPLES_INTERVAL (512 * KIB)

// Starts zeroed.
struct sampler {
    int64_t countdown; // the bytes until the next sample
    uint64_t draws;
};

// Is the block to be looked at more closely? It is then for samples_confirm to say.
static inline bool samples_due(struct sampler *sampler, size_t size) {
    return (sampler->countdown -= (int64_t)size) < 0;
}

// Gaps vary, or a loop would have the same one of its blocks picked every time. A thread's first
// gap is begun at a random point, which `seed` chooses.
static inline bool samples_confirm(struct sampler *sampler, uint64_t seed) {
    bool first = !sampler->draws;
    uint64_t random = hash_word(hash_word(seed, sampler->draws++), 0) % SAMPLES_INTERVAL;
    sampler->countdown += (int64_t)(random + (first ? 0 : SAMPLES_INTERVAL / 2));
    return !first;
}
