// Long lists are cut, but never so that a leak goes unmentioned.
#include "tool/formats/text/notices_text.h"

#include "tool/model/names.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_ADVICE = 5, MAX_FINDINGS = 4 };

static char *describe_advice(const struct report_advice *advice) {
    OWNED_TEXT *saving = names_saving(advice);
    return str_format("%s (%s): %s", saving, advice->kind, advice->message);
}

bool notices_text_advice(const struct terminal *terminal, const struct report *report) {
    size_t count = report->advice.count;
    for (size_t i = 0; i < count && i < MAX_ADVICE; i++) {
        OWNED_TEXT *text = describe_advice(&report->advice.items[i]);
        terminal_wrap(terminal, STYLE_HEADING, "%s", text);
    }
    if (count > MAX_ADVICE)
        terminal_line(terminal, STYLE_PLAIN, "... and %zu more in the HTML and JSON reports",
                      count - MAX_ADVICE);
    return count;
}

static const struct report_finding *first_leak(const struct report_findings *findings) {
    for (size_t i = 0; i < findings->count; i++)
        if (report_is_leak(&findings->items[i]))
            return &findings->items[i];
    return NULL;
}

// Memory was still growing, though not clearly enough to be called a leak.
static bool may_leak(const struct report *report) {
    return report->floor.message && !report->floor.level && !first_leak(&report->findings);
}

bool notices_text_findings(const struct terminal *terminal, const struct report *report) {
    const struct report_finding *leak = first_leak(&report->findings);
    size_t left_out = 0;
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct report_finding *finding = &report->findings.items[i];
        if (i < MAX_FINDINGS || finding == leak)
            terminal_wrap(terminal, STYLE_ALERT, "%s: %s", finding->kind, finding->message);
        else
            left_out++;
    }
    if (left_out)
        terminal_line(terminal, STYLE_ALERT,
                      "... and %zu more finding%s in the HTML and JSON reports", left_out,
                      str_plural(left_out));
    if (may_leak(report))
        terminal_wrap(terminal, STYLE_PLAIN, "growth: %s", report->floor.message);
    for (size_t i = 0; i < report->warnings.count; i++)
        terminal_wrap(terminal, STYLE_PLAIN, "warning: %s", report->warnings.items[i]);
    return report->findings.count || may_leak(report) || report->warnings.count;
}

static bool has_same_leak(const struct report *report, const struct report_finding *leak) {
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct report_finding *own = &report->findings.items[i];
        if (strcmp(own->kind, leak->kind) == 0 && own->site.value == leak->site.value &&
            strcmp(str_or(own->python_line, ""), str_or(leak->python_line, "")) == 0)
            return true;
    }
    return false;
}

// The first leak that a phase has and the process as a whole has not, or NULL.
static char *describe_phase_leak(const struct report *report) {
    for (size_t i = 0; i < report->phases.count; i++) {
        const struct report_phase *phase = &report->phases.items[i];
        const struct report_finding *leak = first_leak(&phase->findings);
        if (leak && !has_same_leak(report, leak))
            return str_format("%s in the phase '%s': %s", leak->kind, phase->name, leak->message);
    }
    return NULL;
}

bool notices_text_phases(const struct terminal *terminal, const struct report *report) {
    OWNED_TEXT *leak = describe_phase_leak(report);
    if (leak)
        terminal_wrap(terminal, STYLE_ALERT, "%s", leak);
    size_t incomplete = 0;
    for (size_t i = 0; i < report->phases.count; i++)
        incomplete += report->phases.items[i].incomplete;
    if (incomplete)
        terminal_wrap(terminal, STYLE_PLAIN, "warning: the figures of %zu phase%s are incomplete",
                      incomplete, str_plural(incomplete));
    return leak || incomplete;
}

// One kind of notice, and the processes other than the first that have it.
struct notice {
    const char *text; // NULL if there is nothing to add to what the first process has shown
    enum style style;
    uint64_t first_pid, last_pid;
    size_t processes;
};

struct collector {
    struct region region;
    struct numbering kinds; // indexes `notices`
    struct {
        LIST_OF(struct notice);
    } notices;
    uint64_t pid;
    bool is_first;
};

static void collect(struct collector *collector, const char *kind, enum style style,
                    const char *text) {
    struct numbered number = numbering_add_text(&collector->kinds, kind);
    if (number.is_new) {
        OWNED_TEXT *again = style == STYLE_ALERT ? str_format("%s too", kind) : NULL;
        const char *shown = collector->is_first ? again : text;
        *LIST_ADD(&collector->region, &collector->notices) = (struct notice){
            .text = shown ? region_text(&collector->region, shown) : NULL, .style = style};
    }
    struct notice *notice = &collector->notices.items[number.number];
    if (collector->is_first || (notice->processes && notice->last_pid == collector->pid))
        return;
    if (!notice->processes++)
        notice->first_pid = collector->pid;
    notice->last_pid = collector->pid;
}

// Python's forked workers end with _exit(0), and TVM's pool kills its own.
static bool ended_well(const struct report *report) {
    return report->dismissed || (!report->signal && !report->exit_status.value &&
                                 (report->finished || report->exit_status.known));
}

static void collect_process(struct collector *collector, const struct report *report) {
    OWNED_TEXT *state = names_state(report);
    if (!collector->is_first && !ended_well(report))
        collect(collector, state, report->signal ? STYLE_ALERT : STYLE_PLAIN, state);
    for (size_t i = 0; i < report->advice.count; i++) {
        OWNED_TEXT *text = describe_advice(&report->advice.items[i]);
        collect(collector, report->advice.items[i].kind, STYLE_HEADING, text);
    }
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct report_finding *finding = &report->findings.items[i];
        OWNED_TEXT *text = str_format("%s: %s", finding->kind, finding->message);
        collect(collector, finding->kind, STYLE_ALERT, text);
    }
    OWNED_TEXT *phase_leak = describe_phase_leak(report);
    if (phase_leak)
        collect(collector, "leak in a phase", STYLE_ALERT, phase_leak);
    if (may_leak(report)) {
        OWNED_TEXT *text = str_format("growth: %s", report->floor.message);
        collect(collector, "growth", STYLE_PLAIN, text);
    }
    for (size_t i = 0; i < report->warnings.count; i++) {
        OWNED_TEXT *text = str_format("warning: %s", report->warnings.items[i]);
        collect(collector, text, STYLE_PLAIN, text);
    }
}

bool notices_text_others(const struct terminal *terminal, const struct reports *reports) {
    struct collector collector = {0};
    for (size_t i = 0; i < reports->count; i++) {
        collector.pid = reports->items[i]->pid;
        collector.is_first = i == 0;
        collect_process(&collector, reports->items[i]);
    }
    bool printed = false;
    for (size_t i = 0; i < collector.notices.count; i++) {
        const struct notice *notice = &collector.notices.items[i];
        if (!notice->text || !notice->processes)
            continue;
        OWNED_TEXT *more = str_format(" and %zu more", notice->processes - 1);
        terminal_wrap(terminal, notice->style, "pid %" PRIu64 "%s: %s", notice->first_pid,
                      notice->processes > 1 ? more : "", notice->text);
        printed = true;
    }
    numbering_free(&collector.kinds);
    region_free(&collector.region);
    return printed;
}
