// How small workspace counts toward the peak without taking the lock.
//
// The peak is a sum over all threads, so following it block by block would need the lock every
// time. Instead the peak counts, for each thread, the small blocks that were in use when it last
// held the lock. That is the thread's *charge*. It stays counted after those blocks are freed.
//
// While a thread has no more bytes in use than its charge, it cannot be making a new peak, so it
// needs no lock. To go above its charge it takes the lock, and is charged for what it has then:
//
//     event           in use    charge    takes the lock
//     alloc 100       100       100       yes
//     free            0         100       no
//     alloc 60        60        100       no
//     alloc 60        120       120       yes
//
// A thread's charge is also renewed before it records any other block, so with one thread the peak
// is exact. With several it can be too high, by the charges of the threads that had already freed
// their blocks.
//
// For the same reason, a pool thread's share of the peak can be credited to an earlier kernel or
// line, whose block was at least as large.
#pragma once

#include "ledger/format/format.h"

enum { SMALL_STACK_DEPTH = 32 };

enum small_source {
    SMALL_BY_TVM,
    SMALL_BY_HEAP,
    SMALL_BY_BUMP, // from `bump`, so small_try_unbump may free it
};

struct small_block {
    void *pointer;
    struct ledger_site *site;
    uint32_t size;
    uint8_t source, alignment_log, scope;
};

// The small workspace blocks that one thread has in use. preload/track/small_workspace.h has the
// operations.
struct small_stack {
    uint64_t live; // the sum of the blocks' sizes
    unsigned depth;
    struct small_block blocks[SMALL_STACK_DEPTH]; // oldest first
};

struct charge {
    uint64_t bytes;
    unsigned count;
    struct {
        struct ledger_site *site;
        uint64_t size;
    } blocks[SMALL_STACK_DEPTH];
};

// Sets the charge to the blocks that are in use now. Needs the lock.
void charge_renew(struct charge *charge, const struct small_stack *in_use);

// Adjusts the pointers to sites after the ledger's mapping has moved by `bytes`.
void charge_rebase(struct charge *charge, struct small_stack *in_use, ptrdiff_t bytes);
