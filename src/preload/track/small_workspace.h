// The fast path for *small workspace*: CPU workspace blocks below SMALL_LIMIT.
//
// A kernel may allocate and free these millions of times a second, on many threads. So they bypass
// the router, the block table and the lock. Each thread keeps its blocks on a short stack, and
// counts them in counters that no other thread writes.
//
// A block takes this path if its caller has had one at least as large before, and the thread stays
// within its charge (preload/state/charge.h). Any other block goes through the router, which calls
// small_record so that the next one can take this path.
#pragma once

#include "common/base/debug.h"
#include "ledger/write/writer.h"
#include "preload/alloc/bump.h"
#include "preload/kernels/place.h"
#include "preload/stats/events.h"

#define SMALL_LIMIT BUMP_LIMIT

enum { SMALL_USUAL_ALIGNMENT = 128 }; // enough for the default build of every TVM version

// The alignment of the workspace that tvmem allocates. It starts at SMALL_USUAL_ALIGNMENT, and only
// rises.
size_t small_alignment(void);
void small_require_alignment(size_t alignment);

// The thread's entry for this caller, or NULL if the block must go through the router.
const struct caller *small_find_caller(struct device device, size_t size, struct call call);
// For a caller from small_find_caller: allocates from its scope's heap and records the block, or
// returns NULL.
void *small_try_alloc(const struct caller *caller, size_t size);
// For a caller from small_find_caller: records a block that TVM's pool has supplied.
void small_record_from_tvm(const struct caller *caller, void *pointer, size_t size);

enum small_freed { SMALL_UNKNOWN, SMALL_FREED, SMALL_FOR_TVM };

// Ends the use of a block that is on this thread's stack, and frees it unless it is TVM's.
enum small_freed small_free(struct thread *thread, void *pointer);

// Records a block that came through the router; false if it belongs in the block table instead.
// `backing` is NULL unless tvmem allocated it.
bool small_record(struct thread *thread, const struct scope *scope, struct caller *caller,
                  const struct ledger_block *block, void *pointer, const struct backing *backing);

// Moves the blocks that a failed kernel has left on the stack to the block table, which tracks
// their age.
void small_move_to_table(struct thread *thread);

// The rest handles the commonest case: the allocator is `bump`, and blocks are freed newest first.
// It is inline, so that the hooks make no function call for it.

// Can this caller, which has a site, take a block without the lock?
static inline bool small_allows(const struct thread *thread, const struct caller *caller,
                                size_t size) {
    return size <= caller->largest && thread->small.live + size <= thread->charge.bytes &&
           thread->small.depth < SMALL_STACK_DEPTH && !callers_are_stale(&thread->callers) &&
           ledger_is_own();
}

// `alignment` is 0 for a block of TVM's. `shared` is as for event_small_alloc.
static inline void small_push(struct small_stack *stack, const struct caller *caller, void *pointer,
                              size_t size, size_t alignment, enum small_source source,
                              bool shared) {
    unsigned depth = stack->depth;
    DEBUG_ASSERT(depth < SMALL_STACK_DEPTH);
    stack->blocks[depth] =
        (struct small_block){.pointer = pointer,
                             .site = caller->site,
                             .scope = caller->scope,
                             .size = (uint32_t)size,
                             .source = source,
                             .alignment_log = alignment ? (uint8_t)__builtin_ctzl(alignment) : 0};
    atomic_signal_fence(memory_order_release); // an exit from a signal handler reads the stack
    stack->depth = depth + 1;
    stack->live += size;
    event_small_alloc(caller->site, size, shared);
}

// Allocates for a caller that uses `bump` and whose site no other thread writes, or returns NULL.
static inline void *small_bump(struct thread *thread, const struct caller *caller, size_t size) {
    if (UNLIKELY(!caller->bump || !small_allows(thread, caller, size)))
        return NULL;
    void *pointer = bump_push(caller->bump, size, SMALL_USUAL_ALIGNMENT);
    if (LIKELY(pointer))
        small_push(&thread->small, caller, pointer, size, SMALL_USUAL_ALIGNMENT, SMALL_BY_BUMP,
                   false);
    return pointer;
}

// The inline form of small_find_caller and small_try_alloc. It checks only the caller's home slot,
// because a probe loop would cost registers.
static inline void *small_try_bump(struct device device, size_t size, struct call call) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || !thread->took_workspace))
        return NULL;
    struct caller_key key = place_caller_key(thread, device, call);
    const struct caller *caller = &thread->callers.table[callers_home(&thread->callers, key)];
    return LIKELY(callers_matches(caller, key)) ? small_bump(thread, caller, size) : NULL;
}

// The inline form of small_free, for the newest block if it came from `bump`.
static inline bool small_try_unbump(void *pointer) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!ledger_is_own() || !thread || !thread->small.depth))
        return false;
    struct small_stack *stack = &thread->small;
    const struct small_block *block = &stack->blocks[stack->depth - 1];
    if (UNLIKELY(block->pointer != pointer || block->source != SMALL_BY_BUMP || !bump_pop(pointer)))
        return false;
    stack->depth--;
    stack->live -= block->size;
    event_small_free(block->site, block->size, false);
    return true;
}
