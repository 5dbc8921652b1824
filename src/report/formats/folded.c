// Folded stacks, one line per site, for flamegraph.pl and speedscope.
#include "report/formats/format.h"
#include "report/model/names.h"
#include "report/model/str.h"

#include <inttypes.h>
#include <string.h>

static void write_step(const char *step, bool is_root, void *out) {
    OWNED_TEXT *name = str_escape(step, false);
    for (char *separator = name; (separator = strchr(separator, ';'));)
        *separator = ',';
    fprintf(out, "%s%s", is_root ? "" : ";", name);
}

static void write_folded(FILE *out, const struct report *report,
                         const struct format_options *options) {
    for (size_t i = 0; i < report->sites.count; i++) {
        const struct report_site *site = &report->sites.items[i];
        uint64_t bytes = report_bytes_at(&site->counts, options->moment);
        if (!bytes)
            continue;
        names_each_step(site, write_step, out);
        fprintf(out, " %" PRIu64 "\n", bytes);
    }
}

const struct format folded_format = {.name = "folded", .write = write_folded, .takes_moment = true};
