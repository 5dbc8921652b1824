// A figure has been edited if it differs from its details, which nobody edits by hand: the shares
// of the scopes, and the parts of the peak RSS.
#include "tool/commands/check/baseline.h"

#include "tool/analysis/run/run.h"
#include "tool/analysis/run/run_lists.h"
#include "tool/analysis/run/run_phases.h"
#include "tool/cli.h"
#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <string.h>

enum { MAX_COPIES = 3 };

// One peak: its copies for the process, and that for the run, which may be NULL.
struct copies {
    uint64_t *own[MAX_COPIES];
    uint64_t recorded[MAX_COPIES]; // what each was, by its details
    uint64_t *of_run;
    const char *run_key;
    uint64_t run_slack; // by which the run's differs from those even without an edit
};

struct editor {
    const char *path;
    bool is_alone; // the process is all that the run's figure is of
};

static void reconcile(struct editor editor, const struct copies *copies) {
    uint64_t edited = UINT64_MAX;
    for (size_t i = 0; i < MAX_COPIES && copies->own[i]; i++)
        if (*copies->own[i] != copies->recorded[i])
            edited = min_u64(edited, *copies->own[i]);
    uint64_t *of_run = copies->of_run;
    if (edited != UINT64_MAX && of_run && !editor.is_alone && *of_run != edited)
        cli_fail("%s has an edited peak for one process, but a baseline is of its whole run; edit "
                 "%s instead",
                 editor.path, copies->run_key);
    if (of_run && editor.is_alone &&
        distance_u64(*of_run, copies->recorded[0]) > copies->run_slack &&
        distance_u64(*of_run, copies->recorded[1]) > copies->run_slack)
        edited = min_u64(edited, *of_run);
    if (of_run && edited != UINT64_MAX)
        *of_run = edited;
    for (size_t i = 0; i < MAX_COPIES && copies->own[i]; i++)
        if (edited != UINT64_MAX)
            *copies->own[i] = edited;
        else if (of_run)
            *copies->own[i] = min_u64(*copies->own[i], *of_run);
}

// `stated` stands in where the file has no details.
static uint64_t recorded_peak(const struct report_scopes *scopes, const char *device,
                              uint64_t stated) {
    uint64_t sum = 0;
    for (size_t i = 0; i < scopes->count; i++) {
        OWNED_TEXT *own = names_device_of_scope(scopes->items[i].name);
        if (strcmp(own, device) == 0)
            sum = report_capped_sum(sum, scopes->items[i].bytes_at_peak);
    }
    return sum ? sum : stated;
}

// The figures of a whole process, or of one phase of it.
struct stretch {
    struct report_totals *totals;
    struct report_rss_peak *rss_peak;
    struct report_devices *devices;
    const struct report_scopes *scopes;
    struct report_run *run;     // NULL if there is none
    struct report_phase *phase; // NULL for the whole process
    uint64_t pid;
};

// Blocks were in flight when a process was read that had not finished, so its shares may be off.
static void reconcile_device(struct editor editor, struct stretch stretch, const char *name,
                             uint64_t *peak, uint64_t *copy, bool adds_up) {
    struct report_run_device *device =
        stretch.run ? run_lists_find_device(stretch.run, name) : NULL;
    uint64_t recorded =
        adds_up || editor.is_alone ? recorded_peak(stretch.scopes, name, *peak) : *peak;
    struct report_run_peak *of_run = device ? &device->peaks[GAUGE_IN_USE] : NULL;
    reconcile(editor, &(struct copies){.own = {peak, copy},
                                       .recorded = {recorded, recorded},
                                       .of_run = of_run ? &of_run->bytes : NULL,
                                       .run_key = "run.devices[].peak_bytes"});
}

// The run's list of processes has what the process's own figure was.
static uint64_t recorded_rss(struct stretch stretch) {
    for (size_t i = 0; stretch.run && i < stretch.run->processes.count; i++) {
        const struct report_process *process = &stretch.run->processes.items[i];
        if (process->pid == stretch.pid && process->ledger)
            return process->peak_rss_bytes.value;
    }
    return stretch.totals->peak_rss_bytes.value;
}

static void reconcile_rss(struct editor editor, struct stretch stretch) {
    struct report_run *run = stretch.run;
    uint64_t parts = 0;
    for (size_t i = 0; i < stretch.rss_peak->parts.count; i++)
        parts = report_capped_sum(parts, stretch.rss_peak->parts.items[i].bytes);
    uint64_t recorded = recorded_rss(stretch);
    uint64_t of_peak = stretch.rss_peak->bytes;
    uint64_t *of_phase = stretch.phase ? &stretch.phase->peak_rss_bytes.value : NULL;
    struct maybe_count before = run ? run->peak_rss_bytes : (struct maybe_count){0};
    reconcile(editor,
              &(struct copies){.own = {&stretch.totals->peak_rss_bytes.value, &of_peak, of_phase},
                               .recorded = {recorded, parts ? parts : of_peak, recorded},
                               .of_run = before.known ? &run->peak_rss_bytes.value : NULL,
                               .run_key = "run.peak_rss_bytes",
                               .run_slack = recorded / RUN_RSS_ONE_PART_IN});
    if (!before.known || !run->peak_rss_bound_bytes.known)
        return;
    // The bound moves with the peak. One that was set below the peak is an edit too.
    uint64_t *bound = &run->peak_rss_bound_bytes.value;
    uint64_t peak = run->peak_rss_bytes.value;
    bool was_peak =
        editor.is_alone && distance_u64(*bound, recorded) <= recorded / RUN_RSS_ONE_PART_IN;
    if (was_peak || *bound == before.value)
        *bound = peak;
    else if (*bound < peak && editor.is_alone)
        run->peak_rss_bytes.value = stretch.totals->peak_rss_bytes.value = *bound;
}

static void reconcile_all(const char *path, const struct report *report, struct stretch stretch) {
    const struct report_run *whole = &report->run;
    struct editor editor = {.path = path, .is_alone = whole->ledger_count <= 1};
    reconcile_device(editor, stretch, tvm_names_cpu, &stretch.totals->figures.peak_bytes,
                     stretch.phase ? &stretch.phase->peak_bytes : NULL, report->finished);
    for (size_t i = 0; i < stretch.devices->count; i++) {
        struct report_device *device = &stretch.devices->items[i];
        reconcile_device(editor, stretch, device->name, &device->figures.peak_bytes, NULL,
                         report->finished);
    }
    editor.is_alone = whole->process_count <= 1;
    reconcile_rss(editor, stretch);
}

void baseline_apply_edits(struct report *baseline, const char *path, const char *phase_name) {
    struct report_run *run = baseline->run.id ? &baseline->run : NULL;
    struct stretch stretch = {.totals = &baseline->totals,
                              .rss_peak = &baseline->rss_peak,
                              .devices = &baseline->devices,
                              .scopes = &baseline->scopes,
                              .run = run,
                              .pid = baseline->pid};
    struct report_phase *phase =
        phase_name && !baseline->phase
            ? (struct report_phase *)report_find_phase(baseline, phase_name)
            : NULL;
    if (phase)
        stretch = (struct stretch){.totals = &phase->totals,
                                   .rss_peak = &phase->rss_peak,
                                   .devices = &phase->devices,
                                   .scopes = &phase->scopes,
                                   .run = run ? run_phases_find(run, phase_name) : NULL,
                                   .phase = phase,
                                   .pid = baseline->pid};
    reconcile_all(path, baseline, stretch);
}
