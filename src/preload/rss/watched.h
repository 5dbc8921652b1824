// The blocks whose pages a snapshot asks the kernel about, by their address: the large ones, and
// the host's samples of small ones. Everything here needs the lock.
#pragma once

#include "common/base/hash.h"
#include "ledger/format/format.h"

#define WATCHED_MIN_BYTES (64 * KIB)

struct watched {
    void *pointer;
    uint64_t size;
    ledger_ref host_site;
    uint32_t last_use; // as for host_sites_alloc
    uint16_t forks;    // how many the process had seen when it was allocated
    bool is_full;      // it was wholly resident when last asked about
};

// Starts zeroed. An entry's address lasts until the table next changes.
struct watched_table {
    struct watched *entries;
    size_t capacity, count;
};

// Those of TVM's blocks whose backing is large, and those from malloc.
extern struct watched_table watched_of_tvm, watched_of_host;

// The pointer must not be in the table. False if there is no memory.
bool watched_add(struct watched_table *table, struct watched entry);

// NULL if it is not there.
struct watched *watched_find(const struct watched_table *table, const void *pointer);
void watched_remove(struct watched_table *table, struct watched *entry);

// The first entry after `entry`, or the first of all if that is NULL. NULL after the last.
struct watched *watched_next(const struct watched_table *table, struct watched *entry);

// Picks which of the host's small blocks to record. One is picked for each so many bytes that a
// thread allocates, and stands for all of them.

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
