// The cache of callers, the stack of live blocks, and the charge.
#include "core/scratch.h"

#include "core/lock.h"
#include "core/recording.h"
#include "stats/account.h"
#include "stats/timeline.h"

#include <string.h>

static atomic_uint generation;

void scratch_note_load(void) {
    generation++;
}

void scratch_forget_callers(struct thread *thread) {
    struct scratch *scratch = &thread->scratch;
    if (scratch->caller_count)
        memset(scratch->callers, 0, sizeof scratch->callers);
    scratch->caller_count = 0;
    scratch->generation = generation;
}

// The matching entry, or the empty one where it belongs.
static inline struct caller *probe(struct thread *thread, struct device device, struct call call) {
    const struct context *context = &thread->context;
    uint64_t mixed = ((uintptr_t)call.address + ((uintptr_t)call.frame << 12) + context->op + context->launcher_stack) * 0x9e3779b97f4a7c15U;
    for (size_t at = mixed >> 48;; at++) {
        struct caller *caller = &thread->scratch.callers[at % SCRATCH_CALLERS];
        if (LIKELY(caller->call.address == call.address && caller->call.frame == call.frame && caller->op == context->op &&
                   caller->launcher_stack == context->launcher_stack && device_equal(caller->device, device)) ||
            !caller->call.address)
            return caller;
    }
}

struct caller *scratch_caller(struct thread *thread, struct device device, struct call call) {
    struct scratch *scratch = &thread->scratch;
    if (scratch->generation != generation || scratch->caller_count > SCRATCH_CALLERS * 3 / 4)
        scratch_forget_callers(thread);
    struct caller *caller = probe(thread, device, call);
    if (!caller->call.address) {
        const struct context *context = &thread->context;
        ledger_ref stack = context->launcher_stack ? context->launcher_stack : stack_native(&thread->stacks, true);
        *caller = (struct caller){call, context->op, context->launcher_stack, device, stack, NULL, NULL};
        scratch->caller_count++;
    }
    return caller;
}

static inline bool within_charge(const struct scratch *scratch, const struct ledger_site *site, size_t size) {
    return site && site->listed && size <= site->largest.bytes && scratch->live + size <= scratch->charged;
}

static inline void push(struct scratch *scratch, struct scratch_block block) {
    scratch->blocks[scratch->depth++] = block;
    scratch->live += block.size;
    block.site->quick_allocations++;
    block.site->quick_live += block.size;
}

void *scratch_try_alloc(struct device device, size_t size, struct call call) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread))
        return NULL;
    struct scratch *scratch = &thread->scratch;
    const struct caller *caller = probe(thread, device, call);
    struct scope *scope = caller->scope;
    if (UNLIKELY(size >= SCRATCH_LIMIT || !within_charge(scratch, caller->site, size) || !scope->heap || scratch->depth == SCRATCH_DEPTH ||
                 scratch->generation != atomic_load_explicit(&generation, memory_order_relaxed)))
        return NULL;
    void *pointer = scope->heap->allocator->alloc(scope->heap, &thread->locals[scope->heap_index], size, SCRATCH_ALIGNMENT);
    if (LIKELY(pointer))
        push(scratch, (struct scratch_block){pointer, size, caller->site, scope});
    return pointer;
}

// Moves the block to the top of the stack.
NOINLINE static bool raise_block(struct scratch *scratch, const void *pointer) {
    for (unsigned at = scratch->depth; at-- > 0;) {
        struct scratch_block block = scratch->blocks[at];
        if (block.pointer != pointer)
            continue;
        memmove(&scratch->blocks[at], &scratch->blocks[at + 1], (scratch->depth - 1 - at) * sizeof block);
        scratch->blocks[scratch->depth - 1] = block;
        return true;
    }
    return false;
}

enum scratch_freed scratch_free(struct thread *thread, void *pointer) {
    struct scratch *scratch = &thread->scratch;
    if (UNLIKELY(!scratch->depth || scratch->blocks[scratch->depth - 1].pointer != pointer) && !raise_block(scratch, pointer))
        return SCRATCH_UNKNOWN;
    const struct scratch_block *block = &scratch->blocks[--scratch->depth];
    scratch->live -= block->size;
    block->site->quick_frees++;
    block->site->quick_live -= block->size;
    struct scope *scope = block->routed;
    if (UNLIKELY(!scope))
        return SCRATCH_FOR_TVM;
    scope->heap->allocator->free(scope->heap, &thread->locals[scope->heap_index], pointer, block->size, SCRATCH_ALIGNMENT);
    return SCRATCH_FREED;
}

void scratch_charge(struct thread *thread, bool keep) {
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

static bool record_above_charge(struct thread *thread, struct caller *caller, const struct ledger_block *block, struct scratch_block entry) {
    struct scratch *scratch = &thread->scratch;
    struct ledger_site_key key = {caller->scope->index, thread->record, caller->op, caller->stack, 0, 0};
    if (!caller->site)
        key.python_stack = stack_python(&thread->stacks, thread_python(thread));
    lock_take();
    recording_ensure_file();
    struct ledger_site *site = caller->site ? caller->site : account_site(&key);
    bool own = site->key.thread != 0; // threads share the overflow entry
    if (own) {
        scopes_update_held();
        if (!site->listed) {
            if (scratch->listed_count == SCRATCH_LISTED)
                scratch_charge(thread, false);
            scratch->listed[scratch->listed_count++] = site;
        }
        account_keep_largest(&site->largest, block);
        caller->site = entry.site = site;
        push(scratch, entry);
        scratch_charge(thread, true);
        account_open(key.scope, block->bytes);
        account_check_peak(site);
        account_close();
        timeline_update();
    }
    lock_drop();
    return own;
}

bool scratch_record(struct thread *thread, struct caller *caller, const struct ledger_block *block, void *pointer, bool routed) {
    struct scratch *scratch = &thread->scratch;
    if (caller->device.type != DEVICE_CPU || block->bytes >= SCRATCH_LIMIT || scratch->depth == SCRATCH_DEPTH)
        return false;
    struct scratch_block entry = {pointer, block->bytes, caller->site, routed ? caller->scope : NULL};
    if (!within_charge(scratch, caller->site, block->bytes))
        return record_above_charge(thread, caller, block, entry);
    push(scratch, entry);
    return true;
}
