// Columns that do not apply to a grouping are left out, to leave room for the names.
#include "tool/formats/text/groups_text.h"

#include "common/base/size.h"
#include "tool/analysis/views/imports.h"
#include "tool/formats/text/columns.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"

enum { WIDE_COLUMNS = 100 };
enum { FRAME_LINES = 3 }; // around the rows: a blank line, the heading and "... and N more"

struct table {
    struct groups groups;
    bool is_host, has_device;
    enum grouping by;
};

static struct list_rank rank_group(const void *item, const void *moment) {
    const struct counts *counts = &((const struct group *)item)->counts;
    return (struct list_rank){.first = report_bytes_at(counts, *(const enum moment *)moment),
                              .second = counts->bytes_at_peak};
}

static struct table tvm_table(struct region *region, const struct report *report,
                              enum grouping by) {
    return (struct table){.groups = groups_build(region, report, by),
                          .has_device = by != BY_SCOPE && report->devices.count,
                          .by = by};
}

static struct table host_table(struct region *region, const struct report *report,
                               enum grouping by) {
    return (struct table){.groups = groups_build_host(region, imports_join(region, report), by),
                          .is_host = true,
                          .by = by};
}

static bool is_ever_known(const struct field *field, const struct groups *groups) {
    for (size_t i = 0; i < groups->count; i++)
        if (field_count(field, &groups->items[i].counts).known)
            return true;
    return false;
}

static struct columns choose_columns(struct region *region, const struct terminal *terminal,
                                     const struct table *table) {
    struct columns columns = columns_of(region, &schema_counts);
    for (size_t i = 0; i < columns.count; i++)
        columns.items[i].is_hidden = !is_ever_known(columns.items[i].field, &table->groups);
    columns_find(&columns, "blocks_at_peak")->label = "blocks";
    if (table->is_host)
        columns_find(&columns, "bytes_at_peak")->label = "at peak RSS";
    if (table->by == BY_SHAPE) {
        columns_find(&columns, "largest_bytes")->label = "each";
        columns_find(&columns, "allocations")->is_hidden = true;
    } else if (terminal->columns < WIDE_COLUMNS) {
        columns_find(&columns, "largest_bytes")->is_hidden = true;
    }
    return columns;
}

// The heading has no `counts`.
struct row {
    const struct counts *counts;
    const char *share, *device, *name;
};

// The first column is the bytes at peak, and their share follows it.
static void print_row(const struct terminal *terminal, const struct table *table,
                      const struct columns *columns, struct row row) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%11s %5s", row.counts ? SIZE(row.counts->bytes_at_peak) : columns->items[0].label,
            row.share);
    for (size_t i = 1; i < columns->count; i++)
        columns_print_cell(out, &columns->items[i], row.counts);
    if (table->has_device)
        fprintf(out, "  %-6s", row.device);
    OWNED_TEXT *figures = buffer_take(&buffer);
    terminal_row(terminal, row.counts ? STYLE_PLAIN : STYLE_FAINT, row.name, "%s  ", figures);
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
    OWNED_REGION region = {0};
    struct columns columns = choose_columns(&region, terminal, table);
    print_row(terminal, table, &columns, (struct row){NULL, "share", "device", title});
    for (size_t i = 0; i < groups->count && i < top; i++) {
        const struct group *group = &groups->items[i];
        uint64_t peak = table->is_host ? report->rss_peak.bytes
                                       : report_device_peak(report, group->device, GAUGE_IN_USE);
        OWNED_TEXT *share = str_format(
            "%.0f%%", peak ? 100 * (double)group->counts.bytes_at_peak / (double)peak : 0);
        print_row(terminal, table, &columns,
                  (struct row){&group->counts, share, group->device, group->name});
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
