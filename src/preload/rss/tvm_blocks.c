// A large block that is freed is also checked for pages that were never written.
#include "preload/rss/tvm_blocks.h"

#include "common/base/budget.h"
#include "common/base/hash.h"
#include "common/os/spare_stack.h"
#include "preload/rss/page_count.h"
#include "preload/rss/sampler.h"
#include "preload/rss/watched.h"
#include "preload/state/scopes.h"
#include "preload/stats/events.h"

// Limits the time spent checking freed blocks for pages that were never written.
static struct budget checking;

void tvm_blocks_before_use(struct device device, uint64_t bytes,
                           const struct ledger_site_key *key) {
    if (device.type == DEVICE_CPU)
        sampler_before_alloc(bytes, (struct ledger_place){key->native_stack, key->python_stack},
                             true);
}

static void measure_touched(void *argument) {
    const struct block *block = argument;
    struct residency residency = residency_open(true);
    if (residency_can_tell(&residency))
        event_touched(block->site,
                      residency_of(&residency, (uintptr_t)block->pointer, block->size, false));
    residency_close(&residency);
}

// No page can have become resident without a fault. Sites that collide in the cache are only
// checked more often.
static bool has_faulted_since_check(const struct ledger_site *site) {
    enum { SLOTS = 256 };
    static struct check {
        const struct ledger_site *site;
        uint64_t faults;
    } checks[SLOTS];
    struct check *last = &checks[hash_word(0, (uintptr_t)site) % SLOTS];
    struct check now = {site, os_usage().faults};
    bool has_faulted = last->site != now.site || last->faults != now.faults;
    *last = now;
    return has_faulted;
}

static bool is_check_due(const struct ledger_site *site) {
    return sampler_is_thorough() ? has_faulted_since_check(site)
                                 : budget_allows(&checking, os_now());
}

// A site's first block is always checked. A later one is skipped if it is hardly larger than what
// the site is already known to write.
NOINLINE static void check_touched(const struct block *block) {
    uint64_t known = block->site->max_touched;
    if (known != LEDGER_UNKNOWN && (block->size <= known + known / 8 || !is_check_due(block->site)))
        return;
    uint64_t began = os_now_exact();
    spare_stack_run(measure_touched, (void *)block);
    if (known != LEDGER_UNKNOWN)
        budget_spend(&checking, began, os_now_exact());
}

void tvm_blocks_before_end(const struct block *block) {
    if (block->device.type != DEVICE_CPU)
        return;
    sampler_before_release(block->site ? block->size : block->backing.size);
    if (block->backing.routed)
        scopes_at(block->backing.scope)->has_freed = true;
    if (UNLIKELY(block->site && block->size >= PAGE_COUNT_MIN_CHECKED))
        check_touched(block);
}

NOINLINE static void replace_watched(const struct block *block, struct backing backing) {
    struct watched *old = watched_find(&watched_of_tvm, block->pointer);
    if (old)
        watched_remove(&watched_of_tvm, old);
    if (backing.size >= WATCHED_MIN_BYTES)
        watched_add(&watched_of_tvm,
                    (struct watched){.pointer = block->pointer, .size = backing.size});
}

void tvm_blocks_before_backing(const struct block *block, struct backing backing) {
    if (UNLIKELY((backing.size | block->backing.size) >= WATCHED_MIN_BYTES) &&
        block->device.type == DEVICE_CPU)
        replace_watched(block, backing);
}
