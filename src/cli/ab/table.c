// Both tables have the same cells, and the same lines under them.
#include "cli/ab/table.h"

#include "base/size.h"
#include "report/formats/terminal.h"
#include "report/model/buffer.h"
#include "report/model/str.h"

#include <math.h>
#include <string.h>

enum { COLUMNS = 7, CELL_BYTES = 40 };

struct row {
    char cells[COLUMNS][CELL_BYTES];
};

static const struct row heading = {
    {"wall", "ratio", "CPU", "faults", "peak RSS", "ratio", "held/in use"}};
static const int widths[] = {14, 6, 8, 8, 16, 6, 11};

static void format_seconds(char *cell, double seconds, const char *suffix) {
    snprintf(cell, CELL_BYTES, seconds < 1 ? "%.1f ms%s" : "%.2f s%s",
             seconds < 1 ? seconds * 1000 : seconds, suffix);
}

// Half the range, as a share of the median.
static char *spread_of(const struct summary *summary) {
    return str_format(" \u00b1%.0f%%", 50 * (summary->most - summary->least) / summary->median);
}

static struct row row_of(const struct outcome *outcome) {
    const struct measure *wall = &outcome->measures[METRIC_WALL];
    const struct measure *rss = &outcome->measures[METRIC_RSS];
    const struct measure *held = &outcome->measures[METRIC_HELD_RATIO];
    OWNED_TEXT *wall_spread = spread_of(&wall->summary);
    OWNED_TEXT *rss_spread = spread_of(&rss->summary);
    struct row row = {{[6] = "-"}};
    format_seconds(row.cells[0], wall->summary.median, wall_spread);
    snprintf(row.cells[1], CELL_BYTES, "%.2f", isnan(wall->ratio) ? 0 : wall->ratio);
    format_seconds(row.cells[2], outcome->measures[METRIC_CPU].summary.median, "");
    snprintf(row.cells[3], CELL_BYTES, "%.0f", outcome->measures[METRIC_FAULTS].summary.median);
    snprintf(row.cells[4], CELL_BYTES, "%s%s", SIZE((uint64_t)rss->summary.median), rss_spread);
    snprintf(row.cells[5], CELL_BYTES, "%.2f", isnan(rss->ratio) ? 0 : rss->ratio);
    if (held->known)
        snprintf(row.cells[6], CELL_BYTES, "%.2f", held->summary.median);
    return row;
}

static char *join(const struct row *row, bool markdown) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        int extra = strstr(row->cells[i], "\u00b1") != NULL; // two bytes, one column
        fprintf(out, markdown ? " %*s |" : " %*s", markdown ? 0 : widths[i] + extra, row->cells[i]);
    }
    return buffer_take(&buffer);
}

static void add_winner(struct region *region, struct texts *lines, const char *title,
                       const char *name) {
    if (!name)
        return;
    OWNED_TEXT *line = str_format("%s: %s", title, name);
    *LIST_ADD(region, lines) = region_text(region, line);
}

// The lines under the table.
static struct texts conclusions(struct region *region, const struct result *result) {
    struct texts lines = {0};
    LIST_APPEND(region, &lines, result->comparisons.items, result->comparisons.count);
    add_winner(region, &lines, "fastest", result->fastest);
    add_winner(region, &lines, "least peak RSS", result->smallest);
    LIST_APPEND(region, &lines, result->warnings.items, result->warnings.count);
    return lines;
}

#define METHOD "Medians of %u interleaved runs, \u00b1 half their range."

void table_write_text(FILE *out, const struct result *result) {
    struct terminal terminal = terminal_for(out);
    int width = (int)strlen("variant");
    for (size_t i = 0; i < result->outcomes.count; i++)
        width = (int)max_u64((uint64_t)width, strlen(result->outcomes.items[i].name));
    OWNED_TEXT *titles = join(&heading, false);
    terminal_whole(&terminal, STYLE_FAINT, "%-*s%s", width, "variant", titles);
    for (size_t i = 0; i < result->outcomes.count; i++) {
        const struct outcome *outcome = &result->outcomes.items[i];
        if (outcome->variant->failure) {
            terminal_whole(&terminal, STYLE_ALERT, "%-*s  failed: %s", width, outcome->name,
                           outcome->variant->failure);
            continue;
        }
        struct row row = row_of(outcome);
        OWNED_TEXT *cells = join(&row, false);
        terminal_whole(&terminal, STYLE_PLAIN, "%-*s%s", width, outcome->name, cells);
    }
    terminal_line(&terminal, STYLE_FAINT, METHOD, result->runs);
    terminal_gap(&terminal);
    OWNED_REGION region = {0};
    struct texts lines = conclusions(&region, result);
    for (size_t i = 0; i < lines.count; i++)
        terminal_wrap(&terminal, STYLE_HEADING, "%s", lines.items[i]);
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

void table_write_markdown(FILE *out, const struct result *result) {
    OWNED_TEXT *titles = join(&heading, true);
    fprintf(out, "| variant |%s\n|---|--:|--:|--:|--:|--:|--:|--:|\n", titles);
    for (size_t i = 0; i < result->outcomes.count; i++) {
        const struct outcome *outcome = &result->outcomes.items[i];
        fputs("| ", out);
        put_markdown_text(out, outcome->name);
        if (outcome->variant->failure) {
            fputs(" | failed: ", out);
            put_markdown_text(out, outcome->variant->failure);
            fputs(" | | | | | | |\n", out);
            continue;
        }
        struct row row = row_of(outcome);
        OWNED_TEXT *cells = join(&row, true);
        fprintf(out, " |%s\n", cells);
    }
    fprintf(out, "\n" METHOD "\n\n", result->runs);
    OWNED_REGION region = {0};
    struct texts lines = conclusions(&region, result);
    for (size_t i = 0; i < lines.count; i++) {
        fputs("- ", out);
        put_markdown_text(out, lines.items[i]);
        fputc('\n', out);
    }
}
