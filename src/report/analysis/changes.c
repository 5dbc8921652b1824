// A site's identity leaves out addresses, line numbers and directories, which a rebuild or an edit
// would move. Sites that differ only in those are compared as one.
#include "report/analysis/changes.h"

#include "report/model/buffer.h"
#include "report/model/names.h"
#include "report/model/str.h"

#include <stdlib.h>
#include <string.h>

enum side { SIDE_BEFORE, SIDE_AFTER };

struct matcher {
    struct region *region;
    struct changes changes;
    struct numbering places; // from an identity to an index into `changes`
};

static char *identity_of(const struct report_site *site) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s\n%s", site->scope, str_or(site->op, ""));
    for (size_t i = 0; i < site->frames.count; i++) {
        const struct report_frame *frame = site->frames.items[i];
        if (frame->plumbing || !frame->function)
            continue;
        OWNED_TEXT *function = names_function(frame);
        if (frame->python)
            fprintf(out, "\n%s %s", function, basename(str_or(frame->file, "")));
        else // the compiler names its clones of a function f.cold, f.isra.0 and so on
            fprintf(out, "\n%.*s ", (int)strcspn(function, "."), function);
    }
    return buffer_take(&buffer);
}

// Adds the counts to the change with that identity, and returns it. A new one has no name yet.
static struct change *add_counts(struct matcher *matcher, const char *identity, enum side side,
                                 const struct counts *counts) {
    struct numbered place = numbering_add_text(&matcher->places, identity);
    if (place.is_new)
        LIST_ADD(matcher->region, &matcher->changes);
    struct change *change = &matcher->changes.items[place.number];
    report_add_counts(side == SIDE_BEFORE ? &change->before : &change->after, counts);
    return change;
}

// Sites come largest first, so the largest of those that match gives the name.
static void add_sites(struct matcher *matcher, const struct report *report, enum side side) {
    for (size_t i = 0; i < report->sites.count; i++) {
        const struct report_site *site = &report->sites.items[i];
        OWNED_TEXT *identity = identity_of(site);
        struct change *change = add_counts(matcher, identity, side, &site->counts);
        if (change->name)
            continue;
        OWNED_TEXT *name = names_site(site);
        OWNED_TEXT *device = names_device_of(site);
        change->name = region_text(matcher->region, name);
        change->device = region_text(matcher->region, device);
        change->scope = site->scope;
    }
}

static void add_groups(struct matcher *matcher, const struct report *report, enum side side,
                       enum grouping by) {
    OWNED_REGION scratch = {0};
    struct groups groups = groups_build(&scratch, report, by);
    for (size_t i = 0; i < groups.count; i++) {
        const struct group *group = &groups.items[i];
        OWNED_TEXT *identity = str_format("%s\n%s", group->device, group->name);
        struct change *change = add_counts(matcher, identity, side, &group->counts);
        if (change->name)
            continue;
        change->name = region_text(matcher->region, group->name);
        change->device = region_text(matcher->region, group->device);
    }
}

int64_t changes_at(const struct change *change, enum moment moment) {
    return (int64_t)report_bytes_at(&change->after, moment) -
           (int64_t)report_bytes_at(&change->before, moment);
}

static uint64_t magnitude_of(const struct change *change) {
    return max_u64(llabs(changes_at(change, MOMENT_PEAK)), llabs(changes_at(change, MOMENT_LIVE)));
}

static struct list_rank rank_change(const void *item, const void *context) {
    const struct change *change = item;
    return (struct list_rank){
        .first = magnitude_of(change),
        .second = excess(change->after.bytes_at_peak, change->before.bytes_at_peak)};
}

struct changes changes_build(struct region *region, const struct report *before,
                             const struct report *after, enum grouping by) {
    struct matcher matcher = {.region = region};
    if (by == BY_SITE) {
        add_sites(&matcher, after, SIDE_AFTER);
        add_sites(&matcher, before, SIDE_BEFORE);
    } else {
        add_groups(&matcher, after, SIDE_AFTER, by);
        add_groups(&matcher, before, SIDE_BEFORE, by);
    }
    numbering_free(&matcher.places);
    struct changes changes = matcher.changes;
    LIST_SORT(&changes, rank_change, NULL);
    while (changes.count && !magnitude_of(&changes.items[changes.count - 1]))
        changes.count--;
    return changes;
}
