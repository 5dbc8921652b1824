// The lock-free path for small CPU workspace.
//
// The peak does not follow each small block. It counts a thread's *charge*: the blocks that were
// live when the thread last took the lock. While the thread's live bytes stay within its charge, no
// new peak can arise, so allocating and freeing write only its own state and its sites' quick
// counters. To go above the charge it takes the lock, and is charged anew. One thread's peak is
// therefore exact, and other threads add at most their high-water marks.
#pragma once

#include "alloc/bump.h"
#include "runtime/thread.h"
#include "stats/events.h"

#define SCRATCH_LIMIT BUMP_LIMIT

enum { SCRATCH_USUAL_ALIGNMENT = 128 }; // enough for the default build of every TVM version

// Of the workspace that tvmem allocates. It starts at the usual one, and only rises.
extern atomic_size_t scratch_alignment;
void scratch_require_alignment(size_t alignment);

// Allocates and records, or returns NULL to send the request the general way.
void *scratch_try_alloc(struct device device, size_t size, struct call call);

enum scratch_freed { SCRATCH_UNKNOWN, SCRATCH_FREED, SCRATCH_FOR_TVM };

// Ends the use of a block that is on this thread's stack, and frees it unless it is TVM's.
enum scratch_freed scratch_free(struct thread *thread, void *pointer);

// Records a block from the general way; false if it belongs in the block table instead.
// `backing` is NULL unless tvmem allocated it.
bool scratch_record(struct thread *thread, const struct scope *scope, struct caller *caller,
                    const struct ledger_block *block, void *pointer, const struct backing *backing);

// Makes the charge what is live now. The caller holds the lock.
void scratch_charge(struct thread *thread);

// The ledger now lies `bytes` further on.
void scratch_rebase(struct scratch *scratch, ptrdiff_t bytes);

// The rest is inline, so that the hooks' commonest case makes no call.

// Can this caller, which has a site, take a block without the lock?
static inline bool scratch_allows(const struct thread *thread, const struct caller *caller,
                                  size_t size) {
    const struct scratch *scratch = &thread->scratch;
    return size <= caller->largest && scratch->live + size <= scratch->charged &&
           scratch->depth < SCRATCH_DEPTH &&
           thread->callers.generation ==
               atomic_load_explicit(&callers_generation, memory_order_relaxed);
}

// Serves a caller whose site is the thread's own and whose allocator is `bump`, or returns NULL.
static inline void *scratch_bump(struct thread *thread, const struct caller *caller, size_t size) {
    if (UNLIKELY(!caller->bump || !scratch_allows(thread, caller, size)))
        return NULL;
    void *pointer = bump_push(caller->bump, size, SCRATCH_USUAL_ALIGNMENT);
    if (UNLIKELY(!pointer))
        return NULL;
    struct scratch *scratch = &thread->scratch;
    struct ledger_site *site = caller->site;
    scratch->blocks[scratch->depth++] = (struct scratch_block){
        pointer, site, (uint32_t)size, SCRATCH_BY_BUMP, __builtin_ctz(SCRATCH_USUAL_ALIGNMENT)};
    scratch->live += size;
    event_small_alloc(site, size, false);
    return pointer;
}

// scratch_try_alloc for such a caller, if it is in its home slot. A search would cost registers.
static inline void *scratch_try_bump(struct device device, size_t size, struct call call) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread))
        return NULL;
    const struct caller *caller =
        &thread->callers.table[callers_home(&thread->callers, &thread->context, call)];
    return LIKELY(callers_matches(caller, &thread->context, device, call))
               ? scratch_bump(thread, caller, size)
               : NULL;
}

// scratch_free for such a block, if it is the newest.
static inline bool scratch_try_unbump(void *pointer) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || !thread->scratch.depth))
        return false;
    struct scratch *scratch = &thread->scratch;
    const struct scratch_block *block = &scratch->blocks[scratch->depth - 1];
    if (UNLIKELY(block->pointer != pointer || block->source != SCRATCH_BY_BUMP ||
                 !bump_pop(pointer)))
        return false;
    scratch->depth--;
    scratch->live -= block->size;
    event_small_free(block->site, block->size, false);
    return true;
}
