// Columns that do not apply to a grouping are left out, to leave room for the names.
#include "tool/formats/text/groups_text.h"

#include "common/base/size.h"
#include "tool/analysis/views/imports.h"
#include "tool/model/str.h"

#include <inttypes.h>

enum { WIDE_COLUMNS = 100 };
enum { FRAME_LINES = 3 }; // around the rows: a blank line, the heading and "... and N more"

struct table {
    struct groups groups;
    bool is_host, has_blocks, has_allocations, has_device;
    enum grouping by;
};

struct cells {
    const char *at_peak, *share, *blocks, *live, *largest, *allocations, *device, *name;
};

static struct list_rank rank_group(const void *item, const void *moment) {
    const struct counts *counts = &((const struct group *)item)->counts;
    return (struct list_rank){.first = report_bytes_at(counts, *(const enum moment *)moment),
                              .second = counts->bytes_at_peak};
}

static struct table tvm_table(struct region *region, const struct report *report,
                              enum grouping by) {
    struct table table = {.groups = groups_build(region, report, by),
                          .has_allocations = by != BY_SHAPE,
                          .has_device = by != BY_SCOPE && report->devices.count,
                          .by = by};
    for (size_t i = 0; i < table.groups.count; i++)
        table.has_blocks |= table.groups.items[i].blocks_at_peak.known;
    return table;
}

static struct table host_table(struct region *region, const struct report *report,
                               enum grouping by) {
    return (struct table){.groups = groups_build_host(region, imports_join(region, report), by),
                          .is_host = true,
                          .has_allocations = true,
                          .by = by};
}

static void print_cells(const struct terminal *terminal, const struct table *table,
                        enum style style, struct cells cells) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%11s %5s", cells.at_peak, cells.share);
    if (table->has_blocks)
        fprintf(out, " %6s", cells.blocks);
    fprintf(out, " %10s", cells.live);
    if (!table->has_allocations || terminal->columns >= WIDE_COLUMNS)
        fprintf(out, " %*s", table->by == BY_SHAPE ? 10 : 12, cells.largest);
    if (table->has_allocations)
        fprintf(out, " %11s", cells.allocations);
    if (table->has_device)
        fprintf(out, "  %-6s", cells.device);
    OWNED_TEXT *figures = buffer_take(&buffer);
    terminal_row(terminal, style, cells.name, "%s  ", figures);
}

static void print_group(const struct terminal *terminal, const struct table *table,
                        const struct group *group, uint64_t peak) {
    const struct counts *counts = &group->counts;
    OWNED_TEXT *share =
        str_format("%.0f%%", peak ? 100 * (double)counts->bytes_at_peak / (double)peak : 0);
    OWNED_TEXT *blocks = str_format("%" PRIu64, group->blocks_at_peak.value);
    OWNED_TEXT *allocations = str_format("%" PRIu64, counts->allocations);
    print_cells(terminal, table, STYLE_PLAIN,
                (struct cells){.at_peak = SIZE(counts->bytes_at_peak),
                               .share = share,
                               .blocks = group->blocks_at_peak.known ? blocks : "",
                               .live = SIZE(counts->live_bytes),
                               .largest = counts->largest_bytes ? SIZE(counts->largest_bytes) : "",
                               .allocations = allocations,
                               .device = group->device,
                               .name = group->name});
}

static void print_table(const struct terminal *terminal, const struct report *report,
                        struct table *table, enum moment moment, size_t top) {
    struct groups *groups = &table->groups;
    if (!groups->count)
        return;
    if (table->is_host) // the host's live bytes may not be resident, so do not sort by them
        moment = MOMENT_PEAK;
    LIST_SORT(groups, rank_group, &moment);
    OWNED_TEXT *title =
        str_format("%s%s", table->is_host ? "host " : "", grouping_names[table->by]);
    terminal_gap(terminal);
    print_cells(terminal, table, STYLE_FAINT,
                (struct cells){.at_peak = table->is_host ? "at peak RSS" : "at peak",
                               .share = "share",
                               .blocks = "blocks",
                               .live = "still live",
                               .largest = table->by == BY_SHAPE ? "each" : "largest ever",
                               .allocations = "allocations",
                               .device = "device",
                               .name = title});
    for (size_t i = 0; i < groups->count && i < top; i++) {
        const struct group *group = &groups->items[i];
        print_group(terminal, table, group,
                    table->is_host ? report->rss_peak.bytes
                                   : report_device_peak(report, group->device, GAUGE_IN_USE));
    }
    if (groups->count > top)
        terminal_line(terminal, STYLE_FAINT, "... and %zu more", groups->count - top);
}

void groups_text_tables(const struct terminal *terminal, const struct report *report,
                        enum grouping by, enum moment moment, size_t top) {
    OWNED_REGION region = {0};
    struct table tvm = tvm_table(&region, report, by);
    struct table host = host_table(&region, report, by);
    print_table(terminal, report, &tvm, moment, top);
    print_table(terminal, report, &host, moment, top);
}

// Each table gets half of the rows, plus any that the other does not need.
void groups_text_fit(const struct terminal *terminal, const struct report *report, enum grouping by,
                     enum moment moment, size_t lines) {
    OWNED_REGION region = {0};
    struct table tvm = tvm_table(&region, report, by);
    struct table host = host_table(&region, report, by);
    size_t rows =
        excess(lines, (tvm.groups.count ? FRAME_LINES : 0) + (host.groups.count ? FRAME_LINES : 0));
    size_t tvm_rows = min_u64(tvm.groups.count, rows - min_u64(host.groups.count, rows / 2));
    print_table(terminal, report, &tvm, moment, max_u64(tvm_rows, 1));
    print_table(terminal, report, &host, moment, max_u64(rows - tvm_rows, 1));
}
