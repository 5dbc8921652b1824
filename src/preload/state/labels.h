// Gives VM storage the name of the first kernel that its thread runs after it. The VM allocates
// between kernels and always from one native stack, so nothing else tells storage apart.
#pragma once

#include "preload/state/blocks.h"

enum { LABELS_WAITING = 128 };

struct waiting_block {
    void *pointer;
    struct device device;
    uint32_t serial;
    uint64_t epoch; // from event_alloc
    struct ledger_site *site;
    struct ledger_block description;
};

struct labels {
    unsigned count;
    struct waiting_block waiting[LABELS_WAITING];
};

// `block` is in use and has just been counted. There must be room.
void labels_add(struct labels *labels, const struct block *block, uint64_t epoch,
                const struct ledger_block *description);

static inline bool labels_full(const struct labels *labels) {
    return labels->count == LABELS_WAITING;
}

// Fills in the shape and dtype of `block` if the kernel takes `pointer` as an argument.
typedef void labels_describer(const void *arguments, const void *pointer,
                              struct ledger_block *block);

// Moves the waiting blocks that are still live to `op`; with `op` 0 they stay unnamed.
// `describe` may be NULL.
void labels_resolve(struct labels *labels, ledger_ref op, labels_describer *describe,
                    const void *arguments);
