// A process is a member if it descends from tvmem, to which the command's orphans pass.
#include "tool/supervise/watch/tree.h"

#include "common/os/os.h"
#include "tool/model/tvm_names.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Nothing here allocates, since it runs on the watch's thread.

#define RISE_STEP (2 * MIB)

// The peak's time moves with a rise of one part in so many.
enum { PEAK_ONE_PART_IN = 64 };

// What one look at a process gives.
struct sight {
    struct proc_stat stat;
    struct tree_usage usage;
    pid_t reader;
};

static bool read_stat(pid_t pid, struct sight *sight) {
    *sight = (struct sight){.reader = pid};
    return proc_stat(pid, &sight->stat) && (!sight->stat.is_zombie || sight->stat.threads > 1);
}

// After read_stat, so that an exec in between cannot lend the old program's peak to the new one.
static void read_usage(struct sight *sight) {
    struct os_memory memory = os_memory(sight->reader);
    if (!memory.peak_rss && sight->stat.threads > 1) { // the main thread has ended
        pid_t reader = proc_live_thread(sight->stat.pid);
        sight->reader = reader ? reader : sight->reader;
        memory = os_memory(sight->reader);
    }
    sight->usage =
        (struct tree_usage){.anonymous = memory.anonymous,
                            .mapped = excess(memory.rss, memory.anonymous + memory.shared),
                            .shared = memory.shared,
                            .swapped = memory.swapped,
                            .hugetlb = memory.hugetlb,
                            .peak_rss = memory.peak_rss,
                            .faults = sight->stat.faults};
}

// After read_usage. In the middle of an exec, a process can show no memory and yet live on.
static bool is_ending(const struct sight *sight) {
    return !sight->usage.peak_rss && !proc_live_thread(sight->stat.pid);
}

struct tree_program *tree_find(struct tree *tree, pid_t pid) {
    for (size_t i = 0; i < tree->live_count; i++)
        if (tree->live[i].pid == pid)
            return &tree->live[i];
    return NULL;
}

// kcmp would tell, but containers forbid it. A true fork starts with next to none of the pages that
// its parent has of files.
static bool borrows_memory(struct tree *tree, const struct sight *sight) {
    const struct tree_program *parent =
        sight->stat.forked ? tree_find(tree, sight->stat.parent) : NULL;
    if (!parent)
        return false;
    struct sight now = {.reader = parent->reader};
    read_usage(&now);
    return now.usage.mapped == sight->usage.mapped && now.usage.mapped;
}

static bool seek_runtime(char *mapping, void *found) {
    const char *path = strchr(mapping, '/');
    *(bool *)found = path && strstr(mapping, " r-xp ") && tvm_names_is_runtime_library(path);
    return !*(bool *)found;
}

// Loading a library makes more pages of files resident.
static void look_for_tvm(struct tree_program *program) {
    if (program->has_tvm || program->forked || program->usage.mapped == program->mapped_when_read)
        return;
    program->mapped_when_read = program->usage.mapped;
    proc_each_piece(program->reader, "maps", '\n', seek_runtime, &program->has_tvm);
}

static void note_highs(struct tree_program *program) {
    const struct tree_usage *usage = &program->usage;
    if (usage->peak_rss > program->dated_rss + program->dated_rss / PEAK_ONE_PART_IN) {
        program->dated_rss = usage->peak_rss;
        program->peak_time = os_now();
    }
    program->peak_rss = max_u64(program->peak_rss, usage->peak_rss);
    if (usage->anonymous >= program->rise.bytes + RISE_STEP)
        program->rise = (struct tree_rise){usage->anonymous, os_now(), program->rise.count + 1};
}

static void update(struct tree_program *program, const struct sight *sight) {
    program->parent = sight->stat.parent;
    program->reader = sight->reader;
    program->image = program->image ? program->image : sight->stat.image;
    memcpy(program->name, sight->stat.name, sizeof program->name);
    program->usage = program->borrows ? (struct tree_usage){0} : sight->usage;
    program->is_asleep = sight->stat.is_asleep;
    note_highs(program);
    look_for_tvm(program);
}

