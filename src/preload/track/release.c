// A pointer that the block table does not know is left to TVM.
#include "preload/track/release.h"

#include "common/os/lock.h"
#include "preload/rss/lookout.h"
#include "preload/rss/tvm_blocks.h"
#include "preload/state/settings.h"
#include "preload/track/scratch.h"
#include "preload/track/supply.h"
#include "preload/track/uses.h"
#include "preload/unwind/python.h"

static bool is_workspace(unsigned scope) {
    return scopes_at(scope)->role == ROLE_WORKSPACE;
}

// TVM throws when workspace is freed on another thread, or when a pointer is not workspace. Such a
// free is left to it, so that it still does.
static bool may_release(const struct block *block, const struct thread *thread, enum release how) {
    bool routed = block->backing.routed;
    if (how != RELEASE_WORKSPACE && !(routed && is_workspace(block->backing.scope)))
        return true;
    return block->site && is_workspace(block->scope) &&
           (!routed || (thread && block->thread == thread->id));
}

// Returns the backing that has ended with the use, if any.
static struct backing end_block(struct block *block, enum release how, bool at_exit) {
    struct backing ended = {0};
    tvm_blocks_before_end(block);
    uses_end(block, at_exit);
    if (how == RELEASE_ALL || (how != RELEASE_USE && block->backing.routed)) {
        ended = block->backing;
        uses_set_backing(block, (struct backing){0});
    }
    if (!block->backing.present)
        blocks_remove(block);
    if (ended.size >= SCRATCH_LIMIT)
        event_tick();
    return ended;
}

static void give_back(struct thread *thread, void *pointer, struct backing backing) {
    if (thread && is_workspace(backing.scope))
        thread->workspace_in_table--;
    supply_free(thread, pointer, backing);
    if (UNLIKELY(scopes_held_changed()))
        thread_check_in(thread);
}

bool release_block(struct device device, void *pointer, enum release how) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!pointer || !settings_active()))
        return false;
    if (UNLIKELY(lock_reentered()))
        return device.type == DEVICE_CPU; // it may be tvmem's, so it is left unfreed
    if (thread && UNLIKELY(thread->request))
        uses_file_backing(thread->request);
    bool at_exit = python_exiting();
    struct backing ended = {0};
    lock_take();
    if (UNLIKELY(event_marks_due()))
        thread_settle(thread);
    else if (thread)
        stamps_settle(&thread->stamps);
    struct block *block = blocks_find(device, pointer);
    if (block && may_release(block, thread, how))
        ended = end_block(block, how, at_exit);
    lookout_drop_lock();
    if (ended.routed)
        give_back(thread, pointer, ended);
    return ended.routed;
}
