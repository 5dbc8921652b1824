// The memfd is found by its name, among the descriptors of the processes that this user may read.
#include "tool/supervise/watch/published.h"

#include "common/os/os.h"
#include "common/os/proc.h"
#include "tool/model/str.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

// The size tells that of another version of tvmem.
static char *name_of(uint64_t run, size_t size) {
    return str_format("tvmem-%016" PRIx64 "-%zu", run, size);
}

void *published_map(uint64_t run, size_t size, int *file) {
    OWNED_TEXT *name = name_of(run, size);
    *file = os_limit(RLIMIT_FSIZE) >= size ? memfd_create(name, MFD_CLOEXEC) : -1;
    bool has_room = *file >= 0 && ftruncate(*file, (off_t)size) == 0;
    void *pages = has_room ? os_map_file(*file, size) : NULL;
    if (pages)
        return pages;
    if (*file >= 0)
        close(*file);
    *file = -1;
    return os_map(size);
}

struct search {
    const char *link;
    void *copy;
    size_t wanted;
    bool found;
    pid_t keeper;
};

static void copy_if_named(int folder, const char *name, void *context) {
    struct search *search = context;
    char link[128] = "";
    if (readlinkat(folder, name, link, sizeof link - 1) <= 0 || strcmp(link, search->link) != 0)
        return;
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    search->found = read(file, search->copy, search->wanted) == (ssize_t)search->wanted;
    close(file);
}

// A tvmem that keeps watch has two threads.
static void seek_keeper(pid_t pid, void *context) {
    struct search *search = context;
    struct proc_stat stat;
    if (search->found || !proc_stat(pid, &stat) || stat.threads != 2)
        return;
    proc_each_descriptor(pid, copy_if_named, search);
    search->keeper = search->found ? pid : 0;
}

pid_t published_copy(uint64_t run, size_t size, void *copy, size_t wanted) {
    OWNED_TEXT *name = name_of(run, size);
    OWNED_TEXT *link = str_format("/memfd:%s (deleted)", name);
    struct search search = {.link = link, .copy = copy, .wanted = wanted};
    proc_each_process(seek_keeper, &search);
    return search.keeper;
}
