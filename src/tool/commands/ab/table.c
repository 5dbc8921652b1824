// The text and Markdown tables share their cells and the conclusions under them.
#include "tool/commands/ab/table.h"

#include "common/base/size.h"
#include "tool/commands/ab/result.h"
#include "tool/formats/text/terminal.h"
#include "tool/model/str.h"

#include <stdlib.h>
#include <string.h>

enum { COLUMNS = 7, CELL_BYTES = 40 };

struct row {
    char cells[COLUMNS][CELL_BYTES];
};

static const struct row heading = {
    {"wall", "CPU", "faults", "peak RSS", "steady RSS", "held/in use", "held on devices"}};
static const int widths[COLUMNS] = {13, 8, 8, 14, 14, 11, 16};

static void format_seconds(char *cell, double seconds, const char *suffix) {
    snprintf(cell, CELL_BYTES, seconds < 1 ? "%.1f ms%s" : "%.2f s%s",
             seconds < 1 ? seconds * 1000 : seconds, suffix);
}

// Half the range, as a share of the median.
static char *spread_of(const struct summary *summary) {
    return str_format(" \u00b1%.0f%%", 50 * (summary->max - summary->min) / summary->median);
}

static void format_bytes(char *cell, const struct measure *measure) {
    if (!measure->known)
        return;
    OWNED_TEXT *spread = spread_of(&measure->summary);
    snprintf(cell, CELL_BYTES, "%s%s", SIZE((uint64_t)measure->summary.median), spread);
}

static struct row row_of(const struct outcome *outcome) {
    const struct measure *wall = &outcome->measures[METRIC_WALL];
    const struct measure *held = &outcome->measures[METRIC_HELD_RATIO];
    OWNED_TEXT *wall_spread = spread_of(&wall->summary);
    struct row row = {{[4] = "-", [5] = "-", [6] = "-"}};
    format_seconds(row.cells[0], wall->summary.median, wall_spread);
    format_seconds(row.cells[1], outcome->measures[METRIC_CPU].summary.median, "");
    snprintf(row.cells[2], CELL_BYTES, "%.0f", outcome->measures[METRIC_FAULTS].summary.median);
    format_bytes(row.cells[3], &outcome->measures[METRIC_RSS]);
    format_bytes(row.cells[4], &outcome->measures[METRIC_STEADY_RSS]);
    if (held->known)
        snprintf(row.cells[5], CELL_BYTES, "%.2f", held->summary.median);
    format_bytes(row.cells[6], &outcome->measures[METRIC_DEVICE_HELD]);
    return row;
}

// The last column is left out unless a device was used.
static size_t count_columns(const struct result *result) {
    for (size_t i = 0; i < result->outcomes.count; i++)
        if (result->outcomes.items[i].measures[METRIC_DEVICE_HELD].known)
            return COLUMNS;
    return COLUMNS - 1;
}

static char *join(const struct row *row, size_t columns, bool markdown) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (size_t i = 0; i < columns; i++) {
        int extra = strstr(row->cells[i], "\u00b1") != NULL; // two bytes, one column
        fprintf(out, markdown ? " %*s |" : " %*s", markdown ? 0 : widths[i] + extra, row->cells[i]);
    }
    return buffer_take(&buffer);
}

struct lines {
    LIST_OF(struct line {
        const char *text;
        bool nested; // under the line that names its variant
    });
};

// Frees `text`.
static void add_line(struct region *region, struct lines *lines, bool nested, char *text) {
    *LIST_ADD(region, lines) = (struct line){.text = region_text(region, text), .nested = nested};
    free(text);
}

static void add_verdicts(struct region *region, struct lines *lines, const struct outcome *outcome,
                         const char *baseline) {
    add_line(region, lines, false, str_format("%s against %s:", outcome->name, baseline));
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        if (outcome->measures[metric].compared)
            add_line(region, lines, true, result_describe(&outcome->measures[metric], metric));
}

static void add_winner(struct region *region, struct lines *lines, const char *title,
                       const char *name) {
    if (name)
        add_line(region, lines, false, str_format("%s: %s", title, name));
}

