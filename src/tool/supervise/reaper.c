// It looks at each ended child before it takes it, since that may be the command.
#include "tool/supervise/reaper.h"

#include "ledger/format/notes.h"
#include "tool/supervise/preload.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

void reaper_adopt_orphans(void) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void reaper_collect(struct reaper *reaper) {
    for (;;) {
        siginfo_t ended = {0};
        int status;
        struct rusage usage;
        if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || !ended.si_pid ||
            ended.si_pid == reaper->command || wait4(ended.si_pid, &status, 0, &usage) < 0)
            return;
        if (ended.si_pid == reaper->witness->pid) {
            reaper->witness->pid = -1;
            continue;
        }
        reaper->peak_rss = max_u64(reaper->peak_rss, (uint64_t)usage.ru_maxrss * KIB);
        watch_note_reaped(reaper->watch, (uint64_t)usage.ru_minflt);
        if (preload_directory())
            notes_leave_status(preload_directory(), ended.si_pid, status);
    }
}
