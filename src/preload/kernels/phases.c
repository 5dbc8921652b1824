// The thread is flushed and the RSS sampled first, since both belong to the phase that ends.
//
// A change of phase is not cheap: it visits every site and reads the RSS, and a new phase also
// takes a snapshot.
#include "preload/kernels/phases.h"

#include "common/base/escape.h"
#include "common/os/lock.h"
#include "ledger/format/phases.h"
#include "preload/rss/host.h"
#include "preload/rss/sampler.h"
#include "preload/state/settings.h"
#include "preload/stats/events.h"

static void end_phase(struct thread *thread) {
    thread_flush(thread);
    sampler_before_phase();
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
    sampler_drop_lock();
}

NOINLINE void phases_begin_at_kernel(struct thread *thread) {
    lock_take();
    end_phase(thread);
    event_first_kernel();
    sampler_drop_lock();
}
