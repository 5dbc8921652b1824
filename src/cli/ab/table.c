// The result of `tvmem ab` as a table, for a terminal or in Markdown.
#include "cli/ab/result.h"

#include "base/size.h"
#include "report/terminal.h"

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
static char *spread_of(const json_t *metric) {
    return model_format(" \u00b1%.0f%%",
                        50 * (real(metric, "max") - real(metric, "min")) / real(metric, "median"));
}

static struct row row_of(const json_t *variant) {
    const json_t *metrics[METRIC_COUNT];
    for (enum metric i = 0; i < METRIC_COUNT; i++)
        metrics[i] = json_object_get(variant, metric_keys[i]);
    OWNED_TEXT *wall_spread = spread_of(metrics[METRIC_WALL]);
    OWNED_TEXT *rss_spread = spread_of(metrics[METRIC_RSS]);
    struct row row = {{[6] = "-"}};
    format_seconds(row.cells[0], real(metrics[METRIC_WALL], "median"), wall_spread);
    snprintf(row.cells[1], CELL_BYTES, "%.2f", real(metrics[METRIC_WALL], "ratio"));
    format_seconds(row.cells[2], real(metrics[METRIC_CPU], "median"), "");
    snprintf(row.cells[3], CELL_BYTES, "%.0f", real(metrics[METRIC_FAULTS], "median"));
    snprintf(row.cells[4], CELL_BYTES, "%s%s", SIZE((uint64_t)real(metrics[METRIC_RSS], "median")),
             rss_spread);
    snprintf(row.cells[5], CELL_BYTES, "%.2f", real(metrics[METRIC_RSS], "ratio"));
    if (json_is_object(metrics[METRIC_HELD_RATIO]))
        snprintf(row.cells[6], CELL_BYTES, "%.2f", real(metrics[METRIC_HELD_RATIO], "median"));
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

// The lines under the table, as a new array.
static json_t *conclusions(const json_t *result) {
    static const char *const titles[][2] = {{"fastest", "fastest"}, {"smallest", "least peak RSS"}};
    const json_t *verdict = json_object_get(result, "verdict");
    json_t *lines = json_copy(json_object_get(verdict, "comparisons"));
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        if (text(verdict, titles[i][0]))
            json_array_append_new(
                lines, json_sprintf("%s: %s", titles[i][1], text(verdict, titles[i][0])));
    json_array_extend(lines, json_object_get(result, "warnings"));
    return lines;
}

#define METHOD "Medians of %lu interleaved runs, \u00b1 half their range."

void table_write_text(FILE *out, const json_t *result) {
    struct terminal terminal = terminal_for(out);
    const json_t *variants = json_object_get(result, "variants");
    int width = (int)strlen("variant");
    EACH(variant, variants) {
        width = (int)max_u64((uint64_t)width, strlen(text(variant, "name")));
    }
    OWNED_TEXT *titles = join(&heading, false);
    terminal_whole(&terminal, STYLE_FAINT, "%-*s%s", width, "variant", titles);
    EACH(variant, variants) {
        if (flag(variant, "failed")) {
            terminal_whole(&terminal, STYLE_ALERT, "%-*s  failed: %s", width, text(variant, "name"),
                           text(variant, "failure"));
            continue;
        }
        struct row row = row_of(variant);
        OWNED_TEXT *cells = join(&row, false);
        terminal_whole(&terminal, STYLE_PLAIN, "%-*s%s", width, text(variant, "name"), cells);
    }
    terminal_line(&terminal, STYLE_FAINT, METHOD, number(result, "runs"));
    terminal_gap(&terminal);
    OWNED_JSON *lines = conclusions(result);
    EACH(line, lines) {
        terminal_wrap(&terminal, STYLE_HEADING, "%s", json_string_value(line));
    }
}

static void put_markdown_text(FILE *out, const char *raw) {
    OWNED_TEXT *safe = model_escaped(raw, false);
    for (const char *c = safe; *c; c++) {
        if (*c == '<' || *c == '>' || *c == '&')
            fputs(*c == '<' ? "&lt;" : *c == '>' ? "&gt;" : "&amp;", out);
        else
            fprintf(out, "%s%c", strchr("\\`*_[]|~#!$@", *c) ? "\\" : "", *c);
    }
}

void table_write_markdown(FILE *out, const json_t *result) {
    OWNED_TEXT *titles = join(&heading, true);
    fprintf(out, "| variant |%s\n|---|--:|--:|--:|--:|--:|--:|--:|\n", titles);
    const json_t *variants = json_object_get(result, "variants");
    EACH(variant, variants) {
        fputs("| ", out);
        put_markdown_text(out, text(variant, "name"));
        if (flag(variant, "failed")) {
            fputs(" | failed: ", out);
            put_markdown_text(out, text(variant, "failure"));
            fputs(" | | | | | | |\n", out);
            continue;
        }
        struct row row = row_of(variant);
        OWNED_TEXT *cells = join(&row, true);
        fprintf(out, " |%s\n", cells);
    }
    fprintf(out, "\n" METHOD "\n\n", number(result, "runs"));
    OWNED_JSON *lines = conclusions(result);
    EACH(line, lines) {
        fputs("- ", out);
        put_markdown_text(out, json_string_value(line));
        fputc('\n', out);
    }
}
