// The blocks whose pages a snapshot asks the kernel about, by their address: the large ones, and
// the host's samples of small ones. Everything here needs the lock.
#pragma once

#include "ledger/format/format.h"

#define WATCHED_LEAST_BYTES (64 * KIB)

struct watched {
    void *pointer;
    uint64_t size;
    ledger_ref host_site;
    uint32_t stamp; // as for host_sites_alloc
    uint16_t forks; // how many the process had seen when it was allocated
    bool is_full;   // it was wholly resident when last asked about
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
