// Anonymous pages are shared only by forks, which are all in the run, so their PSS adds up. A
// file's PSS is also divided with strangers, and adds up to too little if there are any. So a file
// counts with that sum or with the most that one process has of it, whichever is more. Shared
// memory is left to shared_memory.c.
#include "tool/supervise/watch/pages.h"

#include "common/base/hash.h"
#include "common/os/smaps.h"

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

bool pages_count(pid_t pid, const struct tmpfs *tmpfs, struct pages_files *files,
                 struct pages_share *share) {
    *share = (struct pages_share){0};
    return smaps_each_of(
        pid, count_mapping,
        &(struct reading){.pid = pid, .tmpfs = tmpfs, .files = files, .share = share});
}
