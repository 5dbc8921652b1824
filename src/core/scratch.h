// The lock-free path for small CPU workspace.
//
// The peak counts a thread's small blocks at a charge. While they stay within it, allocating and
// freeing write only the thread's own state and its own sites. Going above it, or any other use of
// the lock, resets the charge to what is live. One thread's peak is therefore exact, and other
// threads add at most their high-water marks.
#pragma once

#include "alloc/bump.h"
#include "core/thread.h"

#define SCRATCH_LIMIT BUMP_LIMIT
enum { SCRATCH_ALIGNMENT = 128 }; // what the most demanding TVM version expects

// Allocates and records, or returns NULL to send the request the general way.
void *scratch_try_alloc(struct device device, size_t size, struct call call);

enum scratch_freed { SCRATCH_UNKNOWN, SCRATCH_FREED, SCRATCH_FOR_TVM };

// Ends the use of a block that is on this thread's stack, and frees it unless it is TVM's.
enum scratch_freed scratch_free(struct thread *thread, void *pointer);

// The entry for this call in the thread's current context. Call without the lock.
struct caller *scratch_caller(struct thread *thread, struct device device, struct call call);

// Records a block from the general way; false if it belongs in the block table instead.
bool scratch_record(struct thread *thread, struct caller *caller, const struct ledger_block *block,
                    void *pointer, bool routed);

// Resets the charge. Sites with nothing live leave the list unless `keep`. The caller holds the
// lock.
void scratch_charge(struct thread *thread, bool keep);

void scratch_forget_callers(struct thread *thread);

// Advances when a library is loaded. Return addresses may then mean other code, so every thread
// forgets its callers.
extern atomic_uint scratch_generation;

// The rest is inline, so that the hooks' commonest case makes no call and saves no register.

static inline size_t scratch_home(const struct thread *thread, struct call call) {
    uintptr_t mixed = (uintptr_t)call.address + 8 * (uintptr_t)call.frame + thread->context.op;
    return ((uint32_t)mixed * 0x9e3779b1U) / (UINT32_MAX / SCRATCH_CALLERS + 1);
}

static inline bool scratch_matches(const struct thread *thread, const struct caller *caller,
                                   struct device device, struct call call) {
    return caller->call.address == call.address && caller->call.frame == call.frame &&
           caller->op == thread->context.op &&
           caller->launcher_stack == thread->context.launcher_stack &&
           device_equal(caller->device, device);
}

// Can this caller, which has a site, take a block without the lock?
static inline bool scratch_allows(const struct scratch *scratch, const struct caller *caller,
                                  size_t size) {
    return size <= caller->largest && caller->site->listed &&
           scratch->live + size <= scratch->charged && scratch->depth < SCRATCH_DEPTH &&
           scratch->generation == atomic_load_explicit(&scratch_generation, memory_order_relaxed);
}

static inline void *scratch_push(struct scratch *scratch, struct scratch_block block) {
    scratch->blocks[scratch->depth++] = block;
    scratch->live += block.size;
    block.site->quick_allocations++;
    block.site->quick_live += block.size;
    return block.pointer;
}

static inline void scratch_pop(struct scratch *scratch) {
    const struct scratch_block *block = &scratch->blocks[--scratch->depth];
    scratch->live -= block->size;
    block->site->quick_frees++;
    block->site->quick_live -= block->size;
}

// scratch_try_alloc for `bump`, and for a caller that is in its home slot.
static inline void *scratch_try_bump(struct device device, size_t size, struct call call) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread))
        return NULL;
    const struct caller *caller = &thread->scratch.callers[scratch_home(thread, call)];
    if (UNLIKELY(!scratch_matches(thread, caller, device, call) || !caller->bump ||
                 !scratch_allows(&thread->scratch, caller, size)))
        return NULL;
    void *pointer = bump_push(caller->bump, size, SCRATCH_ALIGNMENT);
    return LIKELY(pointer)
               ? scratch_push(&thread->scratch,
                              (struct scratch_block){pointer, caller->site, caller->scope,
                                                     (uint32_t)size, SCRATCH_BY_BUMP})
               : NULL;
}

// scratch_free for `bump`, and for the newest block.
static inline bool scratch_try_unbump(void *pointer) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || !thread->scratch.depth))
        return false;
    const struct scratch_block *block = &thread->scratch.blocks[thread->scratch.depth - 1];
    if (UNLIKELY(block->pointer != pointer || block->source != SCRATCH_BY_BUMP ||
                 !bump_pop(pointer)))
        return false;
    scratch_pop(&thread->scratch);
    return true;
}
