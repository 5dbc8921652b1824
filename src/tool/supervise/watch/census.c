// Nothing here allocates, since it runs on the watch's thread.
#include "tool/supervise/watch/census.h"

#include "common/os/os.h"
#include "common/os/proc.h"

#include <stdlib.h>
#include <string.h>

static int compare_pids(const void *pid, const void *entry) {
    return *(const pid_t *)pid - ((const struct census_entry *)entry)->pid;
}

static const struct census_entry *find(const struct census_list *list, pid_t pid) {
    return bsearch(&pid, list->items, list->count, sizeof *list->items, compare_pids);
}

static void add_pid(pid_t pid, void *context) {
    struct census *census = context;
    const struct census_entry *earlier = find(&census->current, pid);
    if (census->fresh.count < CENSUS_MOST_PIDS)
        census->fresh.items[census->fresh.count++] =
            earlier ? *earlier : (struct census_entry){.pid = pid};
}

bool census_update(struct census *census) {
    struct census_list *fresh = &census->fresh;
    fresh->count = 0;
    if (!proc_each_process(add_pid, census))
        return false;
    census->current.count = fresh->count;
    memcpy(census->current.items, fresh->items, fresh->count * sizeof *fresh->items);
    return true;
}

uint64_t census_newest_pid(void) {
    char load[128];
    os_read_file("/proc/loadavg", load, sizeof load);
    const char *last = strrchr(load, ' ');
    return last ? strtoull(last, NULL, 10) : 0;
}
