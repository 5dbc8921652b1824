// Sites are matched by tool/analysis/views/pairing.c, and all else by name.
#include "tool/analysis/views/changes.h"

#include "tool/analysis/views/duplicate_names.h"
#include "tool/analysis/views/pairing.h"
#include "tool/model/names.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <stdlib.h>
#include <string.h>

enum side { SIDE_BEFORE, SIDE_AFTER };

struct matcher {
    struct region *region;
    struct changes changes;
    struct numbering places; // from a device and a name to an index into `changes`
    struct region scratch;
    struct duplicate_names sites; // of each change
};

// A site that is in both runs takes its name from the later one.
static void add_pair(const struct paired_side *before, const struct paired_side *after,
                     void *context) {
    struct matcher *matcher = context;
    const struct report_site *site = after->site ? after->site : before->site;
    OWNED_TEXT *name = names_site(site);
    OWNED_TEXT *device = names_device_of(site);
    *LIST_ADD(matcher->region, &matcher->changes) =
        (struct change){.name = region_text(matcher->region, name),
                        .device = region_text(matcher->region, device),
                        .scope = site->scope,
                        .before = before->counts,
                        .after = after->counts};
    LIST_ADD(&matcher->scratch, &matcher->sites)->site = site;
}

static void add_sites(struct matcher *matcher, struct site_list before, struct site_list after) {
    pairing_each(before, after, add_pair, matcher);
    for (size_t i = 0; i < matcher->changes.count; i++) // the list has stopped growing
        matcher->sites.items[i].name = &matcher->changes.items[i].name;
    duplicate_names_rename(matcher->region, &matcher->sites, DUPLICATE_NAME_WITH_SCOPE);
}

static void add_named(struct matcher *matcher, const char *device, const char *name, enum side side,
                      const struct counts *counts) {
    OWNED_TEXT *key = str_format("%s\n%s", device, name);
    struct numbered place = numbering_add_text(&matcher->places, key);
    if (place.is_new)
        *LIST_ADD(matcher->region, &matcher->changes) =
            (struct change){.name = region_text(matcher->region, name),
                            .device = region_text(matcher->region, device)};
    struct change *change = &matcher->changes.items[place.number];
    schema_add_counts(side == SIDE_BEFORE ? &change->before : &change->after, counts);
}

static void add_groups(struct matcher *matcher, const struct report *report, enum side side,
                       enum grouping by) {
    OWNED_REGION scratch = {0};
    struct groups groups = groups_build(&scratch, report, by);
    for (size_t i = 0; i < groups.count; i++)
        add_named(matcher, groups.items[i].device, groups.items[i].name, side,
                  &groups.items[i].counts);
}

// Files are matched by name. Other parts are matched by kind, since their names hold line numbers.
static void add_parts(struct matcher *matcher, const struct report *report, enum side side) {
    for (size_t i = 0; i < report->rss_peak.parts.count; i++) {
        const struct report_part *part = &report->rss_peak.parts.items[i];
        OWNED_TEXT *name = names_part(part);
        OWNED_TEXT *file = str_format("file %s", name);
        add_named(matcher, tvm_names_cpu, strcmp(part->kind, "file") == 0 ? file : part->kind, side,
                  &(struct counts){.bytes_at_peak = part->bytes});
    }
}

bool changes_has_parts(const struct report *report) {
    return report->rss_peak.bytes;
}

bool changes_has_host(const struct report *report) {
    return report->host_sites.count || report_has_hook(report, "host");
}

int64_t changes_at(const struct change *change, enum moment moment) {
    return (int64_t)report_bytes_at(&change->after, moment) -
           (int64_t)report_bytes_at(&change->before, moment);
}

uint64_t changes_magnitude(const struct change *change) {
    return max_u64(llabs(changes_at(change, MOMENT_PEAK)), llabs(changes_at(change, MOMENT_LIVE)));
}

static struct list_rank rank_change(const void *item, const void *context) {
    const struct change *change = item;
    return (struct list_rank){
        .first = changes_magnitude(change),
        .second = excess(change->after.bytes_at_peak, change->before.bytes_at_peak)};
}

static struct changes finish(struct matcher *matcher) {
    numbering_free(&matcher->places);
    region_free(&matcher->scratch);
    struct changes changes = matcher->changes;
    LIST_SORT(&changes, rank_change, NULL);
    while (changes.count && !changes_magnitude(&changes.items[changes.count - 1]))
        changes.count--;
    return changes;
}

struct changes changes_build(struct region *region, const struct report *before,
                             const struct report *after, enum grouping by) {
    struct matcher matcher = {.region = region};
    if (by == BY_SITE) {
        add_sites(&matcher, site_list_of_tvm(before), site_list_of_tvm(after));
    } else {
        add_groups(&matcher, after, SIDE_AFTER, by);
        add_groups(&matcher, before, SIDE_BEFORE, by);
    }
    return finish(&matcher);
}

struct changes changes_build_host(struct region *region, const struct report *before,
                                  const struct report *after) {
    struct matcher matcher = {.region = region};
    add_sites(&matcher, site_list_of_host(region, before), site_list_of_host(region, after));
    return finish(&matcher);
}

struct changes changes_build_parts(struct region *region, const struct report *before,
                                   const struct report *after) {
    struct matcher matcher = {.region = region};
    add_parts(&matcher, after, SIDE_AFTER);
    add_parts(&matcher, before, SIDE_BEFORE);
    return finish(&matcher);
}
