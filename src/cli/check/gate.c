// A condition fails if what was counted exceeds it. It holds only if nothing that was left out is
// known to matter. Anything else could not be checked.
#include "cli/check/gate.h"

#include "base/size.h"
#include "cli/check/culprits.h"
#include "cli/check/limits.h"
#include "cli/cli.h"
#include "report/analysis/run.h"
#include "report/analysis/run_lists.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <inttypes.h>
#include <string.h>

#define RANGE_IN_A_PHASE "in a phase, several processes are measured each alone"
#define RANGE_IN_A_RUN "it is not known which small tensors several processes had at one moment"

int gate_worse(int first_status, int second_status) {
    return first_status == STATUS_EXCEEDED || second_status == STATUS_OK ? first_status
                                                                         : second_status;
}

// Says why the subject cannot be checked, if that is so.
static bool is_blocked(const struct judged *judged, enum run_subject subject) {
    const struct report_run *run = &judged->report->run;
    bool blocked = false;
    for (size_t i = 0; i < run->gaps.count; i++) {
        if (run_gaps_kind(&run->gaps.items[i])->blocks & subject) {
            cli_say("cannot check %swith %s: %s", subject == SUBJECT_LEAKS ? "for leaks " : "",
                    judged->path, run->gaps.items[i].message);
            blocked = true;
        }
    }
    return blocked;
}

static struct range peak_of(const struct report_run *run, const char *name, enum gauge gauge) {
    const struct report_run_device *device = run_lists_find_device(run, name);
    struct report_run_peak peak = device ? device->peaks[gauge] : (struct report_run_peak){0};
    return (struct range){peak.bytes, run_lists_most(peak)};
}

// People edit a baseline's totals, so these stand alone where it is the only ledger of its run.
static struct range baseline_peak(const struct report *baseline, const char *device) {
    uint64_t own = report_device_peak(baseline, device, GAUGE_IN_USE);
    return baseline->run.ledger_count > 1 ? peak_of(&baseline->run, device, GAUGE_IN_USE)
                                          : (struct range){own, own};
}

// An "ok" is printed only if it is `certain`.
static int compare_peak(const struct gate *gate, const struct judged *judged, const char *device,
                        enum gauge gauge, struct limits limits, bool certain) {
    const struct report_run *run = &judged->report->run;
    struct range peak = peak_of(run, device, gauge);
    int status = limits_compare(peak, limits);
    OWNED_TEXT *figure = str_format("%s peak%s", device, gauge == GAUGE_HELD ? " held" : "");
    if (status == STATUS_ERROR && peak.most == INT64_MAX)
        cli_say("cannot check the %s with %s: it does not have that of its whole run", figure,
                judged->path);
    else if (status == STATUS_ERROR)
        cli_say("cannot check the %s with %s: it was between %s and %s%s; %s", figure, judged->path,
                SIZE(peak.least), SIZE(peak.most),
                peak.least == peak.most ? ", and the baseline's is known less well" : "",
                judged->report->phase ? RANGE_IN_A_PHASE : RANGE_IN_A_RUN);
    else if (certain || status == STATUS_EXCEEDED)
        limits_print(&gate->terminal, figure, peak, run->ledger_count, limits, judged->allocator);
    return status;
}

static int check_limit(const struct gate *gate, const struct judged *judged, const char *device,
                       enum gauge gauge, bool certain) {
    struct maybe_count limit = gate->max_peaks[gauge];
    if (!limit.known)
        return STATUS_OK;
    int status = compare_peak(gate, judged, device, gauge, limits_fixed(limit.value), certain);
    if (status == STATUS_EXCEEDED)
        culprits_of_peak(&gate->terminal, judged->path, judged->report, device, gauge);
    return status;
}

static int check_device(const struct gate *gate, const struct judged *judged,
                        const struct judged *baseline, const char *device, bool certain) {
    int limited = check_limit(gate, judged, device, GAUGE_IN_USE, certain);
    limited = gate_worse(limited, check_limit(gate, judged, device, GAUGE_HELD, certain));
    if (!baseline)
        return limited;
    struct range earlier = baseline_peak(baseline->report, device);
    struct limits limits = limits_of_baseline(gate->tolerance, earlier);
    // A stored run may have a range a few small tensors wide, and must still pass against itself.
    limits.by_ends = !judged->report->phase && earlier.most != INT64_MAX;
    int compared = compare_peak(gate, judged, device, GAUGE_IN_USE, limits, certain);
    if (compared == STATUS_EXCEEDED)
        culprits_of_growth(&gate->terminal, baseline->report, judged->report, device);
    return gate_worse(limited, compared);
}

