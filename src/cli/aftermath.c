// Each ledger first gets its own process's ending, then all are read, and then each gets the run.
// A ledger that cannot take these is still a ledger, and `check` then says what it lacks.
#include "cli/aftermath.h"

#include "cli/cli.h"
#include "ledger/amend.h"
#include "ledger/reader.h"
#include "report/analysis/run.h"
#include "report/analysis/run_join.h"
#include "report/load.h"
#include "report/model/str.h"

// A doubt of less than one part in so many is within the error of the kernel's own counts.
enum { NOTABLE_ONE_PART_IN = 32 };

struct aftermath {
    struct region *region;
    uint64_t run;
    const struct child *child;
    struct watch_result seen; // its tree is NULL if there is none
    bool speaks;
    struct run_members members;
    struct run_outside outside;
    struct aftermath_processes processes;
};

static size_t program_count(const struct tree *tree) {
    return tree ? tree->ended_count + tree->live_count : 0;
}

// Those that ended come first.
static const struct tree_program *program_at(const struct tree *tree, size_t index) {
    return index < tree->ended_count ? &tree->ended[index] : &tree->live[index - tree->ended_count];
}

static bool is_process_of(const struct tree_program *program, const struct ledger_header *header) {
    return program->inner_pid == header->pid && program->start_ticks == header->start_ticks;
}

// An image that could not be read stands for any. A fork that loads TVM for itself begins a ledger
// that is not `forked`.
static bool may_have_written(const struct tree_program *program,
                             const struct ledger_header *header) {
    return is_process_of(program, header) && (program->forked || !header->forked) &&
           (program->image == header->image || (!program->image && !program->replaced));
}

// NULL if the watch did not see it.
static const struct tree_program *find_writer(const struct tree *tree,
                                              const struct ledger_header *header) {
    const struct tree_program *writer = NULL;
    for (size_t i = 0; i < program_count(tree); i++) {
        const struct tree_program *program = program_at(tree, i);
        if (may_have_written(program, header) && (!writer || writer->forked != header->forked))
            writer = program;
    }
    return writer;
}

// By when a process had ended whose program the watch did not see; 0 if it had not.
static uint64_t unseen_end(const struct watch_result *seen, const struct ledger_header *header) {
    uint64_t end = header->saved_time + seen->longest_unsearched;
    for (size_t i = 0; i < program_count(seen->tree); i++) {
        const struct tree_program *program = program_at(seen->tree, i);
        if (is_process_of(program, header))
            end = program->end_time ? max_u64(end, program->end_time) : 0;
    }
    return end;
}

static uint64_t kernel_peak(const struct child *child) {
    return (uint64_t)child->usage.ru_maxrss * KIB;
}

// The kernel's figure is the highest among the command's programs and the children that it waited
// for. It is taken for the last program's unless another was seen to come closer to it.
static uint64_t peak_of_command(const struct aftermath *aftermath,
                                const struct tree_program *command) {
    const struct tree *tree = aftermath->seen.tree;
    uint64_t seen = command ? command->peak_rss : 0;
    uint64_t peak = kernel_peak(aftermath->child);
    for (size_t i = 0; i < program_count(tree); i++)
        if (program_at(tree, i)->peak_rss > max_u64(seen, peak / 2))
            return seen;
    return max_u64(seen, peak);
}

// The last poll may have found it giving up its memory.
static uint64_t last_rss_of(const struct tree_program *program) {
    return max_u64(program->usage.anonymous + program->usage.mapped,
                   program->usage_before.anonymous + program->usage_before.mapped);
}

static struct ledger_ending ending_of(const struct aftermath *aftermath,
                                      const struct ledger_header *header) {
    const struct tree_program *writer = find_writer(aftermath->seen.tree, header);
    const struct child *child = aftermath->child;
    bool is_command = writer
                          ? writer->pid == child->pid && !writer->replaced
                          : header->pid == child->pid && header->start_ticks == child->start_ticks;
    struct ledger_ending ending = {.end_time = header->end_time,
                                   .signal = is_command ? (uint64_t)child_fatal_signal(child) : 0,
                                   .peak_rss = writer ? writer->peak_rss : 0,
                                   .last_rss = writer ? last_rss_of(writer) : 0};
    if (is_command && !header->finished)
        ending.peak_rss = peak_of_command(aftermath, writer);
    if (!ending.end_time && writer)
        ending.end_time = writer->end_time;
    else if (!ending.end_time && aftermath->seen.tree)
        ending.end_time = unseen_end(&aftermath->seen, header);
    return ending;
}

static void record_ending(const struct aftermath *aftermath, const char *path, uint64_t pid) {
    struct error error;
    struct ledger_contents *ledger = ledger_read_regular(path, &error);
    if (ledger && contents_has_lineage(ledger)) {
        struct ledger_ending ending = ending_of(aftermath, &ledger->header);
        if (ending.end_time || !aftermath->seen.tree) // otherwise the watch saw it outlive the run
            amend_ending(path, pid, &ending, &error);
    }
    contents_free(ledger);
}

