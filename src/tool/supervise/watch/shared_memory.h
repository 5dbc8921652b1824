// Counts the shared memory of a run once, mapped or not: memfds, System V segments, shared
// anonymous mappings, and files on tmpfs such as those in /dev/shm. A container's limit counts all
// of these, while a process's RSS has only the pages that it maps.
//
// A *scan* finds the objects and their sizes. One that a process of the run has open for writing
// is the run's. A file that nobody was seen to have open is the run's as far as the run has written
// that much meanwhile. Of anyone else's, only the pages that the run maps count.
#pragma once

#include "tool/supervise/watch/tmpfs.h"
#include "tool/supervise/watch/tree.h"

enum { SHARED_MEMORY_SLOTS = 1 << 17 };

struct shared_object {
    uint64_t scan; // the slot is free unless this is its table's
    uint64_t device, inode;
    bool is_held;             // the run has been seen to have it open for writing, or to create it
    bool is_sized, was_sized; // in this scan, and in the one before
    bool is_new;              // it was made after the run began
    uint64_t bytes, own, grown;
    uint64_t pending;   // its growth since the scan before
    uint64_t unclaimed; // what of that the next scan may yet put down to the run

    // Where its size cannot be asked, or it is not the run's.
    pid_t reader; // the process that `rss` is of
    uint64_t length, rss, pss_sum, mapped;
};

struct shared_memory {
    struct tmpfs tmpfs;
    uint64_t used[TMPFS_MAX_MOUNTS]; // at the last scan
    bool has_files[TMPFS_MAX_MOUNTS];
    const char *directory;
    uint64_t fallocated; // as its notes last had it
    uint64_t start;      // in nanoseconds since 1970

    struct shared_table {
        uint64_t scan;
        size_t count;
        uint32_t order[SHARED_MEMORY_SLOTS / 2];
        struct shared_object slots[SHARED_MEMORY_SLOTS];
    } tables[2]; // of the last scan and the one before, by the last bit of their number
    uint64_t scans;
    bool is_full;

    uint64_t bytes;  // at the last scan
    uint64_t unseen; // what mappings of unknown size may have had besides
    bool maps_others;

    // The whole machine's shared memory: now, at the last scan, and its lows since that and ever.
    uint64_t machine, machine_scanned, machine_low, machine_lowest;

    // Since the last scan: what the run may have written, and has newly mapped.
    uint64_t written, faulted, newly_mapped;
    uint64_t moved_scan; // the first scan after a process's mapped bytes last changed
    uint64_t spare;      // of the run's writing before the last scan, what no file has taken
};

// Call on a zeroed struct, before the command starts. `directory` has the run's notes, and must
// last.
void shared_memory_prepare(struct shared_memory *shared, const char *directory);

// After each poll of the tree. Returns by how much the last scan may be out of date.
uint64_t shared_memory_poll(struct shared_memory *shared, struct tree *tree);

void shared_memory_scan(struct shared_memory *shared, struct tree *tree);

struct shared_memory_sum {
    uint64_t bytes, error_bound;
};

struct shared_memory_sum shared_memory_estimate(const struct shared_memory *shared,
                                                const struct tree *tree);
