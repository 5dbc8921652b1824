// A condition fails if what was counted exceeds it. It holds only if nothing that was left out is
// known to matter. Anything else could not be checked.
#include "cli/check/gate.h"

#include "base/size.h"
#include "cli/check/culprits.h"
#include "cli/cli.h"
#include "report/analysis/run.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <inttypes.h>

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

static uint64_t allowance_for(const struct gate *gate, uint64_t earlier) {
    double share = (double)earlier * gate->tolerance_percent / 100;
    return share < (double)INT64_MAX ? report_capped_sum(gate->tolerance_bytes, (uint64_t)share)
                                     : INT64_MAX;
}

// The most that a figure may be.
struct limit {
    uint64_t bytes;
    char name[96];
};

static struct limit fixed_limit(uint64_t bytes) {
    struct limit limit = {.bytes = bytes};
    snprintf(limit.name, sizeof limit.name, "the limit of %s", SIZE(bytes));
    return limit;
}

static struct limit baseline_limit(const struct gate *gate, uint64_t earlier) {
    uint64_t allowance = allowance_for(gate, earlier);
    struct limit limit = {.bytes = report_capped_sum(earlier, allowance)};
    snprintf(limit.name, sizeof limit.name, "the baseline's %s plus %s", SIZE(earlier),
             SIZE(allowance));
    return limit;
}

static void print_verdict(const struct gate *gate, const char *figure, uint64_t bytes,
                          uint64_t processes, const struct limit *limit) {
    bool holds = bytes <= limit->bytes;
    OWNED_TEXT *together = str_format(", for %" PRIu64 " processes at one moment,", processes);
    terminal_wrap(&gate->terminal, holds ? STYLE_PLAIN : STYLE_ALERT,
                  "%s: the %s %s (%" PRIu64 " bytes)%s is %s %s", holds ? "ok" : "FAILED", figure,
                  SIZE(bytes), bytes, processes > 1 ? together : "", holds ? "within" : "over",
                  limit->name);
}

// People edit a baseline's totals, so these stand alone where it is the only ledger of its run.
static uint64_t baseline_peak(const struct report *baseline, const char *device) {
    return baseline->run.ledger_count > 1 ? run_device_peak(&baseline->run, device)
                                          : report_device_peak(baseline, device);
}

// Returns whether it is within the limit. An "ok" is printed only if it is `certain`.
static bool compare_peak(const struct gate *gate, const struct judged *judged, const char *device,
                         struct limit limit, bool certain) {
    uint64_t peak = run_device_peak(&judged->report->run, device);
    OWNED_TEXT *figure = str_format("%s peak of", device);
    if (certain || peak > limit.bytes)
        print_verdict(gate, figure, peak, judged->report->run.ledger_count, &limit);
    return peak <= limit.bytes;
}

static bool check_device(const struct gate *gate, const struct judged *judged,
                         const struct judged *baseline, const char *device, bool certain) {
    bool holds = true;
    if (gate->max_peak.known &&
        !compare_peak(gate, judged, device, fixed_limit(gate->max_peak.value), certain)) {
        culprits_of_peak(&gate->terminal, judged->path, judged->report, device);
        holds = false;
    }
    if (baseline &&
        !compare_peak(gate, judged, device,
                      baseline_limit(gate, baseline_peak(baseline->report, device)), certain)) {
        culprits_of_growth(&gate->terminal, baseline->report, judged->report, device);
        holds = false;
    }
    return holds;
}

static int check_peaks(const struct gate *gate, const struct judged *judged,
                       const struct judged *baseline) {
    const struct report_run *run = &judged->report->run;
    bool certain = !is_blocked(judged, SUBJECT_PEAK);
    if (baseline && is_blocked(baseline, SUBJECT_PEAK)) {
        baseline = NULL;
        certain = false;
    }
    bool holds = true;
    for (size_t i = 0; i < run->devices.count; i++)
        holds &= check_device(gate, judged, baseline, run->devices.items[i].name, certain);
    return !holds ? STATUS_EXCEEDED : certain ? STATUS_OK : STATUS_ERROR;
}

static int check_leaks(const struct gate *gate, const struct judged *judged) {
    const struct report *report = judged->report;
    size_t own = 0;
    size_t others = 0;
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct report_finding *finding = &report->findings.items[i];
        if (report_is_leak(finding)) {
            terminal_wrap(&gate->terminal, STYLE_ALERT, "FAILED: %s: %s", finding->kind,
                          finding->message);
            own++;
        }
    }
    for (size_t i = 0; i < report->run.leaks.count; i++) {
        const struct report_leak *leak = &report->run.leaks.items[i];
        if (!own || leak->pid != report->pid) {
            terminal_wrap(&gate->terminal, STYLE_ALERT, "FAILED: leak in pid %" PRIu64 ": %s",
                          leak->pid, leak->message);
            others++;
        }
    }
    if (own || others)
        return STATUS_EXCEEDED;
    if (is_blocked(judged, SUBJECT_LEAKS))
        return STATUS_ERROR;
    terminal_line(&gate->terminal, STYLE_PLAIN, "ok: no leak was found");
    return STATUS_OK;
}

