// Each ledger first gets its own process's ending, then all are read, and then each gets the run.
// A ledger that cannot take these is still a ledger, and `check` then says what it lacks.
#include "tool/supervise/finalize.h"

#include "common/base/size.h"
#include "common/os/os.h"
#include "ledger/read/reader.h"
#include "tool/analysis/run/run.h"
#include "tool/analysis/run/run_join.h"
#include "tool/analysis/run/run_observed.h"
#include "tool/analysis/run/run_process.h"
#include "tool/cli.h"
#include "tool/load.h"
#include "tool/model/str.h"
#include "tool/supervise/endings.h"

#include <unistd.h>

// Growth that only the watch can see is judged against the run's calls: the floor of their last
// eighth is compared with the highs of their second quarter.

#define MIN_NOTABLE (2 * MIB)

enum { MIN_RISES = 4 }; // of a process without a ledger

// By the monotonic clock: when each eighth of the calls had been made, or else of the time gone.
struct eighths {
    uint64_t ends[9];
};

static struct list_rank rank_by_time(const void *item, const void *context) {
    return (struct list_rank){.first = ~((const struct run_calls *)item)->time};
}

static struct eighths eighths_of(const struct watch_result *watch,
                                 struct run_processes *processes) {
    LIST_SORT(&processes->calls, rank_by_time, NULL);
    uint64_t total = 0;
    for (size_t i = 0; i < processes->calls.count; i++)
        total += processes->calls.items[i].count;
    struct eighths eighths;
    uint64_t made = 0;
    for (size_t part = 0, next = 0; part < COUNT_OF(eighths.ends); part++) {
        while (next < processes->calls.count && (!next || made * 8 < total * part))
            made += processes->calls.items[next++].count;
        eighths.ends[part] = next ? processes->calls.items[next - 1].time
                                  : watch->start_time + watch->duration / 8 * part;
    }
    return eighths;
}

static void judge_shared(struct region *region, const struct watch_result *watch,
                         const struct eighths *eighths, struct run_gaps *gaps) {
    uint64_t since[COUNT_OF(eighths->ends)];
    for (size_t i = 0; i < COUNT_OF(since); i++)
        since[i] = excess(eighths->ends[i], watch->start_time);
    uint64_t earlier = history_between(watch->shared, since[2], since[4]).max;
    uint64_t later = history_between(watch->shared, since[7], since[8]).min;
    if (later < earlier + MIN_NOTABLE) { // after the last call it must rise in both halves
        uint64_t half = since[8] + excess(watch->duration, since[8]) / 2;
        uint64_t between = history_between(watch->shared, since[8], half).max;
        earlier = history_between(watch->shared, since[2], since[8]).max;
        later = history_between(watch->shared, half, watch->duration).max;
        if (between < earlier + MIN_NOTABLE || later < between + MIN_NOTABLE)
            return;
    }
    OWNED_TEXT *detail = str_format("it rose from %s to %s", SIZE(earlier), SIZE(later));
    run_gaps_note_detail(gaps, GAP_SHARED_GREW, 0, region_text(region, detail));
}

static bool has_ledger(const struct run_processes *processes, const struct tree_program *program) {
    for (size_t i = 0; i < processes->count; i++)
        if (endings_is_process_of(program, processes->items[i].header))
            return true;
    return false;
}

// One that began late may still be starting up.
static bool was_growing(const struct tree_program *program, const struct eighths *eighths) {
    return program->start_time <= eighths->ends[2] && eighths->ends[2] < eighths->ends[6] &&
           program->rise.count >= MIN_RISES && program->rise.time >= eighths->ends[6];
}

static struct list_rank rank_by_rss(const void *item, const void *context) {
    return (struct list_rank){.first =
                                  ((const struct run_other *)item)->process.peak_rss_bytes.value};
}

