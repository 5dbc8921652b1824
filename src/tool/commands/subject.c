// The ledger is opened once, so that the last view can come after the process has ended.
#include "tool/commands/subject.h"

#include "common/os/os.h"
#include "common/os/proc.h"
#include "tool/cli.h"
#include "tool/commands/writers.h"
#include "tool/load.h"
#include "tool/model/str.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

struct subject subject_of_file(const char *path) {
    struct subject subject = {.pid = writers_of_file(path)};
    snprintf(subject.name, sizeof subject.name, "%s", path);
    snprintf(subject.path, sizeof subject.path, "%s", path);
    subject.start_ticks = subject.pid ? proc_start_ticks(subject.pid) : 0;
    return subject;
}

static struct list_rank rank_by_rss(const void *item, const void *context) {
    return (struct list_rank){.first = os_memory(((const struct writer *)item)->pid).rss};
}

static struct writer choose(struct writers *writers, pid_t pid) {
    if (writers->items[0].pid == pid)
        return writers->items[0];
    LIST_SORT(writers, rank_by_rss, NULL);
    OWNED_TEXT *several = str_format(", the largest of %u with a ledger", writers->count);
    cli_say("showing process %d, which runs under %d%s", writers->items[0].pid, pid,
            writers->count > 1 ? several : "");
    return writers->items[0];
}

struct subject subject_of_process(pid_t pid) {
    OWNED_REGION region = {0};
    struct writers writers = writers_under(&region, pid);
    struct writer writer = choose(&writers, pid);
    // A path through the process's root ends with the process.
    int fd = open(writer.path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        cli_fail("cannot watch process %d: %s", writer.pid, strerror(errno));
    struct subject subject = {.pid = writer.pid, .start_ticks = proc_start_ticks(writer.pid)};
    snprintf(subject.name, sizeof subject.name, "%s", writer.path);
    snprintf(subject.path, sizeof subject.path, "/proc/self/fd/%d", fd);
    return subject;
}

// The ledger's RSS dates from the program's last call into TVM.
static void refresh_rss(struct report *report, pid_t pid) {
    struct report_totals *totals = &report->totals;
    struct os_memory memory = os_memory(pid);
    if (!memory.rss)
        return;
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
