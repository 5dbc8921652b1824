// The ledger records that tell a leak from other growth. format.h has the rules for all records.
//
// A *call* is a call from the program to a VM function, or to a kernel outside any VM. The number
// of finished calls serves as a clock. A block's *last use* is that number when the block was
// allocated, or when it was last passed to a kernel. An *age bucket* counts the live blocks of a
// site whose last uses are close together.
//
// A leak leaves blocks behind in many different calls, and they stay idle for longer than nearly
// all the blocks that the site has freed or reused. Frees after the last call are only shutdown,
// and prove nothing. So a free is counted apart, as *late*, until another call has ended.
#pragma once

#include "ledger/format/format.h"

enum { LEDGER_AGE_BUCKETS = 32, LEDGER_IDLE_CLASSES = 32, LEDGER_PROGRESS_POINTS = 64 };

// A site gets this record once its blocks differ in their last use. Bucket `i` holds the blocks for
// which `last_use >> shift` is `first + i`.
struct ledger_age_buckets {
    ledger_ref owner; // a site or a host site
    uint32_t shift;
    uint64_t first;
    struct ledger_amount live[LEDGER_AGE_BUCKETS], late[LEDGER_AGE_BUCKETS];

    // A histogram of how many calls blocks were idle before they were used or freed, indexed by
    // log2 of that number. It leaves out late frees, and idle times up to AGE_BUCKETS_IGNORED_IDLE.
    uint64_t returns[LEDGER_IDLE_CLASSES];

    uint64_t history[LEDGER_PROGRESS_POINTS]; // the owner's live bytes at each ledger_progress
};

// The process's figures at the end of a call. These points are evenly spaced in calls. A process
// that has made no call has at most one point, taken at its first fork.
struct ledger_progress {
    uint64_t calls, time;
    uint64_t held, rss, data;   // the CPU's. `data` is the private writable address space
    uint64_t in_use;            // on all devices
    uint64_t host_in_use;       // in blocks and anonymous mappings
    uint64_t anonymous, shared; // parts of `rss`
    uint64_t peak_rss;          // the kernel's high-water mark
    uint64_t idle;              // held and not in use, on all devices
    uint64_t work;              // as in a site
};