// The lines under the table.
static struct lines conclusions(struct region *region, const struct result *result) {
    struct lines lines = {0};
    for (size_t i = 0; i < result->outcomes.count; i++)
        if (result_is_compared(&result->outcomes.items[i]))
            add_verdicts(region, &lines, &result->outcomes.items[i], result->baseline);
    if (!lines.count)
        add_line(region, &lines, false, str_copy(RESULT_NOTHING_TO_COMPARE));
    add_winner(region, &lines, "fastest", result->fastest);
    add_winner(region, &lines, "least peak RSS", result->smallest);
    add_winner(region, &lines, "least steady RSS", result->smallest_steady);
    add_winner(region, &lines, "least held on devices", result->smallest_on_devices);
    for (size_t i = 0; i < result->warnings.count; i++)
        add_line(region, &lines, false, str_copy(result->warnings.items[i]));
    return lines;
}

#define METHOD                                                                                \
    "Medians of %u interleaved run%s, \u00b1 half their range. Ratios pair the runs of each " \
    "round, "                                                                                 \
    "with %.4g%% confidence intervals."

void table_write_text(FILE *out, const struct result *result) {
    struct terminal terminal = terminal_for(out);
    int width = (int)strlen("variant");
    for (size_t i = 0; i < result->outcomes.count; i++)
        width = (int)max_u64((uint64_t)width, strlen(result->outcomes.items[i].name));
    OWNED_TEXT *titles = join(&heading, count_columns(result), false);
    terminal_whole(&terminal, STYLE_FAINT, "%-*s%s", width, "variant", titles);
    for (size_t i = 0; i < result->outcomes.count; i++) {
        const struct outcome *outcome = &result->outcomes.items[i];
        if (outcome->variant->failure) {
            terminal_whole(&terminal, STYLE_ALERT, "%-*s  failed: %s", width, outcome->name,
                           outcome->variant->failure);
            continue;
        }
        struct row row = row_of(outcome);
        OWNED_TEXT *cells = join(&row, count_columns(result), false);
        terminal_whole(&terminal, STYLE_PLAIN, "%-*s%s", width, outcome->name, cells);
    }
    terminal_wrap(&terminal, STYLE_FAINT, METHOD, result->runs, str_plural(result->runs),
                  100 * result->confidence);
    terminal_gap(&terminal);
    OWNED_REGION region = {0};
    struct lines lines = conclusions(&region, result);
    for (size_t i = 0; i < lines.count; i++) {
        if (lines.items[i].nested)
            terminal_whole(&terminal, STYLE_PLAIN, "  %s", lines.items[i].text);
        else
            terminal_wrap(&terminal, STYLE_HEADING, "%s", lines.items[i].text);
    }
}

static void put_markdown_text(FILE *out, const char *raw) {
    OWNED_TEXT *safe = str_escape(raw, false);
    for (const char *c = safe; *c; c++) {
        if (*c == '<' || *c == '>' || *c == '&')
            fputs(*c == '<' ? "&lt;" : *c == '>' ? "&gt;" : "&amp;", out);
        else
            fprintf(out, "%s%c", strchr("\\`*_[]|~#!$@", *c) ? "\\" : "", *c);
    }
}

static void end_markdown_row(FILE *out, const char *cell, size_t count) {
    for (size_t i = 0; i < count; i++)
        fputs(cell, out);
    fputc('\n', out);
}

void table_write_markdown(FILE *out, const struct result *result) {
    size_t columns = count_columns(result);
    OWNED_TEXT *titles = join(&heading, columns, true);
    fprintf(out, "| variant |%s\n|---|", titles);
    end_markdown_row(out, "--:|", columns);
    for (size_t i = 0; i < result->outcomes.count; i++) {
        const struct outcome *outcome = &result->outcomes.items[i];
        fputs("| ", out);
        put_markdown_text(out, outcome->name);
        if (outcome->variant->failure) {
            fputs(" | failed: ", out);
            put_markdown_text(out, outcome->variant->failure);
            end_markdown_row(out, " |", columns);
            continue;
        }
        struct row row = row_of(outcome);
        OWNED_TEXT *cells = join(&row, columns, true);
        fprintf(out, " |%s\n", cells);
    }
    fprintf(out, "\n" METHOD "\n\n", result->runs, str_plural(result->runs),
            100 * result->confidence);
    OWNED_REGION region = {0};
    struct lines lines = conclusions(&region, result);
    for (size_t i = 0; i < lines.count; i++) {
        fputs(lines.items[i].nested ? "  - " : "- ", out);
        put_markdown_text(out, lines.items[i].text);
        fputc('\n', out);
    }
}