// What a fork had before its exec was its parent's.
static void add_others(struct region *region, const struct observed *observed,
                       const struct run_processes *processes, const struct eighths *eighths,
                       struct run_observed *outside) {
    const struct tree *tree = observed->watch.tree;
    struct {
        LIST_OF(struct run_other);
    } others = {0};
    for (size_t i = 0; i < endings_program_count(tree); i++) {
        const struct tree_program *program = endings_program_at(tree, i);
        if (!program->end_time && observed->child)
            run_gaps_note_detail(&outside->gaps, GAP_OUTLIVED, (uint64_t)program->pid,
                                 program->name);
        if (has_ledger(processes, program) || (program->forked && program->replaced))
            continue;
        if (program->has_tvm && !program->forked)
            run_gaps_note(&outside->gaps, GAP_UNOBSERVED, (uint64_t)program->inner_pid);
        if (was_growing(program, eighths))
            run_gaps_note_detail(&outside->gaps, GAP_OTHER_GREW, (uint64_t)program->pid,
                                 program->name);
        *LIST_ADD(region, &others) =
            (struct run_other){.process = {.pid = (uint64_t)program->pid,
                                           .command = program->name,
                                           .peak_rss_bytes = report_known(program->peak_rss)},
                               .end = program->end_time};
    }
    LIST_SORT(&others, rank_by_rss, NULL);
    outside->others = others.items;
    outside->other_count = others.count;
}

static uint64_t missed_rss(const struct run_process *process) {
    return process->missed_rss;
}

// A ledger may show that its process grew after the watch's last look at it, or that it came and
// went between two looks. Returns what the run's RSS may then have been.
static uint64_t highest_unseen(const struct watch_result *watch, struct run_processes *processes) {
    uint64_t beneath = 0;
    for (size_t i = 0; i < processes->count; i++) {
        struct run_process *process = &processes->items[i];
        const struct tree_program *writer = endings_find_writer(watch->tree, process->header);
        uint64_t inherited = process->header->forked ? process->first_rss : 0;
        uint64_t seen = writer ? writer->peak_rss : inherited;
        process->missed_rss = excess(process->load.peak_rss.value, seen);
        if (process->missed_rss > process->load.peak_rss.value / RUN_RSS_ONE_PART_IN)
            beneath =
                max_u64(beneath, writer && writer->end_time ? writer->run_rss : watch->peak_rss);
    }
    return beneath + run_join_rss_bound(processes, missed_rss);
}

// Each processor adds to the kernel's count of a process's pages only in batches.
static uint64_t drift_of_counters(void) {
    enum { MIN_BATCH = 32 };
    uint64_t processors = (uint64_t)max_u64((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), 1);
    return max_u64(MIN_BATCH, 2 * processors) * processors * os_page_bytes();
}

static void add_watched(struct region *region, const struct observed *observed,
                        struct run_processes *processes, struct run_observed *outside) {
    const struct watch_result *watch = &observed->watch;
    struct eighths eighths = eighths_of(watch, processes);
    outside->watched = true;
    outside->process_count = watch->tree->process_count;
    outside->shared_bytes = watch->shared_at_peak;
    outside->file_bytes = watch->files_at_peak;
    uint64_t beside = history_between(watch->shared, 0, watch->duration).max;
    beside = max_u64(beside, watch->shared_at_peak) + watch->swapped;
    outside->beside_rss = beside >= MIN_NOTABLE ? beside : 0;
    if (watch->lacks_high_water && max_u64(outside->process_count, processes->count) > 1)
        run_gaps_note(&outside->gaps, GAP_NO_HIGH_WATER, 0);
    if (watch->swapped >= MIN_NOTABLE)
        run_gaps_note_detail(&outside->gaps, GAP_SWAPPED, 0,
                             region_text(region, SIZE(watch->swapped)));
    if (watch->hugetlb)
        run_gaps_note_detail(&outside->gaps, GAP_HUGETLB, 0,
                             region_text(region, SIZE(watch->hugetlb)));
    judge_shared(region, watch, &eighths, &outside->gaps);
    add_others(region, observed, processes, &eighths, outside);
}

// `outside` has the gaps so far, and gets lists that live in `region`.
static void describe_observed(struct region *region, const struct observed *observed,
                              struct run_processes *processes, struct run_observed *outside) {
    const struct watch_result *watch = &observed->watch;
    outside->peak_rss = max_u64(watch->peak_rss, observed->child ? observed->child->peak_rss : 0);
    uint64_t error_bound =
        excess(max_u64(watch->max_rss, highest_unseen(watch, processes)), outside->peak_rss) +
        drift_of_counters();
    bool is_notable = error_bound > max_u64(outside->peak_rss / RUN_RSS_ONE_PART_IN, MIN_NOTABLE);
    outside->error_bound = is_notable ? error_bound : 0;
    if (observed->notes->has_missed)
        run_gaps_note(&outside->gaps, GAP_UNSAVED, 0);
    if (!observed->child)
        run_gaps_note(&outside->gaps, GAP_RUNNING, 0);
    endings_note_gaps(observed, &outside->gaps);
    outside->has_tool = true;
    if (watch->tree)
        add_watched(region, observed, processes, outside);
    else
        run_gaps_note(&outside->gaps, GAP_WATCH_FAILED, 0);
}

