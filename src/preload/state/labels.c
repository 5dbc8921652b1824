// Moves waiting storage from its site without an operator to the same site with one.
#include "preload/state/labels.h"

#include "common/os/lock.h"
#include "preload/state/last_uses.h"
#include "preload/stats/events.h"
#include "preload/stats/stats.h"

void labels_add(struct labels *labels, const struct block *block, uint64_t epoch,
                const struct ledger_block *description) {
    DEBUG_ASSERT(!labels_full(labels));
    labels->waiting[labels->count++] = (struct waiting_block){.pointer = block->pointer,
                                                              .device = block->device,
                                                              .serial = block->serial,
                                                              .epoch = epoch,
                                                              .site = block->site,
                                                              .description = *description};
}

static void resolve(struct waiting_block *waiting, ledger_ref op) {
    struct ledger_site *from = waiting->site;
    struct block *block = blocks_find(waiting->device, waiting->pointer);
    if (!op || !block || block->site != from || block->serial != waiting->serial) {
        event_no_name(from, &waiting->description);
        return;
    }
    struct ledger_site_key key = from->key;
    key.op = op;
    block->site = stats_site(&key);
    block->shape = event_reshape(block->shape, key.scope, &waiting->description, waiting->epoch);
    event_name(from, block->site, &waiting->description, waiting->epoch);
    last_uses_move(block, from);
}

NOINLINE void labels_resolve(struct labels *labels, ledger_ref op, labels_describer *describe,
                             const void *arguments) {
    if (!labels->count || lock_reentered())
        return;
    for (unsigned i = 0; describe && i < labels->count; i++)
        describe(arguments, labels->waiting[i].pointer, &labels->waiting[i].description);
    lock_take();
    for (unsigned i = 0; i < labels->count; i++)
        resolve(&labels->waiting[i], op);
    labels->count = 0;
    lock_drop();
}
