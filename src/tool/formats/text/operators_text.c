// Sites are known at TVM's own peak, which need not be the moment of the peak RSS, and they count
// bytes in use, resident or not. So the rows divide TVM's peak, and never a part of the RSS.
#include "tool/formats/text/operators_text.h"

#include "common/base/size.h"
#include "tool/formats/text/totals_text.h"
#include "tool/model/names.h"
#include "tool/model/str.h"

#include <string.h>

enum { NOTABLE_ONE_PART_IN = 8 };

// An operator's blocks in one role. Blocks that have no operator go by line, caller and tag.
struct row {
    const char *role;
    const struct report_site *site; // the first
    bool has_other_lines;
    uint64_t bytes;
};

struct rows {
    LIST_OF(struct row);
};

// The middle of "cpu:0/tensor/global".
static char *role_of(const struct report_site *site) {
    const char *slash = strchr(site->scope, '/');
    const char *role = slash ? slash + 1 : site->scope;
    return str_format("%.*s", (int)strcspn(role, "/"), role);
}

// The frame that called the site's line, or NULL.
static char *name_caller(const struct report_site *site) {
    bool is_past_line = false;
    for (size_t i = 0; site->location && i < site->frames.count; i++) {
        if (site->frames.items[i]->plumbing)
            continue;
        OWNED_TEXT *name = names_frame(site->frames.items[i]);
        if (is_past_line)
            return str_copy(name);
        is_past_line = strcmp(name, site->location) == 0;
    }
    return NULL;
}

// Without an operator the caller is named too, since one helper often makes all the tensors.
static char *name_site(const struct report_site *site) {
    OWNED_TEXT *name = names_site(site);
    OWNED_TEXT *caller = site->op ? NULL : name_caller(site);
    OWNED_TEXT *tag = names_tag(site);
    return str_format("%s%s%s%s%s", name, caller ? " < " : "", str_or(caller, ""),
                      site->op ? "" : tag, site->inherited ? ", inherited" : "");
}

static struct list_rank rank_row(const void *item, const void *context) {
    return (struct list_rank){.first = ((const struct row *)item)->bytes};
}

static struct rows rows_of(struct region *region, const struct report *report, const char *device) {
    struct rows rows = {0};
    OWNED_NUMBERING numbers = {0};
    for (size_t i = 0; i < report->sites.count; i++) {
        const struct report_site *site = &report->sites.items[i];
        OWNED_TEXT *own = names_device_of(site);
        if (!site->counts.bytes_at_peak || strcmp(own, device) != 0)
            continue;
        OWNED_TEXT *role = role_of(site);
        OWNED_TEXT *name = name_site(site);
        OWNED_TEXT *key = str_format("%s\n%s", role, str_or(site->op, name));
        struct numbered number = numbering_add_text(&numbers, key);
        if (number.is_new)
            *LIST_ADD(region, &rows) =
                (struct row){.role = region_text(region, role), .site = site};
        struct row *row = &rows.items[number.number];
        OWNED_TEXT *first = name_site(row->site);
        row->has_other_lines |= strcmp(first, name) != 0;
        row->bytes = report_capped_sum(row->bytes, site->counts.bytes_at_peak);
    }
    LIST_SORT(&rows, rank_row, NULL);
    return rows;
}

static void print_rows(const struct terminal *terminal, const struct report *report,
                       const char *device, size_t max) {
    OWNED_REGION region = {0};
    struct rows rows = rows_of(&region, report, device);
    size_t shown = rows.count <= max ? rows.count : max - 1;
    for (size_t i = 0; i < shown; i++) {
        const struct row *row = &rows.items[i];
        OWNED_TEXT *name = name_site(row->site);
        terminal_row(terminal, STYLE_PLAIN,
                     row->has_other_lines ? str_or(row->site->op, name) : name, "%10s  %-11s ",
                     SIZE(row->bytes), row->role);
    }
    uint64_t rest = 0;
    for (size_t i = shown; i < rows.count; i++)
        rest = report_capped_sum(rest, rows.items[i].bytes);
    if (shown < rows.count)
        terminal_line(terminal, STYLE_PLAIN, "%10s  in %zu more", SIZE(rest), rows.count - shown);
}

static const struct report_device *fullest_device(const struct report *report) {
    const struct report_device *fullest = report->devices.items;
    for (size_t i = 0; i < report->devices.count; i++)
        if (report->devices.items[i].figures.peak_bytes > fullest->figures.peak_bytes)
            fullest = &report->devices.items[i];
    return fullest;
}

void operators_text_peaks(const struct terminal *terminal, const struct report *report,
                          size_t rows) {
    struct report_device cpu = report_device_at(report, 0);
    totals_text_peak(terminal, report, 0, " (in use or cached)");
    print_rows(terminal, report, cpu.name, rows);
    uint64_t unwritten = min_u64(report->rss_peak.unwritten_bytes, cpu.figures.peak_bytes);
    if (unwritten > max_u64(cpu.figures.peak_bytes / NOTABLE_ONE_PART_IN, MIB))
        terminal_wrap(terminal, STYLE_PLAIN,
                      "About %s of this was only reserved, and is not in the RSS.",
                      SIZE(unwritten));
    const struct report_device *fullest = fullest_device(report);
    for (size_t i = 0; i < report->devices.count; i++) {
        totals_text_peak(terminal, report, 1 + i, "");
        if (&report->devices.items[i] == fullest)
            print_rows(terminal, report, fullest->name, rows);
    }
}
