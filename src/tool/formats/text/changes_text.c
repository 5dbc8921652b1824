// One row for each change that matters, with its sign, and one row for the rest.
#include "tool/formats/text/changes_text.h"

#include "common/base/size.h"
#include "tool/analysis/views/imports.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <string.h>

enum {
    DEFAULT_ROWS = 8,
    SMALL_ROWS = 3,          // where small changes add up to a real one
    MINOR_ONE_PART_IN = 100, // of a table's largest change
    NOISE_ONE_PART_IN = 64,  // of the peak RSS
    IMPORT_NOISE_ONE_PART_IN = 16
};

// Two runs of one program differ by a few of Python's 1 MiB arenas.
#define MIN_NOISE MIB
#define MAX_NOISE (4 * MIB)

char *changes_text_size(int64_t bytes) {
    const char *sign = bytes > 0 ? "+" : bytes < 0 ? "-" : "";
    return str_format("%s%s", sign, SIZE(bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes));
}

// The scope or device to show after the name. NULL for the CPU, and if the name is a scope.
static const char *place_of(const struct change *change) {
    if (change->scope)
        return change->scope;
    bool is_plain = strcmp(change->device, tvm_names_cpu) == 0 || strchr(change->name, '/');
    return is_plain ? NULL : change->device;
}

struct table {
    struct changes changes;
    const char *peak_heading, *name_heading;
    bool has_live;
    uint64_t noise; // a smaller change is folded; 0 for TVM's figures, which are exact
};

struct tables {
    LIST_OF(struct table);
};

static void print_row(const struct terminal *terminal, const struct table *table, enum style style,
                      const struct change *change) {
    OWNED_TEXT *peak = changes_text_size(changes_at(change, MOMENT_PEAK));
    OWNED_TEXT *live = changes_text_size(changes_at(change, MOMENT_LIVE));
    const char *place = place_of(change);
    // Never shortened: rows often differ only in the middle, by a line number or a caller.
    terminal_whole(terminal, style, "%11s %10s %10s %11s  %s%s%s", peak,
                   SIZE(change->before.bytes_at_peak), SIZE(change->after.bytes_at_peak),
                   table->has_live ? live : "", change->name, place ? ", " : "", str_or(place, ""));
}

// Each device has its own peak, so changes on several devices have no sum.
static void print_rest(const struct terminal *terminal, const struct table *table, size_t shown) {
    const struct changes *changes = &table->changes;
    size_t count = changes->count - shown;
    OWNED_TEXT *name = str_format("in %zu smaller change%s", count, str_plural(count));
    struct change sum = {.name = name, .device = tvm_names_cpu};
    for (size_t i = shown; i < changes->count; i++) {
        if (strcmp(changes->items[i].device, changes->items[shown].device) != 0) {
            terminal_line(terminal, STYLE_FAINT, "... and %zu more", count);
            return;
        }
        schema_add_counts(&sum.before, &changes->items[i].before);
        schema_add_counts(&sum.after, &changes->items[i].after);
    }
    print_row(terminal, table, STYLE_FAINT, &sum);
}

static void print_table(const struct terminal *terminal, const struct table *table, size_t top) {
    const struct changes *changes = &table->changes;
    terminal_line(terminal, STYLE_FAINT, "%11s %10s %10s %11s  %s", table->peak_heading, "before",
                  "after", table->has_live ? "still live" : "", table->name_heading);
    for (size_t i = 0; i < changes->count && i < top; i++)
        print_row(terminal, table, STYLE_PLAIN, &changes->items[i]);
    if (changes->count > top)
        print_rest(terminal, table, top);
    if (!changes->count)
        terminal_line(terminal, STYLE_PLAIN, "%11s", "no change");
}

static struct table tvm_table(struct changes changes, const char *title) {
    return (struct table){
        .changes = changes, .peak_heading = "at peak", .name_heading = title, .has_live = true};
}

void changes_text_table(const struct terminal *terminal, const struct changes *changes,
                        const char *title, size_t top) {
    struct table table = tvm_table(*changes, title);
    print_table(terminal, &table, top);
}

static bool is_import(const struct change *change) {
    return strcmp(str_or(change->scope, ""), "host/import") == 0;
}

// An import's small blocks are estimated from samples, so its noise grows with its size.
static bool is_noise(const struct table *table, const struct change *change) {
    uint64_t of_import =
        is_import(change) ? change->before.bytes_at_peak / IMPORT_NOISE_ONE_PART_IN : 0;
    return changes_magnitude(change) < max_u64(table->noise, of_import);
}

static bool adds_up_to_noise(const struct table *table) {
    struct change sum = {0};
    for (size_t i = 0; i < table->changes.count; i++) {
        if (is_import(&table->changes.items[i]))
            continue;
        schema_add_counts(&sum.before, &table->changes.items[i].before);
        schema_add_counts(&sum.after, &table->changes.items[i].after);
    }
    return is_noise(table, &sum);
}

