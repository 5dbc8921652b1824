// A fork group is a program and its forks. Only they can share anonymous pages, and they are all in
// the run, so the PSS of those pages adds up exactly.
#include "tool/supervise/watch/sharing.h"

#include "common/base/hash.h"
#include "common/os/os.h"
#include "common/os/smaps.h"

#include <string.h>

struct process_share {
    uint64_t shared;     // anonymous bytes that another process has too
    uint64_t shared_pss; // its PSS of those
    uint64_t mapped;     // file-backed bytes that it adds to the run's total
};

struct reading {
    pid_t pid;
    const struct tmpfs *tmpfs;
    struct sharing_files *files;
    struct process_share *share;
};

// A file's PSS is also divided among processes outside the run, and may then add up to too little.
// So a file counts with the sum of its PSS or with its largest RSS in one process, whichever is
// more.
uint64_t sharing_tally_add(struct sharing_tally *tally, pid_t pid, uint64_t rss, uint64_t pss) {
    tally->rss = (tally->last_pid == pid ? tally->rss : 0) + rss;
    tally->last_pid = pid;
    tally->pss_sum += pss;
    uint64_t more = excess(max_u64(tally->rss, tally->pss_sum), tally->bytes);
    tally->bytes += more;
    return more;
}

// NULL if the table is full.
static struct sharing_file *find_file(struct sharing_files *files,
                                      const struct smaps_entry *mapping) {
    for (uint64_t at = hash_word(mapping->device, mapping->inode);; at++) {
        struct sharing_file *file = &files->slots[at % SHARING_FILE_SLOTS];
        if (file->tally.last_pid &&
            (file->device != mapping->device || file->inode != mapping->inode))
            continue;
        if (!file->tally.last_pid && files->count == SHARING_FILE_SLOTS / 2)
            return NULL;
        files->count += !file->tally.last_pid;
        file->device = mapping->device;
        file->inode = mapping->inode;
        return file;
    }
}

static void count_file(struct reading *reading, const struct smaps_entry *mapping, uint64_t rss,
                       uint64_t pss) {
    struct sharing_file *file = find_file(reading->files, mapping);
    reading->share->mapped += file ? sharing_tally_add(&file->tally, reading->pid, rss, pss) : rss;
}

// A private file mapping has both file pages and anonymous copies, but only one PSS. The shared
// part of that PSS is divided between them in proportion.
static void count_mapping(const struct smaps_entry *mapping, void *context) {
    struct reading *reading = context;
    uint64_t private = mapping->private_clean + mapping->private_dirty;
    uint64_t of_file = excess(mapping->rss, mapping->anonymous);
    uint64_t shared = excess(mapping->anonymous, of_file ? mapping->private_dirty : private);
    double part =
        (double)excess(mapping->pss, private) / (double)max_u64(excess(mapping->rss, private), 1);
    uint64_t shared_pss = (uint64_t)((double)shared * part);
    reading->share->shared += shared;
    reading->share->shared_pss += shared_pss;
    if (of_file && !tmpfs_has(reading->tmpfs, mapping->device))
        count_file(reading, mapping, of_file,
                   excess(mapping->pss, mapping->anonymous - shared + shared_pss));
}

// False if the process is gone or may not be read.
static bool read_share(pid_t pid, const struct tmpfs *tmpfs, struct sharing_files *files,
                       struct process_share *share) {
    *share = (struct process_share){0};
    return smaps_each_of(
        pid, count_mapping,
        &(struct reading){.pid = pid, .tmpfs = tmpfs, .files = files, .share = share});
}

// Returns the child's parent. If that has ended or made an exec, any other process with the same
// image will do. NULL if there is none.
static struct tree_program *find_fork_parent(struct tree *tree, const struct tree_program *child) {
    struct tree_program *parent = NULL;
    for (struct tree_program *other = tree->live; other < tree->live + tree->live_count; other++)
        if (other->share.fork_group && other->image == child->image &&
            (!parent || other->pid == child->parent))
            parent = other;
    return parent;
}

