// Labels VM storage with the name of the first kernel that its thread runs after allocating it.
// Until then the block is *waiting*. The VM allocates between kernels and always from the same
// native stack, so nothing else tells its blocks apart.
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

// Adds a block that event_alloc has just counted. The list must not be full.
void labels_add(struct labels *labels, const struct block *block, uint64_t epoch,
                const struct ledger_block *description);

static inline bool labels_full(const struct labels *labels) {
    return labels->count == LABELS_WAITING;
}

// Fills in the shape and dtype of `block` if the kernel takes `pointer` as an argument.
typedef void labels_describer(const void *arguments, const void *pointer,
                              struct ledger_block *block);

// Moves the waiting blocks that are still live to the operator `op`, and empties the list. With
// `op` 0 they stay unlabelled. `describe` may be NULL.
void labels_resolve(struct labels *labels, ledger_ref op, labels_describer *describe,
                    const void *arguments);
