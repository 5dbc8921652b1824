// One self-contained page: the files in page/, with the report as inert JSON between them.
#include "config.h"
#include "report/formats/format.h"
#include "report/formats/json_writer.h"
#include "report/model/names.h"
#include "report/model/str.h"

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

struct page {
    const struct report *report;
    struct json_out out;
    struct numbering names; // stacks repeat a few names, so each is stored once and has a number
};

static void number_step(const char *step, bool is_root, void *context) {
    struct page *page = context;
    numbering_add_text(&page->names, step);
}

static void write_step(const char *step, bool is_root, void *context) {
    struct page *page = context;
    json_out_count(&page->out, numbering_add_text(&page->names, step).number);
}

static void write_site(struct page *page, const struct report_site *site) {
    struct json_out *out = &page->out;
    OWNED_TEXT *name = names_site(site);
    OWNED_TEXT *device = names_device_of(site);
    OWNED_TEXT *block = names_block(site);
    json_out_open(out, '{');
    json_out_open(json_out_key(out, "path"), '[');
    names_each_step(site, write_step, page);
    json_out_close(out, ']');
    json_out_text(json_out_key(out, "name"), name);
    json_out_text(json_out_key(out, "scope"), site->scope);
    json_out_text(json_out_key(out, "device"), device);
    json_out_text(json_out_key(out, "block"), block);
    json_writer_counts(out, &site->counts);
    json_out_close(out, '}');
}

static void write_sites(struct json_out *out, void *context) {
    struct page *page = context;
    json_out_open(out, '[');
    for (size_t i = 0; i < page->report->sites.count; i++)
        write_site(page, &page->report->sites.items[i]);
    json_out_close(out, ']');
}

static void write_names(struct json_out *out, void *context) {
    struct page *page = context;
    // They come before the sites if the report's file had a key of this name there.
    if (!numbering_count(&page->names))
        for (size_t i = 0; i < page->report->sites.count; i++)
            names_each_step(&page->report->sites.items[i], number_step, page);
    json_out_open(out, '[');
    for (uint32_t i = 0; i < numbering_count(&page->names); i++)
        json_out_text(out, numbering_key(&page->names, i));
    json_out_close(out, ']');
}

static void write_operators(struct json_out *out, void *context) {
    const struct page *page = context;
    OWNED_REGION region = {0};
    struct groups groups = groups_build(&region, page->report, BY_OPERATOR);
    json_writer_groups(out, &groups);
}

// The JSON report, with shorter sites and two more lists.
static void write_data(FILE *stream, const struct report *report) {
    struct page page = {.report = report, .out = {.stream = stream, .layout = JSON_OUT_HTML}};
    const struct json_extra extras[] = {
        {.key = "sites", .write = write_sites, .context = &page},
        {.key = "names", .write = write_names, .context = &page},
        {.key = "operators", .write = write_operators, .context = &page},
    };
    json_writer_report(&page.out, report, extras, COUNT_OF(extras));
    numbering_free(&page.names);
}

static void write_html(FILE *out, const struct report *report,
                       const struct format_options *options) {
    const char *end_of_head = strstr(page_markup, "</head>");
    const char *end_of_body = strstr(page_markup, "</body>");
    fprintf(out, "%.*s<style>\n%s</style>\n%.*s", (int)(end_of_head - page_markup), page_markup,
            page_style, (int)(end_of_body - end_of_head), end_of_head);
    fputs("<script id=\"data\" type=\"application/json\">", out);
    write_data(out, report);
    fprintf(out, "</script>\n<script>\n\"use strict\";\n%s%s%s%s</script>\n%s", page_common,
            page_timeline, page_flame, page_tables, end_of_body);
}

const struct format html_format = {.name = "html", .write = write_html};
