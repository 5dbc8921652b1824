// Works on a finished report, so a JSON file groups as its ledger would.
#include "report/analysis/groups.h"

#include "report/model/names.h"
#include "report/model/str.h"

const char *const grouping_names[GROUPING_COUNT] = {[BY_SITE] = "site",
                                                    [BY_OPERATOR] = "operator",
                                                    [BY_SCOPE] = "scope",
                                                    [BY_LINE] = "line",
                                                    [BY_THREAD] = "thread"};

struct grouper {
    struct region *region;
    struct groups groups;
    struct numbering places; // from a device and a name to an index into `groups`
};

static void add_group(struct grouper *grouper, const char *device, const char *name,
                      const struct counts *counts) {
    *LIST_ADD(grouper->region, &grouper->groups) = (struct group){
        .name = name, .device = region_text(grouper->region, device), .counts = *counts};
}

static void join_group(struct grouper *grouper, const char *device, const char *name,
                       const struct counts *counts) {
    OWNED_TEXT *key = str_format("%s/%s", device, name);
    struct numbered place = numbering_add_text(&grouper->places, key);
    if (place.is_new)
        add_group(grouper, device, name, counts);
    else
        report_add_counts(&grouper->groups.items[place.number].counts, counts);
}

static void join_by_thread(struct grouper *grouper, const char *device,
                           const struct report_site *site) {
    static const char unknown[] = "(unknown thread)";
    if (!site->threads.count)
        join_group(grouper, device, unknown, &site->counts);
    for (size_t i = 0; i < site->threads.count; i++) {
        const struct report_thread *thread = &site->threads.items[i];
        join_group(grouper, device, str_or(thread->name, unknown), &thread->counts);
    }
}

static void add_site(struct grouper *grouper, const struct report_site *site, enum grouping by) {
    OWNED_TEXT *device = names_device_of(site);
    if (by == BY_SITE) { // two sites stay apart even if they have the same name
        OWNED_TEXT *name = names_site(site);
        add_group(grouper, device, region_text(grouper->region, name), &site->counts);
    } else if (by == BY_OPERATOR) {
        join_group(grouper, device, str_or(site->op, "(no operator)"), &site->counts);
    } else if (by == BY_SCOPE) {
        join_group(grouper, device, site->scope, &site->counts);
    } else if (by == BY_LINE) {
        join_group(grouper, device, str_or(site->python_line, "(no Python line)"), &site->counts);
    } else {
        join_by_thread(grouper, device, site);
    }
}

static struct list_rank rank_group(const void *item, const void *context) {
    const struct group *group = item;
    return (struct list_rank){.first = group->counts.bytes_at_peak,
                              .second = group->counts.largest_bytes};
}

struct groups groups_build(struct region *region, const struct report *report, enum grouping by) {
    struct grouper grouper = {.region = region};
    for (size_t i = 0; i < report->sites.count; i++)
        add_site(&grouper, &report->sites.items[i], by);
    numbering_free(&grouper.places);
    LIST_SORT(&grouper.groups, rank_group, NULL);
    return grouper.groups;
}
