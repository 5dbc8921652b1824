// A host site has no operator, shape or threads, so those stay unknown.
#include "tool/analysis/views/site_list.h"

#include "tool/model/str.h"

#include <string.h>

struct site_list site_list_of_tvm(const struct report *report) {
    return (struct site_list){.items = report->sites.items, .count = report->sites.count};
}

static struct report_site convert(struct region *region, const struct report_host_site *host) {
    const char *kind = str_or(host->kind, host->sampled ? "sampled" : "block");
    OWNED_TEXT *scope = str_format(SITE_LIST_HOST "/%s", kind);
    return (struct report_site){.scope = region_text(region, scope),
                                .tag = host->tag,
                                .location = host->location,
                                .python_line = host->python_line,
                                .overflow = host->overflow,
                                .frames = host->frames,
                                .counts = {.allocations = host->allocations,
                                           .bytes_at_peak = host->bytes_at_rss_peak,
                                           .live_bytes = host->live_bytes,
                                           .largest_bytes = host->largest_bytes}};
}

struct site_list site_list_of_host(struct region *region, const struct report *report) {
    size_t count = report->host_sites.count;
    struct report_site *sites = region_alloc(region, count * sizeof *sites);
    for (size_t i = 0; i < count; i++)
        sites[i] = convert(region, &report->host_sites.items[i]);
    return (struct site_list){.items = sites, .count = count};
}

const char *site_list_host_kind(const struct report_site *site) {
    return site->scope + strlen(SITE_LIST_HOST "/");
}
