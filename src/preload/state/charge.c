// Renewing a charge skips the oldest blocks for as long as they are both charged and still in use.
#include "preload/state/charge.h"

#include "common/os/lock.h"
#include "ledger/write/writer.h"
#include "preload/stats/events.h"

NOINLINE void charge_renew(struct charge *charge, const struct small_stack *in_use) {
    ASSERT_LOCKED();
    unsigned same = 0;
    while (same < charge->count && same < in_use->depth &&
           charge->blocks[same].site == in_use->blocks[same].site &&
           charge->blocks[same].size == in_use->blocks[same].size)
        same++;
    for (unsigned i = same; i < charge->count; i++) {
        charge->bytes -= charge->blocks[i].size;
        event_charge(charge->blocks[i].site, -(int64_t)charge->blocks[i].size);
    }
    for (unsigned i = same; i < in_use->depth; i++) {
        charge->blocks[i].site = in_use->blocks[i].site;
        charge->blocks[i].size = in_use->blocks[i].size;
        charge->bytes += in_use->blocks[i].size;
        event_charge(in_use->blocks[i].site, in_use->blocks[i].size);
    }
    charge->count = in_use->depth;
}

void charge_rebase(struct charge *charge, struct small_stack *in_use, ptrdiff_t bytes) {
    for (unsigned i = 0; i < in_use->depth; i++)
        in_use->blocks[i].site = ledger_rebased(in_use->blocks[i].site, bytes);
    for (unsigned i = 0; i < charge->count; i++)
        charge->blocks[i].site = ledger_rebased(charge->blocks[i].site, bytes);
}
