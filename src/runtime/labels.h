// Gives VM storage the name of the first kernel that its thread runs after it. The VM allocates
// between kernels and always from one native stack, so nothing else tells storage apart.
#pragma once

#include "runtime/blocks.h"

enum { LABELS_WAITING = 128 };

struct waiting_block {
    void *pointer;
    struct device device;
    uint32_t serial;
    uint64_t epoch; // from event_alloc
    struct ledger_site *site;
    struct ledger_block block;
};

struct labels {
    unsigned count;
    struct waiting_block waiting[LABELS_WAITING];
};

struct thread;

// Fills in the shape and dtype of `block` if the kernel takes `pointer` as an argument.
typedef void labels_describer(const void *arguments, const void *pointer,
                              struct ledger_block *block);

// Moves the waiting blocks that are still live to `op`; with `op` 0 they stay unnamed.
// `describe` may be NULL. Call without the lock.
void labels_resolve(struct thread *thread, ledger_ref op, labels_describer *describe,
                    const void *arguments);
