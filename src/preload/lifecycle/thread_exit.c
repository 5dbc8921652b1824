// Settles the thread's figures, and gives its caches back.
#include "preload/lifecycle/thread_exit.h"

#include "common/os/lock.h"
#include "preload/state/thread.h"
#include "preload/track/upkeep.h"

void thread_exit(void *state) {
    struct thread *thread = state;
    if (lock_reentered())
        return;
    labels_resolve(&thread->labels, 0, NULL, NULL);
    thread_reclaim(thread);
    if (thread->took_workspace)
        scopes_forget_peaks(ROLE_WORKSPACE);
    thread_check_in(thread);
    upkeep_after_heap_use();
    // A later destructor may still free its workspace. If none does, that stays, as under TVM.
    if ((thread->scratch.depth || thread->workspace_in_table) && !thread->exit_delayed)
        thread_delay_exit(thread);
    else
        thread_destroy(thread);
}
