// A name is looked up as the report spells it, with any bytes that are not UTF-8 escaped.
#include "tool/phase_option.h"

#include "tool/analysis/phases/view.h"
#include "tool/analysis/run/run_phases.h"
#include "tool/cli.h"
#include "tool/model/buffer.h"
#include "tool/model/str.h"

static char *list_phases(const struct report *report) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (size_t i = 0; i < report->phases.count; i++)
        fprintf(out, "%s'%s'", i ? ", " : "it has ", report->phases.items[i].name);
    for (size_t i = 0, listed = 0; i < report->run.phases.count; i++) {
        const char *name = report->run.phases.items[i].phase;
        if (!report_find_phase(report, name))
            fprintf(out, "%s'%s'", listed++ ? ", " : "; other processes of its run have ", name);
    }
    return buffer_take(&buffer);
}

void phase_option_fail(const struct report *report, const char *path, const char *name) {
    if (!report->phases.count)
        cli_fail("%s has no phases, since an older tvmem recorded it", path);
    cli_fail("%s has no phase '%s': %s", path, name, list_phases(report));
}

static struct report *narrow(struct report *whole, const struct report_phase *phase) {
    struct report *view = phase_view(whole, phase);
    view->lender = whole;
    return view;
}

struct report *phase_option_narrow(struct report *whole, const char *name) {
    const struct report_phase *phase = report_find_phase(whole, report_share_text(whole, name));
    return phase ? narrow(whole, phase) : NULL;
}

struct report *phase_option_narrow_run(struct report *whole, const char *path, const char *name) {
    struct report *view = phase_option_narrow(whole, name);
    name = report_share_text(whole, name);
    if (!view && !run_phases_find(&whole->run, name))
        phase_option_fail(whole, path, name);
    return view ? view : narrow(whole, &(struct report_phase){.name = name});
}
