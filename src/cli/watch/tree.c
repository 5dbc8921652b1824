// A process is a member if its parent is, or if it is an orphan of the command.
#include "cli/watch/tree.h"

#include "os/os.h"
#include "report/model/tvm_names.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// What one look at a process gives.
struct sight {
    struct proc_stat stat;
    struct tree_usage usage;
    pid_t reader;
};

static void seek_reader(pid_t thread, void *reader) {
    if (!*(pid_t *)reader && os_memory(thread).peak_rss)
        *(pid_t *)reader = thread;
}

static bool read_stat(pid_t pid, struct sight *sight) {
    *sight = (struct sight){.reader = pid};
    return proc_stat(pid, &sight->stat) && (!sight->stat.is_zombie || sight->stat.threads > 1);
}

// After read_stat, so that an exec in between cannot lend the old program's peak to the new one.
static void read_usage(struct sight *sight) {
    struct os_memory memory = os_memory(sight->reader);
    if (!memory.peak_rss && sight->stat.threads > 1) { // the main thread has ended
        pid_t reader = 0;
        proc_each_thread(sight->stat.pid, seek_reader, &reader);
        sight->reader = reader ? reader : sight->reader;
        memory = os_memory(sight->reader);
    }
    sight->usage = (struct tree_usage){.anonymous = memory.anonymous,
                                       .mapped = excess(memory.rss, memory.anonymous),
                                       .peak_rss = memory.peak_rss,
                                       .faults = sight->stat.faults};
}

