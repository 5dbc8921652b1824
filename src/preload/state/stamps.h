// Keeps the stamps of TVM's blocks, as ledger/format/growth.h defines them.
//
// A kernel's tensors are only noted as it is called. Their blocks are looked up when the thread
// next holds the lock.
#pragma once

#include "preload/state/blocks.h"

enum { STAMPS_PENDING = 128 };

// One thread's.
struct stamps {
    unsigned count;
    struct stamps_use {
        const void *pointer;
        struct device device;
        uint64_t stamp;
    } pending[STAMPS_PENDING];
};

static inline bool stamps_are_full(const struct stamps *stamps) {
    return stamps->count >= STAMPS_PENDING;
}

// A kernel gets this tensor. There must be room.
void stamps_note_use(struct stamps *stamps, struct stamps_use use);

// The rest needs the lock, and a block that has a site.

void stamps_settle(struct stamps *stamps);

void stamps_begin(struct block *block, uint64_t stamp);
void stamps_end(const struct block *block);

// The block has come to its site from another.
void stamps_move(const struct block *block, struct ledger_site *from);
