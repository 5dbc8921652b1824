// One self-contained page: the files in page/, with the report as inert JSON between them.
#include "config.h"
#include "ledger/format/phases.h"
#include "tool/analysis/phases/view.h"
#include "tool/analysis/run/run.h"
#include "tool/analysis/views/duplicate_names.h"
#include "tool/analysis/views/rss_slices.h"
#include "tool/analysis/views/site_list.h"
#include "tool/formats/format.h"
#include "tool/formats/json/json_writer.h"
#include "tool/model/names.h"
#include "tool/model/str.h"

#include <string.h>

#define EMBED(name, file)                                                                 \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" PAGE_DIRECTORY "/" file "\"\n" \
            ".byte 0\n.popsection");                                                      \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_markup, "page.html");
EMBED(page_style, "page.css");
EMBED(page_common, "common.js");
EMBED(page_summary, "summary.js");
EMBED(page_timeline, "timeline.js");
EMBED(page_flame, "flame.js");
EMBED(page_tables, "tables.js");
EMBED(page_phases, "phases.js");

struct page {
    const struct report *report;
    struct json_out out;
    struct numbering names; // stacks repeat a few names, so each is stored once and has a number
};

static void write_step(const char *step, bool is_root, void *context) {
    struct page *page = context;
    json_out_count(&page->out, numbering_add_text(&page->names, step).number);
}

static void write_path(struct page *page, struct names_path path) {
    json_out_open(json_out_key(&page->out, "path"), '[');
    names_each_step(path, write_step, page);
    json_out_close(&page->out, ']');
}

// A phase's sites are the process's, with these figures in place of their own.
static void write_site_phases(struct page *page, const struct report_site *site) {
    struct json_out *out = &page->out;
    json_out_open(json_out_key(out, "phases"), '[');
    for (size_t i = 0; i < site->phases.count; i++) {
        const struct report_site_phase *part = &site->phases.items[i];
        json_out_open(out, '{');
        json_out_count(json_out_key(out, "phase"),
                       numbering_add_text(&page->names, part->phase).number);
        json_writer_counts(out, &part->counts);
        json_out_count(json_out_key(out, "blocks_at_peak"), part->blocks_at_peak);
        json_out_integer(json_out_key(out, "growth_bytes"), part->growth_bytes);
        json_out_close(out, '}');
    }
    json_out_close(out, ']');
}

static void write_site(struct page *page, const struct report_site *site, const char *name) {
    struct json_out *out = &page->out;
    OWNED_TEXT *device = names_device_of(site);
    OWNED_TEXT *block = names_block(site);
    json_out_open(out, '{');
    write_path(page, names_path(site));
    json_out_text(json_out_key(out, "name"), name);
    json_out_text(json_out_key(out, "scope"), site->scope);
    json_out_text(json_out_key(out, "device"), device);
    json_out_text(json_out_key(out, "block"), block);
    json_writer_counts(out, &site->counts);
    json_writer_maybe(json_out_key(out, "blocks_at_peak"), site->blocks_at_peak);
    json_writer_maybe(json_out_key(out, "bytes_at_work_end"), site->bytes_at_work_end);
    write_site_phases(page, site);
    json_out_close(out, '}');
}

static void write_sites(struct page *page, const char *key, struct site_list sites) {
    OWNED_REGION region = {0};
    const char **names = duplicate_names_name_sites(&region, sites, DUPLICATE_NAME_WITH_SCOPE);
    json_out_open(json_out_key(&page->out, key), '[');
    for (size_t i = 0; i < sites.count; i++)
        write_site(page, &sites.items[i], names[i]);
    json_out_close(&page->out, ']');
}

static void write_slices(struct page *page) {
    struct json_out *out = &page->out;
    OWNED_REGION region = {0};
    struct rss_slices slices = rss_slices_build(&region, page->report);
    json_out_open(json_out_key(out, "rss_slices"), '[');
    for (size_t i = 0; i < slices.count; i++) {
        json_out_open(out, '{');
        write_path(page, slices.items[i].path);
        json_out_count(json_out_key(out, "bytes"), slices.items[i].bytes);
        json_out_close(out, '}');
    }
    json_out_close(out, ']');
}

static void write_groups(struct page *page, const char *key, enum grouping by) {
    OWNED_REGION region = {0};
    struct groups groups = groups_build(&region, page->report, by);
    json_writer_groups(json_out_key(&page->out, key), &groups);
}

static bool has_tags(const struct report *report) {
    for (size_t i = 0; i < report->sites.count; i++)
        if (report->sites.items[i].tag)
            return true;
    for (size_t i = 0; i < report->host_sites.count; i++)
        if (report->host_sites.items[i].tag)
            return true;
    return false;
}

