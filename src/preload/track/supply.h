// Takes memory from a scope's heap and gives it back, with the upkeep that either can call for.
#pragma once

#include "preload/state/thread.h"

// Keeps tvmem's heaps from costing the program memory that it would have on stock TVM.

// Gives as much idle memory back to the kernel as this thread can reach.
void supply_reclaim(void);

// The program has just been put under a limit, or may have been.
void supply_check_limits(void);

// Makes way under a limit, if a heap has noticed one.
void supply_after_heap_use(void);

// Finds or makes the scope; NULL if there is no room.
struct scope *supply_scope(struct device device, enum ledger_role role, const char *mem_scope);

// NULL if TVM must allocate: the scope has no heap, or that has no memory. `kept` is as
// for heap_alloc.
void *supply_try_alloc(struct thread *thread, const struct scope *scope, size_t size,
                       size_t alignment, bool kept);

// As supply_try_alloc, but gives idle memory back and tries again before it fails.
void *supply_alloc(struct thread *thread, const struct scope *scope, size_t size, size_t alignment,
                   bool kept);

// `thread` may be NULL.
void supply_free(struct thread *thread, void *pointer, struct backing backing);