static int check_peaks(const struct gate *gate, const struct judged *judged,
                       const struct judged *baseline) {
    const struct report_run *run = &judged->report->run;
    bool certain = !is_blocked(judged, SUBJECT_PEAK);
    if (baseline && is_blocked(baseline, SUBJECT_PEAK)) {
        baseline = NULL;
        certain = false;
    }
    int status = certain ? STATUS_OK : STATUS_ERROR;
    for (size_t i = 0; i < run->devices.count; i++)
        status = gate_worse(
            status, check_device(gate, judged, baseline, run->devices.items[i].name, certain));
    return status;
}

static int check_leaks(const struct gate *gate, const struct judged *judged) {
    const struct report *report = judged->report;
    size_t own = 0;
    size_t others = 0;
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct report_finding *finding = &report->findings.items[i];
        if (report_is_leak(finding)) {
            terminal_wrap(&gate->terminal, STYLE_ALERT, "FAILED: %s: %s (%s)", finding->kind,
                          finding->message, judged->allocator);
            own++;
        }
    }
    for (size_t i = 0; i < report->run.leaks.count; i++) {
        const struct report_leak *leak = &report->run.leaks.items[i];
        if (!own || leak->pid != report->pid) {
            terminal_wrap(&gate->terminal, STYLE_ALERT, "FAILED: leak in pid %" PRIu64 ": %s (%s)",
                          leak->pid, leak->message, judged->allocator);
            others++;
        }
    }
    if (own || others)
        return STATUS_EXCEEDED;
    if (is_blocked(judged, SUBJECT_LEAKS))
        return STATUS_ERROR;
    terminal_wrap(&gate->terminal, STYLE_PLAIN, "ok: no leak was found (%s)", judged->allocator);
    for (size_t i = 0; i < report->phases.count; i++)
        if (report_phase_has_leak(&report->phases.items[i]))
            terminal_wrap(&gate->terminal, STYLE_PLAIN,
                          "note: the phase '%s' kept growing, though the whole run shows no "
                          "leak; --phase judges it alone",
                          report->phases.items[i].name);
    if (report->sites.count && !report->totals.kernel_calls)
        terminal_wrap(&gate->terminal, STYLE_PLAIN,
                      "not counted: growth below a site's earlier high, which only the calls of "
                      "kernels can show");
    if (!report_has_hook(report, "host"))
        terminal_wrap(&gate->terminal, STYLE_PLAIN,
                      "not counted: growth outside TVM, unless RSS rose through the whole run; "
                      "'tvmem run' records the host's memory");
    return STATUS_OK;
}

static struct range rss_of(const struct report *report) {
    const struct report_run *run = &report->run;
    uint64_t least = max_u64(run->peak_rss_bytes.value, report->totals.peak_rss_bytes.value);
    struct maybe_count bound = run->peak_rss_bound_bytes;
    return (struct range){least, bound.known ? max_u64(least, bound.value) : UINT64_MAX};
}

static const char *why_rss_is_unsure(const struct report *report) {
    if (!report->run.watched && (!report->phase || !report->run.peak_rss_bound_bytes.known))
        return "'tvmem run' measures it for a whole run, however that ends";
    if (!report->phase)
        return "some of its processes changed too fast to be measured together";
    if (!report_has_hook(report, "host"))
        return "a phase's is measured only with the host recorded, as by 'tvmem run'";
    return report->run.process_count > 1 ? RANGE_IN_A_PHASE
                                         : "the process ended before its last block was seen";
}

static void explain_range(const struct judged *judged) {
    struct range rss = rss_of(judged->report);
    if (rss.least == rss.most)
        return;
    OWNED_TEXT *range = rss.most != UINT64_MAX
                            ? str_format("between %s and %s", SIZE(rss.least), SIZE(rss.most))
                        : rss.least ? str_format("%s or more", SIZE(rss.least))
                                    : str_copy("not recorded");
    cli_say("cannot check the RSS with %s: its peak was %s; %s", judged->path, range,
            why_rss_is_unsure(judged->report));
}

static int compare_rss(const struct gate *gate, const struct judged *judged, struct limits limits) {
    struct range rss = rss_of(judged->report);
    int status = limits_compare(rss, limits);
    if (status == STATUS_ERROR)
        explain_range(judged);
    else
        limits_print(&gate->terminal, "peak RSS", rss, judged->report->run.process_count, limits,
                     judged->allocator);
    return status;
}

