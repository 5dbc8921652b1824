// Reads the environment of orphans alone, since reading a process can block.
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

// The kernel hands children on only once it has freed their parent's memory, which can take long.
static bool is_orphan(const struct orphans *orphans, const struct proc_stat *stat) {
    for (size_t i = 0; i < orphans->adopter_count; i++)
        if (orphans->adopters[i] == stat->parent)
            return true;
    struct proc_stat parent;
    return stat->parent && (!proc_stat(stat->parent, &parent) || parent.is_exiting);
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
    if (!is_orphan(orphans, stat))
        return KINSHIP_STRANGER;
    struct search search = {.mark = orphans->mark};
    proc_each_piece(stat->pid, "environ", '\0', seek_mark, &search);
    if (search.found)
        return KINSHIP_MEMBER;
    return has_kept_program(stat) ? KINSHIP_STRANGER : KINSHIP_UNDECIDED;
}