struct finished_run {
    struct region *region;
    struct observed observed;
    struct symbols *symbols;
    bool speaks;
    struct run_processes processes;
    struct run_observed outside;
    struct finished_processes finished;
};

// The files are changed only once the command has ended.
static void add_ending(const struct finished_run *finished_run, const struct run_note *note,
                       struct ledger_contents *ledger) {
    const struct observed *observed = &finished_run->observed;
    struct error error;
    if (!contents_has_lineage(ledger) || ledger->writer_alive)
        return;
    struct ledger_ending ending = endings_of(observed, &ledger->header);
    amend_contents(ledger, &ending);
    if (observed->child)
        amend_ending(note->path, note->pid, &ending, &error);
}

static void read_ledger(struct finished_run *finished_run, const struct run_note *note) {
    if (!note->path) {
        run_gaps_note(&finished_run->outside.gaps, GAP_UNSAVED, note->pid);
        return;
    }
    struct error error;
    struct ledger_contents *ledger = ledger_read_regular(note->path, &error);
    struct report *report = NULL;
    if (ledger && (uint64_t)ledger->header.pid != note->pid) { // another has been copied over it
        error_set(&error, "it is now the ledger of another process");
    } else if (ledger) {
        add_ending(finished_run, note, ledger);
        report = load_contents(ledger, finished_run->symbols, true, &error);
    }
    if (report) {
        run_process_add(&finished_run->processes, note->path, ledger, report);
        *LIST_ADD(finished_run->region, &finished_run->finished) =
            (struct finished_process){.path = note->path, .report = report};
    } else if (finished_run->speaks) {
        cli_say("cannot read %s: %s", note->path, error.text);
    }
    if (!report || !contents_has_lineage(ledger))
        run_gaps_note(&finished_run->outside.gaps, GAP_MISSING, note->pid);
    contents_free(ledger);
}

// Returns a report with nothing in it but the run.
static struct report *build_run(struct finished_run *finished_run, uint64_t run) {
    const struct run_note_list *ledgers = &finished_run->observed.notes->ledgers;
    for (size_t i = 0; i < ledgers->count; i++)
        read_ledger(finished_run, &ledgers->items[i]);
    run_process_finish(&finished_run->processes);
    describe_observed(finished_run->region, &finished_run->observed, &finished_run->processes,
                      &finished_run->outside);
    struct report *whole = report_new();
    run_build(whole, run, &finished_run->processes, &finished_run->outside, NULL);
    region_free(&finished_run->processes.region);
    return whole;
}

struct finished_processes finalize_run(struct region *region, uint64_t run,
                                       const struct run_notes *notes, const struct child *child,
                                       const struct watch *watch, bool speaks) {
    struct finished_run finished_run = {.region = region,
                                        .observed = {.child = child, .notes = notes},
                                        .symbols = symbols_open(),
                                        .speaks = speaks};
    watch_result(watch, &finished_run.observed.watch);
    OWNED_REPORT *whole = build_run(&finished_run, run);
    symbols_close(finished_run.symbols);
    OWNED_TEXT *json = load_run_json(&whole->run);
    for (size_t i = 0; i < finished_run.finished.count; i++) {
        const struct finished_process *finished = &finished_run.finished.items[i];
        run_set(finished->report, &whole->run);
        struct error error;
        if (!amend_run_record(finished->path, finished->report->pid, json, &error) && speaks &&
            !finished->report->running)
            cli_say("cannot store the run's figures in %s: %s", finished->path, error.text);
    }
    return finished_run.finished;
}

struct report *finalize_live_run(uint64_t run, struct symbols *symbols) {
    OWNED_REGION region = {0};
    struct finished_run finished_run = {.region = &region, .symbols = symbols};
    struct watch *watch = watch_copy_live(run);
    struct watch_result *seen = &finished_run.observed.watch;
    struct report *whole = NULL;
    if (watch_result(watch, seen)) {
        struct run_notes notes = run_notes_read(&region, seen->root, seen->directory, false);
        finished_run.observed.notes = &notes;
        whole = notes.ledgers.count ? build_run(&finished_run, run) : NULL;
    }
    for (size_t i = 0; i < finished_run.finished.count; i++)
        report_free(finished_run.finished.items[i].report);
    watch_free(watch);
    return whole;
}
