// Takes memory from a scope's heap and gives it back, with the upkeep that either can call for.
#pragma once

#include "preload/state/thread.h"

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
