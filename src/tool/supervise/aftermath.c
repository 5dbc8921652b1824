// Each ledger first gets its own process's ending, then all are read, and then each gets the run.
// A ledger that cannot take these is still a ledger, and `check` then says what it lacks.
#include "tool/supervise/aftermath.h"

#include "ledger/read/reader.h"
#include "tool/analysis/run/run.h"
#include "tool/cli.h"
#include "tool/load.h"
#include "tool/model/str.h"
#include "tool/supervise/outside.h"

struct aftermath {
    struct region *region;
    struct observed observed;
    struct symbols *symbols;
    bool speaks;
    struct run_members members;
    struct run_outside outside;
    struct aftermath_processes processes;
};

// The files are changed only once the command has ended.
static void add_ending(const struct aftermath *aftermath, const struct run_note *note,
                       struct ledger_contents *ledger) {
    const struct observed *observed = &aftermath->observed;
    struct error error;
    if (!contents_has_lineage(ledger) || ledger->writer_alive)
        return;
    struct ledger_ending ending = endings_of(observed, &ledger->header);
    amend_contents(ledger, &ending);
    if (observed->child)
        amend_ending(note->path, note->pid, &ending, &error);
}

static void read_ledger(struct aftermath *aftermath, const struct run_note *note) {
    if (!note->path) {
        run_gaps_note(&aftermath->outside.gaps, GAP_UNSAVED, note->pid);
        return;
    }
    struct error error;
    struct ledger_contents *ledger = ledger_read_regular(note->path, &error);
    struct report *report = NULL;
    if (ledger && (uint64_t)ledger->header.pid != note->pid) { // another has been copied over it
        error_set(&error, "it is now the ledger of another process");
    } else if (ledger) {
        add_ending(aftermath, note, ledger);
        report = load_contents(ledger, aftermath->symbols, true, &error);
    }
    if (report) {
        run_member_add(&aftermath->members, note->path, ledger, report);
        *LIST_ADD(aftermath->region, &aftermath->processes) =
            (struct aftermath_process){.path = note->path, .report = report};
    } else if (aftermath->speaks) {
        cli_say("cannot read %s: %s", note->path, error.text);
    }
    if (!report || !contents_has_lineage(ledger))
        run_gaps_note(&aftermath->outside.gaps, GAP_MISSING, note->pid);
    contents_free(ledger);
}

// Returns a report with nothing in it but the run.
static struct report *build_run(struct aftermath *aftermath, uint64_t run) {
    const struct run_note_list *ledgers = &aftermath->observed.notes->ledgers;
    for (size_t i = 0; i < ledgers->count; i++)
        read_ledger(aftermath, &ledgers->items[i]);
    run_member_finish(&aftermath->members);
    outside_describe(aftermath->region, &aftermath->observed, &aftermath->members,
                     &aftermath->outside);
    struct report *whole = report_new();
    run_build(whole, run, &aftermath->members, &aftermath->outside, NULL);
    region_free(&aftermath->members.region);
    return whole;
}

struct aftermath_processes aftermath_collect(struct region *region, uint64_t run,
                                             const struct run_notes *notes,
                                             const struct child *child, const struct watch *watch,
                                             bool speaks) {
    struct aftermath aftermath = {.region = region,
                                  .observed = {.child = child, .notes = notes},
                                  .symbols = symbols_open(),
                                  .speaks = speaks};
    watch_result(watch, &aftermath.observed.watch);
    OWNED_REPORT *whole = build_run(&aftermath, run);
    symbols_close(aftermath.symbols);
    OWNED_TEXT *json = load_run_json(&whole->run);
    for (size_t i = 0; i < aftermath.processes.count; i++) {
        const struct aftermath_process *process = &aftermath.processes.items[i];
        run_set(process->report, &whole->run);
        struct error error;
        if (!amend_run_record(process->path, process->report->pid, json, &error) && speaks &&
            !process->report->running)
            cli_say("cannot store the run's figures in %s: %s", process->path, error.text);
    }
    return aftermath.processes;
}

struct report *aftermath_of_live_run(uint64_t run, struct symbols *symbols) {
    OWNED_REGION region = {0};
    struct aftermath aftermath = {.region = &region, .symbols = symbols};
    struct watch *watch = watch_copy_live(run);
    struct watch_result *seen = &aftermath.observed.watch;
    struct report *whole = NULL;
    if (watch_result(watch, seen)) {
        struct run_notes notes = run_notes_read(&region, seen->root, seen->directory, false);
        aftermath.observed.notes = &notes;
        whole = notes.ledgers.count ? build_run(&aftermath, run) : NULL;
    }
    for (size_t i = 0; i < aftermath.processes.count; i++)
        report_free(aftermath.processes.items[i].report);
    watch_free(watch);
    return whole;
}
