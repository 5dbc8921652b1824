// What the thread has not settled, and the RSS as it is now, belong to the phase that ends.
#include "runtime/phases.h"

#include "base/escape.h"
#include "ledger/format_phases.h"
#include "os/lock.h"
#include "runtime/rss/host.h"
#include "runtime/rss/lookout.h"
#include "runtime/settings.h"
#include "stats/events.h"

static void end_phase(struct thread *thread) {
    thread_settle(thread);
    lookout_before_phase();
}

void phases_begin(const char *name) {
    char fitted[LEDGER_PHASE_NAME_BYTES];
    escape_text(fitted, sizeof fitted, name, true);
    if (!fitted[0] || lock_reentered())
        return;
    lock_take();
    if (settings_active() || host_is_recording())
        end_phase(thread_current);
    event_phase(fitted);
    lookout_drop_lock();
}

NOINLINE void phases_begin_at_kernel(struct thread *thread) {
    lock_take();
    end_phase(thread);
    event_first_kernel();
    lookout_drop_lock();
}