static void begin_program(struct tree *tree, struct tree_program *program,
                          const struct sight *sight) {
    bool borrows = borrows_memory(tree, sight);
    *program = (struct tree_program){.pid = sight->stat.pid,
                                     .inner_pid = proc_inner_pid(sight->stat.pid),
                                     .start_ticks = sight->stat.start_ticks,
                                     .forked = sight->stat.forked,
                                     .borrows = borrows,
                                     .child_faults = sight->stat.child_faults,
                                     .start_time = os_now()};
    update(program, sight);
    tree->changes++;
}

static void end_program(struct tree *tree, const struct tree_program *program, bool replaced) {
    struct tree_program *place = &tree->ended[tree->ended_count];
    if (tree->ended_count < TREE_MAX_ENDED) {
        tree->ended_count++;
    } else {
        place = tree->ended;
        for (size_t i = 0; i < TREE_MAX_ENDED; i++)
            if (tree->ended[i].peak_rss < place->peak_rss)
                place = &tree->ended[i];
    }
    *place = *program;
    place->replaced = replaced;
    place->end_time = os_now();
    if (!replaced) // the command's own peak is known from the kernel, so its faults are not counted
        tree->seen_faults +=
            program->child_faults + (program->pid == tree->command ? 0 : program->usage.faults);
    tree->changes++;
}

static void admit(struct tree *tree, struct sight *sight) {
    if (tree->live_count == TREE_MAX_LIVE) {
        tree->lost_track = true;
        return;
    }
    read_usage(sight);
    if (is_ending(sight))
        return;
    begin_program(tree, &tree->live[tree->live_count], sight);
    tree->reaped_faults += sight->stat.child_faults;
    tree->live_count++;
    tree->process_count++;
}

void tree_start(struct tree *tree, pid_t command, pid_t sentinel) {
    struct sight sight;
    tree->command = command;
    tree->sentinel = sentinel;
    bool lives = read_stat(command, &sight);
    tree->start_ticks = sight.stat.start_ticks;
    if (lives)
        admit(tree, &sight);
}

uint64_t tree_take_unseen_faults(struct tree *tree) {
    uint64_t unseen = excess(tree->reaped_faults, tree->seen_faults);
    tree->seen_faults = excess(tree->seen_faults, tree->reaped_faults);
    tree->reaped_faults = 0;
    return unseen;
}

static bool has_made_exec(const struct tree_program *program, const struct proc_stat *stat) {
    return program->forked != stat->forked ||
           (program->image && stat->image && program->image != stat->image);
}

// Returns whether the process lives.
static bool poll_program(struct tree *tree, struct tree_program *program) {
    struct sight sight;
    bool lives = read_stat(program->pid, &sight) && sight.stat.start_ticks == program->start_ticks;
    if (lives)
        read_usage(&sight);
    if (!lives || is_ending(&sight)) {
        end_program(tree, program, false);
        return false;
    }
    tree->reaped_faults += excess(sight.stat.child_faults, program->child_faults);
    program->child_faults = sight.stat.child_faults;
    if (has_made_exec(program, &sight.stat)) {
        uint64_t written = program->written;
        end_program(tree, program, true);
        begin_program(tree, program, &sight);
        program->written = written;
    } else {
        program->borrows = program->borrows && borrows_memory(tree, &sight);
        update(program, &sight);
    }
    return true;
}

// Returns whether any has ended.
static bool poll_each(struct tree *tree) {
    size_t count = tree->live_count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (poll_program(tree, &tree->live[i]))
            tree->live[kept++] = tree->live[i];
    tree->live_count = kept;
    return kept < count;
}

// After an end the others are read again, to see all that they had gained by then.
void tree_poll(struct tree *tree) {
    enum { MAX_PASSES = 4 };
    for (size_t i = 0; i < tree->live_count; i++)
        tree->live[i].usage_before = tree->live[i].usage;
    for (int pass = 0; pass < MAX_PASSES && poll_each(tree); pass++) {
    }
}

static int compare_pids(const void *pid, const void *entry) {
    return *(const pid_t *)pid - ((const struct pid_table_entry *)entry)->pid;
}

static const struct pid_table_entry *find(const struct pid_table_list *list, pid_t pid) {
    return bsearch(&pid, list->items, list->count, sizeof *list->items, compare_pids);
}

static void add_pid(pid_t pid, void *context) {
    struct pid_table *pid_table = context;
    const struct pid_table_entry *earlier = find(&pid_table->current, pid);
    if (pid_table->fresh.count < PID_TABLE_CAPACITY)
        pid_table->fresh.items[pid_table->fresh.count++] =
            earlier ? *earlier : (struct pid_table_entry){.pid = pid};
}

