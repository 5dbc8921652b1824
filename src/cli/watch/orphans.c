// Finds the mark in /proc/PID/environ.
#include "cli/watch/orphans.h"

#include <string.h>

void orphans_prepare(struct orphans *orphans, const char *mark, pid_t parent) {
    *orphans = (struct orphans){.mark = mark, .adopters = {1}, .adopter_count = 1};
    while (parent > 1 && orphans->adopter_count < COUNT_OF(orphans->adopters)) {
        orphans->adopters[orphans->adopter_count++] = parent;
        struct proc_stat stat;
        parent = proc_stat(parent, &stat) ? stat.parent : 0;
    }
}

bool orphans_is_adopter(const struct orphans *orphans, pid_t pid) {
    for (size_t i = 0; i < orphans->adopter_count; i++)
        if (orphans->adopters[i] == pid)
            return true;
    return false;
}

struct search {
    const char *mark;
    bool found;
};

static bool seek_mark(char *variable, void *context) {
    struct search *search = context;
    search->found = strcmp(variable, search->mark) == 0;
    return !search->found;
}

// An exec empties the environment for a moment, and cuts short a read that it overtakes.
static bool has_kept_program(const struct proc_stat *earlier) {
    struct proc_stat now;
    return earlier->has_code && proc_stat(earlier->pid, &now) && now.has_code &&
           now.forked == earlier->forked && now.image == earlier->image;
}

enum kinship orphans_kinship(const struct orphans *orphans, const struct proc_stat *stat) {
    struct proc_stat reader = *stat;
    if (stat->is_exiting) {
        pid_t thread = proc_live_thread(stat->pid);
        if (!thread || !proc_stat(thread, &reader))
            return KINSHIP_UNDECIDED;
    }
    struct search search = {.mark = orphans->mark};
    proc_each_piece(reader.pid, "environ", '\0', seek_mark, &search);
    if (search.found)
        return KINSHIP_MEMBER;
    return has_kept_program(&reader) ? KINSHIP_STRANGER : KINSHIP_UNDECIDED;
}
