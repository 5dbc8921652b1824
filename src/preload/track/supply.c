// A free, a failure and a new scope can each ask for upkeep, so it is served after those.
#include "preload/track/supply.h"

#include "common/base/log.h"
#include "common/os/lock.h"
#include "preload/track/upkeep.h"

NOINLINE static struct scope *add_scope(struct device device, enum ledger_role role,
                                        const char *mem_scope) {
    struct scope *scope = scopes_add(device, role, mem_scope);
    upkeep_after_heap_use();
    return scope;
}

struct scope *supply_scope(struct device device, enum ledger_role role, const char *mem_scope) {
    ASSERT_UNLOCKED();
    struct scope *scope = scopes_find(device, role, mem_scope);
    return LIKELY(scope) ? scope : add_scope(device, role, mem_scope);
}

void *supply_try_alloc(struct thread *thread, const struct scope *scope, size_t size,
                       size_t alignment, bool kept) {
    if (UNLIKELY(!scope->heap || !heap_is_open(scope->heap)))
        return NULL;
    thread->took_workspace |= scope->role == ROLE_WORKSPACE;
    return heap_alloc(scope->heap, &thread->locals[scope->heap_index], size, alignment, kept);
}

void *supply_alloc(struct thread *thread, const struct scope *scope, size_t size, size_t alignment,
                   bool kept) {
    void *pointer = supply_try_alloc(thread, scope, size, alignment, kept);
    if (LIKELY(pointer))
        upkeep_after_alloc();
    if (LIKELY(pointer) || !scope->heap)
        return pointer;
    if (heap_is_open(scope->heap))
        upkeep_reclaim();
    upkeep_after_heap_use();
    return supply_try_alloc(thread, scope, size, alignment, kept);
}

void supply_free(struct thread *thread, void *pointer, struct backing backing) {
    DEBUG_ASSERT(backing.routed);
    const struct scope *scope = scopes_at(backing.scope);
    struct heap_local *local = thread ? &thread->locals[scope->heap_index] : NULL;
    size_t alignment = (size_t)1 << backing.alignment_log;
    if (UNLIKELY(!heap_free(scope->heap, local, pointer, backing.size, alignment)))
        log_warn("a block was freed that its allocator does not know; it stays held");
    upkeep_after_heap_use();
}
