// The heaps cannot start a thread or write to the ledger, and so leave both to this file.
#include "runtime/upkeep.h"

#include "alloc/pages.h"
#include "alloc/purge.h"
#include "alloc/room.h"
#include "base/log.h"
#include "os/lock.h"
#include "runtime/promotion.h"
#include "runtime/settings.h"
#include "runtime/sweeper.h"
#include "runtime/thread.h"

static void purge(void (*how)(void)) {
    lock_busy++;
    how();
    lock_busy--;
    thread_check_in(thread_current);
}

NOINLINE void upkeep_reclaim(void) {
    if (!settings_active() || lock_reentered())
        return;
    thread_reclaim(thread_current);
    scopes_forget_peaks(ROLE_STORAGE);
    purge(purge_all);
}

static void make_way(void) {
    static atomic_bool done;
    if (atomic_exchange(&done, true))
        return;
    log_note("TVM allocates and tvmem only records from the time that %s: an arena would take room "
             "that the program may need",
             room_shortage());
    purge_set_cap(ROOM_IDLE_CAP);
    upkeep_reclaim();
    lock_busy++;
    pages_drop_reserve();
    lock_busy--;
}

void upkeep_check_limits(void) {
    if (!lock_reentered() && settings_use_arenas() && room_check())
        make_way();
}

void upkeep_promote(void) {
    if (promotion_look())
        sweeper_start();
}

NOINLINE void upkeep_serve(void) {
    if (lock_reentered() || !chores_take())
        return;
    if (room_shortage())
        make_way();
    else if (purge_worth_sweeping() && !sweeper_start())
        purge(purge_unexcused);
}