static void assign_fork_group(struct sharing *sharing, struct tree *tree,
                              struct tree_program *program) {
    struct tree_program *parent = program->forked ? find_fork_parent(tree, program) : NULL;
    program->share.fork_group = parent ? parent->share.fork_group : ++sharing->fork_groups;
    if (!parent || program->is_vfork_child)
        return;
    program->share.shared = min_u64(program->usage.anonymous, parent->usage.anonymous);
    program->share.initial_error =
        distance_u64(parent->usage.anonymous, parent->usage_before.anonymous);
    parent->share.shared = max_u64(parent->share.shared, program->share.shared);
}

// Returns the bytes that the program shares with older processes of its fork group, which have
// already counted them. It first caps `share.shared` at what the rest of the group can share.
static uint64_t shared_with_older(const struct tree *tree, struct tree_program *program) {
    uint64_t max_of_older = 0;
    uint64_t of_others = 0;
    for (const struct tree_program *other = tree->live;
         program->share.shared && other < tree->live + tree->live_count; other++) {
        if (other == program || other->share.fork_group != program->share.fork_group)
            continue;
        of_others += other->share.shared;
        if (other < program)
            max_of_older = max_u64(max_of_older, other->share.shared);
    }
    program->share.shared = min_u64(program->share.shared, of_others);
    return min_u64(program->share.shared, max_of_older);
}

static uint64_t error_bound_of(const struct tree_program *program) {
    const struct tree_usage *measured = &program->share.measured;
    uint64_t copied = excess(program->usage.faults, measured->faults) * os_page_bytes();
    return min_u64(program->share.shared, copied) + program->share.initial_error +
           excess(program->usage.mapped, measured->mapped);
}

static void assume_nothing_shared(struct tree_program *program) {
    program->share.mapped = program->usage.mapped;
    program->share.measured = program->usage;
    program->share.shared = program->share.initial_error = 0;
}

struct sharing_sum sharing_estimate(struct sharing *sharing, struct tree *tree) {
    struct tree_program *end = tree->live + tree->live_count;
    size_t address_spaces = 0;
    for (struct tree_program *program = tree->live; program < end; program++) {
        if (!program->share.fork_group)
            assign_fork_group(sharing, tree, program);
        program->share.shared = min_u64(program->share.shared, program->usage.anonymous);
        address_spaces += !program->is_vfork_child;
    }
    struct sharing_sum sum = {0};
    uint64_t duplicates = 0;
    uint64_t mapped = 0;
    uint64_t max_mapped = 0;
    for (struct tree_program *program = tree->live; program < end; program++) {
        if (address_spaces == 1)
            assume_nothing_shared(program);
        duplicates += shared_with_older(tree, program);
        sum.bytes += program->usage.anonymous;
        sum.error_bound += error_bound_of(program);
        uint64_t dropped = excess(program->share.measured.mapped, program->usage.mapped);
        mapped += excess(program->share.mapped, dropped);
        max_mapped = max_u64(max_mapped, program->usage.mapped);
    }
    sharing->surplus = min_u64(sharing->surplus, duplicates);
    sum.files = max_u64(mapped, max_mapped);
    sum.bytes += sharing->surplus + sum.files - duplicates;
    return sum;
}

// Returns the program's PSS of shared anonymous bytes. If its smaps cannot be read, it counts as
// sharing nothing.
static uint64_t measure_program(struct sharing *sharing, const struct tmpfs *tmpfs,
                                struct tree_program *program) {
    struct process_share share;
    assume_nothing_shared(program);
    if (program->is_vfork_child || !read_share(program->live_tid, tmpfs, &sharing->files, &share))
        return 0;
    program->share.shared = share.shared;
    program->share.mapped = share.mapped;
    return share.shared_pss;
}

void sharing_measure(struct sharing *sharing, const struct tmpfs *tmpfs, struct tree *tree) {
    memset(&sharing->files, 0, sizeof sharing->files);
    uint64_t shared_once = 0;
    for (size_t i = 0; i < tree->live_count; i++)
        shared_once += measure_program(sharing, tmpfs, &tree->live[i]);
    uint64_t counted = 0;
    for (size_t i = 0; i < tree->live_count; i++) {
        uint64_t duplicates = shared_with_older(tree, &tree->live[i]);
        counted += tree->live[i].share.shared - duplicates;
    }
    // The PSS does not add up if a process started or ended while the others were being read.
    uint64_t changes = tree->changes;
    tree_poll(tree);
    sharing->surplus = tree->changes == changes ? excess(shared_once, counted) : 0;
}
