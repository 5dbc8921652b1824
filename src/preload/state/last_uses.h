// Keeps the stamps of TVM's blocks, as ledger/format/growth.h defines them.
//
// A kernel's tensors are only noted as it is called. Their blocks are looked up when the thread
// next holds the lock.
#pragma once

#include "preload/state/blocks.h"

enum { LAST_USES_PENDING = 128 };

// One thread's.
struct last_uses {
    unsigned count;
    struct pending_use {
        const void *pointer;
        struct device device;
        uint64_t last_use;
    } pending[LAST_USES_PENDING];
};

static inline bool last_uses_are_full(const struct last_uses *last_uses) {
    return last_uses->count >= LAST_USES_PENDING;
}

// A kernel gets this tensor. There must be room.
void last_uses_note(struct last_uses *last_uses, struct pending_use use);

// The rest needs the lock, and a block that has a site.

void last_uses_flush(struct last_uses *last_uses);

void last_uses_begin(struct block *block, uint64_t last_use);
void last_uses_end(const struct block *block);

// The block has come to its site from another.
void last_uses_move(const struct block *block, struct ledger_site *from);
