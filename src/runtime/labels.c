// Moves waiting storage from its unnamed site to the operator's.
#include "runtime/labels.h"

#include "os/lock.h"
#include "runtime/thread.h"
#include "stats/events.h"
#include "stats/stats.h"

static void resolve(struct waiting_block *waiting, ledger_ref op) {
    struct ledger_site *from = waiting->site;
    struct block *block = blocks_find(waiting->device, waiting->pointer);
    if (!op || !block || block->site != from || block->serial != waiting->serial) {
        event_no_name(from, &waiting->block);
        return;
    }
    struct ledger_site_key key = from->key;
    key.op = op;
    block->site = stats_site(&key);
    event_name(from, block->site, &waiting->block, waiting->epoch);
}

NOINLINE void labels_resolve(struct thread *thread, ledger_ref op, labels_describer *describe,
                             const void *arguments) {
    struct labels *labels = &thread->labels;
    if (!labels->count || lock_reentered())
        return;
    for (unsigned i = 0; describe && i < labels->count; i++)
        describe(arguments, labels->waiting[i].pointer, &labels->waiting[i].block);
    lock_take();
    for (unsigned i = 0; i < labels->count; i++)
        resolve(&labels->waiting[i], op);
    labels->count = 0;
    lock_drop();
}
