// Large blocks are asked about, and small ones are taken to be resident. What else is resident in a
// scope's arena is idle, and so are the blocks in TVM's own pools.
#include "preload/rss/tvm_pages.h"

#include "common/base/debug.h"
#include "preload/state/blocks.h"
#include "preload/state/scopes.h"
#include "preload/stats/events.h"
#include "preload/stats/stats.h"

static const struct device cpu = {.type = DEVICE_CPU};

// Of one scope's large blocks.
struct large {
    uint64_t in_use, held;
    uint64_t resident_in_arena;
};

static bool has_arena(const struct scope *scope) {
    return scope->heap && heap_has_arena(scope->heap);
}

static void count_large(struct census *census, struct watched *entry, struct tvm_pages *scopes,
                        struct large *larges) {
    const struct block *block = blocks_find(cpu, entry->pointer);
    DEBUG_ASSERT(block && block->backing.present);
    uint8_t index = block->backing.scope;
    bool in_arena = block->backing.routed && has_arena(scopes_at(index));
    uint64_t resident = census_count_block(census, entry, !in_arena, false);
    uint64_t in_use = block->site ? block->size : 0;
    scopes[index].resident_in_use += min_u64(resident, in_use);
    scopes[index].resident_idle += excess(resident, in_use);
    larges[index].in_use += in_use;
    larges[index].held += entry->size;
    larges[index].resident_in_arena += in_arena ? resident : 0;
}

struct arena_count {
    struct census *census;
    uint64_t resident;
};

static void count_extent(struct range extent, void *context) {
    struct arena_count *count = context;
    count->resident +=
        residency_of(count->census->residency, extent.start, extent.end - extent.start, false);
}

// `small` and `large` are the bytes in use that need no asking about, and those already counted.
static void count_arena(struct census *census, const struct scope *scope, uint64_t small,
                        const struct large *large, struct tvm_pages *pages) {
    // Until something is freed, an arena has little but its blocks. That saves most of the asking
    // while weights are loaded.
    if (!census->thorough && !scope->has_freed && small < large->in_use / 64) {
        pages->resident_in_use += small;
        return;
    }
    struct arena_count count = {.census = census};
    if (residency_can_tell(census->residency))
        pages_each_extent(&scope->heap->arena.pages, count_extent, &count);
    else
        count.resident = heap_held(scope->heap);
    uint64_t rest = excess(count.resident, large->resident_in_arena);
    pages->resident_in_use += min_u64(rest, small);
    pages->resident_idle += excess(rest, small);
}

void tvm_pages_count(struct census *census, struct tvm_pages scopes[LEDGER_SCOPES]) {
    struct large larges[LEDGER_SCOPES] = {0};
    for (struct watched *entry = NULL; (entry = watched_next(&watched_of_tvm, entry));)
        count_large(census, entry, scopes, larges);
    for (unsigned i = 0; i < scopes_count(); i++) {
        const struct scope *scope = scopes_at(i);
        if (scope->device.type != DEVICE_CPU)
            continue;
        struct ledger_level level = stats_scope_level(i);
        uint64_t small = excess(level.counted, larges[i].in_use);
        scopes[i].in_use = level.counted;
        if (has_arena(scope)) {
            count_arena(census, scope, small, &larges[i], &scopes[i]);
            continue;
        }
        uint64_t small_held = excess(level.held, larges[i].held);
        census_count_small(census, small_held);
        scopes[i].resident_in_use += min_u64(small, small_held);
        scopes[i].resident_idle += excess(small_held, small);
    }
}

void tvm_pages_note_touched(const struct residency *residency) {
    for (struct watched *entry = NULL; (entry = watched_next(&watched_of_tvm, entry));) {
        const struct block *block = blocks_find(cpu, entry->pointer);
        if (block->site && block->size >= TVM_PAGES_LEAST_UNTOUCHED)
            event_touched(block->site, entry->is_full
                                           ? block->size
                                           : residency_of(residency, (uintptr_t)block->pointer,
                                                          block->size, false));
    }
}