static void read_ledger(struct aftermath *aftermath, const char *path, uint64_t pid,
                        struct symbols *symbols) {
    if (!path) {
        run_gaps_note(&aftermath->outside.gaps, GAP_UNSAVED, pid);
        return;
    }
    record_ending(aftermath, path, pid);
    struct error error;
    struct ledger_contents *ledger = ledger_read_regular(path, &error);
    struct report *report = ledger ? load_contents(ledger, symbols, true, &error) : NULL;
    if (report && report->pid != pid) { // another ledger has been copied over it
        report_free(report);
        report = NULL;
        error_set(&error, "it is now the ledger of another process");
    }
    if (report) {
        run_member_add(&aftermath->members, path, ledger, report);
        *LIST_ADD(aftermath->region, &aftermath->processes) =
            (struct aftermath_process){.path = path, .report = report};
    } else if (aftermath->speaks) {
        cli_say("cannot read %s: %s", path, error.text);
    }
    if (!report || !contents_has_lineage(ledger))
        run_gaps_note(&aftermath->outside.gaps, GAP_MISSING, pid);
    contents_free(ledger);
}

static bool has_ledger(const struct aftermath *aftermath, const struct tree_program *program) {
    for (size_t i = 0; i < aftermath->members.count; i++)
        if (is_process_of(program, aftermath->members.items[i].header))
            return true;
    return false;
}

static struct list_rank rank_by_rss(const void *item, const void *context) {
    return (struct list_rank){.first =
                                  ((const struct run_other *)item)->process.peak_rss_bytes.value};
}

// What a fork had before its exec was its parent's.
static void add_others(struct aftermath *aftermath) {
    const struct tree *tree = aftermath->seen.tree;
    struct {
        LIST_OF(struct run_other);
    } others = {0};
    for (size_t i = 0; i < program_count(tree); i++) {
        const struct tree_program *program = program_at(tree, i);
        if (has_ledger(aftermath, program) || (program->forked && program->replaced))
            continue;
        if (program->has_tvm && !program->forked)
            run_gaps_note(&aftermath->outside.gaps, GAP_UNOBSERVED, (uint64_t)program->inner_pid);
        if (!program->end_time)
            run_gaps_note(&aftermath->outside.gaps, GAP_OUTLIVED, (uint64_t)program->pid);
        *LIST_ADD(aftermath->region, &others) =
            (struct run_other){.process = {.pid = (uint64_t)program->pid,
                                           .command = program->name,
                                           .peak_rss_bytes = report_known(program->peak_rss)},
                               .end = program->end_time};
    }
    LIST_SORT(&others, rank_by_rss, NULL);
    aftermath->outside.others = others.items;
    aftermath->outside.other_count = others.count;
}

static uint64_t missed_rss(const struct run_member *member) {
    return member->missed_rss;
}

// A ledger may show that its process grew after the watch's last look at it, or that it came and
// went between two looks. Returns what the run's RSS may then have been.
static uint64_t highest_unseen(struct aftermath *aftermath) {
    uint64_t beneath = 0;
    for (size_t i = 0; i < aftermath->members.count; i++) {
        struct run_member *member = &aftermath->members.items[i];
        const struct tree_program *writer = find_writer(aftermath->seen.tree, member->header);
        uint64_t inherited = member->header->forked ? member->first_rss : 0;
        uint64_t seen = writer ? writer->peak_rss : inherited;
        member->missed_rss = excess(member->load.peak_rss.value, seen);
        if (member->missed_rss > member->load.peak_rss.value / NOTABLE_ONE_PART_IN)
            beneath = max_u64(beneath, writer ? writer->run_rss : aftermath->seen.peak_rss);
    }
    return beneath + run_join_rss_bound(&aftermath->members, missed_rss);
}

static void describe_outside(struct aftermath *aftermath) {
    struct run_outside *outside = &aftermath->outside;
    const struct watch_result *seen = &aftermath->seen;
    outside->watched = seen->tree != NULL;
    outside->peak_rss = max_u64(seen->peak_rss, kernel_peak(aftermath->child));
    outside->process_count = seen->tree ? seen->tree->process_count : 0;
    uint64_t doubt = excess(max_u64(seen->most_rss, highest_unseen(aftermath)), outside->peak_rss);
    outside->doubt = doubt > outside->peak_rss / NOTABLE_ONE_PART_IN ? doubt : 0;
    add_others(aftermath);
}

static void record_run(const struct aftermath *aftermath) {
    OWNED_REPORT *whole = report_new();
    run_build(whole, aftermath->run, &aftermath->members, &aftermath->outside, NULL);
    OWNED_TEXT *json = load_run_json(&whole->run);
    for (size_t i = 0; i < aftermath->processes.count; i++) {
        const struct aftermath_process *process = &aftermath->processes.items[i];
        run_merge(process->report, &whole->run);
        struct error error;
        if (!amend_run_record(process->path, process->report->pid, json, &error) &&
            aftermath->speaks && !process->report->running)
            cli_say("cannot store the run's figures in %s: %s", process->path, error.text);
    }
}

struct aftermath_processes aftermath_collect(struct region *region, uint64_t run,
                                             const struct ledger_paths *ledgers,
                                             const struct child *child, const struct watch *watch,
                                             bool speaks) {
    struct aftermath aftermath = {.region = region, .run = run, .child = child, .speaks = speaks};
    watch_result(watch, &aftermath.seen);
    struct symbols *symbols = symbols_open();
    for (size_t i = 0; i < ledgers->count; i++)
        read_ledger(&aftermath, ledgers->items[i], ledgers->pids[i], symbols);
    symbols_close(symbols);
    run_member_finish(&aftermath.members);
    describe_outside(&aftermath);
    record_run(&aftermath);
    region_free(&aftermath.members.region);
    return aftermath.processes;
}