static void write_tags(struct page *page) {
    if (!has_tags(page->report))
        return;
    OWNED_REGION region = {0};
    struct groups of_host = groups_build_host(&region, page->report, BY_TAG);
    write_groups(page, "tags", BY_TAG);
    json_writer_groups(json_out_key(&page->out, "host_tags"), &of_host);
}

static void write_savings(struct page *page) {
    json_out_open(json_out_key(&page->out, "savings"), '[');
    for (size_t i = 0; i < page->report->advice.count; i++) {
        OWNED_TEXT *saving = names_saving(&page->report->advice.items[i]);
        json_out_text(&page->out, saving);
    }
    json_out_close(&page->out, ']');
}

// What the page shows beyond the report's own keys, worded as the terminal words it.
static void write_shared_views(struct page *page) {
    OWNED_REGION region = {0};
    OWNED_TEXT *state = names_state(page->report);
    json_out_text(json_out_key(&page->out, "state"), state);
    OWNED_TEXT *allocator = names_allocator(page->report);
    json_out_text(json_out_key(&page->out, "allocator"), allocator);
    OWNED_TEXT *run = run_headline(page->report);
    json_out_text(json_out_key(&page->out, "run"), run);
    write_savings(page);
    write_groups(page, "operators", BY_OPERATOR);
    write_groups(page, "shapes", BY_SHAPE);
    write_tags(page);
    write_sites(page, "host_sites", site_list_of_host(&region, page->report));
    write_slices(page);
}

static void write_views_of_phase(struct json_out *out, void *page) {
    json_out_open(out, '{');
    write_shared_views(page);
    json_out_close(out, '}');
}

static void leave_out(struct json_out *out, void *context) {
    json_out_null(out);
}

// The JSON report, with the views in place of its long lists.
static void write_report(struct page *page, void (*write_views)(struct json_out *, void *)) {
    const struct json_extra extras[] = {
        {.key = "sites", .write = leave_out},
        {.key = "host_sites", .write = leave_out},
        {.key = "shapes", .write = leave_out},
        {.key = "phases", .write = leave_out},
        {.key = "views", .write = write_views, .context = page},
    };
    json_writer_report(&page->out, page->report, extras, COUNT_OF(extras));
}

static void write_phase(struct page *page, const struct report_phase *phase) {
    struct json_out *out = &page->out;
    const struct report *whole = page->report;
    OWNED_REPORT *view = phase_view(whole, phase);
    view->timeline.count = 0; // the page keeps to the process's timelines
    for (size_t i = 0; i < view->devices.count; i++)
        view->devices.items[i].timeline.count = 0;
    json_out_open(out, '{');
    json_out_text(json_out_key(out, "name"), phase->name);
    json_out_real(json_out_key(out, "start_seconds"), phase->start_seconds);
    json_out_real(json_out_key(out, "end_seconds"), phase->end_seconds);
    json_out_count(json_out_key(out, "visits"), phase->visits);
    json_out_integer(json_out_key(out, "growth_bytes"), phase->growth_bytes);
    json_out_open(json_out_key(out, "device_growth_bytes"), '[');
    for (size_t i = 0; i < phase->devices.count; i++)
        json_out_integer(out, phase->devices.items[i].growth_bytes);
    json_out_close(out, ']');
    json_out_integer(json_out_key(out, "rss_growth_bytes"), phase->rss_growth_bytes);
    json_writer_maybe(json_out_key(out, "peak_rss_bound_bytes"), phase->peak_rss_bound_bytes);
    json_out_key(out, "report");
    page->report = view;
    write_report(page, write_views_of_phase);
    page->report = whole;
    json_out_close(out, '}');
}

static void write_views_of_process(struct json_out *out, void *context) {
    struct page *page = context;
    json_out_open(out, '{');
    write_shared_views(page);
    write_sites(page, "sites", site_list_of_tvm(page->report));
    json_out_open(json_out_key(out, "phases"), '[');
    // Each takes a pass over the sites, and only an edited file has more than a ledger.
    for (size_t i = 0; i < min_u64(page->report->phases.count, LEDGER_PHASES); i++)
        write_phase(page, &page->report->phases.items[i]);
    json_out_close(out, ']');
    json_out_open(json_out_key(out, "names"), '[');
    for (uint32_t i = 0; i < numbering_count(&page->names); i++)
        json_out_text(out, numbering_key(&page->names, i));
    json_out_close(out, ']');
    json_out_close(out, '}');
}

static void write_data(FILE *stream, const struct report *report) {
    struct page page = {.report = report, .out = {.stream = stream, .layout = JSON_OUT_HTML}};
    write_report(&page, write_views_of_process);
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
    fprintf(out, "</script>\n<script>\n\"use strict\";\n%s%s%s%s%s%s</script>\n%s", page_common,
            page_summary, page_timeline, page_flame, page_tables, page_phases, end_of_body);
}

const struct format html_format = {.name = "html", .write = write_html};
