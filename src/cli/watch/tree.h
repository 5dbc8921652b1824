// Follows the processes that a command starts, through /proc. Its tables have a fixed size, so
// that it cannot run out of memory while the command runs.
#pragma once

#include "cli/watch/census.h"
#include "cli/watch/orphans.h"
#include "os/proc.h"

enum { TREE_MOST_LIVE = 4096, TREE_MOST_ENDED = 8192 };

// The kernel's running counts for a process, which are cheap to read.
struct tree_usage {
    uint64_t anonymous, mapped; // resident; the second is of files and of shared memory
    uint64_t peak_rss, faults;
};

// One program in one process. An exec ends it and begins another.
struct tree_program {
    pid_t pid;
    pid_t inner_pid; // as its own namespace numbers it
    pid_t reader;    // one of its threads that lives
    pid_t parent;
    uint64_t start_ticks, image;
    char name[PROC_NAME_BYTES];
    bool forked;                           // and has made no exec since
    bool borrows;                          // a child of vfork, whose memory is its parent's
    bool replaced;                         // by an exec
    bool has_tvm;                          // it was seen to have TVM's runtime loaded
    struct tree_usage usage, usage_before; // at the last poll, and at the one before
    uint64_t mapped_when_read;             // when its mappings were last searched for TVM
    uint64_t peak_rss;
    uint64_t run_rss;  // once it has ended: the most that all may have had in its last moments
    uint64_t end_time; // when it was first seen to be gone; 0 until then

    // For sharing.c.
    struct {
        uint64_t family; // equal for forks of one program; 0 until it has been looked at
        uint64_t shared; // of its anonymous bytes
        uint64_t mapped; // of its mapped bytes, those that no older process has
        struct tree_usage measured;
        uint64_t guessed; // by how much `shared` may have been wrong from the start
    } share;
};

struct tree {
    struct tree_program live[TREE_MOST_LIVE];   // oldest first
    struct tree_program ended[TREE_MOST_ENDED]; // the largest, if there were more
    size_t live_count, ended_count;
    uint64_t process_count;
    uint64_t changes; // counts the programs that began or ended
    bool lost_track;  // a process did not fit

    struct orphans orphans;
    struct census census;
    uint64_t newest_pid, tried_pid;
};

// Call on a zeroed tree, before the command starts. `mark` is a NAME=VALUE in the command's
// environment by which to know an orphan. False if /proc is not this process's own.
bool tree_prepare(struct tree *tree, const char *mark);

void tree_add(struct tree *tree, pid_t pid);

// Reads the usage of the live programs again.
void tree_poll(struct tree *tree);

// Looks for new members among the machine's newest pids alone. Returns whether any process or
// thread has begun since the last call. Both are hints that may fail.
bool tree_try_newest(struct tree *tree);

// Looks for new members among all of the machine's processes. Returns false if one may have been
// missed that another search would find.
bool tree_search(struct tree *tree);

// NULL if no live program has this pid.
struct tree_program *tree_find(struct tree *tree, pid_t pid);

static inline uint64_t tree_rss(const struct tree_usage *usage) {
    return usage->anonymous + usage->mapped;
}
