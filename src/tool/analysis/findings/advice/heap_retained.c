// `heap-retained`: at the peak, glibc's malloc keeps whole pages that the program has freed.
#include "common/base/size.h"
#include "tool/analysis/findings/advice/advisor.h"
#include "tool/model/str.h"

// What the site had given back to the heap by the peak. glibc unmaps larger blocks at once.
static uint64_t freed_into_heap(const struct host_entry *entry) {
    const uint64_t largest_in_heap = 32 * MIB;
    uint32_t kind = entry->stored->kind;
    bool in_heap =
        kind == HOST_SAMPLED || (kind == HOST_BLOCK && entry->stored->largest < largest_in_heap);
    return in_heap ? excess(entry->share.interval.max, entry->share.live) : 0;
}

// NULL if the host was not recorded.
static const struct host_entry *find_largest_freer(const struct host_entries *hosts) {
    const struct host_entry *found = NULL;
    for (size_t i = 0; i < hosts->count; i++)
        if (freed_into_heap(&hosts->items[i]) > (found ? freed_into_heap(found) : 0))
            found = &hosts->items[i];
    return found;
}

// TVM's own allocator uses malloc too. Returns its largest site that has freed blocks and had over
// `min` bytes at TVM's peak, or NULL.
static const struct report_site *find_tvm_freer(const struct advisor *advisor, uint64_t min) {
    for (size_t i = 0; i < advisor->sites->count; i++) { // largest at TVM's peak first
        const struct ledger_site *sum = &advisor->sites->items[i].sum;
        const struct ledger_scope *scope = &advisor->ledger->scopes[sum->key.scope];
        if (scope->device == 0 && !scope->routed && sum->frees && sum->at_peak > min)
            return &advisor->report->sites.items[i];
    }
    return NULL;
}

void heap_retained_advise(const struct advisor *advisor) {
    const struct ledger_snapshot *snapshot = advisor->ledger->snapshot;
    const struct host_entry *freer = find_largest_freer(advisor->hosts);
    if (!freer)
        return; // there is no telling how high the RSS was before the heap was freed
    // Trimming cannot lower the peak below the RSS from when those pages were still in use.
    uint64_t until_freed = advisor_rss_around(advisor, freer).peak_at_end;
    // The peak can come in a library's destructors, too late for the program to trim what was freed
    // at exit.
    uint64_t at_exit = snapshot->freed_at_exit == LEDGER_UNKNOWN ? 0 : snapshot->freed_at_exit;
    uint64_t saves = min_u64(excess(snapshot->heap_trimmable, at_exit),
                             excess(advisor->report->rss_peak.bytes, until_freed));
    if (!advisor_is_worth(advisor, saves))
        return;
    struct host_place place = advisor_place_of(advisor, freer);
    const struct report_site *site =
        freed_into_heap(freer) < saves / 4 ? find_tvm_freer(advisor, freed_into_heap(freer)) : NULL;
    if (site)
        place = (struct host_place){site->location, site->python_line};
    OWNED_TEXT *message =
        str_format("At the peak malloc keeps %s that was freed, most of it allocated at %s; call "
                   "malloc_trim(0) once that is freed%s.",
                   SIZE(snapshot->heap_free), str_or(place.location, "a place with no stack"),
                   place.python_line ? ", in Python as ctypes.CDLL(None).malloc_trim(0)" : "");
    advisor_give(advisor, "heap-retained", saves, place, message);
}