// Where the run's peak RSS lies. The two are equal if it was measured.
struct rss_range {
    uint64_t least, most;
};

static struct rss_range rss_of(const struct report *report) {
    const struct report_run *run = &report->run;
    uint64_t least = max_u64(run->peak_rss_bytes.value, report->totals.peak_rss_bytes.value);
    struct maybe_count bound = run->peak_rss_bound_bytes;
    return (struct rss_range){least, bound.known ? max_u64(least, bound.value) : UINT64_MAX};
}

static void explain_range(const struct judged *judged) {
    struct rss_range rss = rss_of(judged->report);
    if (rss.least == rss.most)
        return;
    OWNED_TEXT *range = rss.most != UINT64_MAX
                            ? str_format("between %s and %s", SIZE(rss.least), SIZE(rss.most))
                        : rss.least ? str_format("%s or more", SIZE(rss.least))
                                    : str_copy("not recorded");
    cli_say("cannot check the RSS with %s: its peak was %s; %s", judged->path, range,
            judged->report->run.watched
                ? "some of its processes changed too fast to be measured together"
                : "'tvmem run' measures it for a whole run, however that ends");
}

// The limit lies between `strict` and `lenient`.
static int compare_rss(const struct gate *gate, const struct judged *judged, struct limit strict,
                       struct limit lenient) {
    struct rss_range rss = rss_of(judged->report);
    uint64_t processes = judged->report->run.process_count;
    bool exact = rss.least == rss.most;
    if (rss.most != UINT64_MAX && rss.most <= strict.bytes) {
        print_verdict(gate, exact ? "peak RSS of" : "peak RSS of at most", rss.most, processes,
                      &strict);
        return STATUS_OK;
    }
    if (rss.least <= lenient.bytes) {
        explain_range(judged);
        return STATUS_ERROR;
    }
    print_verdict(gate, exact ? "peak RSS of" : "peak RSS of at least", rss.least, processes,
                  &lenient);
    return STATUS_EXCEEDED;
}

static int check_rss(const struct gate *gate, const struct judged *judged,
                     const struct judged *baseline) {
    if (is_blocked(judged, SUBJECT_RSS) || (baseline && is_blocked(baseline, SUBJECT_RSS)))
        return STATUS_ERROR;
    int status = STATUS_OK;
    if (gate->max_rss.known) {
        struct limit limit = fixed_limit(gate->max_rss.value);
        status = compare_rss(gate, judged, limit, limit);
    }
    if (baseline) {
        struct rss_range earlier = rss_of(baseline->report);
        int compared = compare_rss(gate, judged, baseline_limit(gate, earlier.least),
                                   baseline_limit(gate, earlier.most));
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
    for (size_t i = 0; i < run->gaps.count; i++) {
        const struct run_gap_kind *kind = run_gaps_kind(&run->gaps.items[i]);
        if (kind->concerns & subjects && !(kind->blocks & subjects))
            terminal_wrap(terminal, STYLE_PLAIN, "not counted: %s", run->gaps.items[i].message);
    }
}

static int judge(const struct gate *gate, const struct judged *judged,
                 const struct judged *baseline) {
    unsigned subjects = (gate->max_peak.known || baseline ? SUBJECT_PEAK : 0) |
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
    struct gate comparison = *gate;
    comparison.max_peak.known = comparison.max_rss.known = comparison.no_leaks = false;
    struct report_run whole = run_narrow_to_own(judged->report);
    struct report_run whole_baseline = run_narrow_to_own(baseline->report);
    status = gate_worse(status, judge(&comparison, judged, baseline));
    judged->report->run = whole;
    baseline->report->run = whole_baseline;
    return status;
}

int gate_judge(const struct gate *gate, const struct judged *judged,
               const struct judged *baseline) {
    if (!judged->report->finished)
        terminal_wrap(
            &gate->terminal, STYLE_PLAIN,
            "note: the process has not reached a normal exit; this checks what it did until then");
    if (baseline && run_is_same(&baseline->report->run, &judged->report->run) &&
        baseline->report->pid != judged->report->pid)
        return judge_within_run(gate, judged, baseline);
    return judge(gate, judged, baseline);
}
