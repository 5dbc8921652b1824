// A pid in a ledger may be from another namespace, so a process counts as the writer only if it has
// the ledger mapped.
#include "cli/subject.h"

#include "cli/cli.h"
#include "ledger/reader.h"
#include "os/os.h"
#include "os/proc.h"
#include "report/load.h"
#include "report/model/str.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// The pid in the ledger at `path`, or 0 if it is no ledger. A pipe is left unread.
static pid_t recorded_pid(const char *path) {
    struct stat status;
    struct error error;
    struct ledger_contents *ledger =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? ledger_read_path(path, &error) : NULL;
    pid_t pid = ledger ? ledger->header.pid : 0;
    contents_free(ledger);
    return pid;
}

static bool same_file(const char *first_path, const char *second_path) {
    struct stat first;
    struct stat second;
    return stat(first_path, &first) == 0 && stat(second_path, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

// The path of a ledger among the process's shared mappings: `wanted`, or any if that is NULL.
// Returns NULL with errno set, to 0 if the mappings hold none.
static char *mapped_ledger(pid_t pid, const char *wanted) {
    OWNED_TEXT *maps = str_format("/proc/%d/maps", pid);
    FILE *stream = fopen(maps, "re");
    if (!stream)
        return NULL;
    OWNED_TEXT *line = NULL;
    char *found = NULL;
    for (size_t size = 0; !found && getline(&line, &size, stream) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (!path || !strstr(line, " rw-s 00000000 "))
            continue;
        // A process in a container has another root.
        OWNED_TEXT *rooted = str_format("/proc/%d/root%s", pid, path);
        if (wanted ? same_file(rooted, wanted) : recorded_pid(rooted) != 0)
            found = str_copy(same_file(path, rooted) ? path : rooted);
    }
    fclose(stream);
    errno = 0;
    return found;
}

struct subject subject_of_file(const char *path) {
    struct subject subject = {0};
    snprintf(subject.name, sizeof subject.name, "%s", path);
    snprintf(subject.path, sizeof subject.path, "%s", path);
    pid_t pid = recorded_pid(path);
    OWNED_TEXT *mapped = pid ? mapped_ledger(pid, path) : NULL;
    if (mapped) {
        subject.pid = pid;
        subject.start_ticks = proc_start_ticks(pid);
    }
    return subject;
}

struct descendants {
    pid_t ancestor, largest;
    uint64_t largest_rss;
    unsigned count; // of those with a ledger
};

static bool descends_from(pid_t pid, pid_t ancestor) {
    struct proc_stat stat = {.parent = pid};
    for (int i = 0; i < PROC_MOST_ANCESTORS && stat.parent && proc_stat(stat.parent, &stat); i++)
        if (stat.parent == ancestor)
            return true;
    return false;
}

static void consider_descendant(pid_t pid, void *context) {
    struct descendants *found = context;
    OWNED_TEXT *path = descends_from(pid, found->ancestor) ? mapped_ledger(pid, NULL) : NULL;
    if (!path)
        return;
    uint64_t rss = os_memory(pid).rss;
    if (!found->count++ || rss > found->largest_rss) {
        found->largest = pid;
        found->largest_rss = rss;
    }
}

static pid_t choose_descendant(pid_t ancestor) {
    struct descendants found = {.ancestor = ancestor};
    proc_each_process(consider_descendant, &found);
    if (!found.count)
        cli_fail("process %d has no ledger, nor has any that it started: it does not run under "
                 "tvmem, or has not used TVM yet",
                 ancestor);
    OWNED_TEXT *several = str_format(", the largest of %u with a ledger", found.count);
    cli_say("showing process %d, which runs under %d%s", found.largest, ancestor,
            found.count > 1 ? several : "");
    return found.largest;
}

struct subject subject_of_process(pid_t pid) {
    OWNED_TEXT *path = mapped_ledger(pid, NULL);
    if (!path && !errno) {
        pid = choose_descendant(pid);
        path = mapped_ledger(pid, NULL);
    }
    if (!path && !errno)
        errno = ENOENT; // it has just ended
    struct subject subject = {.pid = pid};
    // A path through the process's root ends with the process, and the last view comes after that.
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        cli_fail("cannot watch process %d: %s", pid,
                 errno == ENOENT ? "there is no such process or file" : strerror(errno));
    subject.start_ticks = proc_start_ticks(pid);
    snprintf(subject.name, sizeof subject.name, "%s", path);
    snprintf(subject.path, sizeof subject.path, "/proc/self/fd/%d", fd);
    return subject;
}

// The ledger's RSS dates from the program's last call into TVM.
static void refresh_rss(struct report *report, pid_t pid) {
    struct report_totals *totals = &report->totals;
    struct os_memory memory = os_memory(pid);
    if (!memory.rss)
        return;
    totals->peak_rss_bytes = report_known(memory.peak_rss);
    totals->rss_bytes = report_known(memory.rss);
    totals->other_bytes = report_known(excess(memory.rss, totals->figures.held_bytes));
}

struct report *subject_load(const struct subject *subject, struct symbols *symbols,
                            struct error *error) {
    bool alive = subject->start_ticks && proc_start_ticks(subject->pid) == subject->start_ticks;
    struct report *report = load_path(subject->path, symbols, false, error);
    if (report && alive && !report->finished) {
        report->running = true; // the file alone cannot always tell
        refresh_rss(report, subject->pid);
    }
    return report;
}
