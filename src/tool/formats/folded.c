// Folded stacks, one line per site, for flamegraph.pl and speedscope.
#include "tool/analysis/views/rss_slices.h"
#include "tool/analysis/views/site_list.h"
#include "tool/formats/format.h"
#include "tool/model/names.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

static void write_step(const char *step, bool is_root, void *out) {
    OWNED_TEXT *name = str_escape(step, false);
    for (char *separator = name; (separator = strchr(separator, ';'));)
        *separator = ',';
    fprintf(out, "%s%s", is_root ? "" : ";", name);
}

static void write_sites(FILE *out, const struct report *report, enum moment moment) {
    for (size_t i = 0; i < report->sites.count; i++) {
        const struct report_site *site = &report->sites.items[i];
        uint64_t bytes = report_bytes_at(&site->counts, moment);
        if (!bytes)
            continue;
        names_each_step(names_path(site), write_step, out);
        fprintf(out, " %" PRIu64 "\n", bytes);
    }
}

// All start with "host;", so that grep can keep or drop them.
static void write_host_sites(FILE *out, const struct report *report, enum moment moment) {
    OWNED_REGION region = {0};
    struct site_list sites = site_list_of_host(&region, report);
    for (size_t i = 0; i < sites.count; i++) {
        const struct report_site *site = &sites.items[i];
        uint64_t bytes = report_bytes_at(&site->counts, moment);
        if (!bytes)
            continue;
        struct names_path path = names_path(site);
        path.root = site_list_host_kind(site);
        fputs(SITE_LIST_HOST ";", out);
        names_each_step(path, write_step, out);
        fprintf(out, " %" PRIu64 "\n", bytes);
    }
}

static void write_rss(FILE *out, const struct report *report) {
    OWNED_REGION region = {0};
    struct rss_slices slices = rss_slices_build(&region, report);
    for (size_t i = 0; i < slices.count; i++) {
        names_each_step(slices.items[i].path, write_step, out);
        fprintf(out, " %" PRIu64 "\n", slices.items[i].bytes);
    }
}

static void write_folded(FILE *out, const struct report *report,
                         const struct format_options *options) {
    if (options->whole_rss) {
        write_rss(out, report);
        return;
    }
    write_sites(out, report, options->moment);
    write_host_sites(out, report, options->moment);
}

const struct format folded_format = {.name = "folded", .write = write_folded, .takes_moment = true};