// After read_usage. In the middle of an exec, a process can show no memory and yet live on.
static bool is_ending(const struct sight *sight) {
    struct proc_stat now;
    return !sight->usage.peak_rss && (!proc_stat(sight->stat.pid, &now) || now.is_exiting);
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

static void update(struct tree_program *program, const struct sight *sight) {
    program->parent = sight->stat.parent;
    program->reader = sight->reader;
    program->image = program->image ? program->image : sight->stat.image;
    memcpy(program->name, sight->stat.name, sizeof program->name);
    program->usage = program->borrows ? (struct tree_usage){0} : sight->usage;
    program->peak_rss = max_u64(program->peak_rss, program->usage.peak_rss);
    look_for_tvm(program);
}

static void begin_program(struct tree *tree, struct tree_program *program,
                          const struct sight *sight) {
    bool borrows = borrows_memory(tree, sight);
    *program = (struct tree_program){.pid = sight->stat.pid,
                                     .inner_pid = proc_inner_pid(sight->stat.pid),
                                     .start_ticks = sight->stat.start_ticks,
                                     .forked = sight->stat.forked,
                                     .borrows = borrows};
    update(program, sight);
    tree->changes++;
}

static void end_program(struct tree *tree, const struct tree_program *program, bool replaced) {
    struct tree_program *place = &tree->ended[tree->ended_count];
    if (tree->ended_count < TREE_MOST_ENDED) {
        tree->ended_count++;
    } else {
        place = tree->ended;
        for (size_t i = 0; i < TREE_MOST_ENDED; i++)
            if (tree->ended[i].peak_rss < place->peak_rss)
                place = &tree->ended[i];
    }
    *place = *program;
    place->replaced = replaced;
    place->end_time = os_now();
    tree->changes++;
}

static void admit(struct tree *tree, struct sight *sight) {
    if (tree->live_count == TREE_MOST_LIVE) {
        tree->lost_track = true;
        return;
    }
    read_usage(sight);
    if (is_ending(sight))
        return;
    begin_program(tree, &tree->live[tree->live_count], sight);
    tree->live_count++;
    tree->process_count++;
}

void tree_add(struct tree *tree, pid_t pid) {
    struct sight sight;
    if (read_stat(pid, &sight))
        admit(tree, &sight);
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
    if (has_made_exec(program, &sight.stat)) {
        end_program(tree, program, true);
        begin_program(tree, program, &sight);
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
    enum { MOST_PASSES = 4 };
    for (size_t i = 0; i < tree->live_count; i++)
        tree->live[i].usage_before = tree->live[i].usage;
    for (int pass = 0; pass < MOST_PASSES && poll_each(tree); pass++) {
    }
}

static void add_pid(pid_t pid, void *context) {
    struct tree_pids *pids = context;
    if (pids->count < TREE_MOST_PIDS)
        pids->items[pids->count++] = pid;
}

bool tree_prepare(struct tree *tree, const char *mark) {
    struct proc_stat stat;
    if (!proc_stat(0, &stat) || stat.pid != getpid())
        return false;
    orphans_prepare(&tree->orphans, mark, stat.parent);
    return proc_each_process(add_pid, &tree->known);
}

// Makes negative each listed pid that has not been decided before.
static void mark_undecided(struct tree_pids *listed, const struct tree_pids *known) {
    size_t at = 0;
    for (pid_t *pid = listed->items; pid < listed->items + listed->count; pid++) {
        while (at < known->count && abs(known->items[at]) < *pid)
            at++;
        if (at == known->count || known->items[at] != *pid)
            *pid = -*pid;
    }
}

static bool is_undecided(const struct tree_pids *listed, pid_t pid) {
    for (size_t i = 0; i < listed->count; i++)
        if (listed->items[i] == -pid)
            return true;
    return false;
}

static enum kinship kinship_of(struct tree *tree, const struct proc_stat *stat) {
    if (tree_find(tree, stat->parent))
        return KINSHIP_MEMBER;
    if (is_undecided(&tree->listed, stat->parent))
        return KINSHIP_UNDECIDED;
    return orphans_kinship(&tree->orphans, stat);
}

// A pid that is decided is never looked at again, so none is taken for a stranger's while in doubt.
bool tree_search(struct tree *tree) {
    struct tree_pids *known = &tree->known;
    struct tree_pids *listed = &tree->listed;
    listed->count = 0;
    if (!proc_each_process(add_pid, listed))
        return false;
    tree->lost_track |= listed->count == TREE_MOST_PIDS;
    mark_undecided(listed, known);
    bool complete = true;
    for (pid_t *item = listed->items; item < listed->items + listed->count; item++) {
        if (*item > 0)
            continue;
        pid_t pid = *item = -*item;
        struct sight sight;
        if (tree_find(tree, pid))
            continue;
        if (!read_stat(pid, &sight)) {
            complete = false; // it may have left a child since the list was made
            continue;
        }
        enum kinship kinship = kinship_of(tree, &sight.stat);
        if (kinship == KINSHIP_UNDECIDED)
            *item = -pid;
        else if (kinship == KINSHIP_MEMBER)
            admit(tree, &sight);
        complete &= kinship == KINSHIP_STRANGER || tree_find(tree, pid);
    }
    known->count = listed->count;
    memcpy(known->items, listed->items, listed->count * sizeof *listed->items);
    return complete;
}

static uint64_t newest_pid(void) {
    char load[128];
    os_read_file("/proc/loadavg", load, sizeof load);
    const char *last = strrchr(load, ' ');
    return last ? strtoull(last, NULL, 10) : 0;
}

// Pids are given out in order. One is given a moment before /proc has it, so each is tried twice.
bool tree_try_newest(struct tree *tree) {
    enum { MOST_TRIED = 64 };
    uint64_t newest = newest_pid();
    uint64_t before = tree->newest_pid;
    for (uint64_t pid = max_u64(tree->tried_pid, excess(newest, MOST_TRIED)) + 1; pid <= newest;
         pid++) {
        struct sight sight;
        if (!tree_find(tree, (pid_t)pid) && read_stat((pid_t)pid, &sight) &&
            !sight.stat.is_thread && tree_find(tree, sight.stat.parent))
            admit(tree, &sight);
    }
    tree->tried_pid = before;
    tree->newest_pid = newest;
    return !newest || newest != before;
}
