// The cache of callers, the stack of live blocks, and the charge.
#include "core/scratch.h"

#include "core/lock.h"
#include "core/recording.h"
#include "stats/account.h"
#include "stats/timeline.h"

#include <string.h>

atomic_uint scratch_generation;

void scratch_forget_callers(struct thread *thread) {
    struct scratch *scratch = &thread->scratch;
    if (scratch->caller_count)
        memset(scratch->callers, 0, sizeof scratch->callers);
    scratch->caller_count = 0;
    scratch->generation = scratch_generation;
}

// The matching entry, or the empty one where it belongs.
static struct caller *probe(struct thread *thread, struct device device, struct call call) {
    for (size_t at = scratch_home(thread, call);; at++) {
        struct caller *caller = &thread->scratch.callers[at % SCRATCH_CALLERS];
        if (scratch_matches(thread, caller, device, call) || !caller->call.address)
            return caller;
    }
}

struct caller *scratch_caller(struct thread *thread, struct device device, struct call call) {
    struct scratch *scratch = &thread->scratch;
    if (scratch->generation != scratch_generation ||
        scratch->caller_count > SCRATCH_CALLERS * 3 / 4)
        scratch_forget_callers(thread);
    struct caller *caller = probe(thread, device, call);
    if (!caller->call.address) {
        const struct context *context = &thread->context;
        ledger_ref stack =
            context->launcher_stack ? context->launcher_stack : stack_native(&thread->stacks, true);
        *caller = (struct caller){.call = call,
                                  .op = context->op,
                                  .launcher_stack = context->launcher_stack,
                                  .device = device,
                                  .stack = stack};
        scratch->caller_count++;
    }
    return caller;
}

static struct scratch_block block_from(const struct caller *caller, void *pointer, size_t size,
                                       bool routed) {
    enum scratch_source source = !routed        ? SCRATCH_BY_TVM
                                 : caller->bump ? SCRATCH_BY_BUMP
                                                : SCRATCH_BY_HEAP;
    return (struct scratch_block){pointer, caller->site, caller->scope, (uint32_t)size, source};
}

void *scratch_try_alloc(struct device device, size_t size, struct call call) {
    struct thread *thread = thread_current;
    const struct caller *caller = thread ? probe(thread, device, call) : NULL;
    if (!caller || !caller->site || !caller->scope->heap ||
        !scratch_allows(&thread->scratch, caller, size))
        return NULL;
    struct heap *heap = caller->scope->heap;
    void *pointer = heap->allocator->alloc(heap, &thread->locals[caller->scope->heap_index], size,
                                           SCRATCH_ALIGNMENT);
    return pointer ? scratch_push(&thread->scratch, block_from(caller, pointer, size, true)) : NULL;
}

enum scratch_freed scratch_free(struct thread *thread, void *pointer) {
    struct scratch *scratch = &thread->scratch;
    unsigned above = scratch->depth;
    while (above && scratch->blocks[above - 1].pointer != pointer)
        above--;
    if (!above)
        return SCRATCH_UNKNOWN;
    struct scratch_block block = scratch->blocks[above - 1];
    for (; above < scratch->depth; above++)
        scratch->blocks[above - 1] = scratch->blocks[above];
    scratch->blocks[above - 1] = block;
    scratch_pop(scratch);
    if (block.source == SCRATCH_BY_TVM)
        return SCRATCH_FOR_TVM;
    struct heap *heap = block.scope->heap;
    heap->allocator->free(heap, &thread->locals[block.scope->heap_index], pointer, block.size,
                          SCRATCH_ALIGNMENT);
    return SCRATCH_FREED;
}

NOINLINE void scratch_charge(struct thread *thread, bool keep) {
    struct scratch *scratch = &thread->scratch;
    unsigned kept = 0;
    for (unsigned i = 0; i < scratch->listed_count; i++) {
        struct ledger_site *site = scratch->listed[i];
        if (site->charged != site->quick_live) {
            account_open(site->key.scope, site->quick_live);
            account_charge(site);
            account_close();
        }
        site->listed = keep || site->quick_live;
        if (site->listed)
            scratch->listed[kept++] = site;
    }
    scratch->listed_count = kept;
    scratch->charged = scratch->live;
}

// Gives the caller a listed site, unless only the overflow entry is left, which threads share.
// The caller of this holds the lock.
static bool list_site(struct thread *thread, struct caller *caller, ledger_ref python_stack) {
    struct scratch *scratch = &thread->scratch;
    const struct scope *scope = caller->scope;
    if (!caller->site) {
        struct ledger_site *site = account_site(&(struct ledger_site_key){
            scope->index, thread->record, caller->op, caller->stack, python_stack, 0});
        if (!site->key.thread)
            return false;
        caller->site = site;
        caller->bump = scope->heap && scope->heap->allocator == &bump_allocator
                           ? &thread->locals[scope->heap_index]
                           : NULL;
    }
    if (!caller->site->listed) {
        if (scratch->listed_count == SCRATCH_LISTED)
            scratch_charge(thread, false);
        scratch->listed[scratch->listed_count++] = caller->site;
    }
    return true;
}

NOINLINE bool scratch_record(struct thread *thread, struct caller *caller,
                             const struct ledger_block *block, void *pointer, bool routed) {
    struct scratch *scratch = &thread->scratch;
    if (caller->device.type != DEVICE_CPU || block->bytes >= SCRATCH_LIMIT ||
        scratch->depth == SCRATCH_DEPTH)
        return false;
    if (caller->site && scratch_allows(scratch, caller, block->bytes))
        return scratch_push(scratch, block_from(caller, pointer, block->bytes, routed));
    ledger_ref python_stack =
        caller->site ? 0 : stack_python(&thread->stacks, thread_python(thread));
    lock_take();
    recording_ensure_file();
    bool listed = list_site(thread, caller, python_stack);
    if (listed) {
        caller->largest = (uint32_t)max_u64(caller->largest, block->bytes);
        account_keep_largest(&caller->site->largest, block);
        scopes_update_held();
        scratch_push(scratch, block_from(caller, pointer, block->bytes, routed));
        scratch_charge(thread, true);
        account_open(caller->scope->index, block->bytes);
        account_check_peak(caller->site);
        account_close();
        timeline_update();
    }
    lock_drop();
    return listed;
}
