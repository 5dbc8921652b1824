// Entries are joined if they have the same kind, tag and frames.
#include "tool/analysis/process/host_sites.h"

#include "tool/model/schema.h"
#include "tool/symbols/plumbing.h"

#include <string.h>

static const char *const kind_names[HOST_KIND_END] = {[HOST_BLOCK] = "block",
                                                      [HOST_SAMPLED] = "sampled",
                                                      [HOST_MAPPING] = "mapping",
                                                      [HOST_FILE] = "file",
                                                      [HOST_LIBRARY] = "library"};

struct host_entries host_sites_entries(struct region *region,
                                       const struct ledger_contents *ledger) {
    struct host_entries entries = {0};
    uint64_t serial = ledger->snapshot ? ledger->snapshot->serial : 0;
    for (size_t i = 0; i < ledger->host_site_count; i++) {
        const struct ledger_host_site *site = &ledger->host_sites[i];
        struct host_entry *entry = LIST_ADD(region, &entries);
        entry->stored = site;
        entry->tag = contents_tag(ledger, site->tag);
        if (serial && site->shares[serial % 2].snapshot == serial)
            entry->share = site->shares[serial % 2];
        entry->at_peak = entry->share.resident;
    }
    return entries;
}

static const struct report_frames *frames_of(struct stacks *stacks, ledger_ref native_stack,
                                             ledger_ref python_stack) {
    return stacks_frames(stacks, &(struct ledger_site_key){.native_stack = native_stack,
                                                           .python_stack = python_stack});
}

static struct host_place place_of(const struct report_frames *frames, struct report *report) {
    return (struct host_place){.location = plumbing_location(frames, report),
                               .python_line = plumbing_python_line(frames, report)};
}

struct host_place host_sites_place(struct stacks *stacks, struct report *report,
                                   ledger_ref native_stack, ledger_ref python_stack) {
    return place_of(frames_of(stacks, native_stack, python_stack), report);
}

// Equal frames are one object, so their addresses stand for them.
static struct numbered number_of(struct numbering *places, const struct ledger_host_site *stored,
                                 const struct report_frames *frames) {
    OWNED_REGION region = {0};
    size_t size = frames->count * sizeof(const struct report_frame *);
    const uint64_t marks[] = {stored->kind, stored->overflow != 0, stored->tag};
    char *identity = memcpy(region_alloc(&region, sizeof marks + size), marks, sizeof marks);
    if (size)
        memcpy(identity + sizeof marks, frames->items, size);
    return numbering_add(places, identity, sizeof marks + size);
}

static void add_entry(struct report_host_sites *sites, const struct host_entry *entry,
                      struct numbering *places, struct stacks *stacks, struct report *report) {
    const struct ledger_host_site *stored = entry->stored;
    const struct report_frames *frames =
        frames_of(stacks, stored->native_stack, stored->python_stack);
    struct numbered number = number_of(places, stored, frames);
    if (number.is_new) {
        struct host_place place = place_of(frames, report);
        struct report_host_site site = {.kind = kind_names[stored->kind],
                                        .tag = report_share_text(report, entry->tag),
                                        .location = place.location,
                                        .python_line = place.python_line,
                                        .sampled = stored->kind == HOST_SAMPLED,
                                        .overflow = stored->overflow};
        LIST_APPEND(&report->region, &site.frames, frames->items, frames->count);
        *LIST_ADD(&report->region, sites) = site;
    }
    field_merge(&schema_report_host_site, &sites->items[number.number],
                &(struct report_host_site){.allocations = stored->allocations,
                                           .bytes_at_rss_peak = entry->at_peak,
                                           .live_bytes = stored->live,
                                           .largest_bytes = stored->largest});
}

static struct list_rank rank_site(const void *item, const void *context) {
    const struct report_host_site *site = item;
    return (struct list_rank){.first = site->bytes_at_rss_peak, .second = site->live_bytes};
}

struct report_host_sites host_sites_describe(const struct host_entries *entries,
                                             struct stacks *stacks, struct report *report) {
    OWNED_NUMBERING places = {0};
    struct report_host_sites sites = {0};
    for (size_t i = 0; i < entries->count; i++) {
        const struct host_entry *entry = &entries->items[i];
        if (entry->stored->kind < HOST_KIND_END && (entry->at_peak || entry->stored->live))
            add_entry(&sites, entry, &places, stacks, report);
    }
    LIST_SORT(&sites, rank_site, NULL);
    return sites;
}
