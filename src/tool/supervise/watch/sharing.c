// A *family* is a program and its forks. Only they can share anonymous pages.
#include "tool/supervise/watch/sharing.h"

#include "common/base/hash.h"
#include "common/os/os.h"
#include "common/os/smaps.h"

#include <string.h>

// Anonymous pages are shared only by forks, which are all in the run, so their PSS adds up. A
// file's PSS is also divided with strangers, and adds up to too little if there are any. So a file
// counts with that sum or with the most that one process has of it, whichever is more. Shared
// memory is left to shared_memory.c.

struct pages_share {
    uint64_t shared;     // anonymous bytes that another process has too
    uint64_t shared_pss; // its proportional part of them
    uint64_t mapped;     // what it adds to the files' resident bytes
};

struct reading {
    pid_t pid;
    const struct tmpfs *tmpfs;
    struct pages_files *files;
    struct pages_share *share;
};

// NULL if the table is full.
static struct pages_file *find_file(struct pages_files *files, const struct smaps_entry *mapping) {
    for (uint64_t at = hash_word(mapping->device, mapping->inode);; at++) {
        struct pages_file *file = &files->slots[at % PAGES_FILE_SLOTS];
        if (file->latest && (file->device != mapping->device || file->inode != mapping->inode))
            continue;
        if (!file->latest && files->count == PAGES_FILE_SLOTS / 2)
            return NULL;
        files->count += !file->latest;
        file->device = mapping->device;
        file->inode = mapping->inode;
        return file;
    }
}

static void count_file(struct reading *reading, const struct smaps_entry *mapping, uint64_t rss,
                       uint64_t pss) {
    struct pages_file *file = find_file(reading->files, mapping);
    if (!file) {
        reading->share->mapped += rss;
        return;
    }
    file->rss = (file->latest == reading->pid ? file->rss : 0) + rss;
    file->latest = reading->pid;
    file->pss_sum += pss;
    uint64_t more = excess(max_u64(file->rss, file->pss_sum), file->counted);
    file->counted += more;
    reading->share->mapped += more;
}

// A private mapping of a file has pages of both sorts, and one PSS for them all.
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
static bool pages_count(pid_t pid, const struct tmpfs *tmpfs, struct pages_files *files,
                        struct pages_share *share) {
    *share = (struct pages_share){0};
    return smaps_each_of(
        pid, count_mapping,
        &(struct reading){.pid = pid, .tmpfs = tmpfs, .files = files, .share = share});
}

// Its parent, unless that has ended or has become another program.
static struct tree_program *find_relative(struct tree *tree, const struct tree_program *child) {
    struct tree_program *relative = NULL;
    for (struct tree_program *other = tree->live; other < tree->live + tree->live_count; other++)
        if (other->share.fork_group && other->image == child->image &&
            (!relative || other->pid == child->parent))
            relative = other;
    return relative;
}

static void welcome(struct sharing *sharing, struct tree *tree, struct tree_program *program) {
    struct tree_program *relative = program->forked ? find_relative(tree, program) : NULL;
    program->share.fork_group = relative ? relative->share.fork_group : ++sharing->fork_groups;
    if (!relative || program->borrows)
        return;
    program->share.shared = min_u64(program->usage.anonymous, relative->usage.anonymous);
    program->share.guessed =
        distance_u64(relative->usage.anonymous, relative->usage_before.anonymous);
    relative->share.shared = max_u64(relative->share.shared, program->share.shared);
}

// What the program shares with older ones of its family, who have counted it.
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
    return min_u64(program->share.shared, copied) + program->share.guessed +
           excess(program->usage.mapped, measured->mapped);
}

static void flush_alone(struct tree_program *program) {
    program->share.mapped = program->usage.mapped;
    program->share.measured = program->usage;
    program->share.shared = program->share.guessed = 0;
}

struct sharing_sum sharing_estimate(struct sharing *sharing, struct tree *tree) {
    struct tree_program *end = tree->live + tree->live_count;
    size_t holders = 0;
    for (struct tree_program *program = tree->live; program < end; program++) {
        if (!program->share.fork_group)
            welcome(sharing, tree, program);
        program->share.shared = min_u64(program->share.shared, program->usage.anonymous);
        holders += !program->borrows;
    }
    struct sharing_sum sum = {0};
    uint64_t duplicates = 0;
    uint64_t mapped = 0;
    uint64_t max_mapped = 0;
    for (struct tree_program *program = tree->live; program < end; program++) {
        if (holders == 1)
            flush_alone(program);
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

// Returns its proportional part of the shared bytes. One that may not be read shares nothing.
static uint64_t measure_program(struct sharing *sharing, const struct tmpfs *tmpfs,
                                struct tree_program *program) {
    struct pages_share share;
    flush_alone(program);
    if (program->borrows || !pages_count(program->reader, tmpfs, &sharing->files, &share))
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
    // The parts do not add up if a process ended between the first reading and the last.
    uint64_t changes = tree->changes;
    tree_poll(tree);
    sharing->surplus = tree->changes == changes ? excess(shared_once, counted) : 0;
}
