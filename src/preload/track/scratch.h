// The fast path for small CPU workspace, here called *scratch*.
//
// A kernel may take and free scratch millions of times a second, on many threads. So these blocks
// bypass the router, the block table and the lock. Each thread keeps its own on a short stack, and
// counts them in counters that no other thread writes.
//
// A block takes this path when its caller has had one at least as large before, and the thread
// stays within its charge (preload/state/charge.h). Otherwise it goes through the router, which
// then calls scratch_record, so that the next one can.
#pragma once

#include "common/base/debug.h"
#include "ledger/write/writer.h"
#include "preload/alloc/bump.h"
#include "preload/kernels/place.h"
#include "preload/stats/events.h"

#define SCRATCH_LIMIT BUMP_LIMIT

enum { SCRATCH_USUAL_ALIGNMENT = 128 }; // enough for the default build of every TVM version

// Of the workspace that tvmem allocates. It starts at the usual one, and only rises.
size_t scratch_alignment(void);
void scratch_require_alignment(size_t alignment);

// The thread's entry for this caller, or NULL if the block must go through the router.
const struct caller *scratch_find_caller(struct device device, size_t size, struct call call);
// For such a caller: allocates from its scope's heap and records, or returns NULL.
void *scratch_try_alloc(const struct caller *caller, size_t size);
// For such a caller: records a block from TVM's pool.
void scratch_record_tvms(const struct caller *caller, void *pointer, size_t size);

enum scratch_freed { SCRATCH_UNKNOWN, SCRATCH_FREED, SCRATCH_FOR_TVM };

// Ends the use of a block that is on this thread's stack, and frees it unless it is TVM's.
enum scratch_freed scratch_free(struct thread *thread, void *pointer);

// Records a block that came through the router; false if it belongs in the block table instead.
// `backing` is NULL unless tvmem allocated it.
bool scratch_record(struct thread *thread, const struct scope *scope, struct caller *caller,
                    const struct ledger_block *block, void *pointer, const struct backing *backing);

// Moves what a failed kernel has left on the stack to the block table, where its age is known.
void scratch_strand(struct thread *thread);

// The rest is the commonest case of all, where the allocator is `bump` and blocks are freed newest
// first. It is inline, so that the hooks make no call for it.

// Can this caller, which has a site, take a block without the lock?
static inline bool scratch_allows(const struct thread *thread, const struct caller *caller,
                                  size_t size) {
    return size <= caller->largest && thread->scratch.live + size <= thread->charge.bytes &&
           thread->scratch.depth < SCRATCH_DEPTH && !callers_are_stale(&thread->callers) &&
           ledger_is_own();
}

// `alignment` is 0 for a block of TVM's. `shared` is as for event_small_alloc.
static inline void scratch_push(struct scratch_stack *stack, const struct caller *caller,
                                void *pointer, size_t size, size_t alignment,
                                enum scratch_source source, bool shared) {
    unsigned depth = stack->depth;
    DEBUG_ASSERT(depth < SCRATCH_DEPTH);
    stack->blocks[depth] =
        (struct scratch_block){.pointer = pointer,
                               .site = caller->site,
                               .scope = caller->scope,
                               .size = (uint32_t)size,
                               .source = source,
                               .alignment_log = alignment ? (uint8_t)__builtin_ctzl(alignment) : 0};
    atomic_signal_fence(memory_order_release); // a signal handler that exits reads the stack
    stack->depth = depth + 1;
    stack->live += size;
    event_small_alloc(caller->site, size, shared);
}

// Serves a caller whose site is the thread's own and whose allocator is `bump`, or returns NULL.
static inline void *scratch_bump(struct thread *thread, const struct caller *caller, size_t size) {
    if (UNLIKELY(!caller->bump || !scratch_allows(thread, caller, size)))
        return NULL;
    void *pointer = bump_push(caller->bump, size, SCRATCH_USUAL_ALIGNMENT);
    if (LIKELY(pointer))
        scratch_push(&thread->scratch, caller, pointer, size, SCRATCH_USUAL_ALIGNMENT,
                     SCRATCH_BY_BUMP, false);
    return pointer;
}

// scratch_try_alloc for such a caller, if it is in its home slot. A search would cost registers.
static inline void *scratch_try_bump(struct device device, size_t size, struct call call) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || !thread->took_workspace))
        return NULL;
    struct caller_key key = place_caller_key(thread, device, call);
    const struct caller *caller = &thread->callers.table[callers_home(&thread->callers, key)];
    return LIKELY(callers_matches(caller, key)) ? scratch_bump(thread, caller, size) : NULL;
}

// scratch_free for such a block, if it is the newest.
static inline bool scratch_try_unbump(void *pointer) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!ledger_is_own() || !thread || !thread->scratch.depth))
        return false;
    struct scratch_stack *stack = &thread->scratch;
    const struct scratch_block *block = &stack->blocks[stack->depth - 1];
    if (UNLIKELY(block->pointer != pointer || block->source != SCRATCH_BY_BUMP ||
                 !bump_pop(pointer)))
        return false;
    stack->depth--;
    stack->live -= block->size;
    event_small_free(block->site, block->size, false);
    return true;
}
