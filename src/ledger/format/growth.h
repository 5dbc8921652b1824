// The records of the ledger that tell a leak from other growth. format.h has the rules.
//
// A *call* is one from the program to a VM's function, or to a kernel outside any VM. The count of
// those that have ended is a clock. A block's *stamp* is that count when the block was allocated,
// or when a kernel last got it. A *cohort* is a site's live blocks whose stamps lie close together.
//
// A leak leaves blocks behind at many stamps, and they then lie idle for longer than nearly all
// that the site has freed or used again. What is freed after the last call is teardown, so a free
// stays *late* until another call has ended.
#pragma once

#include "ledger/format/format.h"

enum { LEDGER_AGE_BUCKETS = 32, LEDGER_IDLE_CLASSES = 32, LEDGER_PROGRESS_POINTS = 64 };

// A site gets this once its blocks have different stamps. Cohort `i` has the stamps whose
// `stamp >> shift` is `first + i`.
struct ledger_age_buckets {
    ledger_ref owner; // a site or a host site
    uint32_t shift;
    uint64_t first;
    struct ledger_amount live[LEDGER_AGE_BUCKETS], late[LEDGER_AGE_BUCKETS];

    // How many blocks were used or freed after they had lain idle, by the place of the highest bit
    // in that count of calls. It leaves out the late ones, and those that were hardly idle.
    uint64_t returns[LEDGER_IDLE_CLASSES];

    uint64_t history[LEDGER_PROGRESS_POINTS]; // the owner's live bytes at each point of progress
};

// The process's figures at the end of a call. The points are evenly spaced in calls. A process that
// has made no call has one point, for its first fork, or none.
struct ledger_progress {
    uint64_t calls, time;
    uint64_t held, rss, data;   // the CPU's. `data` is the address space that may be written
    uint64_t in_use;            // on all devices
    uint64_t host_in_use;       // in blocks and anonymous mappings
    uint64_t anonymous, shared; // of `rss`
    uint64_t peak_rss;          // the kernel's high-water mark
    uint64_t idle;              // held and not in use, on all devices
    uint64_t work;              // as in a site
};
