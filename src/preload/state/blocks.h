// The table from device and pointer to what is known of a block; a GPU handle cannot carry a
// header. An entry's address lasts until the table next changes.
#pragma once

#include "common/base/device.h"
#include "ledger/format/format.h"

// The memory that stands behind a pointer, as the innermost hook saw it. It can be larger than the
// block's use, and it outlasts the use when TVM keeps the block in a pool.
struct backing {
    uint64_t size;
    uint8_t scope, alignment_log;
    bool present;
    bool routed; // from the scope's heap; otherwise from TVM
};

struct block {
    void *pointer;
    struct device device;
    struct backing backing;

    // Its use, as the outermost hook saw it. A block that idles in one of TVM's pools has no site.
    struct ledger_site *site;
    uint64_t size : 48;
    uint64_t shape : 16; // from event_shape_alloc
    uint32_t thread, serial;
    uint32_t last_use; // preload/state/last_uses.h keeps these two
    bool was_passed;   // to a kernel
    uint8_t scope;     // as in the site's key, which a damaged ledger may have lost
};

#define BLOCK_MAX_BYTES (((uint64_t)1 << 48) - 1)

struct block *blocks_find(struct device device, const void *pointer);

// Finds the entry or adds a zeroed one. NULL only when the table is full and cannot grow.
struct block *blocks_add(struct device device, void *pointer);
void blocks_remove(struct block *block);

// The ledger now lies `bytes` further on.
void blocks_rebase(ptrdiff_t bytes);

// Is there ample room? Needs no lock. tvmem hands out its own memory only then, since TVM would
// pass a pointer that is missing from the table to free().
bool blocks_roomy(void);

size_t blocks_table_bytes(void);

// Makes the first table.
void blocks_start(void);
