// The list of scopes. Each ties a scope's entry in the ledger to the heap that serves it, and is
// never destroyed.
#pragma once

#include "common/base/device.h"
#include "ledger/format/format.h"
#include "preload/alloc/heap.h"

enum { SCOPES_MAX_HEAPS = ARENA_MAX };

struct scope {
    struct heap *heap; // NULL: TVM allocates
    uint8_t index;     // in the ledger
    uint8_t heap_index;
    bool has_freed; // one of its heap's blocks in the block table has been freed
    struct device device;
    enum ledger_role role;
    char mem_scope[LEDGER_NAME_BYTES];
    size_t heap_held; // heap_held as last copied to the ledger
};

static inline bool scopes_has_arena(const struct scope *scope) {
    return scope->heap && heap_has_arena(scope->heap);
}

// A NULL or empty `mem_scope` is "global" too.
bool scopes_is_global(const char *mem_scope);

// NULL if there is none yet. Needs no lock.
struct scope *scopes_find(struct device device, enum ledger_role role, const char *mem_scope);

// As scopes_find, but makes the scope if it is new. NULL if there is no room.
struct scope *scopes_add(struct device device, enum ledger_role role, const char *mem_scope);

struct scope *scopes_at(unsigned index);
unsigned scopes_count(void);

// Calls heap_forget_peak on the heaps of this role. Call where TVM's pools for the role would have
// released their blocks. May take the lock.
void scopes_forget_peaks(enum ledger_role role);

// Has a heap's held size changed since scopes_update_held? Needs no lock.
bool scopes_held_changed(void);

// Copies the heaps' held sizes into the ledger.
void scopes_update_held(void);
