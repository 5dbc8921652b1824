// Follows the processes that a command starts, through /proc. Its tables have a fixed size, so
// that it cannot run out of memory while the command runs.
#pragma once

#include "common/base/base.h"
#include "common/os/proc.h"

#include <sys/types.h>

// The machine's processes, each with whether its kinship to the command has been decided.

enum { PID_TABLE_CAPACITY = 1 << 17 };

struct pid_table_entry {
    pid_t pid;
    bool decided;
};

struct pid_table_list {
    struct pid_table_entry items[PID_TABLE_CAPACITY]; // in rising order
    size_t count;
};

struct pid_table {
    struct pid_table_list current, fresh; // the second is only for pid_table_update
};

enum { TREE_MAX_LIVE = 4096, TREE_MAX_ENDED = 8192 };

// The kernel's running counts for a process, which are cheap to read.
struct tree_usage {
    uint64_t anonymous, mapped, shared; // resident: its own, of files, and of shared memory
    uint64_t swapped, hugetlb;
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
    bool forked;   // and has made no exec since
    bool borrows;  // a child of vfork, whose memory is its parent's
    bool replaced; // by an exec
    bool is_asleep;
    bool has_tvm;                          // it was seen to have TVM's runtime loaded
    struct tree_usage usage, usage_before; // at the last poll, and at the one before
    uint64_t mapped_when_read;             // when its mappings were last searched for TVM
    uint64_t child_faults;
    uint64_t peak_rss;
    uint64_t dated_rss, peak_time; // a high-water mark close to that, and when it was seen
    struct tree_rise {
        uint64_t bytes, time, count; // of the last step up in its anonymous bytes, and of all steps
    } rise;
    uint64_t start_time; // when it was first seen
    uint64_t run_rss;    // once it has ended: the most that all may have had in its last moments
    uint64_t end_time;   // when it was first seen to be gone; 0 until then

    // For sharing.c.
    struct {
        uint64_t fork_group; // equal for forks of one program; 0 until it has been looked at
        uint64_t shared;     // of its anonymous bytes
        uint64_t mapped;     // of its mapped bytes, those that no older process has
        struct tree_usage measured;
        uint64_t guessed; // by how much `shared` may have been wrong from the start
    } share;

    uint64_t written; // for shared_memory.c: what it had written when that last asked
};

struct tree {
    struct tree_program live[TREE_MAX_LIVE];   // oldest first
    struct tree_program ended[TREE_MAX_ENDED]; // the largest, if there were more
    size_t live_count, ended_count;
    uint64_t process_count;
    uint64_t changes; // counts the programs that began or ended
    bool lost_track;  // a process did not fit

    // Page faults of the processes that have ended: as their parents were told, and as last seen.
    uint64_t reaped_faults, seen_faults;

    pid_t root, command, sentinel; // tvmem, its first child, and a child that is no member
    uint64_t start_ticks;          // the command's
    struct pid_table pid_table;
    uint64_t newest_pid, tried_pid;
};

// Call on a zeroed tree, before the command starts. False if /proc is not this process's own.
bool tree_prepare(struct tree *tree);

// Orphans must pass to the calling process, as to a subreaper.
void tree_start(struct tree *tree, pid_t command, pid_t sentinel);

// Reads the usage of the live programs again.
void tree_poll(struct tree *tree);

// Looks for new members among the machine's newest pids alone. Returns whether any process or
// thread has begun since the last call. Both are hints that may fail.
bool tree_try_newest(struct tree *tree);

// Looks for new members among all of the machine's processes. Returns false if one may have been
// missed that another search would find.
bool tree_search(struct tree *tree);

// The faults that processes had after the last look at them, or with no look at all. Each is
// returned once, when its process has been waited for.
uint64_t tree_take_unseen_faults(struct tree *tree);

// NULL if no live program has this pid.
struct tree_program *tree_find(struct tree *tree, pid_t pid);

static inline uint64_t tree_rss(const struct tree_usage *usage) {
    return usage->anonymous + usage->mapped + usage->shared;
}