// Lists the processes again; new ones are undecided. False, with no change, if /proc fails.
static bool pid_table_update(struct pid_table *pid_table) {
    struct pid_table_list *fresh = &pid_table->fresh;
    fresh->count = 0;
    if (!proc_each_process(add_pid, pid_table))
        return false;
    pid_table->current.count = fresh->count;
    memcpy(pid_table->current.items, fresh->items, fresh->count * sizeof *fresh->items);
    return true;
}

// The pid that the kernel gave out last, to a process or a thread. 0 if it does not say.
static uint64_t pid_table_newest_pid(void) {
    char load[128];
    os_read_file("/proc/loadavg", load, sizeof load);
    const char *last = strrchr(load, ' ');
    return last ? strtoull(last, NULL, 10) : 0;
}

bool tree_prepare(struct tree *tree) {
    struct proc_stat stat;
    if (!proc_stat(0, &stat) || stat.pid != getpid() || !pid_table_update(&tree->pid_table))
        return false;
    for (size_t i = 0; i < tree->pid_table.current.count; i++)
        tree->pid_table.current.items[i].decided = true; // they are older than the command
    tree->newest_pid = tree->tried_pid = pid_table_newest_pid();
    tree->root = stat.pid;
    return true;
}

enum kinship { KINSHIP_STRANGER, KINSHIP_MEMBER, KINSHIP_UNDECIDED };

// An ancestor that cannot be read has just ended, or else is hidden from this user.
static enum kinship kinship_of(struct tree *tree, struct proc_stat stat) {
    for (struct proc_stat next; stat.start_ticks >= tree->start_ticks; stat = next) {
        if (stat.parent == tree->root)
            return stat.pid == tree->sentinel ? KINSHIP_STRANGER : KINSHIP_MEMBER;
        if (tree_find(tree, stat.parent))
            return KINSHIP_MEMBER;
        if (!stat.parent)
            break;
        if (proc_stat(stat.parent, &next))
            continue;
        bool is_hidden = proc_stat(stat.pid, &next) && next.parent == stat.parent;
        return is_hidden ? KINSHIP_STRANGER : KINSHIP_UNDECIDED;
    }
    return KINSHIP_STRANGER;
}

// Returns false if the process is still in doubt, or has ended and may have left an unlisted child.
static bool decide(struct tree *tree, struct pid_table_entry *entry) {
    entry->decided = true;
    if (tree_find(tree, entry->pid))
        return true;
    struct sight sight;
    if (!read_stat(entry->pid, &sight) || (sight.stat.is_exiting && !proc_live_thread(entry->pid)))
        return false;
    enum kinship kinship = kinship_of(tree, sight.stat);
    entry->decided = kinship != KINSHIP_UNDECIDED;
    if (kinship == KINSHIP_MEMBER)
        admit(tree, &sight);
    return kinship == KINSHIP_STRANGER || tree_find(tree, entry->pid);
}

bool tree_search(struct tree *tree) {
    if (!pid_table_update(&tree->pid_table))
        return false;
    struct pid_table_list *list = &tree->pid_table.current;
    tree->lost_track |= list->count == PID_TABLE_CAPACITY;
    bool complete = true;
    for (struct pid_table_entry *entry = list->items; entry < list->items + list->count; entry++)
        if (!entry->decided)
            complete &= decide(tree, entry);
    return complete;
}

// Pids are given out in order. One is given a moment before /proc has it, so each is tried twice.
bool tree_try_newest(struct tree *tree) {
    enum { MAX_TRIED = 64 };
    uint64_t newest = pid_table_newest_pid();
    uint64_t before = tree->newest_pid;
    for (uint64_t pid = max_u64(tree->tried_pid, excess(newest, MAX_TRIED)) + 1; pid <= newest;
         pid++) {
        struct sight sight;
        if (!tree_find(tree, (pid_t)pid) && read_stat((pid_t)pid, &sight) &&
            !sight.stat.is_thread && kinship_of(tree, sight.stat) == KINSHIP_MEMBER)
            admit(tree, &sight);
    }
    tree->tried_pid = before;
    tree->newest_pid = newest;
    return !newest || newest != before;
}
