// An overflow entry mixes many places, so its blocks' ages would mean nothing.
#include "preload/state/stamps.h"

#include "common/os/lock.h"
#include "ledger/format/site_key.h"
#include "preload/stats/ages.h"

static bool keeps_ages(const struct ledger_site *site) {
    return !site_key_is_overflow(&site->key);
}

// If the address has gone to a new block meanwhile, that one's stamp is no lower.
static void apply(const struct stamps_use *use) {
    struct block *block = blocks_find(use->device, use->pointer);
    if (!block || !block->site || !keeps_ages(block->site))
        return;
    uint64_t stamp = ages_whole_stamp(block->stamp);
    if (use->stamp > stamp) {
        ages_use(&block->site->ages, block->site, stamp, use->stamp, block->size,
                 block->was_passed);
        block->stamp = (uint32_t)use->stamp;
    }
    block->was_passed = true;
}

void stamps_settle(struct stamps *stamps) {
    ASSERT_LOCKED();
    for (unsigned i = 0; i < stamps->count; i++)
        apply(&stamps->pending[i]);
    stamps->count = 0;
}

void stamps_note_use(struct stamps *stamps, struct stamps_use use) {
    unsigned count = stamps->count % STAMPS_PENDING; // a signal handler may have run a kernel
    stamps->pending[count] = use;
    stamps->count = count + 1;
}

void stamps_begin(struct block *block, uint64_t stamp) {
    block->stamp = (uint32_t)stamp;
    block->was_passed = false;
    if (keeps_ages(block->site))
        ages_add(&block->site->ages, block->site, stamp, block->size);
}

void stamps_end(const struct block *block) {
    if (keeps_ages(block->site))
        ages_free(&block->site->ages, ages_whole_stamp(block->stamp), block->size);
}

void stamps_move(const struct block *block, struct ledger_site *from) {
    uint64_t stamp = ages_whole_stamp(block->stamp);
    if (keeps_ages(from))
        ages_remove(&from->ages, stamp, block->size);
    if (keeps_ages(block->site))
        ages_add(&block->site->ages, block->site, stamp, block->size);
}
