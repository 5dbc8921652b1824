// The stack of live blocks, and the charge.
#include "runtime/scratch.h"

#include "ledger/writer.h"
#include "os/lock.h"
#include "runtime/recording.h"
#include "stats/site_key.h"
#include "stats/stats.h"

atomic_size_t scratch_alignment = SCRATCH_USUAL_ALIGNMENT;

void scratch_require_alignment(size_t alignment) {
    lock_take();
    if (alignment > scratch_alignment) {
        scratch_alignment = alignment;
        callers_generation++;
    }
    lock_drop();
}

static bool is_shared(const struct ledger_site *site) {
    return site_key_is_overflow(&site->key);
}

// `alignment` is 0 for a block of TVM's.
static void *push(struct scratch *scratch, const struct caller *caller, void *pointer, size_t size,
                  size_t alignment) {
    struct ledger_site *site = caller->site;
    bool quick = caller->bump && alignment == SCRATCH_USUAL_ALIGNMENT;
    enum scratch_source source = !alignment ? SCRATCH_BY_TVM
                                 : quick    ? SCRATCH_BY_BUMP
                                            : SCRATCH_BY_HEAP;
    scratch->blocks[scratch->depth++] = (struct scratch_block){
        pointer, site, (uint32_t)size, source, alignment ? (uint8_t)__builtin_ctzl(alignment) : 0};
    scratch->live += size;
    event_small_alloc(site, size, is_shared(site));
    return pointer;
}

static struct scratch_block take_out(struct scratch *scratch, unsigned index) {
    struct scratch_block block = scratch->blocks[index];
    for (scratch->depth--; index < scratch->depth; index++)
        scratch->blocks[index] = scratch->blocks[index + 1];
    scratch->live -= block.size;
    return block;
}

static struct backing backing_of(const struct scratch_block *block) {
    return (struct backing){.size = block->size,
                            .scope = (uint8_t)block->site->key.scope,
                            .alignment_log = block->alignment_log,
                            .present = true,
                            .routed = true};
}

void *scratch_try_alloc(struct device device, size_t size, struct call call) {
    struct thread *thread = thread_current;
    if (!thread || thread->request || lock_reentered())
        return NULL;
    const struct caller *caller = callers_probe(&thread->callers, &thread->context, device, call);
    if (!caller->site || !scratch_allows(thread, caller, size))
        return NULL;
    void *pointer = scratch_bump(thread, caller, size);
    if (pointer)
        return pointer;
    size_t alignment = scratch_alignment;
    pointer = thread_alloc(thread, scopes_at(caller->site->key.scope), size, alignment);
    return pointer ? push(&thread->scratch, caller, pointer, size, alignment) : NULL;
}

enum scratch_freed scratch_free(struct thread *thread, void *pointer) {
    struct scratch *scratch = &thread->scratch;
    unsigned above = scratch->depth;
    while (above && scratch->blocks[above - 1].pointer != pointer)
        above--;
    if (!above)
        return SCRATCH_UNKNOWN;
    struct scratch_block block = take_out(scratch, above - 1);
    event_small_free(block.site, block.size, is_shared(block.site));
    if (block.source == SCRATCH_BY_TVM)
        return SCRATCH_FOR_TVM;
    if (!lock_reentered())
        thread_free(thread, pointer, backing_of(&block));
    return SCRATCH_FREED;
}

NOINLINE void scratch_charge(struct thread *thread) {
    struct scratch *scratch = &thread->scratch;
    unsigned same = 0;
    while (same < scratch->charge_count && same < scratch->depth &&
           scratch->charges[same].site == scratch->blocks[same].site &&
           scratch->charges[same].size == scratch->blocks[same].size)
        same++;
    for (unsigned i = same; i < scratch->charge_count; i++)
        event_charge(scratch->charges[i].site, -(int64_t)scratch->charges[i].size);
    for (unsigned i = same; i < scratch->depth; i++) {
        scratch->charges[i].site = scratch->blocks[i].site;
        scratch->charges[i].size = scratch->blocks[i].size;
        event_charge(scratch->blocks[i].site, scratch->blocks[i].size);
    }
    scratch->charge_count = scratch->depth;
    scratch->charged = scratch->live;
}

// A kernel that fails never frees its workspace. Such blocks would fill the stack for good, so the
// oldest moves to the block table. The caller of these two holds the lock.
static bool make_room(struct thread *thread) {
    struct scratch *scratch = &thread->scratch;
    if (scratch->depth < SCRATCH_DEPTH)
        return true;
    struct block *entry = blocks_add((struct device){DEVICE_CPU, 0}, scratch->blocks[0].pointer);
    if (!entry)
        return false;
    struct scratch_block block = take_out(scratch, 0);
    event_small_undo(block.site, block.size, is_shared(block.site));
    scratch_charge(thread);
    event_alloc(block.site, &(struct ledger_block){.bytes = block.size, .dimensions = -1}, false);
    entry->site = block.site;
    entry->size = block.size;
    entry->thread = thread->id;
    if (block.source != SCRATCH_BY_TVM) {
        entry->backing = backing_of(&block);
        scratch->in_table++;
    }
    return true;
}

static void give_site(struct thread *thread, const struct scope *scope, struct caller *caller,
                      ledger_ref python_stack) {
    caller->site = stats_site(&(struct ledger_site_key){scope->index, thread->record, caller->op,
                                                        caller->stack, python_stack});
    if (scope->heap && scope->heap->allocator == &bump_allocator && caller->site->key.thread &&
        scratch_alignment == SCRATCH_USUAL_ALIGNMENT)
        caller->bump = &thread->locals[scope->heap_index];
}

NOINLINE bool scratch_record(struct thread *thread, const struct scope *scope,
                             struct caller *caller, const struct ledger_block *block, void *pointer,
                             const struct backing *backing) {
    struct scratch *scratch = &thread->scratch;
    size_t alignment = backing ? (size_t)1 << backing->alignment_log : 0;
    if (caller->device.type != DEVICE_CPU || block->bytes >= SCRATCH_LIMIT)
        return false;
    if (caller->site && scratch_allows(thread, caller, block->bytes))
        return push(scratch, caller, pointer, block->bytes, alignment);
    ledger_ref python_stack = caller->site ? 0 : thread_python_stack(thread);
    lock_take();
    recording_ensure_file();
    bool room = make_room(thread);
    if (room) {
        if (!caller->site)
            give_site(thread, scope, caller, python_stack);
        caller->largest = (uint32_t)max_u64(caller->largest, block->bytes);
        scopes_update_held();
        push(scratch, caller, pointer, block->bytes, alignment);
        scratch_charge(thread);
        event_small_charged(caller->site, block);
    }
    lock_drop();
    return room;
}

void scratch_rebase(struct scratch *scratch, ptrdiff_t bytes) {
    for (unsigned i = 0; i < scratch->depth; i++)
        scratch->blocks[i].site = ledger_rebased(scratch->blocks[i].site, bytes);
    for (unsigned i = 0; i < scratch->charge_count; i++)
        scratch->charges[i].site = ledger_rebased(scratch->charges[i].site, bytes);
}
