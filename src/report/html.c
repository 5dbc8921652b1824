// One self-contained page: the files in page/, with the report as inert JSON between them.
#include "report/formats.h"

#include "config.h"
#include "report/groups.h"
#include "report/names.h"

#include <string.h>

#define EMBED(name, file)                                                                 \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" PAGE_DIRECTORY "/" file "\"\n" \
            ".byte 0\n.popsection");                                                      \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_markup, "page.html");
EMBED(page_style, "page.css");
EMBED(page_common, "common.js");
EMBED(page_timeline, "timeline.js");
EMBED(page_flame, "flame.js");
EMBED(page_tables, "tables.js");

// Stacks repeat the same few names, so each is stored once and referred to by number.
static json_t *compact_site(const json_t *site, json_t *numbers, json_t *names) {
    OWNED_JSON *path = folded_path(site);
    OWNED_TEXT *name = names_site(site);
    OWNED_TEXT *block = names_block(site);
    OWNED_TEXT *device = groups_device_of(site);
    json_t *row = json_object();
    EACH(step, path) {
        const char *key = json_string_value(step);
        if (!json_object_get(numbers, key)) {
            set_number(numbers, key, json_array_size(names));
            json_array_append(names, step);
        }
        json_array_append(child_array(row, "path"), json_object_get(numbers, key));
    }
    set_text(row, "name", name);
    set_text(row, "scope", text(site, "scope"));
    set_text(row, "device", device);
    set_text(row, "block", block);
    groups_add(row, site);
    return row;
}

static void write_data(FILE *out, const json_t *report) {
    OWNED_JSON *data = json_copy((json_t *)report);
    OWNED_JSON *numbers = json_object();
    json_t *names = json_array();
    json_t *rows = json_array();
    const json_t *sites = json_object_get(report, "sites");
    EACH(site, sites) {
        json_array_append_new(rows, compact_site(site, numbers, names));
    }
    json_object_set_new(data, "sites", rows);
    json_object_set_new(data, "names", names);
    json_object_set_new(data, "operators", groups_build(report, BY_OPERATOR));
    OWNED_TEXT *dumped =
        json_dumps(data, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    // With no '<' in it, nothing in the data can end its element.
    for (const char *c = dumped; *c; c++) {
        if (*c == '<')
            fputs("\\u003c", out);
        else
            fputc(*c, out);
    }
}

void html_write(FILE *out, const json_t *report) {
    const char *end_of_head = strstr(page_markup, "</head>");
    const char *end_of_body = strstr(page_markup, "</body>");
    fprintf(out, "%.*s<style>\n%s</style>\n%.*s", (int)(end_of_head - page_markup), page_markup,
            page_style, (int)(end_of_body - end_of_head), end_of_head);
    fputs("<script id=\"data\" type=\"application/json\">", out);
    write_data(out, report);
    fprintf(out, "</script>\n<script>\n\"use strict\";\n%s%s%s%s</script>\n%s", page_common,
            page_timeline, page_flame, page_tables, end_of_body);
}