static struct list_rank rank_change(const void *item, const void *table) {
    return (struct list_rank){.first = !is_noise(table, item)};
}

// Moves the noise to the end. Returns how many changes get a row of their own, or 0 if the table
// shows nothing but noise.
static size_t fold(struct table *table) {
    struct changes *changes = &table->changes;
    LIST_SORT(changes, rank_change, table);
    size_t rows = 0;
    while (rows < min_u64(changes->count, DEFAULT_ROWS) &&
           !is_noise(table, &changes->items[rows]) &&
           changes_magnitude(&changes->items[rows]) >=
               changes_magnitude(&changes->items[0]) / MINOR_ONE_PART_IN)
        rows++;
    if (!rows && !adds_up_to_noise(table))
        rows = SMALL_ROWS;
    return rows && rows + 1 == changes->count ? rows + 1 : rows;
}

// A site says more than the part that it lies in, so the parts lead only if they moved clearly
// more.
static struct list_rank rank_table(const void *item, const void *context) {
    const struct table *table = item;
    uint64_t largest = 0;
    for (size_t i = 0; i < table->changes.count; i++)
        if (!is_noise(table, &table->changes.items[i]))
            largest = max_u64(largest, changes_magnitude(&table->changes.items[i]));
    return (struct list_rank){.first = table->has_live ? largest : largest - largest / 8};
}

static uint64_t noise_of(const struct report *before, const struct report *after) {
    uint64_t peak = max_u64(before->rss_peak.bytes, after->rss_peak.bytes);
    return min_u64(max_u64(peak / NOISE_ONE_PART_IN, MIN_NOISE), MAX_NOISE);
}

static bool are_close(struct maybe_count a, struct maybe_count b, uint64_t noise) {
    return excess(a.value, b.value) < noise && excess(b.value, a.value) < noise;
}

static bool has_same_peak_rss(const struct report *before, const struct report *after) {
    uint64_t noise = noise_of(before, after);
    return changes_has_parts(before) && changes_has_parts(after) &&
           are_close(before->totals.peak_rss_bytes, after->totals.peak_rss_bytes, noise) &&
           are_close(before->run.peak_rss_bytes, after->run.peak_rss_bytes, noise);
}

static void add_rss_tables(struct region *region, struct tables *tables,
                           const struct report *before, const struct report *after) {
    struct table table = {.peak_heading = "at peak RSS", .noise = noise_of(before, after)};
    if (changes_has_parts(before) && changes_has_parts(after)) {
        table.changes = changes_build_parts(region, before, after);
        table.name_heading = "part";
        *LIST_ADD(region, tables) = table;
    }
    if (changes_has_host(before) && changes_has_host(after)) {
        table.changes =
            changes_build_host(region, imports_join(region, before), imports_join(region, after));
        table.name_heading = "host site";
        table.has_live = true;
        *LIST_ADD(region, tables) = table;
    }
}

void changes_text_all(const struct terminal *terminal, const struct report *before,
                      const struct report *after, size_t top) {
    static const enum grouping groupings[] = {BY_SITE, BY_OPERATOR, BY_SCOPE};
    OWNED_REGION region = {0};
    struct tables tables = {0};
    bool tvm_changed = false;
    for (size_t i = 0; i < COUNT_OF(groupings); i++) {
        struct changes changes = changes_build(&region, before, after, groupings[i]);
        *LIST_ADD(&region, &tables) = tvm_table(changes, grouping_names[groupings[i]]);
        tvm_changed |= changes.count != 0;
    }
    add_rss_tables(&region, &tables, before, after);
    LIST_SORT(&tables, rank_table, NULL);
    bool rss_changed = !has_same_peak_rss(before, after);
    for (size_t i = 0; i < tables.count; i++) {
        struct table *table = &tables.items[i];
        size_t rows = top ? top : fold(table);
        if (!table->changes.count || !rows)
            continue;
        rss_changed |= table->noise != 0;
        terminal_gap(terminal);
        print_table(terminal, table, rows);
    }
    if (!tvm_changed || !rss_changed)
        terminal_gap(terminal);
    if (!tvm_changed)
        terminal_line(terminal, STYLE_PLAIN, "TVM's sites, operators and scopes show no change.");
    if (!rss_changed)
        terminal_wrap(terminal, STYLE_PLAIN,
                      "The peak RSS shows no real change: two runs of one program differ as much.");
    if (changes_has_host(before) != changes_has_host(after)) {
        terminal_gap(terminal);
        terminal_wrap(terminal, STYLE_PLAIN,
                      "Only the %s run recorded the host's memory, so its sites are not compared.",
                      changes_has_host(before) ? "first" : "second");
    }
}
