// Hash tables of the blocks that a snapshot goes through: every large block, and a sample of the
// host's small ones. The tables need the lock; picking the sample does not.
#pragma once

#include "common/base/hash.h"
#include "ledger/format/format.h"

#define WATCHED_MIN_BYTES (64 * KIB)

struct watched {
    void *pointer;
    uint64_t size;
    ledger_ref host_site;
    uint32_t last_use; // as for host_sites_alloc
    uint16_t forks;    // page_count_forks when it was allocated
    bool is_full;      // it was wholly resident when last checked
};

// Starts zeroed. A pointer to an entry is valid until the table next changes.
struct watched_table {
    struct watched *entries;
    size_t capacity, count;
};

// TVM's CPU blocks that have a large backing, and the blocks from malloc.
extern struct watched_table watched_of_tvm, watched_of_host;

// The pointer must not be in the table. False if there is no memory.
bool watched_add(struct watched_table *table, struct watched entry);

// NULL if it is not there.
struct watched *watched_find(const struct watched_table *table, const void *pointer);
void watched_remove(struct watched_table *table, struct watched *entry);

// The first entry after `entry`, or the first of all if that is NULL. NULL after the last.
struct watched *watched_next(const struct watched_table *table, struct watched *entry);

// On average one small block is sampled for each interval of this many bytes that a thread
// allocates. It counts for the whole interval.
#define WATCHED_SAMPLE_INTERVAL (512 * KIB)

// One thread's progress toward its next sampled block. Starts zeroed.
struct watched_sampler {
    int64_t countdown; // the bytes until the next sample
    uint64_t draws;
};

// The fast check for each small block. If it returns true, watched_sample_confirm decides.
static inline bool watched_sample_due(struct watched_sampler *sampler, size_t size) {
    return (sampler->countdown -= (int64_t)size) < 0;
}

// Starts the next interval, and returns whether the block is sampled. Intervals vary in length, or
// a loop could have the same one of its blocks picked every time. A thread's first call samples
// nothing: it only picks a random starting point from `seed`.
static inline bool watched_sample_confirm(struct watched_sampler *sampler, uint64_t seed) {
    bool first = !sampler->draws;
    uint64_t random = hash_word(hash_word(seed, sampler->draws++), 0) % WATCHED_SAMPLE_INTERVAL;
    sampler->countdown += (int64_t)(random + (first ? 0 : WATCHED_SAMPLE_INTERVAL / 2));
    return !first;
}
