// The dynamic loader's mappings belong to no line, and file mappings get lines of their own.
#include "tool/analysis/findings/growth/host_lines.h"

#include "tool/model/str.h"

// How many frames to search for an import. One further out is probably that of the program itself.
enum { IMPORT_DEPTH = 8 };

// A sampled block stands for far more bytes than its own, so for a sampled site only the blocks
// that were live at one time may be added up.
static uint64_t max_of(const struct ledger_contents *ledger, const struct ledger_host_site *site) {
    uint64_t serial = ledger->snapshot ? ledger->snapshot->serial : 0;
    const struct ledger_host_share *share = &site->shares[serial % 2];
    if (site->kind != HOST_SAMPLED)
        return site->interval.max;
    return max_u64(site->live, serial && share->snapshot == serial ? share->live : 0);
}

struct host_lines host_lines_join(struct region *region, const struct ledger_contents *ledger) {
    struct age_bucket_index index = age_bucket_list_index(region, ledger);
    OWNED_NUMBERING places = {0};
    struct host_lines lines = {0};
    for (size_t i = 0; i < ledger->host_site_count; i++) {
        const struct ledger_host_site *site = &ledger->host_sites[i];
        if (site->kind == HOST_LIBRARY)
            continue;
        bool is_file = ledger_host_is_file(site->kind);
        uint32_t key[] = {site->python_stack ? site->python_stack : site->native_stack, is_file};
        struct numbered place = numbering_add(&places, key, sizeof key);
        if (place.is_new)
            *LIST_ADD(region, &lines) = (struct host_line){.site = site, .is_file = is_file};
        struct host_line *line = &lines.items[place.number];
        age_bucket_list_add_host_site(region, &line->age_buckets, &index, site);
        line->bytes =
            max_u64(report_capped_sum(line->bytes, site->live), line->age_buckets.total.bytes);
        line->max = report_capped_sum(line->max, max_of(ledger, site));
        line->allocations = report_capped_sum(line->allocations, site->allocations);
        line->phases |= site->phases;
    }
    for (size_t i = 0; i < lines.count; i++)
        if (!lines.items[i].is_file)
            lines.bytes = report_capped_sum(lines.bytes, lines.items[i].bytes);
    return lines;
}

struct host_place host_lines_place(const struct finder *finder, const struct host_line *line) {
    return host_sites_place(finder->stacks, finder->report, line->site->native_stack,
                            line->site->python_stack);
}

bool host_lines_is_import(const struct ledger_contents *ledger, const struct host_line *line) {
    struct ledger_stack stack = contents_stack(ledger, line->site->python_stack);
    for (size_t i = 0; i < min_u64(stack.count, IMPORT_DEPTH); i++)
        if (str_starts_with_any(contents_text(ledger, stack.frames[i].source),
                                STR_LIST("<frozen importlib")))
            return true;
    return false;
}
