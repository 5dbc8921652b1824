// What was folded into overflow entries meanwhile stays there; only later blocks get their sites.
#include "runtime/stall.h"

#include "ledger/writer.h"
#include "os/lock.h"
#include "runtime/place.h"
#include "stats/stats.h"
#include "stats/tag_table.h"

NOINLINE static void retry_ledger(void) {
    if (!ledger_retry_due())
        return;
    lock_take();
    stats_warn_of_stall();
    if (ledger_retry()) {
        place_forget_all(); // the caches remember having had no room
        tag_table_store();
    }
    lock_drop();
}

void stall_recover(struct thread *thread) {
    if (UNLIKELY(ledger_stalled()))
        retry_ledger();
    if (LIKELY(!ledger_stalled()))
        thread_ensure_record(thread);
}