static int check_rss(const struct gate *gate, const struct judged *judged,
                     const struct judged *baseline) {
    if (is_blocked(judged, SUBJECT_RSS) || (baseline && is_blocked(baseline, SUBJECT_RSS)))
        return STATUS_ERROR;
    int status = STATUS_OK;
    if (gate->max_rss.known)
        status = compare_rss(gate, judged, limits_fixed(gate->max_rss.value));
    if (baseline) {
        int compared = compare_rss(gate, judged,
                                   limits_of_baseline(gate->tolerance, rss_of(baseline->report)));
        if (compared == STATUS_ERROR)
            explain_range(baseline);
        status = gate_worse(status, compared);
    }
    if (status == STATUS_EXCEEDED)
        culprits_of_rss(&gate->terminal, judged->path, judged->report);
    return status;
}

static void print_uncounted(const struct gate *gate, const struct report *report,
                            unsigned subjects) {
    const struct terminal *terminal = &gate->terminal;
    const struct report_run *run = &report->run;
    uint64_t rss = rss_of(report).least;
    if (subjects & SUBJECT_PEAK && !(subjects & SUBJECT_RSS) && rss)
        terminal_wrap(terminal, STYLE_PLAIN,
                      "not counted: memory that is not TVM's. The RSS peaked at %s%s; "
                      "--max-rss checks that",
                      SIZE(rss), run->watched || run->process_count == 1 ? "" : " or more");
    OWNED_TEXT *devices = run_describe_devices(run);
    if (subjects & (SUBJECT_PEAK | SUBJECT_RSS) && !gate->max_peaks[GAUGE_HELD].known && *devices)
        terminal_wrap(terminal, STYLE_PLAIN,
                      "not counted: what devices hold (%s); --max-held checks that", devices);
    for (size_t i = 0; i < run->gaps.count; i++) {
        const struct run_gap_kind *kind = run_gaps_kind(&run->gaps.items[i]);
        if (kind->concerns & subjects && !(kind->blocks & subjects))
            terminal_wrap(terminal, STYLE_PLAIN, "not counted: %s", run->gaps.items[i].message);
    }
}

static int judge(const struct gate *gate, const struct judged *judged,
                 const struct judged *baseline) {
    unsigned subjects = (gate_limits_peaks(gate) || baseline ? SUBJECT_PEAK : 0) |
                        (gate->no_leaks ? SUBJECT_LEAKS : 0) |
                        (gate->max_rss.known || gate->compares_rss ? SUBJECT_RSS : 0);
    int status = subjects & SUBJECT_PEAK ? check_peaks(gate, judged, baseline) : STATUS_OK;
    if (subjects & SUBJECT_RSS)
        status = gate_worse(status, check_rss(gate, judged, gate->compares_rss ? baseline : NULL));
    if (subjects & SUBJECT_LEAKS)
        status = gate_worse(status, check_leaks(gate, judged));
    print_uncounted(gate, judged->report, subjects);
    if (baseline && !baseline->report->run.id && judged->report->run.process_count > 1)
        terminal_wrap(&gate->terminal, STYLE_PLAIN,
                      "note: the baseline is of one process and this run has several; make a new "
                      "baseline to compare whole runs");
    return status;
}

// Whole, such a run would only be compared with itself.
static int judge_within_run(const struct gate *gate, const struct judged *judged,
                            const struct judged *baseline) {
    struct gate limits = *gate;
    limits.compares_rss = false;
    int status = judge(&limits, judged, NULL);

    terminal_wrap(&gate->terminal, STYLE_PLAIN,
                  "note: the baseline is of the same run, so the two processes alone are compared");
    struct gate comparison = {.terminal = gate->terminal,
                              .compares_rss = gate->compares_rss,
                              .tolerance = gate->tolerance};
    struct report_run whole = run_narrow_to_own(judged->report);
    struct report_run whole_baseline = run_narrow_to_own(baseline->report);
    status = gate_worse(status, judge(&comparison, judged, baseline));
    judged->report->run = whole;
    baseline->report->run = whole_baseline;
    return status;
}

int gate_judge(const struct gate *gate, const struct judged *judged,
               const struct judged *baseline) {
    if (judged->report->phase)
        terminal_wrap(&gate->terminal, STYLE_PLAIN, "note: this checks the phase '%s' alone",
                      judged->report->phase);
    if (!judged->report->finished)
        terminal_wrap(
            &gate->terminal, STYLE_PLAIN,
            "note: the process has not reached a normal exit; this checks what it did until then");
    if (baseline && strcmp(baseline->allocator, judged->allocator) != 0)
        terminal_wrap(&gate->terminal, STYLE_PLAIN,
                      "note: the baseline ran with %s, and this with %s", baseline->allocator,
                      judged->allocator);
    if (baseline && run_is_same(&baseline->report->run, &judged->report->run) &&
        baseline->report->pid != judged->report->pid)
        return judge_within_run(gate, judged, baseline);
    return judge(gate, judged, baseline);
}
